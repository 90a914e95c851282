"""Tagged messages, put, get and atomics between processes, over shared memory, TCP or RDMA.

`adverb.open` gives an endpoint whose calls block; `adverb.aio.open` gives one for asyncio.
"""

from . import aio
from ._blocking import Endpoint, Operation, Peer, open
from ._common import Buffer, Message, PeerEvent, PeerInfo, PeerState, Received, Region
from ._core import VERSION as __version__
from ._errors import (
    AccessDenied,
    Cancelled,
    Closed,
    Disconnected,
    Error,
    Refused,
    TimedOut,
    TooLong,
)

__all__ = [
    "AccessDenied",
    "Buffer",
    "Cancelled",
    "Closed",
    "Disconnected",
    "Endpoint",
    "Error",
    "Message",
    "Operation",
    "Peer",
    "PeerEvent",
    "PeerInfo",
    "PeerState",
    "Received",
    "Refused",
    "Region",
    "TimedOut",
    "TooLong",
    "__version__",
    "aio",
    "open",
]
