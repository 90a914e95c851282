"""Runs an endpoint's operations on an asyncio loop."""

from __future__ import annotations

import asyncio
import time
from typing import Any, TypeVar

from . import _closing, _core
from ._common import check_seconds

T = TypeVar("T")

SPIN_SECONDS = 100e-6  # about what falling asleep and being woken costs
CALLS_PER_YIELD = 64  # of calls that need not wait, so that other tasks get a turn


class Driver:
    """The loop holds the driver, which does not hold the endpoint: that can be collected."""

    def __init__(self, core: _core.Endpoint, loop: asyncio.AbstractEventLoop) -> None:
        self._core = core
        self._loop = loop
        self._ready = core.ready()
        self._descriptor = core.fileno()
        self._spin_until = 0.0
        self._scheduled = False
        self._calls = 0
        loop.add_reader(self._descriptor, self._poll)
        self._poll()

    def _poll(self) -> None:
        """Also leaves the descriptor armed, or another poll scheduled."""
        if busy := self._core.poll():
            self._spin_until = time.monotonic() + SPIN_SECONDS
        while self._ready:
            # Another thread's connect or close may add to the list meanwhile.
            waiters = self._ready[:]
            del self._ready[: len(waiters)]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        if self._scheduled:
            return
        if busy or time.monotonic() < self._spin_until or not self._core.arm():
            self._scheduled = True
            self._loop.call_soon(self._poll_again)

    def _poll_again(self) -> None:
        self._scheduled = False
        self._poll()

    def _expire(self, operation: _core.Operation[Any]) -> None:
        operation.expire()
        self._poll()

    async def _wait(self, operation: _core.Operation[Any], timeout: float | None) -> None:
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError("the endpoint was opened on another event loop")
        waiter: asyncio.Future[None] = self._loop.create_future()
        if not operation.notify(waiter):
            return
        self._spin_until = time.monotonic() + SPIN_SECONDS
        self._poll()
        if timeout is None or waiter.done():
            return await waiter
        timer = self._loop.call_later(timeout, self._expire, operation)
        try:
            await waiter
        finally:
            timer.cancel()

    def _abandon(self, operation: _core.Operation[Any]) -> None:
        operation.abandon()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._poll)

    async def run(self, operation: _core.Operation[T], timeout: float | None) -> T:
        check_seconds(timeout)
        self._calls += 1
        finished = operation.start()
        try:
            if not finished:
                await self._wait(operation, timeout)
            elif self._ready or not (self._scheduled or self._core.is_armed()):
                self._poll()
            if self._calls >= CALLS_PER_YIELD:
                self._calls = 0
                await asyncio.sleep(0)
        except BaseException:
            self._abandon(operation)
            raise
        return operation.run(None)

    async def run_from_thread(self, operation: _core.Operation[T]) -> T:
        """For an operation whose start may block."""
        try:
            await asyncio.to_thread(operation.start)
        except asyncio.CancelledError:
            self._abandon(operation)
            raise
        return await self.run(operation, None)

    async def close(self, linger: float | None) -> None:
        check_seconds(linger)
        if _closing.claim(self._core):
            self._loop.remove_reader(self._descriptor)
            closed = asyncio.wrap_future(_closing.close_in_background(self._core, linger))
            if not self._loop.is_closed():
                closed.add_done_callback(lambda _: self._poll())  # wakes the tasks that wait
            await asyncio.shield(closed)

    def close_soon(self) -> None:
        """From any thread, with no operation awaited."""

        def close() -> None:
            if _closing.claim(self._core):
                self._loop.remove_reader(self._descriptor)
                _closing.close(self._core)

        if self._core in _closing.unclosed and self._loop.is_running():
            self._loop.call_soon_threadsafe(close)
        else:
            close()
