"""`Session`: one run of a program under `scenestack dev`."""

from typing import Any, cast

from scenestack._core import SceneStack
from scenestack.dev._driver_proxy import DriverProxy
from scenestack.dev._game_controller import Failure, GameController, report_failure
from scenestack.dev._project import Project
from scenestack.driver import Driver, Inputs
from scenestack.hosts import _common

REWIND_SECONDS = 10.0


class Session:
    """Until `close`, the modules that are imported are watched, and each host gets a proxy."""

    def __init__(self) -> None:
        self.project = Project()
        self._controller: GameController | None = None
        self._program_failure: Failure | None = None
        _common.create_window_driver = self._create_driver

    def close(self) -> None:
        _common.create_window_driver = _common.create_driver
        self.project.close()

    @property
    def has_driver(self) -> bool:
        return self._controller is not None

    @property
    def has_ended_normally(self) -> bool:
        """Whether the game has quit, so that a later error is one of its shutdown."""
        return self._controller is not None and self._controller.has_ended_normally

    @property
    def is_restart_requested(self) -> bool:
        return self._controller is not None and self._controller.is_restart_requested

    def report_error(self, error: Exception) -> None:
        """Print an error that ended the program. The next host shows it, and plays no game."""
        self._program_failure = report_failure(error, self.project, recover=None)

    def _create_driver(
        self, stack: SceneStack[Any], inputs: Inputs, options: _common.HostOptions
    ) -> Driver:
        self.project.program.finish_startup()
        options = {**options, "inspector": True, "pause_in_background": False}
        options["rewind_seconds"] = options.get("rewind_seconds") or REWIND_SECONDS
        driver = _common.create_driver(stack, inputs, options)
        self._controller = GameController(driver, inputs, self.project, self._program_failure)
        return cast(Driver, DriverProxy(driver, inputs, self._controller))
