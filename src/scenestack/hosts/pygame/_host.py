"""`Host`: runs one pygame frame, for `run` and for programs that have their own loop."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from time import perf_counter
from typing import Any, Self, Unpack

import pygame

from scenestack._core import DeferredInterrupt, SceneStack, get_running_loop
from scenestack.hosts import _common
from scenestack.hosts._common import SUSPENDED_POLL_SECONDS, HostOptions
from scenestack.hosts._signals import quit_on_termination
from scenestack.hosts.pygame._inputs import PygameInputs
from scenestack.hosts.pygame._painter import SurfacePainter

_get_event_type = attrgetter("type")
_FOCUS_EVENTS = {pygame.WINDOWFOCUSGAINED: True, pygame.WINDOWFOCUSLOST: False}
# Not WINDOWHIDDEN: X11 hides and shows every window as it opens.
_MINIMISE_EVENTS = {
    pygame.WINDOWMINIMIZED: True,
    pygame.WINDOWRESTORED: False,
    pygame.WINDOWMAXIMIZED: False,
    pygame.APP_WILLENTERBACKGROUND: True,
    pygame.APP_DIDENTERFOREGROUND: False,
}
_HOST_EVENT_TYPES = {
    *_FOCUS_EVENTS,
    *_MINIMISE_EVENTS,
    pygame.QUIT,
    pygame.WINDOWEXPOSED,
    pygame.JOYDEVICEADDED,
    pygame.JOYDEVICEREMOVED,
}

logger = logging.getLogger("scenestack")


class Host:
    """Runs a stack in a program's own loop. Inside `with host:`, call `frame` and then flip.

    Args:
        stack: The main stack.
        screen: The surface to draw on. By default, the display surface.
        **options: `record`, `replay` and the keyword arguments of `Driver`.

    Raises:
        RuntimeError: `screen` is `None` and no window is open.
    """

    def __init__(
        self,
        stack: SceneStack[Any],
        screen: pygame.Surface | None = None,
        **options: Unpack[HostOptions],
    ) -> None:
        self._screen = screen
        size = self.screen.get_size()
        self.driver = _common.create_window_driver(stack, PygameInputs(), options)
        self.driver.bring_back = _restore_window
        self.driver.keep_alive = _pump_during_shutdown
        self.driver.stop_new_sounds = _stop_new_sounds
        self._host_event_types = _HOST_EVENT_TYPES | (
            {pygame.KEYDOWN} if options.get("inspector") else set()
        )
        self._painter = SurfacePainter()
        self._joysticks: dict[int, object] = {}
        self._last_frame_time: float | None = None
        self._last_poll_time = 0.0
        self._has_entered = self._has_exited = self._has_pumped = False
        self._cleanup = ExitStack()
        self._deferred_interrupt = DeferredInterrupt()
        self.driver.resize(size)

    @property
    def screen(self) -> pygame.Surface:
        """The surface that scenes draw on."""
        screen = self._screen or pygame.display.get_surface()
        if screen is None:
            raise RuntimeError(
                "Host.screen: there is no window; call pygame.display.set_mode first, "
                "and end a game with stack.clear(), not pygame.quit()"
            )
        return screen

    def frame(
        self, events: Iterable[pygame.event.Event] | None = None, elapsed: float | None = None
    ) -> bool:
        """Handle events, update and draw.

        Args:
            events: The frame's events. By default they are taken from pygame's queue.
            elapsed: Seconds since the last frame. By default they are measured.

        Returns:
            False once the game has ended.
        """
        self.advance(events, elapsed)
        if self.driver.running:
            self.draw()
            self._deferred_interrupt.deliver_pending()
            return True
        if not (self._has_entered or self._has_exited) and get_running_loop() is None:
            self.__exit__(None, None, None)
        return False

    def advance(
        self, events: Iterable[pygame.event.Event] | None = None, elapsed: float | None = None
    ) -> None:
        """Handle `events` and run the updates for `elapsed` seconds, as `frame` does."""
        self._deferred_interrupt.deliver_pending()
        driver, now = self.driver, perf_counter()
        if elapsed is None:
            elapsed = (
                driver.clock.dt if self._last_frame_time is None else now - self._last_frame_time
            )
        self._last_frame_time = now
        if events is not None:
            driver.resize(self.screen.get_size())
            self._dispatch_events(list(events))
            self._has_pumped = True
            driver.advance(elapsed, self._pump_events)
            return
        # pygame clears `get_just_pressed` on each `event.get`, so poll once per update.
        driver.advance(elapsed, self._poll_events)
        if now - self._last_poll_time > SUSPENDED_POLL_SECONDS:  # `rate` is low.
            self._poll_events()
            driver.advance(0.0)

    def _poll_events(self) -> None:
        self._last_poll_time = perf_counter()
        events = pygame.event.get() if pygame.display.get_init() else []
        self.driver.resize(self.screen.get_size())
        self._dispatch_events(events)

    def _pump_events(self) -> None:
        """Pump before each update but the frame's first, for which the program has done so."""
        if not self._has_pumped and pygame.display.get_init():
            pygame.event.pump()
        self._has_pumped = False

    def _dispatch_events(self, events: list[pygame.event.Event]) -> None:
        if self._host_event_types.isdisjoint(map(_get_event_type, events)):
            self.driver.send_all(events)
            return
        if pygame.WINDOWFOCUSLOST in map(_get_event_type, events):
            events = _remove_focus_loss_releases(events)
        if pygame.QUIT in map(_get_event_type, events):
            # A pygame-menu would act on these too, and request a second close or exit the process.
            events = [event for event in events if not _is_window_close_event(event)]
        for event in events:
            if event.type not in self._host_event_types or not self._handle_host_event(event):
                self.driver.send(event)

    def draw(self) -> None:
        """Draw the scenes on `screen`."""
        self.driver.draw(self.screen, self._painter)

    def _handle_host_event(self, event: pygame.event.Event) -> bool:
        """Handle a window or device `event`, and return whether to withhold it from the scenes."""
        driver, event_type = self.driver, event.type
        if event_type == pygame.KEYDOWN:
            return event.dict.get("key") == pygame.K_F3 and driver.toggle_inspector()
        if event_type == pygame.QUIT:
            driver.request_close()
        elif event_type in _FOCUS_EVENTS:
            driver.set_focused(_FOCUS_EVENTS[event_type])
        elif event_type in _MINIMISE_EVENTS:
            driver.set_minimised(_MINIMISE_EVENTS[event_type])
        elif event_type == pygame.WINDOWEXPOSED:
            driver.expose()
        else:
            self._update_joysticks(event)
            return False
        return True

    def _update_joysticks(self, event: pygame.event.Event) -> None:
        """Open or release a joystick. It sends events only while a reference keeps it open."""
        if event.type == pygame.JOYDEVICEREMOVED:
            self._joysticks.pop(event.instance_id, None)
        elif pygame.joystick.get_init() and event.device_index < pygame.joystick.get_count():
            joystick = pygame.joystick.Joystick(event.device_index)
            self._joysticks[joystick.get_instance_id()] = joystick

    def __enter__(self) -> Self:
        self._has_entered = True
        self._cleanup.enter_context(quit_on_termination(self.driver.quit))
        self._deferred_interrupt.__enter__()
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        self._has_exited = True
        with self._cleanup:
            try:
                self._deferred_interrupt.__exit__(cls)
            finally:
                self.driver.__exit__(cls, error, traceback)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        with self._cleanup:
            try:
                self._deferred_interrupt.__exit__(cls)
            finally:
                await self.driver.__aexit__(cls, error, traceback)


