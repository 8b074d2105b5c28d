"""Deciding in each frame whether the game plays, is paused, steps in time or shows an error."""

import logging
import sys
import traceback
from collections.abc import Callable
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from scenestack.dev._error_report import ErrorReport, create_error_report
from scenestack.dev._keys import Command, DeferredInput, KeyReader
from scenestack.dev._overlay import iter_error_lines
from scenestack.dev._project import Project
from scenestack.dev._status import StatusBar
from scenestack.dev._text import Line, Style
from scenestack.dev._timeline import Timeline, TimelineError
from scenestack.driver import Driver, Inputs

_SCRUB_DELAY_SECONDS = 0.3
"""How long the key of a step must be held before it repeats."""
_REPEAT_SECONDS = 3.0
_IMPORT_PREFIXES = str(Path(__file__).parent), "<frozen importlib"
_PAUSED_TEXT = "Paused. Ctrl+F6 resumes, Ctrl+F7 and Ctrl+F8 step, Ctrl+F9 repeats."

_logger = logging.getLogger("scenestack")


class Failure(NamedTuple):
    report: ErrorReport
    recover: Callable[[], object] | None
    """What makes the game consistent after a fix. With `None`, the program must restart."""


def report_failure(
    error: BaseException, project: Project, recover: Callable[[], object] | None
) -> Failure:
    """Print the traceback of `error` from the game's first frame on, and describe it."""
    paths = project.program.paths
    summary = traceback.TracebackException.from_exception(error)
    if isinstance(error, SyntaxError) or any(x.filename in paths for x in summary.stack):
        frames = dropwhile(lambda x: x.filename not in paths, summary.stack)
        summary.stack[:] = [x for x in frames if not x.filename.startswith(_IMPORT_PREFIXES)]
    summary.print(file=sys.stderr)
    if isinstance(error, ModuleNotFoundError) and error.name:
        project.program.watch_missing_module(error.name)
    return Failure(create_error_report(error, paths.__contains__), recover)


