#!/usr/bin/env python3
"""Measures adverb beside UCX and the machine's own limits, and prints a Markdown table.

Virtual CPUs move between placements in which a cache line crosses quickly or slowly. So runs
come in pairs, ours and the peer's, with that crossing timed before, between and after. A pair
counts only if all three agree, and each placement gets its own medians.
"""

import argparse
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from programs import MIB, MeasurementError, NoHosts, Programs, Wire

Measure = Callable[[Programs], float]

SAME_PLACEMENT = 1.6  # crossings within this factor of each other
ATTEMPTS_PER_PAIR = 5
BOUNDS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
COLUMNS = ("", "cache line", "pairs", "adverb", "peer", "ratio", "target", "")


@dataclass(frozen=True)
class Unit:
    name: str
    size: float

    def show(self, value: float) -> str:
        scaled = value / self.size
        return f"{scaled:{'.3g' if scaled < 1000 else ',.0f'}} {self.name}"


MICROSECONDS = Unit("µs", 1)
MESSAGES = Unit("M/s", 1e6)
BANDWIDTH = Unit("GB/s", 1e9)


@dataclass(frozen=True)
class Row:
    """With a peer, the target is for ours / theirs; without, for our own figure."""

    title: str
    unit: Unit
    bound: str
    target: float | None
    ours: Measure
    peer: str = ""
    theirs: Measure | None = None


def bandwidth_row(title: str, size: int, target: float, ucx_iterations: int) -> Row:
    return Row(
        f"{title} bandwidth",
        BANDWIDTH,
        "at least",
        target,
        lambda run: run.adverb_bench("bytes_per_second", "stream", f"--size={size}"),
        "UCX",
        lambda run: run.ucx_bandwidth(size, ucx_iterations),
    )


def over(wire: Wire, measure: Measure) -> Measure:
    return lambda run: measure(replace(run, wire=wire))


def small_latency(run: Programs) -> float:
    return run.adverb_bench("latency_us", "latency", "--size=8")


def small_rate(run: Programs) -> float:
    return run.adverb_bench("messages_per_second", "stream", "--size=8")


def large_bandwidth(run: Programs) -> float:
    return run.adverb_bench("bytes_per_second", "stream", "--size=1M")


def wire_rows(mtu: int, path_mtu: int) -> dict[str, Row]:
    wire = Wire(mtu)
    ucx = "UCX over TCP"

    def row(
        title: str, unit: Unit, target: float | None, ours: Measure, peer: str, theirs: Measure
    ) -> Row:
        bound = "at most" if unit == MICROSECONDS else "at least"
        title = f"MTU {mtu}: {title}"
        return Row(title, unit, bound, target, over(wire, ours), peer, over(wire, theirs))

    rows = {
        "latency": row("8 B latency", MICROSECONDS, 1.0, small_latency, ucx, Programs.ucx_latency),
        "rate": row(
            "8 B message rate", MESSAGES, 3.0, small_rate, ucx, lambda run: run.ucx_rate(8, 60_000)
        ),
        "1m": row(
            "1 MiB bandwidth",
            BANDWIDTH,
            0.5,
            large_bandwidth,
            "bare UDP",
            lambda run: run.udp_bandwidth(path_mtu),
        ),
        "1m-ucx": row(
            "1 MiB bandwidth",
            BANDWIDTH,
            None,
            large_bandwidth,
            ucx,
            lambda run: run.ucx_bandwidth(MIB, 800),
        ),
        "loss": row(
            "1 MiB with 1% loss each way",
            BANDWIDTH,
            0.5,
            over(Wire(mtu, loss_percent=1), large_bandwidth),
            "no loss",
            large_bandwidth,
        ),
        "incast": row(
            "8 senders to one receiver",
            BANDWIDTH,
            0.8,
            lambda run: run.incast("bytes_per_second", 8),
            "one sender",
            lambda run: run.incast("bytes_per_second", 1),
        ),
        "fairness": Row(
            f"MTU {mtu}: the slowest of 8 senders",
            Unit("% of an equal share", 0.01),
            "at least",
            0.5,
            over(wire, lambda run: run.incast("least_share", 8)),
        ),
    }
    return {f"{mtu}-{name}": each for name, each in rows.items()}


