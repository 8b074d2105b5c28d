"""A scripted player that visits every scene by posting input events, on a virtual clock."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import pygame

from scenestack._route_coverage import TakenRoutes
from scenestack.hosts.pygame import Host

from .app import Screen
from .menu import Menu
from .phases import DIRECTIONS, Play
from .scenes import Confirm, Controls, Level, Levels, Outcome, Pause, Settings, Title
from .slots import LoadGame, SaveGame

_TIMEOUT_SECONDS = 10.0


class AutoplayError(Exception):
    """The game did not reach the state that the script expects."""


class AutoPlayer:
    def __init__(self, host: Host, screenshot_directory: Path | None) -> None:
        self.host = host
        self.stack = host.driver.stack
        self.visited_ids = TakenRoutes(self.stack).visited
        self.frame_count = 0
        self._screenshot_directory = screenshot_directory
        self._screenshot_count = 0

    def play_game(self) -> None:
        self.wait_for_scene(Title, "title")
        self.click_button("Settings")
        self.advance_frames(10)
        self.save_screenshot("slide")
        self.wait_for_scene(Settings, "settings")
        self.select_button("Controls")
        self.wait_for_scene(Controls, "controls")
        self.tap_key(pygame.K_ESCAPE)
        self.wait_for_scene(Settings)
        self.select_button("Back")
        self.wait_for_scene(Title)

        self.select_button("Play")
        self.wait_for_scene(Levels)
        self.select_button("The Marsh")
        self.wait_for_scene(Levels, "locked")
        self.click_button("The Meadow")
        self.wait_until(lambda: self.stack.progress.fraction > 0.5)
        self.save_screenshot("loading")
        self.wait_for_scene(Level, "countdown")
        self.collect_fireflies(remaining_count=5)
        self.save_screenshot("level")

        self.tap_key(pygame.K_ESCAPE)
        self.wait_for_scene(Pause, "pause")
        self.select_button("Restart")
        self.wait_for_scene(Confirm, "confirm")
        self.tap_key(pygame.K_F3)
        self.save_screenshot("inspector")
        self.tap_key(pygame.K_F3)
        self.select_button("Yes")
        self.wait_for_scene(Level)
        self.collect_fireflies(remaining_count=5)

        self.tap_key(pygame.K_ESCAPE)
        self.wait_for_scene(Pause)
        hunt = self._get_level().hunt
        self.select_button("Save")
        self.wait_for_scene(SaveGame)
        self.select_button("Slot 2")
        self.wait_for_scene(SaveGame, "save")
        self.select_button("Back")
        self.wait_for_scene(Pause)
        self.select_button("Leave")
        self.wait_for_scene(Title, "continue")
        self.select_button("Load")
        self.wait_for_scene(LoadGame, "load")
        self.select_button("Back")
        self.wait_for_scene(Title)
        self.select_button("Continue")
        self.wait_until(lambda: Level in self.stack)
        if self._get_level().hunt.flies != hunt.flies:
            raise AutoplayError("Continue did not restore the saved level")
        while not self.collect_fireflies(remaining_count=0):
            self.wait_for_scene(Outcome)
            self.select_button("Play again")
            self.wait_for_scene(Level)
        self.wait_for_scene(Outcome, "outcome")
        self.select_button("Next level")
        self.wait_for_scene(Level, "second-level")

        pygame.event.post(pygame.event.Event(pygame.QUIT))
        self.wait_for_scene(Confirm, "really-quit")
        self.select_button("Yes")
        self.wait_until(lambda: not self.host.driver.running)

    def advance_frames(self, frame_count: int = 1) -> None:
        for _ in range(frame_count):
            self.host.frame(elapsed=1 / 60)
            self.frame_count += 1

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                state = self.stack.dump() or "an empty stack"
                raise AutoplayError(f"timed out after {_TIMEOUT_SECONDS} s at {state}")
            self.advance_frames()

    def wait_for_scene(self, cls: type[Screen], screenshot_name: str | None = None) -> None:
        """Advance until a `cls` scene is on top and its effect has ended."""
        self.wait_until(lambda: isinstance(self.stack.top, cls) and not self.stack.busy)
        self.advance_frames(26)
        if screenshot_name is not None:
            self.save_screenshot(screenshot_name)

    def save_screenshot(self, name: str) -> None:
        if self._screenshot_directory is not None:
            self._screenshot_count += 1
            path = self._screenshot_directory / f"{self._screenshot_count:02}-{name}.png"
            pygame.image.save(self.host.screen, path)

    def tap_key(self, key: int) -> None:
        _post_event(pygame.KEYDOWN, key=key)
        _post_event(pygame.KEYUP, key=key)
        self.advance_frames()

    def select_button(self, label: str) -> None:
        menu, index = self._find_button(label)
        for _ in range((index - menu.selected_index) % len(menu.get_buttons())):
            self.tap_key(pygame.K_DOWN)
        self.tap_key(pygame.K_RETURN)

    def click_button(self, label: str) -> None:
        menu, index = self._find_button(label)
        for event_type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
            _post_event(
                event_type, pos=menu.get_button_rect(index).center, button=pygame.BUTTON_LEFT
            )
        self.advance_frames()

    def collect_fireflies(self, remaining_count: int) -> bool:
        """Play until `remaining_count` fireflies remain. Return false if no lives are left."""
        self.wait_until(lambda: isinstance(self.stack.top, Level) and not self.stack.busy)
        self.wait_until(lambda: Play in self._get_level().phases)
        hunt, held_keys = self._get_level().hunt, set[int]()
        while True:
            is_done = hunt.is_over or len(hunt.flies) <= remaining_count or hunt.time > 120
            x, y = hunt.position
            target_x, target_y = (
                (x, y) if is_done else min(hunt.flies, key=lambda fly: math.dist(fly, (x, y)))
            )
            keys = {
                key
                for key, (dx, dy) in DIRECTIONS.items()
                if dx * (target_x - x) + dy * (target_y - y) > 12
            }
            for key in sorted(keys ^ held_keys):
                _post_event(pygame.KEYDOWN if key in keys else pygame.KEYUP, key=key)
            held_keys = keys
            self.advance_frames()
            if is_done:
                return hunt.lives > 0

    def _get_level(self) -> Level:
        return next(scene for scene in self.stack if isinstance(scene, Level))

    def _find_button(self, label: str) -> tuple[Menu, int]:
        menu = self.stack.top
        if isinstance(menu, Menu):
            for index, button in enumerate(menu.get_buttons()):
                if button.label.startswith(label):
                    return menu, index
        raise AutoplayError(f"there is no button {label!r} at {self.stack.dump()}")


def _post_event(event_type: int, **attributes: object) -> None:
    pygame.event.post(pygame.event.Event(event_type, attributes))
