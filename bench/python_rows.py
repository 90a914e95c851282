"""The Python package's speed targets. python_pair.py measures them."""

from pathlib import Path

from programs import BYTES, Measure, Programs, output_of
from rows import BANDWIDTH, LARGE_STREAM, MICROSECONDS, Row

PYTHON = "/usr/bin/python3"  # the one that has Debian's NumPy and pyzmq
PAIR = Path(__file__).with_name("python_pair.py")
RIVALS = {"pyzmq": "pyzmq, `ipc://`", "multiprocessing": "`multiprocessing.connection`", "c": "C"}


def measure(test: str, way: str) -> Measure:
    def run_pair(run: Programs) -> float:
        if way == "c":
            return run.adverb(BYTES, LARGE_STREAM)
        command = ["env", f"PYTHONPATH={run.build / 'python'}", PYTHON, "-B", str(PAIR)]
        return float(output_of([*command, *map(str, run.cpus), test, way]))

    return run_pair


def row(test: str, way: str, rival: str, target: float | None = None) -> Row:
    title, unit, bound = {
        "latency": ("8 B latency", MICROSECONDS, "at most"),
        "bandwidth": ("1 MiB arrays", BANDWIDTH, "at least"),
    }[test]
    title = f"Python, {'asyncio' if way == 'asyncio' else 'blocking'}: {title}"
    return Row(title, unit, bound, target, measure(test, way), RIVALS[rival], measure(test, rival))


PYTHON_ROWS = {
    "python-latency": row("latency", "adverb", "pyzmq", 0.25),
    "python-latency-multiprocessing": row("latency", "adverb", "multiprocessing"),
    "python-latency-asyncio": row("latency", "asyncio", "pyzmq"),
    "python-1m": row("bandwidth", "adverb", "pyzmq", 3.0),
    "python-1m-c": row("bandwidth", "adverb", "c", 0.8),
    "python-1m-multiprocessing": row("bandwidth", "adverb", "multiprocessing"),
    "python-1m-asyncio": row("bandwidth", "asyncio", "pyzmq"),
}
