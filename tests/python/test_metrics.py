"""`adverb status` gives the numbers that the library's own calls give."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

SAMPLE = re.compile(r"(\w+)\{(.*)\} ([\d.]+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\["\\n])*)"(?:,|$)')


def status(option):
    command = os.environ["ADVERB"], "status", option, str(os.getpid())
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.decode()


def samples():
    for line in status("--prometheus").splitlines():
        if not line.startswith("#"):
            metric, labels, value = SAMPLE.fullmatch(line).groups()
            assert LABEL.sub("", labels) == ""
            yield metric, {k: json.loads(f'"{v}"') for k, v in LABEL.findall(labels)}, float(value)


@pytest.fixture
def used(link):
    link.up.send(bytes(100))
    link.up.start_send(bytes(300_000))
    link.down.recv()
    link.down.recv()
    link.down.put(link.client.allocate(8, write=True).key, 0, b"12345")
    link.down.start_recv_into(bytearray(1)).cancel()
    counted = {name: value for name, value in link.down.counters().items() if value}
    assert counted == dict(
        messages_received=2, bytes_received=300_100, bytes_put=5, failed_cancelled=1
    )
    return link


def test_json(used):
    (process,) = json.loads(status("--json"))["processes"]
    (server,) = [each for each in process["endpoints"] if each["address"] == used.server.address]
    assert [each["counters"] for each in server["connections"]] == [used.down.counters()]
    assert server["counters"].items() >= used.down.counters().items()
    assert server["counters"].keys() == used.server.counters().keys()


def test_prometheus(used):
    address = used.server.address
    found = {name: value for name, labels, value in samples() if labels.get("address") == address}
    for name, value in used.down.counters().items():
        for kind in "peer", "endpoint":
            assert found[f"adverb_{kind}_{re.sub('_ns$', '_seconds', name)}_total"] == value
    assert found["adverb_endpoint_peers"] == 1


@pytest.mark.parametrize(
    "name, shown",
    [(b'a"b\\c} 1', r'a"b\\c} 1'), (b"a\nb\033", "a.b."), ("серверкэша".encode(), r"\?{15}")],
    ids=["quotes", "controls", "cut within a letter"],
)
def test_any_process_name_stays_text(link, name, shown):
    comm = Path("/proc/self/comm")
    usual = comm.read_bytes().strip()
    comm.write_bytes(name)
    try:
        (process,) = json.loads(status("--json"))["processes"]
        (labelled,) = {labels["process"] for _, labels, _ in samples()}
    finally:
        comm.write_bytes(usual)
    assert re.fullmatch(shown, process["name"], re.DOTALL)
    assert re.fullmatch(shown, labelled, re.DOTALL)
