from asyncio import Future
from collections.abc import Iterable
from typing import Any, Generic, TypeVar, final

from ._errors import Error

_T = TypeVar("_T")

VERSION: str

@final
class Operation(Generic[_T]):
    def start(self) -> bool:
        """Returns whether it has finished."""
    def run(self, timeout: float | None, /) -> _T:
        """Starts it if need be, and waits. A timeout expires it; an interrupt abandons it."""
    def cancel(self) -> None: ...
    def expire(self) -> None:
        """Cancels it, with ETIMEDOUT."""
    def abandon(self) -> None:
        """Cancels it, and gives back the message or the connection that it has gained."""
    def done(self) -> bool: ...
    def notify(self, waiter: Future[None], /) -> bool:
        """Has `waiter` put on the endpoint's ready list when it finishes. False if it has."""

@final
class Region:
    """A buffer, if it was allocated."""

    def key(self) -> bytes: ...
    def release(self) -> None: ...

@final
class Endpoint:
    def __init__(
        self,
        listen: str | None,
        max_ops: int,
        max_peers: int,
        max_held: int,
        peer_timeout: float | None,
        device: str | None,
        tune: str | None,
        share_port: bool,
        /,
    ) -> None: ...
    def close(self, linger: float | None, at_exit: bool, /) -> None: ...
    def address(self) -> str: ...
    def tune(self, settings: str, /) -> None: ...
    def disconnect(self, peer: int, linger: float | None, /) -> None: ...
    def counters(self, peer: int, /) -> dict[str, int]: ...
    def peer_info(self, peer: int, /) -> tuple[int, int, int, str, str, str, str, str]: ...
    def peers(self) -> bytes: ...
    def register(self, buffer: Any, access: int, /) -> Region: ...
    def allocate(self, size: int, access: int, /) -> Region: ...
    def fileno(self) -> int: ...
    def poll(self) -> bool:
        """Never waits. Returns whether there were events."""
    def arm(self) -> bool:
        """False if there is more to poll."""
    def is_armed(self) -> bool:
        """Any poll ends that, also the one that a start makes when no operation is free."""
    def ready(self) -> list[Future[None]]: ...

def send(ep: Endpoint, peer: int, data: Any, tag: int, sync: bool, /) -> Operation[None]: ...
def recv(
    ep: Endpoint, peer: int, tag: int | None, ignore: int, max_size: int | None, /
) -> Operation[tuple[int, int, bytes]]: ...
def recv_into(
    ep: Endpoint, peer: int, buffer: Any, tag: int | None, ignore: int, /
) -> Operation[tuple[int, int, int]]: ...
def put(ep: Endpoint, peer: int, key: bytes, offset: int, data: Any, /) -> Operation[None]: ...
def get(ep: Endpoint, peer: int, key: bytes, offset: int, buffer: Any, /) -> Operation[None]: ...
def put_batch(
    ep: Endpoint, peer: int, key: bytes, ranges: Iterable[tuple[int, Any]], /
) -> Operation[None]: ...
def get_batch(
    ep: Endpoint, peer: int, key: bytes, ranges: Iterable[tuple[int, Any]], /
) -> Operation[None]: ...
def fetch_add(ep: Endpoint, peer: int, key: bytes, offset: int, add: int, /) -> Operation[int]: ...
def compare_swap(
    ep: Endpoint, peer: int, key: bytes, offset: int, expect: int, value: int, /
) -> Operation[int]: ...
def atomic(
    ep: Endpoint,
    peer: int,
    key: bytes,
    offset: int,
    op: int,
    type: int,
    count: int,
    arrays: bytes,
    /,
) -> Operation[bytes]: ...
def flush(ep: Endpoint, peer: int, /) -> Operation[None]: ...
def connect(
    ep: Endpoint, address: str, timeout: float | None, persist: bool, /
) -> Operation[int]: ...
def watch(ep: Endpoint, /) -> Operation[tuple[int, int, Error | None, int] | None]:
    """None if another has taken the event."""
