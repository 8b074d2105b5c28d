"""Opens the window for `run`, or reuses the one that the game has opened."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pygame

from scenestack.hosts._common import DEFAULT_SIZE, DEFAULT_TITLE, NoDisplay, validate_size

_NO_DISPLAY_MESSAGE = (
    "scenestack: no display to open a window on; SDL_VIDEODRIVER=dummy runs headless"
)
_HEADLESS_DRIVERS = ("dummy", "offscreen", "evdev")

logger = logging.getLogger("scenestack")


@dataclass(frozen=True)
class WindowSettings:
    size: tuple[int, int] | None
    title: str | None
    resizable: bool
    fullscreen: bool
    scaled: bool
    vsync: bool
    flags: int

    @contextmanager
    def open_window(self, is_visible: bool = True) -> Iterator[None]:
        validate_size(self.size)
        # Headless scenes still need a screen for their fonts and images.
        dummy_drivers = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
        try:
            with _override_environment({} if is_visible else dummy_drivers):
                _init_display(is_visible)
                pygame.init()
            existing_screen = pygame.display.get_surface()
            if self.title is not None or existing_screen is None:
                pygame.display.set_caption(DEFAULT_TITLE if self.title is None else self.title)
            if (
                existing_screen is None
                or self.size is not None
                or self._get_display_flags()
                or self.vsync
            ):
                self._set_mode(
                    self.size
                    or (DEFAULT_SIZE if existing_screen is None else existing_screen.get_size())
                )
            yield
        finally:
            pygame.quit()

    def _get_display_flags(self) -> int:
        # Full screen never changes the display's mode: a screen of fixed size is scaled up.
        is_fixed_size = not (self.resizable or self.flags & (pygame.RESIZABLE | pygame.OPENGL))
        return (
            self.flags
            | self.resizable * pygame.RESIZABLE
            | self.fullscreen * pygame.FULLSCREEN
            | (self.scaled or (self.fullscreen and is_fixed_size)) * pygame.SCALED
        )

    def _set_mode(self, size: tuple[int, int]) -> None:
        flags = self._get_display_flags()
        if self.fullscreen and not flags & pygame.SCALED:
            size = 0, 0  # pygame then uses the screen's resolution.
        try:
            pygame.display.set_mode(size, flags, vsync=int(self.vsync))
        except pygame.error as error:
            if not self.vsync:
                raise
            logger.warning("the game runs without vsync: %s", error)
            pygame.display.set_mode(size, flags)


def _init_display(is_visible: bool) -> None:
    requested_driver = os.environ.get("SDL_VIDEODRIVER", "").lower()
    has_desktop = bool({"DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"} & os.environ.keys())
    # Outside a graphical session, SDL's attempt to use Wayland prints an error.
    is_console = sys.platform == "linux" and not has_desktop and not requested_driver
    try:
        with _override_environment({"SDL_VIDEODRIVER": "kmsdrm"} if is_console else {}):
            pygame.display.init()
    except pygame.error as error:
        raise NoDisplay(
            f"{_NO_DISPLAY_MESSAGE} ({error})" if requested_driver else _NO_DISPLAY_MESSAGE
        ) from None
    driver = pygame.display.get_driver()
    if is_visible and driver in _HEADLESS_DRIVERS and driver not in requested_driver:
        raise NoDisplay(_NO_DISPLAY_MESSAGE)


@contextmanager
def _override_environment(variables: dict[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(previous_values)
