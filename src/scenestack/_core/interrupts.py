"""Deferring SIGINT (Ctrl-C) around critical sections.

Python raises `KeyboardInterrupt` between any two instructions. It is deferred where that would
leave inconsistent state or truncate a save: while a commit moves the machines and the stack
entries, during a host's frame, while the private event loop runs, and during a shutdown.

In a hook it is an exception like any other, but no crash. With no host, one that is raised in the
stack's other code can skip one hook or leave one result pending. The stack stays consistent, and
can still shut down.
"""

import signal
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from types import FrameType
from typing import Self

_HAS_SIGNALS = sys.platform != "emscripten"
_signal = import_module("_signal")
"""What `signal` wraps. Its conversions to enums would make each commit 5% slower."""


def can_handle_signals() -> bool:
    """Return whether a signal handler can be set: on the main thread, and not in a browser."""
    return _HAS_SIGNALS and threading.current_thread() is threading.main_thread()


class DeferredInterrupt:
    """A block in which the first SIGINT is deferred until its end, and a second one is not.

    A program's own SIGINT handler is deferred only if `wraps_any_handler` is true.
    """

    __slots__ = ("_previous_handler", "_wraps_any_handler", "is_pending")

    def __init__(self, wraps_any_handler: bool = False) -> None:
        self.is_pending = False
        self._wraps_any_handler = wraps_any_handler
        self._previous_handler: Callable[[int, FrameType | None], object] | None = None

    def __enter__(self) -> Self:
        handler = _signal.getsignal(_signal.SIGINT) if _HAS_SIGNALS else None
        if handler is signal.default_int_handler or (self._wraps_any_handler and callable(handler)):
            try:
                self._previous_handler = handler
                _signal.signal(_signal.SIGINT, self._handle_signal)
            except ValueError:  # only the main thread handles signals
                self._previous_handler = None
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if self._previous_handler is not None:
            replaced = _signal.signal(_signal.SIGINT, self._previous_handler)
            if replaced != self._handle_signal:  # the program set a handler inside the block
                _signal.signal(_signal.SIGINT, replaced)
        if self.is_pending and exception_type is None:
            self.deliver_pending()

    def deliver_pending(self) -> None:
        """Pass a deferred SIGINT to the previous handler, which usually raises."""
        if self.is_pending and self._previous_handler is not None:
            self.is_pending = False
            self._previous_handler(signal.SIGINT, None)

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if self.is_pending and self._previous_handler is not None:
            self._previous_handler(number, frame)
        self.is_pending = True


class InterruptObserver(DeferredInterrupt):
    """A block that sets `was_received` on SIGINT, and defers nothing.

    `asyncio.run` turns Ctrl-C into a cancellation, which is otherwise like that of a timeout.
    """

    def __init__(self) -> None:
        super().__init__(wraps_any_handler=True)
        self.was_received = False

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        self.was_received = self.is_pending = True
        self.deliver_pending()
