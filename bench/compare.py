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
from mpi_rows import MPI
from placement import Heat, run_heats
from programs import MeasurementError, NoHosts, Programs
from python_rows import PYTHON_ROWS
from rows import C_GROUPS, MICROSECONDS, Row

GROUPS = {**C_GROUPS, "python": PYTHON_ROWS, "mpi": MPI}
ROWS = {name: row for rows in GROUPS.values() for name, row in rows.items()}
CHOICES = [*ROWS, *sizes.SWEEPS]
DISTANT_CROSSING = 0.2  # µs
BOUNDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
COLUMNS = ("", "cache line", "pairs", "adverb", "peer", "ratio", "target", "")


def table_lines(run: Programs, row: Row, repetitions: int) -> Iterator[Sequence[str]]:
    def verdict(value: float, target: float | None) -> str:
        if target is None:
            return ""
        return "met" if BOUNDS[row.bound](value, target) else "**missed**"

    def bound(target: float | None) -> str:
        return "" if target is None else f"{row.bound} {target}x"

    if row.theirs is None:
        ours = median(row.ours(run) for _ in range(repetitions))
        limit = "" if row.target is None else f"{row.bound} {row.unit.show(row.target)}"
        yield row.title, "", "", row.unit.show(ours), "", "", limit, verdict(ours, row.target)
        return
    if row.depends_on_placement:
        groups = run_heats(run, (row.ours, row.theirs), repetitions)
    else:
        groups = [[Heat(0, (row.ours(run), row.theirs(run))) for _ in range(repetitions)]]
    if not groups:
        yield row.title, "never steady", "0", "", "", "", bound(row.target), ""
    for group in groups:
        ours, theirs = (median(heat.figures[rival] for heat in group) for rival in (0, 1))
        crossing = median(heat.crossing for heat in group)
        target = (row.distant_target if crossing >= DISTANT_CROSSING else None) or row.target
        yield (
            row.title,
            MICROSECONDS.show(crossing) if crossing else "",
            str(len(group)),
            row.unit.show(ours),
            f"{row.unit.show(theirs)} ({row.peer})",
            f"{ours / theirs:.2f}x",
            bound(target),
            verdict(ours / theirs, target),
        )


def print_line(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(columns: Sequence[str]) -> None:
    print_line(columns)
    print_line(["---"] * len(columns))


def report_panel(run: Programs, panel: sizes.Panel, repetitions: int) -> sizes.Curves:
    def listed(found: Sequence[int]) -> str:
        return f"**{', '.join(map(str, found))}**" if found else "none"

    crossing, curves = sizes.measure(run, panel, repetitions)
    print(f"\n{panel.title}; a cache line crosses in {MICROSECONDS.show(crossing)}\n")
    print_head(["bytes", *sizes.RIVALS, "lead over UCX"])
    for size, figures in curves.items():
        lead = f"{sizes.lead(panel, figures):.2f}x"
        print_line([str(size), *(f"{figure:.4g}" for figure in figures), lead])
    behind = [size for size, figures in curves.items() if sizes.lead(panel, figures) < 1]
    print(f"\nSizes behind UCX: {listed(behind)}. Dips: {listed(sizes.dips(panel, curves))}.")
    return curves


def chosen(words: Sequence[str]) -> list[str]:
    """Each row once, with the sweeps, which have tables of their own, at the end."""
    names = [name for word in words for name in GROUPS.get(word, [word])] or CHOICES
    return sorted(dict.fromkeys(names), key=lambda name: name in sizes.SWEEPS)


def menu() -> str:
    lines = [f"{group}: {' '.join(rows)}" for group, rows in GROUPS.items()]
    return "\n".join([*lines, *sizes.SWEEPS])


def measure(run: Programs, names: Sequence[str], repetitions: int) -> None:
    panels: list[tuple[sizes.Panel, sizes.Curves]] = []
    print(f"UCX is version {run.ucx_version()}.")
    if names[0] in ROWS:
        print()
        print_head(COLUMNS)
    for name in names:
        try:
            for panel in sizes.SWEEPS.get(name, ()):
                panels.append((panel, report_panel(run, panel, repetitions)))
            for line in table_lines(run, ROWS[name], repetitions) if name in ROWS else ():
                print_line(line)
        except NoHosts as error:
            print(f"compare.py: {name}: {error}", file=sys.stderr)
    if panels:
        sizes.draw(panels, run.build / "speed.svg")
        print(f"\nThe chart is {run.build / 'speed.svg'}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a row or a group of them (all)")
    parser.add_argument("--list", action="store_true", help="name the groups and their rows")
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
        if name not in CHOICES and name not in GROUPS:
            parser.error(f"unknown row '{name}'; choose from:\n{menu()}")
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
    try:
        if arguments.list:
            print(menu())
        else:
            measure(run, chosen(arguments.rows), arguments.repetitions)
    except MeasurementError as error:
        sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
