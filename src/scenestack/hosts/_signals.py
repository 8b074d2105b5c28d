"""Turns the system's termination requests into a call of `quit_game`, so that saves run."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from scenestack._core import can_handle_signals

_SIGNAL_NAMES = "SIGTERM", "SIGHUP", "SIGBREAK"


@contextmanager
def quit_on_termination(quit_game: Callable[[], None]) -> Iterator[None]:
    """Call `quit_game` on a signal or a logoff. The block must include the stack's shutdown."""
    with ExitStack() as cleanup:
        for name in _SIGNAL_NAMES:
            if can_handle_signals() and hasattr(signal, name):
                cleanup.enter_context(_quit_on_signal(getattr(signal, name), quit_game))
        if sys.platform == "win32":
            from scenestack.hosts._logoff import quit_on_logoff

            cleanup.enter_context(quit_on_logoff(quit_game))
        yield


@contextmanager
def _quit_on_signal(signal_number: signal.Signals, quit_game: Callable[[], None]) -> Iterator[None]:
    """A second `signal_number` kills the process. A program's own handler is not replaced."""
    process_id = os.getpid()

    def handle_signal(*_: object) -> None:
        if os.getpid() != process_id:  # A forked worker must terminate.
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
        if signal_number.name != "SIGHUP":  # Closing a terminal can send SIGHUP twice.
            signal.signal(signal_number, signal.SIG_DFL)
        quit_game()

    if signal.getsignal(signal_number) is signal.SIG_DFL:
        signal.signal(signal_number, handle_signal)
    try:
        yield
    finally:
        if signal.getsignal(signal_number) is handle_signal:
            signal.signal(signal_number, signal.SIG_DFL)
