#!/usr/bin/env python3
"""A cache of NumPy arrays, shared between processes. Usage: tensor_cache.py [HOST:PORT]

Requests and replies are small JSON messages. A client stores an array with one more message, and
reads it with a get, which costs the server's event loop nothing. When the cache is full, the
array used longest ago is released: a late get of it fails, and never reads another's bytes.

    with TensorCache("127.0.0.1:7472") as cache:
        cache.store("weights", np.ones((4, 4)))
        weights = cache.load("weights")
"""

import asyncio
import json
import math
import sys
from collections import OrderedDict
from typing import Any

import adverb
import numpy as np
import numpy.typing as npt

REQUEST, ARRAY, REPLY = range(3)
CAPACITY = 1 << 30
TIMEOUT = 30


class Server:
    def __init__(self, endpoint: adverb.aio.Endpoint, capacity: int = CAPACITY) -> None:
        self.endpoint = endpoint
        self.capacity = capacity
        self.used = 0
        self.entries: OrderedDict[str, tuple[adverb.Region, dict[str, Any]]] = OrderedDict()

    def evict(self, name: str) -> None:
        region, _ = self.entries.pop(name)
        region.release()
        self.used -= len(region.buffer)

    async def store(self, peer: adverb.aio.Peer, name: str, dtype: str, shape: list[int]) -> None:
        size = np.dtype(dtype).itemsize * math.prod(shape)
        if size > self.capacity:
            await peer.recv(tag=ARRAY, max_size=0, timeout=TIMEOUT)  # discards it, and raises
        region = self.endpoint.allocate(max(size, 1))
        try:
            await peer.recv_into(region.buffer, tag=ARRAY, timeout=TIMEOUT)
        except adverb.Error:
            region.release()
            raise
        if name in self.entries:
            self.evict(name)
        self.entries[name] = region, {"key": region.key.hex(), "dtype": dtype, "shape": shape}
        self.used += len(region.buffer)
        while self.used > self.capacity:
            self.evict(next(iter(self.entries)))

    async def answer(self, peer: adverb.aio.Peer, request: dict[str, Any]) -> dict[str, Any]:
        name = request["name"]
        if "shape" in request:
            try:
                await self.store(peer, name, request["dtype"], request["shape"])
            except adverb.TooLong:
                return {"error": f"{name} is larger than the cache"}
        elif name in self.entries:
            self.entries.move_to_end(name)
            return self.entries[name][1]
        return {}

    async def serve_client(self, peer: adverb.aio.Peer) -> None:
        try:
            while True:
                request = await peer.recv(tag=REQUEST, max_size=4096)
                reply = await self.answer(peer, json.loads(request.data))
                await peer.send(json.dumps(reply).encode(), tag=REPLY, timeout=TIMEOUT)
        except (adverb.Error, ValueError, LookupError, TypeError):  # it left, or makes no sense
            peer.disconnect()

    async def serve(self) -> None:
        clients = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                event = await self.endpoint.peer_event()
                if event.state is adverb.PeerState.DOWN:
                    clients.discard(event.peer)
                elif event.peer not in clients:  # it is UP again after each broken link
                    clients.add(event.peer)
                    tasks.create_task(self.serve_client(event.peer))


class TensorCache:
    """The client."""

    def __init__(self, address: str) -> None:
        self.endpoint = adverb.open()
        self.server = self.endpoint.connect(address)

    def __enter__(self) -> "TensorCache":
        return self

    def __exit__(self, *_: object) -> None:
        self.endpoint.close()

    def ask(self, request: dict[str, Any], array: npt.NDArray[Any] | None = None) -> Any:
        self.server.send(json.dumps(request).encode(), tag=REQUEST, timeout=TIMEOUT)
        if array is not None:
            self.server.send(array, tag=ARRAY, timeout=TIMEOUT)
        reply = json.loads(self.server.recv(tag=REPLY, timeout=TIMEOUT).data)
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply

    def store(self, name: str, array: npt.NDArray[Any]) -> None:
        if array.dtype.kind in "OV":
            raise TypeError("the cache holds arrays of plain numbers or text")
        request = {"name": name, "dtype": array.dtype.str, "shape": array.shape}
        self.ask(request, np.ascontiguousarray(array))

    def load(self, name: str) -> npt.NDArray[Any] | None:
        while entry := self.ask({"name": name}):
            array = np.empty(entry["shape"], entry["dtype"])
            try:
                self.server.get(bytes.fromhex(entry["key"]), 0, array, timeout=TIMEOUT)
                return array
            except adverb.AccessDenied:  # evicted or replaced since the reply
                continue
        return None


async def main(address: str = "127.0.0.1:7472") -> None:
    async with adverb.aio.open(address) as endpoint:
        print(f"tensor_cache: listening on {endpoint.address}", file=sys.stderr)
        await Server(endpoint).serve()


if __name__ == "__main__":
    try:
        asyncio.run(main(*sys.argv[1:2]))
    except adverb.Error as error:
        sys.exit(f"tensor_cache: {error.strerror}")
    except KeyboardInterrupt:
        pass
