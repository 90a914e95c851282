"""Times one way of moving data between two Python processes, and prints the figure.

Usage: python_pair.py CLIENT_CPU SERVER_CPU latency|bandwidth adverb|asyncio|pyzmq|multiprocessing
Latency is half the round trip of 8 bytes, in microseconds. Bandwidth is of 1 MiB arrays, sent one
after another, in bytes per second. Each rival uses its calls that copy least.
"""

import asyncio
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import adverb
import numpy as np
import zmq

WARM_UP_SECONDS, SECONDS = 0.1, 0.3
WORD = bytes(8)
BATCH = 100  # round trips, or arrays before the server answers

Send = Callable[[Any], object]
Receive = Callable[[], object]


class End:
    def __init__(self, is_client: bool, is_stream: bool, pipe: Connection) -> None:
        self.is_client = is_client
        self.is_stream = is_stream
        self.pipe = pipe
        self.array = np.ones(1 << 20, np.uint8)

    def batches(self) -> Iterator[None]:
        """The server's never end. The client's end with the figure."""
        while not self.is_client:
            yield
        for seconds in WARM_UP_SECONDS, SECONDS:
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < seconds:
                yield
                count += BATCH
        print(count * self.array.nbytes / elapsed if self.is_stream else elapsed / count / 2 * 1e6)

    def run(self, send: Send, recv: Receive, send_array: Send, recv_array: Receive) -> None:
        for _ in self.batches():
            if self.is_stream and self.is_client:
                for _i in range(BATCH):
                    send_array(self.array)
                recv()
            elif self.is_stream:
                for _i in range(BATCH):
                    recv_array()
                send(WORD)
            elif self.is_client:
                for _i in range(BATCH):
                    send(WORD)
                    recv()
            else:
                for _i in range(BATCH):
                    recv()
                    send(WORD)


def with_adverb(end: End) -> None:
    with adverb.open("127.0.0.1:0") as endpoint:
        end.pipe.send(endpoint.address)
        peer = endpoint.connect(end.pipe.recv()) if end.is_client else endpoint.peer_event().peer
        end.run(peer.send, peer.recv, peer.send, lambda: peer.recv_into(end.array))


async def with_asyncio(end: End) -> None:
    async with adverb.aio.open("127.0.0.1:0") as endpoint:
        end.pipe.send(endpoint.address)
        if end.is_client:
            peer = await endpoint.connect(end.pipe.recv())
        else:
            peer = (await endpoint.peer_event()).peer
        for _ in end.batches():
            if end.is_stream:
                move = peer.send if end.is_client else peer.recv_into
                for _i in range(BATCH):
                    await move(end.array)
            for _i in range(1 if end.is_stream else BATCH):
                if end.is_client:
                    await peer.send(WORD)
                await peer.recv()
                if not end.is_client:
                    await peer.send(WORD)


def with_pyzmq(end: End) -> None:
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        if end.is_client:
            socket.connect(f"ipc://@adverb-bench-{os.getpid()}")
        else:
            socket.bind(f"ipc://@adverb-bench-{os.getppid()}")
        end.run(
            socket.send,
            socket.recv,
            lambda array: socket.send(array, copy=False),
            lambda: np.frombuffer(socket.recv(copy=False).buffer, np.uint8),
        )


def with_multiprocessing(end: End) -> None:
    pipe = end.pipe
    end.run(
        pipe.send_bytes, pipe.recv_bytes, pipe.send_bytes, lambda: pipe.recv_bytes_into(end.array)
    )


WAYS: dict[str, Callable[[End], None]] = {
    "adverb": with_adverb,
    "asyncio": lambda end: asyncio.run(with_asyncio(end)),
    "pyzmq": with_pyzmq,
    "multiprocessing": with_multiprocessing,
}


def main() -> None:
    client_cpu, server_cpu, test, way = sys.argv[1:]
    is_stream = {"latency": False, "bandwidth": True}[test]
    ours, theirs = multiprocessing.Pipe()

    def serve() -> None:
        os.sched_setaffinity(0, [int(server_cpu)])
        try:
            WAYS[way](End(False, is_stream, theirs))
        except adverb.Disconnected:
            pass

    multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
    os.sched_setaffinity(0, [int(client_cpu)])
    WAYS[way](End(True, is_stream, ours))


if __name__ == "__main__":
    main()
