"""Latency and bandwidth by message size, beside UCX and libfabric, and the chart of them."""

import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from placement import agree
from programs import BYTES, LATENCY, MIB, MeasurementError, Programs, Wire, Work

RIVALS: dict[str, Callable[[Programs, str, Work], float]] = {
    "adverb": Programs.adverb,
    "UCX": Programs.ucx,
    "libfabric": Programs.libfabric_figure,
}
COLOURS = ("#d1242f", "#0969da", "#6e7781")
LARGEST = 64 * MIB
RUN_MILLISECONDS = 50
DIP = 0.85  # of the bandwidth at half the size
SAMPLES_MAX = {"adverb": 3, "UCX": 3, "libfabric": 1}  # it starts slowly, and sets no target
PASSES_MAX = 40


@dataclass(frozen=True)
class Panel:
    title: str
    wire: Wire | None
    is_stream: bool

    def sizes(self) -> list[int]:
        return [1 << power for power in range(0, LARGEST.bit_length(), 2 if self.wire else 1)]

    def work(self, size: int) -> Work:
        return Work("stream" if self.is_stream else "latency", size, False, RUN_MILLISECONDS)


SWEEPS = {
    "sizes": (
        Panel("One host, shared memory: latency, µs", None, False),
        Panel("One host, shared memory: bandwidth, GB/s", None, True),
    ),
    "wire-sizes": (
        Panel("Two hosts, TCP: latency, µs", Wire(9000), False),
        Panel("Two hosts, TCP: bandwidth, GB/s", Wire(9000), True),
    ),
}

Curves = dict[int, list[float]]  # by size, a figure for each rival


def measure(run: Programs, panel: Panel, repetitions: int) -> tuple[float, Curves]:
    """Returns the crossing time of the first placement that has enough samples, and its medians.

    Runs are too many to hold whole heats in one placement, so each is filed under its own.
    """
    run = replace(run, wire=panel.wire)
    wanted = {name: min(repetitions, most) for name, most in SAMPLES_MAX.items()}
    points = [(size, name) for size in panel.sizes() for name in RIVALS]
    samples: dict[float, dict[tuple[int, str], list[float]]] = {}

    def samples_at(crossing: float) -> dict[tuple[int, str], list[float]]:
        known = next((each for each in samples if agree([each, crossing])), crossing)
        return samples.setdefault(known, defaultdict(list))

    for _ in range(PASSES_MAX):
        after = run.cache_line_latency()
        for size, name in points:
            before = after
            if len(taken := samples_at(before)[size, name]) >= wanted[name]:
                continue
            figure = RIVALS[name](run, BYTES if panel.is_stream else LATENCY, panel.work(size))
            if agree([before, after := run.cache_line_latency()]):
                taken.append(figure / 1e9 if panel.is_stream else figure)
        for crossing, found in samples.items():
            if all(len(found[size, name]) >= wanted[name] for size, name in points):
                sizes = panel.sizes()
                return crossing, {n: [median(found[n, name]) for name in RIVALS] for n in sizes}
    raise MeasurementError(f"{panel.title}: the CPUs never stayed in one placement")


def lead(panel: Panel, figures: Sequence[float]) -> float:
    """How many times faster than UCX we are."""
    ours, ucx, *_ = figures
    return ours / ucx if panel.is_stream else ucx / ours


def dips(panel: Panel, curves: Curves) -> list[int]:
    """The sizes at which our speed falls. Where UCX's falls as much, a cache is the cause."""

    def gain(before: int, size: int, rival: int) -> float:
        ratio = curves[size][rival] / curves[before][rival]
        return ratio if panel.is_stream else size / before / ratio

    steps = pairwise(curves)
    return [to for at, to in steps if gain(at, to, 0) < DIP * min(gain(at, to, 1), 1)]


def plot_commands(number: int, panel: Panel, curves: Curves) -> list[str]:
    lines = [
        f"$p{number} using 1:{column} title '{name}' with linespoints"
        f" linecolor '{colour}' linewidth {2.5 if column == 2 else 1.2} pointtype 7 pointsize 0.3"
        for column, (name, colour) in enumerate(zip(RIVALS, COLOURS), start=2)
    ]
    return [
        f"$p{number} << END",
        *(" ".join(map(str, [size, *figures])) for size, figures in curves.items()),
        "END",
        f"set title '{panel.title}' offset 0,-0.7",
        f"set key {'bottom right' if panel.is_stream else 'top left'} reverse Left samplen 2",
        f"plot {', '.join(lines)}",
    ]


def draw(panels: Sequence[tuple[Panel, Curves]], chart: Path) -> None:
    script = [
        "set encoding utf8",
        f"set terminal svg size 900,{120 * len(panels)} font 'sans,12' background 'white'",
        "set logscale xy",
        f"set xrange [1:{LARGEST}]",
        "set xtics ('1 B' 1, '32' 32, '1 KiB' 2**10, '32 KiB' 2**15, '1 MiB' 2**20, '32 MiB' 2**25)",
        "set grid linecolor '#d0d7de' dashtype solid",
        "set border 3",
        "set tics nomirror scale 0",
        "set lmargin 8",
        f"set multiplot layout {len(panels) // 2},2",
    ]
    for number, (panel, curves) in enumerate(panels):
        script += plot_commands(number, panel, curves)
    script.append("unset multiplot")
    with chart.open("w") as output:
        subprocess.run(["gnuplot"], input="\n".join(script), text=True, stdout=output, check=True)
