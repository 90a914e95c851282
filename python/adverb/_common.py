"""What the blocking and the asyncio forms share: results, and the calls that wait for no peer."""

import enum
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from . import _closing, _core
from ._errors import Error

Buffer: TypeAlias = Any
"""An object with the buffer protocol, or a list of them. Python 3.11 has no type for that."""

ANY_PEER = 0

P = TypeVar("P", bound="BasePeer")


class PeerState(enum.Enum):
    CONNECTING = 0
    UP = 4
    STALLED = 5
    DOWN = 6
    RESTARTED = 7


@dataclass(slots=True)
class Message(Generic[P]):
    peer: P
    tag: int
    data: bytes


@dataclass(slots=True)
class Received(Generic[P]):
    peer: P
    tag: int
    size: int


@dataclass(frozen=True)
class PeerEvent(Generic[P]):
    state: PeerState
    peer: P
    error: Error | None
    """None if it came up, or ended in good order."""
    successor: P | None
    """After RESTARTED, a connection to the new run."""


@dataclass(frozen=True)
class PeerInfo:
    """The header's `struct adv_peer_info`."""

    state: PeerState
    incarnation: int
    small_max: int
    address: str
    device: str
    transport: str
    why: str
    seen_address: str


class Region:
    """Memory that peers reach with `key`, until it is released or its endpoint is closed."""

    def __init__(self, endpoint: "BaseEndpoint[Any]", core: _core.Region, buffer: Buffer) -> None:
        self._endpoint = endpoint
        self._core = core
        self.key = core.key()
        self.buffer = buffer
        """What was registered, or a memoryview of what was allocated. It outlasts a release."""

    def release(self) -> None:
        """Revokes the key."""
        self._core.release()

    def __enter__(self) -> "Region":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class BasePeer:
    """One connection. Two objects for the same one are equal."""

    __slots__ = ("_endpoint", "_core", "_handle")

    def __init__(self, endpoint: "BaseEndpoint[Any]", handle: int) -> None:
        self._endpoint = endpoint
        self._core = endpoint._core
        self._handle = handle

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BasePeer)
            and self._core is other._core
            and self._handle == other._handle
        )

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        return f"<adverb peer {self._handle:#x}>"

    def info(self) -> PeerInfo:
        fields = self._core.peer_info(self._handle)
        return PeerInfo(PeerState(fields[0]), *fields[1:])

    def counters(self) -> dict[str, int]:
        return self._core.counters(self._handle)

    def disconnect(self, *, linger: float | None = _closing.LINGER) -> None:
        """Ends the connection once completed sends have arrived, or after `linger` seconds.

        It does not wait. The peer's messages that have not been received are discarded.
        """
        self._core.disconnect(self._handle, linger)


def _access(read: bool, write: bool, atomic: bool) -> int:
    return bool(read) | bool(write) << 1 | bool(atomic) << 2


class BaseEndpoint(Generic[P]):
    _core: _core.Endpoint
    _peer_type: type[P]

    def __init__(
        self,
        listen: str | None = None,
        *,
        max_ops: int = 0,
        max_peers: int = 0,
        max_held: int = 0,
        peer_timeout: float | None = None,
        device: str | None = None,
        tune: str | None = None,
        share_port: bool = False,
    ) -> None:
        """`listen` is "host:port"; without it the endpoint only dials out.

        The options are those of the header's `struct adv_ep_opts`, with times in seconds.
        """
        self._core = _core.Endpoint(
            listen, max_ops, max_peers, max_held, peer_timeout, device, tune, share_port
        )
        self._opened()
        _closing.unclosed.add(self._core)

    def _opened(self) -> None:
        """Each form's own set-up."""

    @property
    def address(self) -> str:
        """Where it listens, for `connect`."""
        return self._core.address()

    def peers(self) -> list[P]:
        """The connections that have not ended."""
        return [self._peer_type(self, each) for each in memoryview(self._core.peers()).cast("Q")]

    def counters(self) -> dict[str, int]:
        return self._core.counters(ANY_PEER)

    def tune(self, settings: str) -> None:
        self._core.tune(settings)

    def register(
        self, buffer: Buffer, *, read: bool = True, write: bool = False, atomic: bool = False
    ) -> Region:
        """Lets peers that have the key reach a contiguous buffer."""
        return Region(self, self._core.register(buffer, _access(read, write, atomic)), buffer)

    def allocate(
        self, size: int, *, read: bool = True, write: bool = False, atomic: bool = False
    ) -> Region:
        """Registers new, zeroed memory, which peers on this host reach fastest."""
        core: Any = self._core.allocate(size, _access(read, write, atomic))
        return Region(self, core, memoryview(core))

    def _event(self, state: int, peer: int, error: Error | None, successor: int) -> PeerEvent[P]:
        follower = self._peer_type(self, successor) if successor else None
        return PeerEvent(PeerState(state), self._peer_type(self, peer), error, follower)


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"{seconds!r} is not a number of seconds")
