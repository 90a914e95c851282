#!/usr/bin/env python3
"""How `make bench` turns runs into table lines, on a machine whose placements are scripted."""

import unittest
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import sizes
from compare import GROUPS, ROWS, chosen, table_lines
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

    def test_distant_cores_have_their_own_target(self) -> None:
        machine = ScriptedMachine(Path(), "", (0, 1), crossings=iter(3 * [NEAR] + 3 * [FAR]))
        row = replace(ROWS["latency"], ours=lambda _: 95, theirs=lambda _: 100)
        verdicts = [line[-1] for _ in range(2) for line in table_lines(machine, row, 1)]
        self.assertEqual(verdicts, ["**missed**", "met"])

    def test_groups_stand_for_their_rows(self) -> None:
        self.assertEqual(
            chosen(["sizes", "ipoib", "ipoib-veth", "rate"]), [*GROUPS["ipoib"], "rate", "sizes"]
        )
        self.assertEqual(len(ROWS), sum(map(len, GROUPS.values())), "a name is used twice")

    def test_dips_and_leads(self) -> None:
        latency, bandwidth = sizes.SWEEPS["sizes"]
        curves = {1: [1.0, 2.0], 2: [3.0, 2.0], 4: [2.0, 2.0], 8: [1.0, 1.0]}
        self.assertEqual((sizes.dips(latency, curves), sizes.dips(bandwidth, curves)), ([2], [4]))
        self.assertEqual([sizes.lead(each, curves[1]) for each in (latency, bandwidth)], [2, 0.5])


if __name__ == "__main__":
    unittest.main()
