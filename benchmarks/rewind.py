"""What `rewind_seconds=10` costs in play, and the frame rate while a rewind key is held.

Usage: rewind.py [--minutes N] [DIRECTORY]

It measures the demo, or the game in DIRECTORY. That has a module `harness` with `make_stack()`,
`create_game(seed)`, `get_events(frame_index, seed)`, `render(game)` and `RATE`. All times are CPU
time, and a frame includes its drawing.
"""

import argparse
import importlib
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path
from time import thread_time

import pygame

from scenestack import Scene, replay
from scenestack.demo import art, game
from scenestack.demo.phases import DIRECTIONS
from scenestack.demo.scenes import Level
from scenestack.hosts.pygame import PygameInputs
from scenestack.testing import Game

from measure import (
    count_allocated_blocks,
    format_duration,
    format_target,
    print_row,
    print_table_header,
)

SEED = 2
REWIND_SECONDS = 10
FRAME_COUNT = 1_800
FRAME_SECONDS, FAST_FRAME_SECONDS = 1 / 60, 0.012


class DemoHarness:
    RATE = 60

    def __init__(self, directory):
        os.environ["SDL_VIDEODRIVER"] = "dummy"
        pygame.init()
        self._directory, self._screen = directory, pygame.display.set_mode(art.SIZE)

    def make_stack(self):
        stack = game.make_stack(self._directory)
        stack.push(Level, 1)
        return stack

    def create_game(self, seed):
        return Game(self.make_stack, inputs=PygameInputs(), seed=seed)

    def get_events(self, frame_index, seed):
        """Fly for 15 frames in a random direction, and then press Return, for the menus."""
        period_index, offset = divmod(frame_index, 20)
        key = random.Random(period_index + seed).choice(list(DIRECTIONS))
        key = pygame.K_RETURN if offset > 15 else key
        event_type = {0: pygame.KEYDOWN, 15: pygame.KEYUP, 16: pygame.KEYDOWN, 17: pygame.KEYUP}
        return [pygame.event.Event(event_type[offset], key=key)] if offset in event_type else []

    def render(self, running_game):
        running_game.stack.draw(self._screen)


class RewindKey(Scene):
    """A layer that behaves as a game does while its rewind key is held."""

    transient_attributes = ("is_held",)
    is_held = False

    def update(self, dt):
        if self.is_held:
            replay.rewind(self.stack, 1)


def start_game(harness, rewind_seconds):
    with harness.create_game(SEED) as template:
        inputs = template.driver._inputs
    options = {"rate": harness.RATE, "rewind_seconds": rewind_seconds, "layers": [RewindKey]}
    return Game(harness.make_stack, inputs=inputs, seed=SEED, write_files=False, **options)


def time_frame(harness, running_game, frame_index=None, is_drawn=True):
    """Run one frame, with no input if `frame_index` is `None`, and return its seconds."""
    events = () if frame_index is None else harness.get_events(frame_index, SEED)
    start_time = thread_time()
    running_game.send(*events)
    running_game.advance()
    if running_game.stack.busy:
        running_game.finish_task()
    if is_drawn:
        harness.render(running_game)
    return thread_time() - start_time


def measure_play(harness, rewind_seconds):
    """Return the seconds of each frame."""
    with start_game(harness, rewind_seconds) as running_game:
        return [time_frame(harness, running_game, index) for index in range(FRAME_COUNT)]


def measure_held_key(harness):
    """Return the seconds of each frame in three rewinds of 9 s."""
    times = []
    with start_game(harness, REWIND_SECONDS) as running_game:
        for frame_index in range(1, FRAME_COUNT + 1):
            time_frame(harness, running_game, frame_index - 1, is_drawn=False)
            if frame_index % (FRAME_COUNT // 3) == 0:
                RewindKey.is_held = True
                times += [time_frame(harness, running_game) for _ in range(9 * harness.RATE)]
                RewindKey.is_held = False
    return times


def measure_block_counts(harness, rewind_seconds, minute_count):
    """Return the allocated blocks after each of 12 equal periods."""
    period_frame_count, block_counts = round(minute_count * 5 * harness.RATE), []
    with start_game(harness, rewind_seconds) as running_game:
        for frame_index in range(12 * period_frame_count):
            time_frame(harness, running_game, frame_index, is_drawn=False)
            if (frame_index + 1) % period_frame_count == 0:
                running_game.results.clear()
                block_counts.append(count_allocated_blocks() - len(running_game.stack.log))
    return block_counts


def print_play_rows(harness):
    plain_times, times = (measure_play(harness, seconds) for seconds in (None, REWIND_SECONDS))
    print_row(
        "a frame with no `rewind_seconds`",
        f"mean {format_duration(statistics.mean(plain_times))}",
        "none",
    )
    share = (sum(times) - sum(plain_times)) / (FRAME_COUNT / harness.RATE)
    print_row(
        "added share of play time", f"{share:.1%}", format_target("at most 5%", share <= 0.05)
    )
    fast_times = [
        x for x, plain in zip(times, plain_times, strict=True) if plain < FAST_FRAME_SECONDS
    ]
    late_count = sum(seconds > FRAME_SECONDS for seconds in fast_times)
    print_row(
        "frames over 16.7 ms that were under 12",
        f"{late_count} of {len(fast_times):,}; worst {format_duration(max(fast_times, default=0))}",
        format_target("none", not late_count),
    )


def print_held_key_row(harness):
    times = measure_held_key(harness)
    mean_seconds = statistics.mean(times)
    print_row(
        "a frame while the rewind key is held",
        f"mean {format_duration(mean_seconds)}; worst {format_duration(max(times))}; "
        f"{sum(seconds > FRAME_SECONDS for seconds in times)} of {len(times):,} over 16.7 ms",
        format_target("60 frames a second", mean_seconds <= FRAME_SECONDS),
    )


def print_memory_row(harness, minute_count):
    counts = measure_block_counts(harness, REWIND_SECONDS, minute_count)
    early_count, late_count = max(counts[:6]), max(counts[6:])
    print_row(
        f"peak allocated blocks in each half of {minute_count:g} minutes",
        f"{early_count:,}; {late_count:,}",
        format_target("flat", late_count <= 1.1 * early_count),
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as save_directory:
        if arguments.directory is None:
            harness, name = DemoHarness(Path(save_directory)), "the demo"
        else:
            sys.path.insert(0, str(arguments.directory.resolve()))
            harness, name = importlib.import_module("harness"), arguments.directory.name
        print_table_header(f"Rewinding {name}", "work", "measured", "target")
        print_play_rows(harness)
        print_held_key_row(harness)
        if arguments.minutes:
            print_memory_row(harness, arguments.minutes)


if __name__ == "__main__":
    main()
