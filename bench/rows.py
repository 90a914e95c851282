"""Every speed target: what is measured, beside what, and the bound."""

from dataclasses import dataclass, replace

from programs import MIB, Measure, Programs, Wire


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


def threads_row(where: str, contexts: str) -> Row:
    def rate(threads: int) -> Measure:
        return lambda run: run.helper("threads", "messages_per_second", str(threads), contexts)

    title = f"two threads on separate QPs, {where}"
    return Row(title, MESSAGES, "at least", None, rate(2), "one thread", rate(1))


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
    "blocking": Row(
        "8 B latency, sleeping on a descriptor",
        MICROSECONDS,
        "at most",
        None,
        lambda run: run.adverb_bench("latency_us", "latency", "--size=8", "--blocking"),
        "two eventfds",
        lambda run: run.helper("limits", "latency_us", "wake-up"),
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
    "threads": threads_row("in one context", "shared"),
    "threads-contexts": threads_row("in a context each", "separate"),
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
