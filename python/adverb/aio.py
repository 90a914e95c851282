"""The form for asyncio: the calls of `adverb`, as coroutines. An endpoint belongs to one loop."""

from __future__ import annotations

import asyncio
import time
from array import array
from collections.abc import Generator, Iterable
from typing import Any

from . import _atomics, _closing, _core
from ._common import ANY_PEER, BaseEndpoint, BasePeer, Buffer, Message, PeerEvent, Received
from ._driver import Driver

__all__ = ["Endpoint", "Peer", "open"]


class Peer(BasePeer):
    __slots__ = ("_run",)

    def __init__(self, endpoint: Endpoint, handle: int) -> None:
        super().__init__(endpoint, handle)
        self._run = endpoint._run

    async def send(
        self, data: Buffer, *, tag: int = 0, sync: bool = False, timeout: float | None = None
    ) -> None:
        """Returns when `data` may be reused; with `sync`, when the peer has taken the message."""
        await self._run(_core.send(self._core, self._handle, data, tag, sync), timeout)

    async def recv(
        self,
        *,
        tag: int | None = None,
        ignore: int = 0,
        max_size: int | None = None,
        timeout: float | None = None,
    ) -> Message[Peer]:
        """As `Endpoint.recv`, from this peer alone."""
        operation = _core.recv(self._core, self._handle, tag, ignore, max_size)
        _, sent_tag, data = await self._run(operation, timeout)
        return Message(self, sent_tag, data)

    async def recv_into(
        self,
        buffer: Buffer,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Received[Peer]:
        """As `Endpoint.recv_into`, from this peer alone."""
        operation = _core.recv_into(self._core, self._handle, buffer, tag, ignore)
        _, sent_tag, size = await self._run(operation, timeout)
        return Received(self, sent_tag, size)

    async def flush(self, *, timeout: float | None = None) -> None:
        """Waits until the peer has every earlier message."""
        await self._run(_core.flush(self._core, self._handle), timeout)

    async def put(
        self, key: bytes, offset: int, data: Buffer, *, timeout: float | None = None
    ) -> None:
        """Writes `data` into the peer's region."""
        await self._run(_core.put(self._core, self._handle, key, offset, data), timeout)

    async def get(
        self, key: bytes, offset: int, buffer: Buffer, *, timeout: float | None = None
    ) -> None:
        """Fills `buffer` from the peer's region."""
        await self._run(_core.get(self._core, self._handle, key, offset, buffer), timeout)

    async def put_batch(
        self, key: bytes, ranges: Iterable[tuple[int, Buffer]], *, timeout: float | None = None
    ) -> None:
        """A put for each (offset, data), as one operation and in no order."""
        await self._run(_core.put_batch(self._core, self._handle, key, ranges), timeout)

    async def get_batch(
        self, key: bytes, ranges: Iterable[tuple[int, Buffer]], *, timeout: float | None = None
    ) -> None:
        """A get for each (offset, buffer), as one operation and in no order."""
        await self._run(_core.get_batch(self._core, self._handle, key, ranges), timeout)

    async def fetch_add(
        self, key: bytes, offset: int, add: int, *, timeout: float | None = None
    ) -> int:
        """Adds to an aligned 64-bit word, and returns its old value, unsigned."""
        operation = _core.fetch_add(self._core, self._handle, key, offset, add)
        return await self._run(operation, timeout)

    async def compare_swap(
        self, key: bytes, offset: int, expect: int, value: int, *, timeout: float | None = None
    ) -> int:
        """Stores `value` in an aligned 64-bit word that is `expect`. Returns its old value."""
        operation = _core.compare_swap(self._core, self._handle, key, offset, expect, value)
        return await self._run(operation, timeout)

    async def atomic(
        self,
        key: bytes,
        offset: int,
        op: _atomics.AtomicOp,
        operand: Buffer,
        *,
        expect: Buffer = None,
        timeout: float | None = None,
    ) -> array[Any]:
        """Applies `op` to as many elements as `operand` has, of its type. Returns the old ones."""
        code, core = _atomics.prepare(self._core, self._handle, key, offset, op, operand, expect)
        return array(code, await self._run(core, timeout))


class Endpoint(BaseEndpoint[Peer]):
    """One address, and its connections. `adverb.aio.open` makes one, on the running loop."""

    _peer_type = Peer

    def _opened(self) -> None:
        self._driver = Driver(self._core, asyncio.get_running_loop())
        self._run = self._driver.run

    async def connect(
        self, address: str, *, timeout: float | None = None, persist: bool = False
    ) -> Peer:
        """Waits until the connection is up. With `persist`, also for somebody to listen.

        `timeout` replaces `peer_timeout` for this connection.
        """
        operation = _core.connect(self._core, address, timeout, persist)
        return Peer(self, await self._driver.run_from_thread(operation))

    async def recv(
        self,
        *,
        tag: int | None = None,
        ignore: int = 0,
        max_size: int | None = None,
        timeout: float | None = None,
    ) -> Message[Peer]:
        """Takes a message of any size: one with `tag`, but for the bits of `ignore`, or any."""
        operation = _core.recv(self._core, ANY_PEER, tag, ignore, max_size)
        peer, sent_tag, data = await self._run(operation, timeout)
        return Message(Peer(self, peer), sent_tag, data)

    async def recv_into(
        self,
        buffer: Buffer,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Received[Peer]:
        """Takes a message into `buffer`. A shorter one is a success."""
        operation = _core.recv_into(self._core, ANY_PEER, buffer, tag, ignore)
        peer, sent_tag, size = await self._run(operation, timeout)
        return Received(Peer(self, peer), sent_tag, size)

    async def peer_event(self, *, timeout: float | None = None) -> PeerEvent[Peer]:
        """The next peer that has come up, stalled, gone down or restarted."""
        began, left = time.monotonic(), timeout
        while (fields := await self._run(_core.watch(self._core), left)) is None:
            left = timeout and max(0, began + timeout - time.monotonic())
        return self._event(*fields)

    async def close(self, *, linger: float | None = _closing.LINGER) -> None:
        """Waits up to `linger` for completed sends to arrive, and raises if one may be lost."""
        await self._driver.close(linger)

    async def __aenter__(self) -> Endpoint:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Endpoint]:
        return self.__aenter__().__await__()

    def __del__(self) -> None:
        if hasattr(self, "_driver"):
            self._driver.close_soon()


open = Endpoint
