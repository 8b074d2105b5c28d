"""The status bar: what the last reload did, and what it could not do."""

import logging
import os
import sys
import traceback
from math import inf

from scenestack.dev._reloader import ReloadResult
from scenestack.dev._text import Line, Style
from scenestack.dev._tracer import CallTracer

_CONFIRMATION_SECONDS = 2.0
_NOTICE_SECONDS = 10.0
_CALL_TIMEOUT_SECONDS = 0.25
"""How long an edited function has to be called, before the bar says that it was not."""
_MAX_NAMES = 3
_RESTART_PROGRAM_HINT = "Ctrl+Shift+F5 restarts the program."
_RESTART_SCENE_HINT = "Ctrl+F5 restarts the scene, Ctrl+Shift+F5 the program."


class StatusBar:
    """`tracer` knows the functions that have not run since they were edited."""

    def __init__(self, tracer: CallTracer) -> None:
        self._tracer = tracer
        self._seconds = 0.0
        self._reload_seconds = -_NOTICE_SECONDS
        self._messages: dict[Line, float] = {}
        """Each with the time at which it disappears."""

    def advance_time(self, elapsed: float) -> None:
        self._seconds += elapsed

    def show_message(self, text: str) -> None:
        current = {line: end for line, end in self._messages.items() if self._seconds < end}
        self._messages = current | {Line(text, Style.HEADING): self._seconds + _NOTICE_SECONDS}

    def show_logged_error(self, record: logging.LogRecord) -> bool:
        """A logging filter that passes every record. It shows exceptions, such as a task's."""
        if record.exc_info and (error := record.exc_info[1]) is not None:
            summary = traceback.format_exception_only(error)[0].strip()
            self.show_message(f"{summary}. The terminal has the traceback.")
        return True

    def begin_reload(self) -> None:
        """Forget the last reload, unless this is the same save, as when a formatter follows it."""
        if self._seconds - self._reload_seconds > _CONFIRMATION_SECONDS:
            self._messages = {}
            self._tracer.clear_expected_calls()

    def clear_scene_messages(self) -> None:
        """Remove the messages, except for the edits that need a restart of the program."""
        self._messages = dict.fromkeys(self.get_notices(), inf)

    def show_reload(self, result: ReloadResult) -> None:
        """Add the messages for `result`. Edits that were not applied stay until the next save."""
        self._reload_seconds = now = self._seconds
        names = _join_names([os.path.basename(path) for path in result.paths])
        confirmation = Line(f"Reloaded {names}", Style.SUCCESS, 1)
        earlier = {x: end for x, end in self._messages.items() if x.style is not Style.SUCCESS}
        self._messages = {confirmation: now + _CONFIRMATION_SECONDS, **earlier}
        if result.has_patched_images:
            self.show_message(f"Scaled or copied images keep their pixels. {_RESTART_SCENE_HINT}")
        for text in result.unapplied_edits:
            print(f"scenestack dev: {text} {_RESTART_PROGRAM_HINT}", file=sys.stderr)
            self._messages[Line(f"{text} {_RESTART_PROGRAM_HINT}", Style.HEADING)] = inf

    def get_notices(self) -> list[Line]:
        """Return the messages that also concern an error screen: the edits that did not apply."""
        return [line for line, end in self._messages.items() if end == inf]

    def get_lines(self) -> list[Line]:
        lines = [line for line, end in self._messages.items() if self._seconds < end]
        is_due = _CALL_TIMEOUT_SECONDS <= self._seconds - self._reload_seconds < _NOTICE_SECONDS
        if is_due and (names := self._tracer.get_uncalled_names()):
            text = f"Not called since the edit: {_join_names(names)}. {_RESTART_SCENE_HINT}"
            lines.append(Line(text, Style.HEADING))
        return lines


def _join_names(names: list[str]) -> str:
    others = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + others
