"""What a host drives under `scenestack dev`: the game's driver, with each call guarded."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from scenestack._core import get_root_node
from scenestack.dev._game_controller import GameController
from scenestack.dev._overlay import Canvas
from scenestack.dev._scene_attributes import format_scene_attributes
from scenestack.driver import Driver, Inputs, Painter


class _FrameAborted(BaseException):
    """An event's handler has failed, so the update that was to follow must not run."""


class _AbandonedGameError(Exception):
    """Shuts the stack down as a crash does, without saving."""


class DriverProxy:
    """Any attribute that is not defined here is the driver's."""

    _driver: Driver
    _controller: GameController
    _canvas: Canvas

    def __init__(self, driver: Driver, inputs: Inputs, controller: GameController) -> None:
        vars(self).update(_driver=driver, _controller=controller, _canvas=_create_canvas(inputs))
        assert driver.inspector is not None
        root = get_root_node(driver.stack)
        driver.inspector.format_scene_sections = partial(format_scene_attributes, root)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._driver, name, value)

    @property
    def running(self) -> bool:
        """A failure may have emptied the stack, and its screen stays until the player quits."""
        has_failed = self._controller.failure is not None
        return not self._driver.has_quit if has_failed else self._driver.running

    @property
    def wants_draw(self) -> bool:
        return True  # The status bar changes while the game does not.

    def start(self, scene: Any) -> None:
        if self._controller.failure is None:
            self._controller.call_game(partial(self._driver.start, scene), None)

    # Events

    def send(self, event: Any) -> bool:
        controller = self._controller
        if controller.keys.take_event(event):
            return True
        if controller.is_stopped:
            controller.deferred_input.add_event(self._driver.send, event)
            return True
        return bool(self._call_game(partial(self._driver.send, event)))

    def send_all(self, events: Iterable[Any]) -> None:
        for event in events:
            self.send(event)

    def set_focused(self, focused: bool) -> None:
        if not focused:
            self._controller.keys.held_commands.clear()
            self._controller.deferred_input.discard_presses()
        self._call_or_defer(("focus", focused), self._driver.set_focused, focused)

    def set_minimised(self, minimised: bool) -> None:
        self._call_or_defer(("minimised", minimised), self._driver.set_minimised, minimised)

    def resize(self, size: tuple[int, int]) -> None:
        self._call_or_defer(("size", None), self._driver.resize, size)

    def request_close(self) -> None:
        if self._controller.failure is not None:
            self._driver.quit()
        else:
            self._controller.resume_game()  # `on_close` may open a dialog
            self._call_game(self._driver.request_close)

    def _call_or_defer(self, key: object, function: Callable[[Any], None], argument: Any) -> None:
        if self._controller.is_stopped:
            self._controller.deferred_input.add_call(key, function, argument)
        else:
            self._call_game(partial(function, argument))

    def _call_game(self, call: Callable[[], object]) -> object:
        return self._controller.call_game(call, self._controller.timeline.retry_failed_call)

    # Frames

    def advance(self, elapsed: float, poll: Callable[[], object] | None = None) -> None:
        controller = self._controller
        self._canvas.erase_panel()
        if controller.is_stopped and poll is not None:
            poll()
        controller.prepare_frame(elapsed)
        if controller.is_stopped:
            return

        def poll_or_abort() -> None:
            if poll is not None:
                poll()
            if controller.is_stopped:
                raise _FrameAborted

        try:
            self._call_game(partial(self._driver.advance, elapsed, poll_or_abort))
        except _FrameAborted:
            return

    def draw(self, target: Any, painter: Painter | None = None) -> None:
        controller = self._controller
        self._canvas.erase_panel()
        if controller.failure is None:
            # `draw` changes no state, so nothing has to be undone after its fix.
            controller.call_game(partial(self._driver.draw, target, painter), self._driver.expose)
        if lines := controller.get_lines():
            self._canvas.draw_lines(target, lines, fills_window=controller.failure is not None)

    # Shutdown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        with self._select_exit_error(error) as exit_error:
            self._driver.__exit__(exit_error and type(exit_error), exit_error, traceback)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        with self._select_exit_error(error) as exit_error:
            await self._driver.__aexit__(exit_error and type(exit_error), exit_error, traceback)

    @contextmanager
    def _select_exit_error(self, error: BaseException | None) -> Iterator[BaseException | None]:
        """Leaving the error screen, or restarting, saves nothing and ends the program."""
        self._controller.end_game(error)
        if self._controller.failure is None and not self._controller.is_restart_requested:
            yield error
            return
        yield _AbandonedGameError()
        if error is None:
            raise SystemExit(1)


def _create_canvas(inputs: Inputs) -> Canvas:
    if inputs.name == "pygame":
        from scenestack.dev._pygame_canvas import SurfaceCanvas

        return SurfaceCanvas()
    from scenestack.dev._pyglet_canvas import WindowCanvas

    return WindowCanvas()
