"""On macOS, pyglet handles Cmd-Q, Ctrl-C and SIGTERM with `terminate:`, which skips every save."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from scenestack._core import can_handle_signals

_TERMINATE_CANCEL, _TERMINATE_NOW = 0, 1

_windows: list[Any] = []
"""The windows whose game is running or saving."""


@contextmanager
def close_window_on_terminate(window: Any) -> Iterator[None]:
    """Make Quit dispatch `on_close` to `window`, and restore Python's SIGINT and SIGTERM."""
    _install_delegate_method()
    with ExitStack() as cleanup:
        _windows.append(window)
        cleanup.callback(_windows.remove, window)
        if can_handle_signals():
            cleanup.enter_context(
                _suspend_pyglet_handler(signal.SIGINT, signal.default_int_handler)
            )
            cleanup.enter_context(_suspend_pyglet_handler(signal.SIGTERM, signal.SIG_DFL))
        yield


@contextmanager
def _suspend_pyglet_handler(signal_number: signal.Signals, default_handler: Any) -> Iterator[None]:
    handler = signal.getsignal(signal_number)
    is_pyglet_handler = getattr(handler, "__module__", None) == "pyglet.app.cocoa"
    if is_pyglet_handler:
        signal.signal(signal_number, default_handler)
    try:
        yield
    finally:
        if is_pyglet_handler and signal.getsignal(signal_number) is default_handler:
            signal.signal(signal_number, handler)


@cache
def _install_delegate_method() -> object:
    """Add the method once, as Cocoa cannot remove it. The cache keeps its callback alive.

    A program that has its own delegate, or its own method of this name, keeps that.
    """
    runtime = import_module("pyglet.libs.darwin.cocoapy.runtime")
    delegate = runtime.get_class("_AppDelegate")
    return runtime.add_method(delegate, "applicationShouldTerminate:", _should_terminate, b"L@:@")


def _should_terminate(*_: object) -> int:
    if not _windows:
        return _TERMINATE_NOW
    for window in _windows.copy():
        window.dispatch_event("on_close")
    return _TERMINATE_CANCEL
