"""Latency and bandwidth by message size, beside UCX and libfabric, and the chart of them."""

import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from placement import agree
from programs import MIB, MeasurementError, Programs, Wire

RIVALS = {
    "adverb": Programs.adverb_by_size,
    "UCX": Programs.ucx_by_size,
    "libfabric": Programs.libfabric_by_size,
}
COLOURS = ("#d1242f", "#0969da", "#6e7781")
LARGEST = 64 * MIB
RUN_SECONDS = 0.08
SAMPLES = 3
PASSES_MAX = 40


@dataclass(frozen=True)
class Panel:
    title: str
    wire: Wire | None
    is_stream: bool

    def sizes(self) -> list[int]:
        return [1 << power for power in range(0, LARGEST.bit_length(), 2 if self.wire else 1)]

    def iterations(self, size: int) -> int:
        """The same for every rival, from a rough idea of what a message costs."""
        overhead, bandwidth = (5e-6, 2e9) if self.wire else (1e-7, 1e10)
        cost = (overhead + size / bandwidth) * (1 if self.is_stream else 4)
        return max(round(RUN_SECONDS / cost), 10)


PANELS = (
    Panel("One host, shared memory: latency, µs", None, False),
    Panel("One host, shared memory: bandwidth, GB/s", None, True),
    Panel("Two hosts, RoCEv2 beside TCP: latency, µs", Wire(9000), False),
    Panel("Two hosts, RoCEv2 beside TCP: bandwidth, GB/s", Wire(9000), True),
)

Curves = dict[int, list[float]]  # by size, a figure for each rival


def measure(run: Programs, panel: Panel) -> tuple[float, Curves]:
    """Returns the crossing time of the first placement that has enough samples, and its medians.

    Runs are too many to hold whole heats in one placement, so each is filed under its own.
    """
    run = replace(run, wire=panel.wire)
    points = [(size, name) for size in panel.sizes() for name in RIVALS]
    samples: dict[float, dict[tuple[int, str], list[float]]] = {}

    def samples_at(crossing: float) -> dict[tuple[int, str], list[float]]:
        known = next((each for each in samples if agree([each, crossing])), crossing)
        return samples.setdefault(known, defaultdict(list))

    for _ in range(PASSES_MAX):
        for size, name in points:
            before = run.cache_line_latency()
            if len(taken := samples_at(before)[size, name]) >= SAMPLES:
                continue
            figure = RIVALS[name](run, panel.is_stream, size, panel.iterations(size))
            if agree([before, run.cache_line_latency()]):
                taken.append(figure / 1e9 if panel.is_stream else figure)
        for crossing, found in samples.items():
            if all(len(found[point]) >= SAMPLES for point in points):
                sizes = panel.sizes()
                return crossing, {n: [median(found[n, name]) for name in RIVALS] for n in sizes}
    raise MeasurementError(f"{panel.title}: the CPUs never stayed in one placement")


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
