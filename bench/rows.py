"""Every speed target: what is measured, beside what, and the bound."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from programs import BYTES, LATENCY, MIB, RATE, SOFTWARE_DEVICE, Measure, Programs, Wire, Work

KIB = 1 << 10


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
    distant_target: float | None = None  # in place of `target`, if the cores are distant
    depends_on_placement: bool = True


Rows = dict[str, Row]
UNITS = {LATENCY: MICROSECONDS, RATE: MESSAGES, BYTES: BANDWIDTH}
SMALL_PING, SMALL_STREAM = Work("latency", 8), Work("stream", 8)
PAGE_STREAM, LARGE_STREAM = Work("stream", 4 * KIB), Work("stream", MIB)


def adverb(field: str, work: Work, *options: str) -> Measure:
    return lambda run: run.adverb(field, work, *options)


def ucx(field: str, work: Work) -> Measure:
    return lambda run: run.ucx(field, work)


def helper(name: str, field: str, *arguments: str) -> Measure:
    return lambda run: run.helper(name, field, *arguments)


def over(wire: Wire, measure: Measure) -> Measure:
    return lambda run: measure(replace(run, wire=wire))


def on(device: str, measure: Measure) -> Measure:
    return lambda run: measure(replace(run, device=device))


def beside(
    title: str, field: str, target: float | None, ours: Measure, peer: str, theirs: Measure
) -> Row:
    bound = "at most" if field == LATENCY else "at least"
    return Row(title, UNITS[field], bound, target, ours, peer, theirs)


def beside_ucx(title: str, field: str, target: float | None, work: Work) -> Row:
    return beside(title, field, target, adverb(field, work), "UCX", ucx(field, work))


def moved(name: str, title: str, place: Callable[[Measure], Measure], rows: Rows) -> Rows:
    """The same rows somewhere else, with a prefix to each name and title."""
    return {
        f"{name}-{key}": replace(
            row,
            title=f"{title}{row.title}",
            ours=place(row.ours),
            theirs=row.theirs and place(row.theirs),
        )
        for key, row in rows.items()
    }


def at_mtu(mtu: int, rows: Rows) -> Rows:
    def place(measure: Measure) -> Measure:
        return over(Wire(mtu), measure)

    return moved(str(mtu), f"MTU {mtu}: ", place, rows)


def stream_rows(name: str, title: str, size: int, plain: float, fresh: float) -> Rows:
    work = Work("stream", size)
    return {
        name: beside_ucx(f"{title} bandwidth", BYTES, plain, work),
        f"{name}-fresh": beside_ucx(
            f"{title} bandwidth, fresh", BYTES, fresh, replace(work, is_fresh=True)
        ),
    }


def one_sided_row(operation: str) -> Row:
    ours, sends = adverb(RATE, SMALL_STREAM, f"--op={operation}"), adverb(RATE, SMALL_STREAM)
    return beside(f"8 B {operation} rate, on ordinary memory", RATE, 0.25, ours, "sends", sends)


def beside_verbs(title: str, measure: Measure) -> Row:
    return beside(title, LATENCY, 1.0, measure, "verbs", on(SOFTWARE_DEVICE, measure))


def long_path_rows(mtu: int) -> Rows:
    """Both ends sleep, as iperf3's do: the relay that makes the path needs a CPU too."""
    rows = {}
    for name, how, jitter_us in (("long", "", 0), ("reordered", " and reordering", 1000)):
        wire = Wire(mtu, delay_us=5000, jitter_us=jitter_us)
        for key, size, work in (("1m", "1 MiB", LARGE_STREAM), ("4k", "4 KiB", PAGE_STREAM)):
            title = f"MTU {mtu}: {size} bandwidth, with a 10 ms round trip{how}"
            ours = over(wire, adverb(BYTES, replace(work, milliseconds=1500), "--blocking"))
            row = beside(title, BYTES, 0.8, ours, "iperf3", over(wire, Programs.iperf3_bandwidth))
            rows[f"{mtu}-{key}-{name}"] = replace(row, depends_on_placement=False)
    return rows


