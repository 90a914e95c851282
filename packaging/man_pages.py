#!/usr/bin/env python3
"""Installs the man pages. They are made from the headers and from --help, and so stay true.

Usage: man_pages.py INCLUDE_FOLDER MAN_FOLDER VERSION [ADVERB]
MAN_FOLDER is taken from the installation's prefix. Without ADVERB there is no adverb(1).
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SECTION = re.compile(r"^/\* -+ (.*?) -+ \*/$", re.MULTILINE)
COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.MULTILINE | re.DOTALL)
FUNCTION = re.compile(r"^\w[\w *]*?\b(adv_\w+)\(", re.MULTILINE)
CXX_ENDING = re.compile(r"^#ifdef __cplusplus\n}\n.*", re.MULTILINE | re.DOTALL)
BOILERPLATE = re.compile(r'^(#(if|endif|include|define \w+_H$).*|extern "C" \{)\n', re.MULTILINE)


@dataclass(frozen=True)
class Page:
    names: list[str]  # the first is its own
    section: int
    summary: str
    body: str


def escaped(text: str) -> str:
    text = text.expandtabs().replace("\\", r"\e").replace("-", r"\-")
    return re.sub(r"^(?=[.'])", r"\\&", text, flags=re.MULTILINE)


def verbatim(text: str) -> str:
    return f".PP\n.EX\n{escaped(text.strip(chr(10)))}\n.EE\n" if text.strip() else ""


def prose(comment: str) -> str:
    """A paragraph with indented lines keeps its layout."""
    text = re.sub(r"^ \*( |$|(?=\t))", "", comment, flags=re.MULTILINE).strip()
    return "".join(
        verbatim(part) if re.search(r"^\s", part, re.MULTILINE) else f".PP\n{escaped(part)}\n"
        for part in text.split("\n\n")
    )


def description(source: str) -> str:
    parts = COMMENT.split(BOILERPLATE.sub("", CXX_ENDING.sub("", source)))
    return "".join(prose(part) if i % 2 else verbatim(part) for i, part in enumerate(parts))


def call_page(source: str, summary: str, header: str, library: str, section: int = 3) -> Page:
    synopsis = verbatim(f"#include <{header}>\n\ncc ... $(pkg-config --cflags --libs {library})")
    body = f".SH SYNOPSIS\n{synopsis}.SH DESCRIPTION\n{description(source)}"
    return Page(FUNCTION.findall(source), section, summary, body)


def library_pages(include: Path) -> Iterator[Page]:
    overview, *sections = SECTION.split((include / "adverb.h").read_text())
    page = call_page(overview, "messaging over RDMA", "adverb.h", "adverb")
    yield Page(["libadverb", *page.names], 3, page.summary, page.body)
    for title, source in zip(sections[::2], sections[1::2]):
        yield call_page(source, title.lower(), "adverb.h", "adverb")
    for header, summary in (("device", "the software device"), ("cm", "connections by service ID")):
        path = f"adverb/{header}.h"
        yield call_page((include / path).read_text(), summary, path, "adverb-device")


def command_page(adverb: str) -> Page:
    def help_of(*command: str) -> str:
        return subprocess.check_output([adverb, *command, "--help"], text=True)

    body = f".SH SYNOPSIS\n{verbatim(help_of())}"
    for command in re.findall(r"^  ([a-z]+) ", help_of(), re.MULTILINE):
        body += f".SH ADVERB {command.upper()}\n{verbatim(help_of(command))}"
    return Page(["adverb"], 1, "RDMA on any Linux machine", body)


def install(page: Page, pages: list[Page], folder: Path, version: str) -> None:
    name, *aliases = page.names
    others = ",\n".join(f".BR {p.names[0]} ({p.section})" for p in pages if p is not page)
    path = Path(f"man{page.section}") / f"{name}.{page.section}"
    (folder / path.parent).mkdir(parents=True, exist_ok=True)
    (folder / path).write_text(
        f'.TH {name.upper()} {page.section} "" "adverb {version}"\n.ad l\n.nh\n'
        f".SH NAME\n{', '.join(page.names)} \\- {page.summary}\n{page.body}.SH SEE ALSO\n{others}\n"
    )
    for alias in aliases:
        (folder / path.with_stem(alias)).write_text(f".so {path}\n")


def main() -> None:
    include, man, version, *adverb = sys.argv[1:]
    pages = [*map(command_page, adverb), *library_pages(Path(include))]
    folder = Path(os.environ["MESON_INSTALL_DESTDIR_PREFIX"]) / man
    for page in pages:
        install(page, pages, folder, version)


if __name__ == "__main__":
    main()
