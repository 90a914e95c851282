"""Closing endpoints. A completed send may still be in this process, so exit closes them too."""

import atexit
import os
import sys
import threading
from concurrent.futures import Future

from . import _core
from ._errors import Error

LINGER = 10.0

unclosed: set[_core.Endpoint] = set()


def close(core: _core.Endpoint, linger: float | None = LINGER) -> None:
    core.close(linger, False)


def close_in_background(core: _core.Endpoint, linger: float | None) -> Future[None]:
    """The library's close cannot be interrupted, but the wait for this future can."""
    outcome: Future[None] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            close(core, linger)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    try:
        threading.Thread(target=run, name="adverb close", daemon=True).start()
    except RuntimeError:  # no thread can start while the interpreter exits
        run()
    return outcome


def claim(core: _core.Endpoint) -> bool:
    """True for the one caller that is to close it."""
    try:
        unclosed.remove(core)
    except KeyError:
        return False
    return True


@atexit.register
def _close_all() -> None:
    for core in list(unclosed):
        try:
            if claim(core):
                core.close(LINGER, True)
        except Error as error:
            print(f"adverb: {error.strerror}", file=sys.stderr)


os.register_at_fork(after_in_child=unclosed.clear)