def roce_rows(mtu: int, path_mtu: int) -> Rows:
    large = adverb(BYTES, LARGE_STREAM)
    lossy = over(Wire(mtu, loss_percent=1), large)
    rows = {
        "latency": beside_ucx("8 B latency", LATENCY, 1.0, SMALL_PING),
        "rate": beside_ucx("8 B message rate", RATE, 3.0, SMALL_STREAM),
        "1m": beside(
            "1 MiB bandwidth",
            BYTES,
            0.5,
            large,
            "bare UDP",
            lambda run: run.udp_bandwidth(path_mtu),
        ),
        "1m-ucx": beside_ucx("1 MiB bandwidth", BYTES, None, LARGE_STREAM),
        "loss": beside("1 MiB with 1% loss each way", BYTES, 0.5, lossy, "no loss", large),
        "incast": beside(
            "8 senders to one receiver",
            BYTES,
            0.8,
            lambda run: run.incast(BYTES, 8),
            "one sender",
            lambda run: run.incast(BYTES, 1),
        ),
        "fairness": Row(
            "the slowest of 8 senders",
            Unit("% of an equal share", 0.01),
            "at least",
            0.5,
            lambda run: run.incast("least_share", 8),
        ),
    }
    return at_mtu(mtu, rows)


def crowd(field: str, mode: str, count: int = 0) -> Measure:
    return lambda run: run.helper("crowd", field, mode, str(count))


def crowd_rows(mode: str, what: str, count: int, ratio: float) -> Rows:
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


def idle_peer_rows(descriptors: int) -> Rows:
    def row(what: str, field: str, unit: Unit, bound: str, target: float) -> Row:
        return Row(f"2,000 idle peers: {what}", unit, bound, target, crowd(field, "peers", 2000))

    return {
        "idle-peer": row("resident for each", "bytes_each", Unit("KiB", KIB), "under", 16 * KIB),
        "idle-peer-descriptors": row(
            "open for each", "descriptors_each", Unit("descriptors", 1), "at most", descriptors
        ),
    }


def threads_row(where: str, contexts: str) -> Row:
    def rate(threads: int) -> Measure:
        return lambda run: run.helper("threads", "messages_per_second", str(threads), contexts)

    title = f"two threads on separate QPs, {where}"
    return Row(title, MESSAGES, "at least", 1.5, rate(2), "one thread", rate(1))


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


SHARED_PUT = beside(
    "1 MiB put, `--shared-memory`",
    BYTES,
    0.8,
    adverb(BYTES, LARGE_STREAM, "--op=put", "--shared-memory"),
    "`memcpy`",
    helper("limits", BYTES, "memcpy"),
)
SLEEPING_LATENCY = adverb(LATENCY, SMALL_PING, "--blocking")
BLOCKING = beside(
    "8 B latency, sleeping on a descriptor",
    LATENCY,
    None,
    SLEEPING_LATENCY,
    "two eventfds",
    helper("limits", LATENCY, "wake-up"),
)
IDLE_ENDPOINT = {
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
}

SHM = {
    "latency": replace(beside_ucx("8 B latency", LATENCY, 0.9, SMALL_PING), distant_target=1.0),
    "deadline": beside(
        "8 B latency, with a deadline and `adv_wait()`",
        LATENCY,
        1.3,
        adverb(LATENCY, SMALL_PING, "--deadline"),
        "without",
        adverb(LATENCY, SMALL_PING),
    ),
    "4k-latency": beside_ucx("4 KiB latency", LATENCY, 0.95, Work("latency", 4 * KIB)),
    "64k-latency": beside_ucx("64 KiB latency", LATENCY, 0.7, Work("latency", 64 * KIB)),
    "rate": beside_ucx("8 B message rate", RATE, 2.0, SMALL_STREAM),
    "256-fresh": beside_ucx("256 B message rate, fresh", RATE, 2.0, Work("stream", 256, True)),
    **stream_rows("4k", "4 KiB", 4 * KIB, plain=1.2, fresh=1.0),
    **stream_rows("64k", "64 KiB", 64 * KIB, plain=2.0, fresh=2.0),
    **stream_rows("1m", "1 MiB", MIB, plain=2.0, fresh=1.7),
    "mixed": beside_ucx("requests with replies of mixed sizes", BYTES, 2.0, Work("mixed")),
    "put-rate": one_sided_row("put"),
    "get-rate": one_sided_row("get"),
    "get-batch": beside(
        "gets of 64 scattered 4 KiB pages",
        BYTES,
        0.5,
        adverb(BYTES, PAGE_STREAM, "--op=get", "--batch=64"),
        "4 KiB sends",
        adverb(BYTES, PAGE_STREAM),
    ),
    "put": SHARED_PUT,
    "blocking": BLOCKING,
    "blocking-verbs": beside_verbs(BLOCKING.title, SLEEPING_LATENCY),
    "8-ranks": beside_verbs("all to all, 8 ranks on two cores", lambda run: run.alltoall_round(8)),
    **idle_peer_rows(descriptors=3),
    **IDLE_ENDPOINT,
    "shared-port": beside(
        "two server threads on a shared port",
        RATE,
        1.6,
        helper("shared_port", RATE, "2"),
        "one thread",
        helper("shared_port", RATE, "1"),
    ),
}

