"""Runs a stack in a pyglet window. Importing this module opens no display."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import perf_counter, sleep
from typing import Any, Self, Unpack

import pyglet

from scenestack._core import DeferredInterrupt, SceneStack
from scenestack.hosts import _common
from scenestack.hosts._common import (
    DEFAULT_SIZE,
    DEFAULT_TITLE,
    SUSPENDED_POLL_SECONDS,
    HostOptions,
    NoDisplay,
    RunOptions,
    SceneSpec,
    get_frame_interval,
    parse_run_arguments,
    replay_headless,
    validate_size,
)
from scenestack.hosts._signals import quit_on_termination
from scenestack.hosts.pyglet import _events as events
from scenestack.hosts.pyglet._cocoa import close_window_on_terminate
from scenestack.hosts.pyglet._controllers import ControllerListener
from scenestack.hosts.pyglet._deferred_shutdown import DeferredShutdown
from scenestack.hosts.pyglet._devices import get_controller_manager
from scenestack.hosts.pyglet._widgets import EnabledManagerTracker

_ESCAPE_KEY, _F3_KEY = 0xFF1B, 0xFFC0  # importing pyglet.window.key would need a display
_SHIFT_KEYS = 0xFFE1, 0xFFE2
_KEYPAD_KEYS = range(0xFF95, 0xFFBA)
_SW_RESTORE = 9

_EVENT_FACTORIES: dict[str, Callable[..., object]] = {
    "on_text": events.Text,
    "on_text_motion": events.TextMotion,
    "on_text_motion_select": partial(events.TextMotion, select=True),
    "on_mouse_motion": events.MouseMotion,
    "on_mouse_drag": events.MouseDrag,
    "on_mouse_press": events.MousePress,
    "on_mouse_release": events.MouseRelease,
    "on_mouse_scroll": events.MouseScroll,
    "on_file_drop": events.FileDrop,
}


def run(
    start: SceneSpec | SceneStack[Any],
    /,
    *,
    size: tuple[int, int] = DEFAULT_SIZE,
    title: str = DEFAULT_TITLE,
    resizable: bool = False,
    fullscreen: bool = False,
    vsync: bool = True,
    fps: float | None = 60,
    window: bool = True,
    **options: Unpack[RunOptions],
) -> None:
    """Open a window and run the game until the stack is empty or the window is closed.

    Args:
        start: The first scene (a class, an instance or an id), or a stack that has one.
        size: The window's width and height in pixels.
        title: The window's title.
        resizable: Whether the player can resize the window.
        fullscreen: Whether to fill the screen. The display's mode does not change.
        vsync: Whether to synchronise frames with the display.
        fps: The frame rate limit, or `None` for no limit.
        window: False to play `replay` headless, at full speed.
        **options: `stack`, or `family`, `context` and `loading` for a new one; `record` or
            `replay`; and the keyword arguments of `Driver`.

    Raises:
        NoDisplay: No display is available.
    """
    interval = get_frame_interval(fps)
    validate_size(size)
    stack, first_scene, host_options = parse_run_arguments(start, options)
    if not window:
        replay_headless(stack, first_scene, events.PygletInputs(), host_options)
        return
    new_window = _open_window(size, title, resizable, fullscreen, vsync)
    with ExitStack() as cleanup:
        cleanup.callback(new_window.close)
        host = cleanup.enter_context(Host(stack, new_window, **host_options))
        if first_scene is not None:
            host.driver.start(first_scene)

        run_frame = new_window.draw
        cleanup.callback(pyglet.clock.unschedule, run_frame)
        if interval:
            pyglet.clock.schedule_interval(run_frame, interval)
        else:
            pyglet.clock.schedule(run_frame)
        pyglet.app.run(None)


def attach(stack: SceneStack[Any], window: Any, **options: Unpack[HostOptions]) -> Host:
    """Run a stack in an existing window, once the program starts its event loop.

    Args:
        stack: The main stack.
        window: A pyglet or arcade window.
        **options: `record`, `replay` and the keyword arguments of `Driver`.

    Returns:
        The `Host`. Leaving `with host:` shuts `stack` down.
    """
    return Host(stack, window, **options)


class Host:
    """Runs `stack` in `window`. When the game ends, the stack shuts down and the window closes."""

    def __init__(self, stack: SceneStack[Any], window: Any, **options: Unpack[HostOptions]) -> None:
        from scenestack.hosts.pyglet._painter import ArcadePainter, WindowPainter

        self.window = window
        self.driver = driver = _common.create_window_driver(stack, events.PygletInputs(), options)
        driver.bring_back = self._restore_window
        driver.keep_alive = self._pump_during_shutdown
        driver.stop_new_sounds = _stop_new_sounds
        is_arcade = hasattr(window, "default_camera")
        self._painter = ArcadePainter() if is_arcade else WindowPainter()
        self._last_frame_time: float | None = None
        self._shutdown = DeferredShutdown(window, self._shut_down_driver)
        self._before_shutdown = ExitStack()
        self._after_shutdown = ExitStack()
        if pyglet.compat_platform == "darwin":
            self._after_shutdown.enter_context(close_window_on_terminate(window))
        self._after_shutdown.enter_context(quit_on_termination(driver.quit))
        self._deferred_interrupt = self._before_shutdown.enter_context(DeferredInterrupt())
        self._manager_tracker = EnabledManagerTracker(window, stack) if is_arcade else None
        if self._manager_tracker is not None:
            self._before_shutdown.callback(self._manager_tracker.close)

        handlers: dict[str, Callable[..., object]] = {
            **{
                name: partial(self._send_event, create_event)
                for name, create_event in _EVENT_FACTORIES.items()
            },
            "on_key_press": self._handle_key_press,
            "on_key_release": self._handle_key_release,
            "on_activate": partial(driver.set_focused, True),
            "on_deactivate": self._handle_deactivate,
            "on_show": partial(driver.set_minimised, False),
            "on_hide": partial(driver.set_minimised, True),
            "on_expose": driver.expose,
            "on_resize": lambda width, height: driver.resize((width, height)),
            "on_close": self._handle_close_request,
            "on_draw": self._draw_scenes,
        }
        self._push_handlers(window, handlers)
        self._push_handlers(
            pyglet.app.event_loop,
            {"on_exit": self._quit_game, "on_window_close": self._handle_window_closed},
        )

        # `draw` is the one call that pyglet and arcade both make for each frame. Wrapping
        # it also lets a suspended game skip the drawing and the flip.
        self._original_draw = window.draw
        self._replace_window_method("draw", self._run_frame)
        if getattr(window, "headless", False):  # arcade's headless loop calls these two directly
            self._replace_window_method("on_update", lambda _: self._advance_driver())
            self._replace_window_method("on_draw", self._draw_scenes)
        elif (manager := get_controller_manager()) is not None:
            self._before_shutdown.callback(
                ControllerListener(manager, self._shutdown.wrap_handler(driver.send)).close
            )
        driver.resize(window.get_size())

    def __enter__(self) -> Self:
        self._shutdown.enter_block()
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        self._shutdown.exit_block(error)

    def _push_handlers(self, source: Any, handlers: dict[str, Callable[..., object]]) -> None:
        # Plain functions, which pyglet holds strongly, so the program need not keep the host.
        wrapped_handlers = {
            name: self._shutdown.wrap_handler(handler) for name, handler in handlers.items()
        }
        source.push_handlers(**wrapped_handlers)
        self._before_shutdown.callback(source.remove_handlers, **wrapped_handlers)

    def _replace_window_method(self, name: str, method: Callable[..., object]) -> None:
        setattr(self.window, name, self._shutdown.wrap_handler(method))
        self._before_shutdown.callback(delattr, self.window, name)

    def _run_frame(self, dt: float) -> None:
        if self.driver.stack.suspended and len(pyglet.app.windows) == 1:
            sleep(SUSPENDED_POLL_SECONDS)  # No other window needs the loop's full rate.
        self.window.switch_to()
        if self._advance_driver() and self.driver.wants_draw:
            self._original_draw(dt)

    def _advance_driver(self) -> bool:
        """Run the updates that are due, and return whether the game is still running."""
        driver, now = self.driver, perf_counter()
        self._deferred_interrupt.deliver_pending()
        elapsed = driver.clock.dt if self._last_frame_time is None else now - self._last_frame_time
        if not driver.stack.suspended or elapsed >= SUSPENDED_POLL_SECONDS:
            self._last_frame_time = now
            driver.advance(elapsed)
        if driver.running:
            return True
        self._quit_game()
        if getattr(self.window, "headless", False):  # its loop does not tick pyglet's clock
            self._after_shutdown.callback(self._shutdown.close_window)
        else:  # Deferred, since pyglet may be iterating over its windows.
            self._after_shutdown.callback(
                pyglet.clock.schedule_once, self._shutdown.close_window, 0
            )
        return False

    def _draw_scenes(self) -> bool:
        self.driver.draw(self.window, self._painter)
        if self._manager_tracker is not None:
            self._manager_tracker.end_frame()
        return True

    def _send_event(self, create_event: Callable[..., object], *args: Any) -> bool:
        return self.driver.send(create_event(*args))

    def _handle_key_press(self, symbol: int, modifiers: int) -> bool:
        self._release_shifted_keys(symbol)
        if symbol == _F3_KEY and self.driver.toggle_inspector():
            return True
        # An unconsumed Escape would close the window.
        return self.driver.send(events.KeyPress(symbol, modifiers)) or symbol == _ESCAPE_KEY

    def _handle_key_release(self, symbol: int, modifiers: int) -> bool:
        self._release_shifted_keys(symbol)
        return self.driver.send(events.KeyRelease(symbol, modifiers))

    def _release_shifted_keys(self, symbol: int) -> None:
        """Release keys when Shift changes: on X11, a key pressed as `!` is released as `1`."""
        if symbol in _SHIFT_KEYS:
            pressed_keys: set[int] = getattr(self.window, "pressed_keys", set())
            for held_symbol in sorted(filter(_changes_with_shift, pressed_keys)):
                pressed_keys.discard(held_symbol)
                self.driver.send(events.KeyRelease(held_symbol, synthetic=True))

    def _handle_deactivate(self) -> None:
        # On X11, pyglet would drop the next press of a key released in another window.
        getattr(self.window, "pressed_keys", set()).clear()
        self.driver.set_focused(False)

    def _handle_close_request(self) -> bool:
        self.driver.request_close()
        return True

    def _handle_window_closed(self, window: object) -> None:
        if window is self.window:
            self._quit_game()

    def _quit_game(self) -> None:
        self.driver.quit()
        self._shutdown.request_shutdown()

    def _restore_window(self) -> None:
        if sys.platform == "win32":  # where pyglet has no way to undo `minimize`
            user32 = ctypes.WinDLL("user32")
            handle = ctypes.c_void_p(self.window._hwnd)  # noqa: SLF001
            if user32.IsIconic(handle):
                user32.ShowWindow(handle, _SW_RESTORE)
        self.window.set_visible(True)
        self.window.activate()

    def _pump_during_shutdown(self) -> bool:
        """Discard the window's events, and return whether it was closed again."""
        window, event_names = self.window, set[str]()
        if window not in pyglet.app.windows or getattr(window, "headless", False):
            return False

        def discard_event(name: str, *_: object) -> bool:
            event_names.add(name)
            return True

        window.push_handlers(**{name: partial(discard_event, name) for name in window.event_types})
        try:
            window.dispatch_events()
        finally:
            window.pop_handlers()
        return "on_close" in event_names

    def _shut_down_driver(self, error: BaseException | None) -> None:
        try:
            self._before_shutdown.close()
        finally:
            with self._after_shutdown:
                self.driver.__exit__(error and type(error), error, None)


