"""Stepping asyncio from synchronous code: one private event loop per thread, run in slices."""

import asyncio
import selectors
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from scenestack._core.interrupts import DeferredInterrupt

# asyncio exports these two, in spite of their names.
_set_running_loop = asyncio._set_running_loop  # noqa: SLF001
get_running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop  # noqa: SLF001
"""As `asyncio.get_running_loop`, but returns `None` where that raises."""

_MAX_CLOSING_PASSES = 100
_thread_state = threading.local()


class _SliceEnded(Exception):
    """Leaves `run_forever` between two passes. Unlike `loop.stop`, it cannot go stale."""


class _SlicingSelector(selectors.DefaultSelector):
    """Each pass of a loop starts with `select`, whose timeout is 0 if a callback is ready."""

    should_stop: Callable[[], bool] | None = None
    idle_timeout = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.should_stop is None or self.should_stop():
            raise _SliceEnded
        if timeout is not None and timeout <= self.idle_timeout:
            return super().select(timeout)
        if events := super().select(self.idle_timeout):
            return events
        raise _SliceEnded


class _SlicedEventLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._slicing_selector = _SlicingSelector()
        super().__init__(self._slicing_selector)

    def run_slice(self, should_stop: Callable[[], bool], idle_timeout: float = 0.0) -> None:
        selector = self._slicing_selector
        selector.should_stop, selector.idle_timeout = should_stop, idle_timeout
        try:
            self.run_forever()
        except _SliceEnded:
            pass
        finally:
            selector.should_stop = None


class PrivateLoop:
    """A thread's own event loop. It closes once the thread has ended and no stack needs it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.loop = _SlicedEventLoop()
        weakref.finalize(self, _close_loop, self.loop)

    def run_passes(self, should_stop: Callable[[], bool], idle_timeout: float = 0.0) -> None:
        """Run passes until `should_stop()`, or nothing is ready for `idle_timeout` seconds."""
        outer_loop = get_running_loop()
        if outer_loop is self.loop:
            return
        if outer_loop is not None:
            # These tasks began before the program started its own loop. One loop can run inside
            # another only between that one's tasks.
            outer_loop.call_soon(self._run_nested, outer_loop, should_stop)
        elif self._lock.acquire(blocking=False):
            try:
                with DeferredInterrupt() as interrupt:
                    self.loop.run_slice(lambda: interrupt.is_pending or should_stop(), idle_timeout)
            finally:
                self._lock.release()

    def _run_nested(
        self, outer_loop: asyncio.AbstractEventLoop, should_stop: Callable[[], bool]
    ) -> None:
        pass_numbers = count()
        _set_running_loop(None)
        try:
            self.run_passes(lambda: next(pass_numbers) > 0 and should_stop())
        finally:
            _set_running_loop(outer_loop)


def get_private_loop() -> PrivateLoop:
    """Return the calling thread's private loop, creating it on first use."""
    if not hasattr(_thread_state, "private_loop"):
        _thread_state.private_loop = PrivateLoop()
    private_loop: PrivateLoop = _thread_state.private_loop
    return private_loop


def is_on_private_loop() -> bool:
    return isinstance(get_running_loop(), _SlicedEventLoop)


def limit_passes(pass_count: int) -> Callable[[], bool]:
    """Return a `should_stop` function that allows `pass_count` passes."""
    pass_numbers = count()
    return lambda: next(pass_numbers) >= pass_count


def resolve_future(future: asyncio.Future[None]) -> None:
    """Set the result of `future`, unless it is done or cancelled."""
    if not future.done():
        future.set_result(None)


def resolve_future_threadsafe(future: asyncio.Future[None]) -> None:
    """As `resolve_future`, from any thread. It does nothing if the future's loop is closed."""
    with suppress(RuntimeError):
        future.get_loop().call_soon_threadsafe(resolve_future, future)


def cancel_future[T](future: asyncio.Future[T]) -> None:
    """Cancel `future`, unless its loop is closed."""
    if not future.get_loop().is_closed():
        future.cancel()


def _close_loop(loop: _SlicedEventLoop) -> None:
    if loop.is_running():  # in a daemon thread, as the program ends
        return
    for task in asyncio.all_tasks(loop):
        task.cancel()
    if get_running_loop() is None:
        loop.run_slice(limit_passes(_MAX_CLOSING_PASSES))
    loop.close()