def crowd(field: str, mode: str, count: int = 0) -> Measure:
    return lambda run: run.helper("crowd", field, mode, str(count))


def crowd_rows(mode: str, what: str, count: int, ratio: float) -> dict[str, Row]:
    def tenfold(title: str, field: str, unit: Unit) -> Row:
        title = f"{title} for each of {10 * count:,} {what}"
        larger, usual = crowd(field, mode, 10 * count), crowd(field, mode, count)
        return Row(title, unit, "at most", 1.0, larger, f"of {count:,}", usual)

    def latency(size: int) -> Row:
        title = f"latency with {size:,} {what}"
        return Row(title, Unit("x", 1), "at most", ratio, crowd("latency_ratio", mode, size))

    return {
        mode: latency(count),
        f"{mode}-10x": latency(10 * count),
        f"{mode}-time": tenfold("time", "microseconds_each", MICROSECONDS),
        f"{mode}-memory": tenfold("memory", "bytes_each", Unit("KiB", 1 << 10)),
    }


def ipoib_row(way: str, peer: str, target: float | None) -> Row:
    return Row(
        "IPoIB, connected mode: iperf3",
        BANDWIDTH,
        "at least",
        target,
        lambda run: run.ipoib("connected"),
        peer,
        lambda run: run.ipoib(way),
    )


ROWS = {
    "latency": Row(
        "8 B latency",
        MICROSECONDS,
        "at most",
        1.1,
        small_latency,
        "UCX",
        Programs.ucx_latency,
    ),
    "rate": Row(
        "8 B message rate",
        MESSAGES,
        "at least",
        1.5,
        small_rate,
        "UCX",
        lambda run: run.ucx_rate(8, 6_000_000),
    ),
    "4k": bandwidth_row("4 KiB", 4 << 10, 1.0, 800_000),
    "64k": bandwidth_row("64 KiB", 64 << 10, 1.2, 60_000),
    "1m": bandwidth_row("1 MiB", MIB, 1.4, 4_000),
    "put": Row(
        "1 MiB put, `--shared-memory`",
        BANDWIDTH,
        "at least",
        0.8,
        lambda run: run.adverb_bench(
            "bytes_per_second", "stream", "--op=put", "--size=1M", "--shared-memory"
        ),
        "`memcpy`",
        lambda run: run.helper("limits", "bytes_per_second", "memcpy"),
    ),
    "ib_send_lat": Row(
        "stock `ib_send_lat -s 8`",
        MICROSECONDS,
        "at most",
        1.5,
        Programs.stock_latency,
        "UCX",
        Programs.ucx_latency,
    ),
    "ib_write_bw": Row(
        "stock `ib_write_bw -s 1048576`",
        BANDWIDTH,
        "at least",
        0.9,
        Programs.stock_bandwidth,
        "`process_vm_writev`",
        lambda run: run.helper("limits", "bytes_per_second", "process_vm_writev"),
    ),
    "idle-qps": Row(
        "latency with 1,000 idle QPs on the CQ",
        MICROSECONDS,
        "at most",
        1.2,
        lambda run: run.helper("idle_qps", "latency_us", "1000"),
        "one QP",
        lambda run: run.helper("idle_qps", "latency_us", "0"),
    ),
    "idle-cpu": Row(
        "waiting on an idle connection: CPU",
        Unit("% of a core", 0.01),
        "under",
        0.001,
        lambda run: run.helper("idle_endpoint", "cpu_share"),
    ),
    "idle-memory": Row(
        "waiting on an idle connection: resident",
        Unit("MiB", MIB),
        "under",
        8 * MIB,
        lambda run: run.helper("idle_endpoint", "resident_bytes"),
    ),
    "qp-memory": Row(
        "10,000 connected QPs: resident for each",
        Unit("KiB", 1 << 10),
        "under",
        16 << 10,
        lambda run: run.helper("scale", "resident_bytes_per_qp", "qps"),
    ),
    "mesh": Row(
        "64 processes, all to all: open in each",
        Unit("descriptors", 1),
        "under",
        1024,
        lambda run: run.helper("scale", "descriptors", "mesh"),
    ),
    "allreduce": Row(
        "allreduce of four spinning ranks on two cores",
        MICROSECONDS,
        "under",
        1000,
        Programs.mpi_allreduce,
    ),
    "idle-peer": Row(
        "an idle peer: resident",
        Unit("KiB", 1 << 10),
        "under",
        16 << 10,
        crowd("bytes_each", "peers", 2000),
    ),
    **crowd_rows("peers", "idle connections", 2000, 1.5),
    **crowd_rows("posted", "posted receives", 10_000, 2),
    **crowd_rows("unexpected", "unexpected messages", 10_000, 2),
    "recovery": Row(
        "a broken local link carries traffic again",
        Unit("ms", 1000),
        "under",
        10_000,
        crowd("latency_us", "recovery"),
    ),
    "ipoib-datagram": ipoib_row("datagram", "datagram mode", 3.0),
    "ipoib-socat": ipoib_row("socat", "`socat`", 1.5),
    "ipoib-veth": ipoib_row("veth", "veth", None),
    "ipoib-idle": Row(
        "IPoIB, idle for 3 s: CPU", Unit("ticks", 1), "under", 1, lambda run: run.ipoib("idle")
    ),
    **wire_rows(9000, path_mtu=4096),
    **wire_rows(1500, path_mtu=1024),
}


