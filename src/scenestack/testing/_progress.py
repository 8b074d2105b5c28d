"""The deadline of `explore`, and its progress line."""

import shutil
import sys
import time
from collections.abc import Callable

_UPDATE_INTERVAL_SECONDS = 0.25


class DeadlineReached(BaseException):
    """Ends the search or the shrinking. It is no `Exception`, which would count as a failure."""


class Progress:
    """Enforces a time limit of `seconds`, and shows one line if `sys.stderr` is a terminal."""

    def __init__(self, seconds: float) -> None:
        self.get_status: Callable[[], str] = lambda: "starting"
        self._seconds = seconds
        self._start_time = time.perf_counter()
        self._stream = sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None
        self._next_update_seconds = _UPDATE_INTERVAL_SECONDS
        self._line_length = 0

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    def check_deadline(self) -> None:
        """Raise `DeadlineReached` if the time is over, and otherwise update the line."""
        elapsed_seconds = self.elapsed_seconds
        if elapsed_seconds >= self._seconds:
            raise DeadlineReached
        if self._stream is not None and elapsed_seconds >= self._next_update_seconds:
            self._next_update_seconds = elapsed_seconds + _UPDATE_INTERVAL_SECONDS
            line = f"explore: {elapsed_seconds:.0f} of {self._seconds:g} s, {self.get_status()}"
            self._show_line(line[: shutil.get_terminal_size().columns - 1])

    def erase_line(self) -> None:
        if self._line_length:
            self._show_line("")

    def _show_line(self, line: str) -> None:
        print(line.ljust(self._line_length), end="\r", file=self._stream, flush=True)
        self._line_length = len(line)
