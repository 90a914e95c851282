#!/usr/bin/env python3
"""How `make bench` turns runs into table lines, on a machine whose placements are scripted."""

import unittest
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compare import table_lines
from programs import Measure, Programs
from rows import MICROSECONDS, Row

NEAR, FAR = 0.04, 0.2


@dataclass(frozen=True, kw_only=True)
class ScriptedMachine(Programs):
    crossings: Iterator[float]

    def cache_line_latency(self) -> float:
        return next(self.crossings)


def scripted(*figures: float) -> Measure:
    remaining = iter(figures)
    return lambda _: next(remaining)


def table(crossings: list[float], ours: Measure, theirs: Measure, pairs: int) -> list[str]:
    machine = ScriptedMachine(Path(), "", (0, 1), crossings=iter(crossings))
    row = Row("row", MICROSECONDS, "at most", 1.1, ours, "UCX", theirs)
    return ["|".join(line[1:]) for line in table_lines(machine, row, pairs)]


class TableTest(unittest.TestCase):
    def test_placements_are_kept_apart_and_mixed_pairs_dropped(self) -> None:
        crossings = 3 * [NEAR] + [NEAR, FAR, NEAR] + 3 * [FAR] + 6 * [NEAR]
        self.assertEqual(
            table(crossings, scripted(1, 99, 12, 2, 9), scripted(4, 99, 10, 3, 5), pairs=3),
            [
                "0.04 µs|3|2 µs|4 µs (UCX)|0.50x|at most 1.1x|met",
                "0.2 µs|1|12 µs|10 µs (UCX)|1.20x|at most 1.1x|**missed**",
            ],
        )

    def test_no_figure_without_a_steady_pair(self) -> None:
        self.assertEqual(
            table(50 * [NEAR, FAR], lambda _: 1, lambda _: 1, pairs=2),
            ["never steady|0||||at most 1.1x|"],
        )


if __name__ == "__main__":
    unittest.main()