@contextmanager
def _stop_new_sounds() -> Iterator[None]:
    """Stop the players that the block has created with `Source.play`, as arcade's sounds do."""
    previous_players = set(_get_media_players())
    try:
        yield
    finally:
        for player in set(_get_media_players()) - previous_players:
            player.pause()
            player.dispatch_event("on_player_eos")  # which makes pyglet release it


def _get_media_players() -> list[Any]:
    media = sys.modules.get("pyglet.media")  # Importing it would open the audio device.
    return [] if media is None else media.Source._players  # noqa: SLF001


def _changes_with_shift(symbol: int) -> bool:
    if symbol < 0x80:
        return not (chr(symbol).isalpha() or chr(symbol).isspace())
    return symbol in _KEYPAD_KEYS


def _open_window(
    size: tuple[int, int], title: str, resizable: bool, fullscreen: bool, vsync: bool
) -> Any:
    try:
        pyglet.display.get_display()
    except Exception as error:  # The type depends on the platform, and on a missing libX11.
        raise NoDisplay(f"scenestack: no display to open a window on ({error})") from None
    new_window = pyglet.window.Window(*size, title, resizable, vsync=vsync, file_drops=True)
    if fullscreen:  # With a size, the constructor would change the display's mode.
        new_window.set_fullscreen(True)
    return new_window
