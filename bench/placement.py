"""Comparing like with like on virtual CPUs.

They move between placements in which a cache line crosses quickly or slowly. So rivals run one
after another, with that crossing timed before, between and after. Such a heat counts only if all
the times agree, and each placement gets its own medians.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from programs import Measure, Programs

SAME_PLACEMENT = 1.6  # crossings within this factor of each other
ATTEMPTS_PER_HEAT = 5


@dataclass(frozen=True)
class Heat:
    crossing: float
    figures: Sequence[float]  # one for each rival


def agree(crossings: Sequence[float]) -> bool:
    return max(crossings) <= SAME_PLACEMENT * min(crossings)


def run_heat(run: Programs, rivals: Sequence[Measure], reverse: bool) -> Heat | None:
    """None if the placement changed meanwhile."""
    crossings = [run.cache_line_latency()]
    figures = {}
    for rival in reversed(rivals) if reverse else rivals:
        figures[rival] = rival(run)
        crossings.append(run.cache_line_latency())
    if not agree(crossings):
        return None
    return Heat(median(crossings), [figures[rival] for rival in rivals])


def by_placement(heats: Sequence[Heat]) -> list[list[Heat]]:
    groups: list[list[Heat]] = []
    for heat in sorted(heats, key=lambda heat: heat.crossing):
        if not groups or not agree([heat.crossing, groups[-1][0].crossing]):
            groups.append([])
        groups[-1].append(heat)
    return groups


def run_heats(run: Programs, rivals: Sequence[Measure], wanted: int) -> list[list[Heat]]:
    """Goes on until one placement has `wanted` heats. The order of the rivals alternates."""
    heats: list[Heat] = []
    for attempt in range(ATTEMPTS_PER_HEAT * wanted):
        if heat := run_heat(run, rivals, reverse=attempt % 2 == 1):
            heats.append(heat)
        if any(len(group) >= wanted for group in by_placement(heats)):
            break
    return by_placement(heats)
