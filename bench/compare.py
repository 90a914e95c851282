#!/usr/bin/env python3
"""Measures adverb beside its rivals and the machine's own limits, and prints Markdown tables."""

import argparse
import operator
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import sizes
from placement import run_heats
from programs import MeasurementError, NoHosts, Programs
from rows import MICROSECONDS, ROWS, Row

SIZES = "sizes"
CHOICES = [*ROWS, SIZES]
BOUNDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
COLUMNS = ("", "cache line", "pairs", "adverb", "peer", "ratio", "target", "")


def table_lines(run: Programs, row: Row, repetitions: int) -> Iterator[Sequence[str]]:
    def verdict(value: float) -> str:
        if row.target is None:
            return ""
        return "met" if BOUNDS[row.bound](value, row.target) else "**missed**"

    if row.theirs is None:
        ours = median(row.ours(run) for _ in range(repetitions))
        target = "" if row.target is None else f"{row.bound} {row.unit.show(row.target)}"
        yield row.title, "", "", row.unit.show(ours), "", "", target, verdict(ours)
        return
    target = "" if row.target is None else f"{row.bound} {row.target}x"
    groups = run_heats(run, (row.ours, row.theirs), repetitions)
    if not groups:
        yield row.title, "never steady", "0", "", "", "", target, ""
    for group in groups:
        ours, theirs = (median(heat.figures[rival] for heat in group) for rival in (0, 1))
        yield (
            row.title,
            MICROSECONDS.show(median(heat.crossing for heat in group)),
            str(len(group)),
            row.unit.show(ours),
            f"{row.unit.show(theirs)} ({row.peer})",
            f"{ours / theirs:.2f}x",
            target,
            verdict(ours / theirs),
        )


def print_line(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(columns: Sequence[str]) -> None:
    print_line(columns)
    print_line(["---"] * len(columns))


def report_sizes(run: Programs) -> None:
    chart = run.build / "speed.svg"
    panels: list[tuple[sizes.Panel, sizes.Curves]] = []
    for panel in sizes.PANELS:
        crossing, curves = sizes.measure(run, panel)
        print(f"\n{panel.title}; a cache line crosses in {MICROSECONDS.show(crossing)}\n")
        print_head(["bytes", *sizes.RIVALS])
        for size, figures in curves.items():
            print_line([str(size), *(f"{figure:.4g}" for figure in figures)])
        panels.append((panel, curves))
        if panel.is_stream:  # what one host gives is kept if there can be no second
            sizes.draw(panels, chart)
    print(f"\nThe chart is {chart}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(CHOICES)} (all)")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--repetitions", type=int, default=9, help="pairs in one placement (9)")
    parser.add_argument(
        "--cpus",
        type=int,
        nargs=2,
        default=sorted(os.sched_getaffinity(0))[:2],
        help="the client's and the server's (the first two)",
    )
    arguments = parser.parse_args()
    for name in arguments.rows:
        if name not in CHOICES:
            parser.error(f"unknown row '{name}'; choose from {', '.join(CHOICES)}")
    if arguments.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    if len(set(arguments.cpus)) < 2:
        parser.error("two CPUs are needed, since both ends spin")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    run = Programs(
        arguments.build.resolve(),
        os.environ.get("UCX_PERFTEST") or "ucx_perftest",
        (arguments.cpus[0], arguments.cpus[1]),
        libfabric=os.environ.get("LIBFABRIC", ""),
    )
    names = sorted(arguments.rows or CHOICES, key=lambda name: name == SIZES)
    if names[0] != SIZES:
        print_head(COLUMNS)
    for name in names:
        try:
            if name == SIZES:
                report_sizes(run)
                continue
            for line in table_lines(run, ROWS[name], arguments.repetitions):
                print_line(line)
        except NoHosts as error:
            print(f"compare.py: {name}: {error}", file=sys.stderr)
        except MeasurementError as error:
            sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
