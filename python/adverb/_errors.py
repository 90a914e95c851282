"""The library's failures, as exceptions."""

import errno


class Error(OSError):
    """`errno` is the library's code, and `strerror` its sentence."""


class TimedOut(Error, TimeoutError):
    """A timeout has passed."""


class Refused(Error, ConnectionRefusedError):
    """Nobody listens at the address, or the endpoint there is full."""


class Disconnected(Error, ConnectionResetError):
    """The connection has ended."""


class AccessDenied(Error, PermissionError):
    """The key is revoked or does not allow this, or the peer is another user."""


class TooLong(Error):
    """The message was longer than the buffer or `max_size`. It has been consumed."""


class Cancelled(Error):
    """The operation was cancelled, or the peer stopped its half of the transfer."""


class Closed(Error):
    """The endpoint is closed, or belongs to the process from before a fork."""


_CLASSES = {
    errno.ETIMEDOUT: TimedOut,
    errno.ECONNREFUSED: Refused,
    errno.ECONNRESET: Disconnected,
    errno.ECONNABORTED: Disconnected,
    errno.ENOTCONN: Disconnected,
    errno.EACCES: AccessDenied,
    errno.EMSGSIZE: TooLong,
    errno.ECANCELED: Cancelled,
    errno.ENOMSG: Cancelled,
    errno.EBADF: Closed,
}


def make(code: int, sentence: str) -> Error:
    """The extension calls this."""
    return _CLASSES.get(code, Error)(code, sentence)
