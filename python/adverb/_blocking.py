"""The form whose calls block. Any thread may call, and no wait holds the GIL."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from . import _atomics, _closing, _core
from ._common import (
    ANY_PEER,
    BaseEndpoint,
    BasePeer,
    Buffer,
    Message,
    PeerEvent,
    Received,
    check_seconds,
)

T = TypeVar("T")


class Operation(Generic[T]):
    """A send or a receive that goes on while the program does something else."""

    def __init__(
        self, endpoint: BaseEndpoint[Peer], core: _core.Operation[Any], convert: Callable[[Any], T]
    ) -> None:
        self._endpoint = endpoint
        self._core = core
        self._convert = convert
        endpoint._core.poll()  # frees the buffers of earlier ones that nobody waits for
        core.start()

    def wait(self, timeout: float | None = None) -> T:
        """Returns its result, or raises. A timeout or an interrupt cancels it."""
        return self._convert(self._core.run(timeout))

    def done(self) -> bool:
        self._endpoint._core.poll()
        return self._core.done()

    def cancel(self) -> None:
        """Afterwards `wait` raises Cancelled, or gives the result if that came first."""
        self._core.cancel()


class Peer(BasePeer):
    __slots__ = ()

    def send(
        self, data: Buffer, *, tag: int = 0, sync: bool = False, timeout: float | None = None
    ) -> None:
        """Returns when `data` may be reused; with `sync`, when the peer has taken the message."""
        _core.send(self._core, self._handle, data, tag, sync).run(timeout)

    def start_send(self, data: Buffer, *, tag: int = 0, sync: bool = False) -> Operation[None]:
        core = _core.send(self._core, self._handle, data, tag, sync)
        return Operation(self._endpoint, core, lambda _: None)

    def recv(
        self,
        *,
        tag: int | None = None,
        ignore: int = 0,
        max_size: int | None = None,
        timeout: float | None = None,
    ) -> Message[Peer]:
        """As `Endpoint.recv`, from this peer alone."""
        _, tag, data = _core.recv(self._core, self._handle, tag, ignore, max_size).run(timeout)
        return Message(self, tag, data)

    def recv_into(
        self,
        buffer: Buffer,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Received[Peer]:
        """As `Endpoint.recv_into`, from this peer alone."""
        _, tag, size = _core.recv_into(self._core, self._handle, buffer, tag, ignore).run(timeout)
        return Received(self, tag, size)

    def start_recv_into(
        self, buffer: Buffer, *, tag: int | None = None, ignore: int = 0
    ) -> Operation[Received[Peer]]:
        core = _core.recv_into(self._core, self._handle, buffer, tag, ignore)
        return Operation(self._endpoint, core, lambda got: Received(self, got[1], got[2]))

    def flush(self, *, timeout: float | None = None) -> None:
        """Waits until the peer has every earlier message."""
        _core.flush(self._core, self._handle).run(timeout)

    def put(self, key: bytes, offset: int, data: Buffer, *, timeout: float | None = None) -> None:
        """Writes `data` into the peer's region."""
        _core.put(self._core, self._handle, key, offset, data).run(timeout)

    def get(self, key: bytes, offset: int, buffer: Buffer, *, timeout: float | None = None) -> None:
        """Fills `buffer` from the peer's region."""
        _core.get(self._core, self._handle, key, offset, buffer).run(timeout)

    def put_batch(
        self, key: bytes, ranges: Iterable[tuple[int, Buffer]], *, timeout: float | None = None
    ) -> None:
        """A put for each (offset, data), as one operation and in no order."""
        _core.put_batch(self._core, self._handle, key, ranges).run(timeout)

    def get_batch(
        self, key: bytes, ranges: Iterable[tuple[int, Buffer]], *, timeout: float | None = None
    ) -> None:
        """A get for each (offset, buffer), as one operation and in no order."""
        _core.get_batch(self._core, self._handle, key, ranges).run(timeout)

    def fetch_add(self, key: bytes, offset: int, add: int, *, timeout: float | None = None) -> int:
        """Adds to an aligned 64-bit word, and returns its old value, unsigned."""
        return _core.fetch_add(self._core, self._handle, key, offset, add).run(timeout)

    def compare_swap(
        self, key: bytes, offset: int, expect: int, value: int, *, timeout: float | None = None
    ) -> int:
        """Stores `value` in an aligned 64-bit word that is `expect`. Returns its old value."""
        return _core.compare_swap(self._core, self._handle, key, offset, expect, value).run(timeout)

    def atomic(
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
        return array(code, core.run(timeout))


class Endpoint(BaseEndpoint[Peer]):
    """One address, and its connections. `adverb.open` makes one."""

    _peer_type = Peer

    def connect(self, address: str, *, timeout: float | None = None, persist: bool = False) -> Peer:
        """Waits until the connection is up. With `persist`, also for somebody to listen.

        `timeout` replaces `peer_timeout` for this connection.
        """
        return Peer(self, _core.connect(self._core, address, timeout, persist).run(None))

    def recv(
        self,
        *,
        tag: int | None = None,
        ignore: int = 0,
        max_size: int | None = None,
        timeout: float | None = None,
    ) -> Message[Peer]:
        """Takes a message of any size: one with `tag`, but for the bits of `ignore`, or any."""
        peer, tag, data = _core.recv(self._core, ANY_PEER, tag, ignore, max_size).run(timeout)
        return Message(Peer(self, peer), tag, data)

    def recv_into(
        self,
        buffer: Buffer,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Received[Peer]:
        """Takes a message into `buffer`. A shorter one is a success."""
        peer, tag, size = _core.recv_into(self._core, ANY_PEER, buffer, tag, ignore).run(timeout)
        return Received(Peer(self, peer), tag, size)

    def start_recv_into(
        self, buffer: Buffer, *, tag: int | None = None, ignore: int = 0
    ) -> Operation[Received[Peer]]:
        core = _core.recv_into(self._core, ANY_PEER, buffer, tag, ignore)
        return Operation(self, core, lambda got: Received(Peer(self, got[0]), got[1], got[2]))

    def peer_event(self, *, timeout: float | None = None) -> PeerEvent[Peer]:
        """The next peer that has come up, stalled, gone down or restarted."""
        began, left = time.monotonic(), timeout
        while (fields := _core.watch(self._core).run(left)) is None:
            left = timeout and max(0, began + timeout - time.monotonic())
        return self._event(*fields)

    def close(self, *, linger: float | None = _closing.LINGER) -> None:
        """Waits up to `linger` for completed sends to arrive, and raises if one may be lost."""
        check_seconds(linger)
        if _closing.claim(self._core):
            _closing.close_in_background(self._core, linger).result()

    def __enter__(self) -> Endpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_core") and _closing.claim(self._core):
            _closing.close(self._core)


open = Endpoint
