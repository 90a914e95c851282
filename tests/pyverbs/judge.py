"""Runs rdma-core's Python tests, and holds the results against must-pass.txt and skips.txt."""

import argparse
import importlib
import sys
import unittest
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path


def entries(name: str) -> list[str]:
    lines = (Path(__file__).parent / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def names_in(suite: unittest.TestSuite) -> Iterator[str]:
    for test in suite:
        yield from names_in(test) if isinstance(test, unittest.TestSuite) else [test.id()]


def load(folder: Path, interface: str | None) -> unittest.TestSuite:
    sys.path[:0] = [str(folder), str(folder / "tests")]
    sys.argv[1:] = ["--dev", "adverb0"]
    importlib.import_module("args_parser").parser.parse_args()
    if interface:
        case = importlib.import_module("tests.base").RDMATestCase
        case.get_net_name = staticmethod(lambda _device: interface)
    return unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("tests"))


def complaints(names: set[str], result: unittest.TestResult) -> Iterator[str]:
    required = set(entries("must-pass.txt"))
    excuses = dict(line.split(maxsplit=1) for line in entries("skips.txt"))
    yield from (f"{name} is not in the suite" for name in sorted(required - names))
    yield from (f"{test.id()} failed" for test, _ in result.failures + result.errors)
    for test, said in result.skipped:
        name = test.id()
        reasons = [why for pattern, why in excuses.items() if fnmatchcase(name, pattern)]
        if name in required or not reasons:
            yield f"{name} must not be skipped: {said}"
        else:
            print(f"skipped {name}: {reasons[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds the suite's tests/")
    parser.add_argument("--interface", help="for the CM tests, in place of the device's first")
    arguments = parser.parse_args()
    suite = load(arguments.folder, arguments.interface)
    names = set(names_in(suite))
    result = unittest.TextTestRunner(verbosity=2).run(suite)
    sys.exit("\n".join(complaints(names, result)) or 0)


if __name__ == "__main__":
    main()
