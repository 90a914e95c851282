"""The guide's code, and the programs in examples/."""

import asyncio
import os
import re
import runpy
import sys
from pathlib import Path

import adverb
import numpy as np
import pytest

SOURCE = Path(__file__).parents[2]
GUIDE = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/python.md").read_text(), re.DOTALL)
CACHE = SOURCE / "examples/tensor_cache.py"
cache_example = runpy.run_path(CACHE)


def address_of(server):
    return server.line().split("listening on ")[1]


@pytest.mark.parametrize("number", range(max(len(GUIDE), 1)))
def test_guide(number):
    exec(GUIDE[number], {})


def test_python_client_and_c_server(spawn):
    server = spawn(f"{os.environ['EXAMPLES']}/server", "127.0.0.1:0")
    with adverb.open() as client:
        peer = client.connect(address_of(server))
        peer.send(b"hello", tag=1)
        assert peer.recv() == adverb.Message(peer, 2, b"hello")


def test_c_client_and_python_server(spawn, link):
    client = spawn(f"{os.environ['EXAMPLES']}/client", link.server.address)
    request = link.server.recv(tag=1)
    request.peer.send(request.data.upper(), tag=2)
    client.expect("HELLO")


def test_the_tensor_cache_is_shared(spawn):
    address = address_of(spawn(sys.executable, CACHE, "127.0.0.1:0"))
    arrays = {"big": np.arange(1e6).reshape(1000, -1).T, "one": np.array(7), "none": np.ones(0)}
    with cache_example["TensorCache"](address) as writer:
        for name, array in arrays.items():
            writer.store(name, array)
    with cache_example["TensorCache"](address) as reader:
        for name, array in arrays.items():
            np.testing.assert_array_equal(reader.load(name), array, strict=True)
        assert reader.load("absent") is None


def test_the_tensor_cache_evicts_the_array_used_longest_ago():
    def use(address):
        with cache_example["TensorCache"](address) as cache:
            for name in "aba":
                cache.store(name, np.ones(50))
            cache.load("b")
            cache.store("c", np.ones(50))
            with pytest.raises(ValueError, match="larger than the cache"):
                cache.store("d", np.ones(200))
            return [name for name in "abcd" if cache.load(name) is not None]

    async def main():
        async with adverb.aio.open("127.0.0.1:0") as endpoint:
            serving = asyncio.create_task(cache_example["Server"](endpoint, 1000).serve())
            kept = await asyncio.to_thread(use, endpoint.address)
            serving.cancel()
            await asyncio.wait([serving])
            return kept

    assert asyncio.run(main()) == ["b", "c"]