TCP_NEARBY = {
    "latency": beside_ucx("8 B latency", LATENCY, 0.95, SMALL_PING),
    "64k-latency": beside_ucx("64 KiB latency", LATENCY, 0.8, Work("latency", 64 * KIB)),
    "rate": beside_ucx("8 B message rate", RATE, 15.0, SMALL_STREAM),
    "4k": beside_ucx("4 KiB bandwidth", BYTES, 1.5, PAGE_STREAM),
    "1m": beside_ucx("1 MiB bandwidth", BYTES, 1.3, LARGE_STREAM),
    "1m-iperf3": beside(
        "1 MiB bandwidth",
        BYTES,
        0.9,
        adverb(BYTES, LARGE_STREAM),
        "iperf3",
        Programs.iperf3_bandwidth,
    ),
}
TCP = {
    **at_mtu(9000, TCP_NEARBY),
    **at_mtu(1500, TCP_NEARBY),
    **long_path_rows(9000),
    **long_path_rows(1500),
    **idle_peer_rows(descriptors=1),
    "peers": crowd_rows("peers", "idle connections", 2000, 1.5)["peers"],
}

VERBS = {
    "latency": beside_ucx("8 B latency", LATENCY, 1.1, SMALL_PING),
    "blocking": BLOCKING,
    "rate": beside_ucx("8 B message rate", RATE, 1.5, SMALL_STREAM),
    "4k": beside_ucx("4 KiB bandwidth", BYTES, 1.0, PAGE_STREAM),
    "64k": beside_ucx("64 KiB bandwidth", BYTES, 1.2, Work("stream", 64 * KIB)),
    "1m": beside_ucx("1 MiB bandwidth", BYTES, 1.4, LARGE_STREAM),
    "put": SHARED_PUT,
    **IDLE_ENDPOINT,
    "idle-peer": idle_peer_rows(descriptors=1)["idle-peer"],
    **crowd_rows("peers", "idle connections", 2000, 1.5),
    "recovery": Row(
        "a broken local link carries traffic again",
        Unit("ms", 1000),
        "under",
        10_000,
        crowd("latency_us", "recovery"),
    ),
    **roce_rows(9000, path_mtu=4096),
    **roce_rows(1500, path_mtu=1024),
}

SCALE = {
    **crowd_rows("peers", "idle connections", 2000, 1.5),
    **crowd_rows("posted", "posted receives", 10_000, 2),
    **crowd_rows("unexpected", "unexpected messages", 10_000, 2),
}

DEVICE = {
    "ib_send_lat": Row(
        "stock `ib_send_lat -s 8`",
        MICROSECONDS,
        "at most",
        1.5,
        Programs.stock_latency,
        "UCX",
        ucx(LATENCY, SMALL_PING),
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
    "qp-memory": Row(
        "10,000 connected QPs: resident for each",
        Unit("KiB", KIB),
        "under",
        16 * KIB,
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
    "threads": threads_row("in one context", "shared"),
    "threads-contexts": threads_row("in a context each", "separate"),
}

IPOIB = {
    "ipoib-datagram": ipoib_row("datagram", "datagram mode", 3.0),
    "ipoib-socat": ipoib_row("socat", "`socat`", 1.5),
    "ipoib-veth": ipoib_row("veth", "veth", None),
    "ipoib-idle": Row(
        "IPoIB, idle for 3 s: CPU", Unit("ticks", 1), "under", 1, lambda run: run.ipoib("idle")
    ),
}

C_GROUPS: dict[str, Rows] = {
    "shm": SHM,
    "tcp": moved("tcp", "tcp, ", lambda measure: on("tcp", measure), TCP),
    "verbs": moved("verbs", "verbs, ", lambda measure: on(SOFTWARE_DEVICE, measure), VERBS),
    "scale": SCALE,
    "device": DEVICE,
    "ipoib": IPOIB,
}