class GameController:
    """`failure` is an error from before `driver` existed."""

    def __init__(
        self, driver: Driver, inputs: Inputs, project: Project, failure: Failure | None
    ) -> None:
        self.keys = KeyReader(inputs)
        self.deferred_input = DeferredInput(inputs)
        self.timeline = Timeline(driver)
        self.has_ended_normally = False
        """Whether the game has played, and no exception has made it quit."""
        self.is_restart_requested = False
        self._driver = driver
        self._project = project
        self._status = StatusBar(project.program.tracer)
        _logger.addFilter(self._status.show_logged_error)
        self._game_failure = failure
        self._reload_failure: Failure | None = None
        self._rewind_problem: str | None = None
        """Why the game cannot return to the tick before `_game_failure`."""
        self._has_played = False
        self._is_paused = False
        self._is_repeating = False
        self._held_seconds = 0.0
        self._repeat_seconds = 0.0
        """Real time that the repeated ticks have yet to use."""

    @property
    def failure(self) -> Failure | None:
        """The error on the screen."""
        return self._reload_failure or self._game_failure

    @property
    def is_stopped(self) -> bool:
        """Whether the game gets no live input and no live updates."""
        return self._is_paused or self.failure is not None

    def call_game(self, call: Callable[[], object], recover: Callable[[], object] | None) -> object:
        """Return `call()`. If it raises, stop the game until a fix, and then call `recover`."""
        try:
            return call()
        except Exception as error:
            self._game_failure = report_failure(error, self._project, recover)
            needs_rewind = recover == self.timeline.retry_failed_call
            self._rewind_problem = self.timeline.find_problem() if needs_rewind else None
            self._is_repeating = False
            return None

    def prepare_frame(self, elapsed: float) -> None:
        """Apply the saved files and the pressed keys, between two frames of the game."""
        self._has_played |= self._driver.stack.top is not None
        self._status.advance_time(elapsed)
        if paths := self._project.poll_changes():
            self._reload_files(paths)
        commands, self.keys.commands = self.keys.commands, []
        self._held_seconds = 0.0 if commands else self._held_seconds + elapsed
        if self._held_seconds > _SCRUB_DELAY_SECONDS:
            held = self.keys.held_commands.values()
            commands = [x for x in held if x in (Command.STEP_BACK, Command.STEP_FORWARD)]
        for command in commands:
            self._execute_command(command)
        if self._is_repeating and self.failure is None:
            self._repeat_ticks(elapsed)
        if not self.is_stopped:
            self.call_game(self.deferred_input.run_calls, self.timeline.retry_failed_call)

    def end_game(self, error: BaseException | None) -> None:
        """Called before the stack shuts down, with the exception that ends the host's block."""
        self.has_ended_normally = self._has_played and not isinstance(error, Exception)
        _logger.removeFilter(self._status.show_logged_error)

    def get_lines(self) -> list[Line]:
        """Return the error screen if there is a `failure`, or else the status bar."""
        if (failure := self.failure) is not None:
            return [*iter_error_lines(failure.report, self._advice), *self._status.get_notices()]
        lines = self._status.get_lines()
        if self._is_paused:
            lines.append(Line("Repeating..." if self._is_repeating else _PAUSED_TEXT, Style.HINT))
        return lines

    @property
    def _advice(self) -> str:
        failure = self._game_failure
        if failure is None:
            return "Fix the code and save it: the game continues."
        if failure.recover is None:
            return "Fix the code and save it: the program restarts."
        if self._rewind_problem is not None:
            return f"Fix the code and save it: the program restarts, since {self._rewind_problem}."
        return "Fix the code and save it: the game continues. Ctrl+F5 restarts the scene."

    def _reload_files(self, paths: set[str]) -> None:
        if self._game_failure is not None and self._game_failure.recover is None:
            self._request_restart()
            return
        self._status.begin_reload()
        try:
            result = self._project.reload_files(paths)
        except (Exception, SystemExit) as error:
            self._reload_failure = report_failure(error, self._project, None)
            return
        self._reload_failure = None
        if result.paths:
            self.timeline.stop_recording()
            self._status.show_reload(result)
            self._driver.expose()
        if self._game_failure is not None:
            self._recover(self._game_failure.recover)

    def _recover(self, recover: Callable[[], object] | None) -> None:
        """Leave the error screen through `recover`, or restart the program if that cannot be."""

        def recover_or_restart() -> None:
            assert recover is not None
            try:
                recover()
            except TimelineError:
                self._request_restart()

        if recover is None:
            self._request_restart()
        else:
            self._game_failure = None
            self.call_game(recover_or_restart, recover)

    def resume_game(self) -> None:
        self._is_paused = self._is_repeating = False

    def _request_restart(self) -> None:
        self.is_restart_requested = True
        self._driver.quit()

    def _execute_command(self, command: Command) -> None:
        timeline, failure = self.timeline, self._game_failure
        if command is Command.RESTART_PROGRAM:
            self._request_restart()
        elif command is Command.RESTART_SCENE and failure is not None:
            self._recover(failure.recover and timeline.restart_scene_from_checkpoint)
        elif self.failure is not None:
            return
        elif command is Command.TOGGLE_INSPECTOR:
            self._driver.toggle_inspector()
        elif command is Command.TOGGLE_PAUSE:
            self._is_paused, self._is_repeating = not self._is_paused, False
        elif command is Command.RESTART_SCENE:
            self.resume_game()
            self._status.clear_scene_messages()
            self._move_in_time(timeline.restart_scene, timeline.restart_scene_from_checkpoint)
        elif command is Command.STEP_FORWARD:
            self._is_paused, self._is_repeating = True, False
            self._move_in_time(timeline.step_forward, timeline.retry_failed_call)
        else:
            self._is_paused, self._is_repeating = True, command is Command.REPEAT
            seconds = _REPEAT_SECONDS if self._is_repeating else 0.0
            self._move_in_time(partial(timeline.step_back, seconds), timeline.restore_checkpoint)

    def _move_in_time(self, move: Callable[[], object], recover: Callable[[], object]) -> None:
        def move_or_explain() -> None:
            try:
                move()
            except TimelineError as error:
                self._status.show_message(f"Not possible now: {error}.")

        self.call_game(move_or_explain, recover)

    def _repeat_ticks(self, elapsed: float) -> None:
        tick_seconds = self.timeline.tick_seconds
        self._repeat_seconds = min(self._repeat_seconds + elapsed, 4 * tick_seconds)
        while self._is_repeating and self._repeat_seconds >= tick_seconds:
            self._repeat_seconds -= tick_seconds
            if self.timeline.has_future:
                self.call_game(self.timeline.step_forward, self.timeline.retry_failed_call)
            self._is_repeating &= self.timeline.has_future
