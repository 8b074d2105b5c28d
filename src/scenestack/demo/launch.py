"""The modes of `scenestack demo`. Only unrecorded, interactive play uses the player's saves."""

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pygame

from scenestack import SceneStack
from scenestack._core import iter_subclasses
from scenestack.hosts import NoDisplay
from scenestack.hosts.pygame import Host

from . import art, game
from .app import App, Screen
from .autoplay import AutoPlayer, AutoplayError
from .scenes import Title

if not hasattr(pygame.draw, "aacircle"):
    raise ImportError("the demo needs pygame-ce", name="pygame")


def run_interactive(record: str | None) -> int:
    try:
        if record is None:
            game.run_game(Path(pygame.system.get_pref_path("scenestack", "fireflies")))
        else:  # a recording and its replay must start from the same saves, so both use none
            with _create_temporary_directory() as directory:
                game.run_game(directory, record=record)
    except NoDisplay:
        print("There is no display, so the demo runs headless, on autoplay.")
        return run_autoplay(None, record)
    return 0


def run_replay(recording: str) -> int:
    with _create_temporary_directory() as directory:
        try:
            game.run_game(
                directory, replay=recording, window=os.environ.get("SDL_VIDEODRIVER") != "dummy"
            )
        except NoDisplay:
            print("There is no display, so the replay runs headless, at full speed.")
            game.run_game(directory, replay=recording, window=False)
    print("The replay had the same steps, states and random numbers as the recording.")
    return 0


def run_autoplay(screenshot_directory: str | None, record: str | None) -> int:
    if screenshot_directory is not None:
        Path(screenshot_directory).mkdir(parents=True, exist_ok=True)
    with _create_temporary_directory() as directory:
        try:
            player = play_through(game.make_stack(directory), screenshot_directory, record)
        except AutoplayError as error:
            print(f"autoplay: {error}", file=sys.stderr)
            return 1
    scene_ids = {cls.__name__ for cls in iter_subclasses(Screen) if not cls.__subclasses__()}
    print(f"Played {player.frame_count:,} frames, through {', '.join(sorted(player.visited_ids))}.")
    if unvisited_ids := scene_ids - player.visited_ids:
        print(f"autoplay: never reached {', '.join(sorted(unvisited_ids))}", file=sys.stderr)
    return 1 if unvisited_ids else 0


def play_through(
    stack: SceneStack[App], screenshot_directory: str | None = None, record: str | None = None
) -> AutoPlayer:
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    pygame.display.init()
    pygame.font.init()
    try:
        pygame.display.set_mode(art.SIZE)
        random.seed(3)
        with Host(stack, record=record, **game.OPTIONS) as host:
            host.driver.start(Title)
            player = AutoPlayer(
                host, None if screenshot_directory is None else Path(screenshot_directory)
            )
            player.play_game()
    finally:
        pygame.quit()
    return player


@contextmanager
def _create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory() as directory:
        yield Path(directory)