def _remove_focus_loss_releases(events: list[pygame.event.Event]) -> list[pygame.event.Event]:
    """Remove the KEYUP events that SDL sends before a focus loss. The driver sends its own."""
    remaining, precedes_focus_loss = [], False
    for event in reversed(events):
        if event.type not in (pygame.KEYUP, pygame.ACTIVEEVENT):
            precedes_focus_loss = event.type == pygame.WINDOWFOCUSLOST
        if not (precedes_focus_loss and event.type == pygame.KEYUP):
            remaining.append(event)
    return remaining[::-1]


def _is_window_close_event(event: pygame.event.Event) -> bool:
    """Return whether `event` is WINDOWCLOSE or Alt-F4, which SDL queues together with QUIT."""
    if event.type == pygame.KEYDOWN and event.dict.get("key") == pygame.K_F4:
        return bool(event.dict.get("mod", 0) & pygame.KMOD_ALT)
    return event.type == pygame.WINDOWCLOSE


def _pump_during_shutdown() -> bool:
    """Discard the queued events, and return whether the window was closed again."""
    if not pygame.display.get_init() or pygame.display.get_surface() is None:
        return False
    event_types = set(map(_get_event_type, pygame.event.get()))
    if pygame.WINDOWEXPOSED in event_types:
        pygame.display.flip()
    return pygame.QUIT in event_types


@contextmanager
def _stop_new_sounds() -> Iterator[None]:
    """Stop each channel of the mixer on which the block has started a sound."""
    previous_sounds = _get_channel_sounds()
    try:
        yield
    finally:
        for index, sound in _get_channel_sounds().items():
            if sound is not previous_sounds.get(index):
                pygame.mixer.Channel(index).stop()


def _get_channel_sounds() -> dict[int, object]:
    """Return the sound that each busy channel is playing, by the channel's index."""
    if not (pygame.mixer and pygame.mixer.get_init()):
        return {}
    channels = enumerate(map(pygame.mixer.Channel, range(pygame.mixer.get_num_channels())))
    return {index: channel.get_sound() for index, channel in channels if channel.get_busy()}


_window_references: list[object] = []


def _restore_window() -> None:
    if pygame.display.get_surface() is None:
        return
    try:
        from pygame._sdl2.video import Window

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            window = Window.from_display_module()
    except (ImportError, AttributeError) as error:
        # The method is deprecated with no replacement, and a crash here would skip the save.
        logger.warning("cannot restore the window for on_close: %s", error)
        return
    _window_references[:] = [window]  # SDL's later events hold a borrowed reference to it.
    window.restore()
    window.focus()