@dataclass(frozen=True)
class Pair:
    crossing: float
    ours: float
    theirs: float


def measure_pair(run: Programs, ours: Measure, theirs: Measure, ours_first: bool) -> Pair | None:
    """None if the placement changed meanwhile."""
    crossings = [run.cache_line_latency()]
    figures = {}
    for measure in (ours, theirs) if ours_first else (theirs, ours):
        figures[measure] = measure(run)
        crossings.append(run.cache_line_latency())
    if max(crossings) > SAME_PLACEMENT * min(crossings):
        return None
    return Pair(median(crossings), figures[ours], figures[theirs])


def by_placement(pairs: Sequence[Pair]) -> list[list[Pair]]:
    groups: list[list[Pair]] = []
    for pair in sorted(pairs, key=lambda pair: pair.crossing):
        if not groups or pair.crossing > SAME_PLACEMENT * groups[-1][0].crossing:
            groups.append([])
        groups[-1].append(pair)
    return groups


def measure_pairs(run: Programs, ours: Measure, theirs: Measure, wanted: int) -> list[list[Pair]]:
    """Goes on until one placement has `wanted` pairs. The two take turns at going first."""
    pairs: list[Pair] = []
    for attempt in range(ATTEMPTS_PER_PAIR * wanted):
        if pair := measure_pair(run, ours, theirs, ours_first=attempt % 2 == 0):
            pairs.append(pair)
        if any(len(group) >= wanted for group in by_placement(pairs)):
            break
    return by_placement(pairs)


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
    groups = measure_pairs(run, row.ours, row.theirs, repetitions)
    if not groups:
        yield row.title, "never steady", "0", "", "", "", target, ""
    for group in groups:
        ours = median(pair.ours for pair in group)
        theirs = median(pair.theirs for pair in group)
        yield (
            row.title,
            MICROSECONDS.show(median(pair.crossing for pair in group)),
            str(len(group)),
            row.unit.show(ours),
            f"{row.unit.show(theirs)} ({row.peer})",
            f"{ours / theirs:.2f}x",
            target,
            verdict(ours / theirs),
        )


def print_line(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (all)")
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
        if name not in ROWS:
            parser.error(f"unknown row '{name}'; choose from {', '.join(ROWS)}")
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
    )
    print_line(COLUMNS)
    print_line(["---"] * len(COLUMNS))
    for name in arguments.rows or ROWS:
        try:
            for line in table_lines(run, ROWS[name], arguments.repetitions):
                print_line(line)
        except NoHosts as error:
            print(f"compare.py: {name}: {error}", file=sys.stderr)
        except MeasurementError as error:
            sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
