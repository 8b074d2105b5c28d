"""What recording costs a game, and how fast a replay runs and seeks."""

import logging
import os
import random
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import pygame

from scenestack import SceneStack
from scenestack.demo import game
from scenestack.demo.phases import DIRECTIONS
from scenestack.demo.scenes import Level, Title
from scenestack.driver import Driver
from scenestack.hosts.pygame import PygameInputs
from scenestack.replay import Player, Recorder

from measure import (
    count_allocated_blocks,
    format_duration,
    format_target,
    print_comparison,
    print_comparison_header,
    print_row,
    print_table_header,
)
from worlds import KB, MB, WORLDS, format_size, generate_world

DT = 1 / 60
FRAMES_PER_MINUTE = 3_600


def measure_frame_times(driver, scene):
    """Play for a minute, with a 1,000 Hz mouse moving throughout."""
    motion = pygame.event.Event(pygame.MOUSEMOTION, pos=(412, 230), rel=(3, -1), buttons=(0, 0, 0))
    times = []
    with driver:
        driver.start(scene)
        for _ in range(FRAMES_PER_MINUTE):
            start_time = time.perf_counter()
            driver.send_all([motion] * 16)
            driver.advance(DT)
            times.append(time.perf_counter() - start_time)
    return times


def print_recording_share(directory, world_name, size):
    scene, state, _ = generate_world(world_name, size)
    recorder = Recorder(SceneStack(context=state), directory / "minute.jsonl", PygameInputs())
    recorded_times = measure_frame_times(recorder, scene)
    plain_times = measure_frame_times(Driver(SceneStack(context=state), PygameInputs()), scene)
    share = (sum(recorded_times) - sum(plain_times)) / (FRAMES_PER_MINUTE * DT)
    print_row(
        f"{format_size(size)} of {world_name}",
        f"{share:.2%}",
        format_duration(max(recorded_times)),
        format_target("at most 2%", share <= 0.02),
    )


def play_demo(driver, frame_count, rng):
    """Change direction three times a second, and start a level again whenever one ends."""
    held_key = None
    for frame_index in range(frame_count):
        if frame_index % 20 == 0 and not driver.stack.busy:
            key = rng.choice(list(DIRECTIONS)) if Level in driver.stack else pygame.K_RETURN
            if held_key is not None:
                driver.send(pygame.event.Event(pygame.KEYUP, key=held_key))
            driver.send(pygame.event.Event(pygame.KEYDOWN, key=(held_key := key)))
        driver.advance(DT)


def record_demo(path, *minute_counts):
    """Return the allocated blocks after each period of play, less the log and the history."""
    stack, rng, block_counts = game.make_stack(path.with_suffix("")), random.Random(0), []
    with Recorder(stack, path, PygameInputs()) as recorder:
        recorder.start(Title)
        for minute_count in minute_counts:
            play_demo(recorder, minute_count * FRAMES_PER_MINUTE, rng)
            block_counts.append(count_allocated_blocks() - len(stack.log) - len(stack.history))
    return block_counts


def open_player(path):
    player = Player(game.make_stack(path.with_suffix("")), path, PygameInputs())
    player.start(Title)
    return player


def create_replay_timers(path, keeps_checkpoints):
    """Return two timers: of a whole replay, and of its part inside `update`."""

    def time_replay(call_count):
        start_time = time.perf_counter()
        with open_player(path) as player:
            player.keeps_checkpoints = keeps_checkpoints
            player.play()
        return call_count * (time.perf_counter() - start_time)

    def time_updates(call_count):
        seconds, update = 0.0, SceneStack.update

        def update_and_time(stack, dt):
            nonlocal seconds
            start_time = time.perf_counter()
            update(stack, dt)
            seconds += time.perf_counter() - start_time

        with patch.object(SceneStack, "update", update_and_time):
            time_replay(call_count)
        return call_count * seconds

    return time_replay, time_updates


def print_seek_speedup(path):
    """Compare 20 seeks from the end to random ticks with playing to the same ticks."""
    with open_player(path) as player:
        ticks = sorted(random.Random(0).sample(range(player.tick_count), 20))
        player.keeps_checkpoints, play_seconds, start_time = False, 0.0, time.perf_counter()
        for tick in ticks:
            player.seek(tick)
            play_seconds += (time.perf_counter() - start_time) / len(ticks)
    with open_player(path) as player:
        player.play()
        start_time = time.perf_counter()
        for tick in reversed(ticks):
            player.seek(tick)
        seek_seconds = (time.perf_counter() - start_time) / len(ticks)
    print_row(
        "seeking backwards in 10 minutes of the demo",
        format_duration(seek_seconds),
        "playing from the start",
        format_duration(play_seconds),
        f"{play_seconds / seek_seconds:.1f}x faster",
        format_target("20x faster", play_seconds >= 20 * seek_seconds),
    )


def print_replay_table(path):
    print_comparison_header("Replay")
    record_demo(path, 10)
    for call, keeps_checkpoints in ("run(window=False)", False), ("Player.play", True):
        time_replay, time_updates = create_replay_timers(path, keeps_checkpoints)
        work = f"10 minutes of the demo, with `{call}`"
        print_comparison(work, time_replay, "its updates", time_updates, at_most=1.2, rounds=5)
    print_seek_speedup(path)


def main():
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        print_table_header("Recording", "state", "share of play time", "worst frame", "target")
        print_recording_share(directory, "dataclasses", 10 * KB)
        for world_name in WORLDS:
            print_recording_share(directory, world_name, MB)

        print_table_header("A long recording", "work", "allocated blocks", "target")
        early_count, late_count = record_demo(directory / "hour.jsonl", 10, 50)
        print_row(
            "recording an hour of the demo",
            f"{early_count:,} after 10 minutes; {late_count:,} after 60",
            format_target("flat", late_count - early_count < 200),
        )
        print_replay_table(directory / "short.jsonl")


if __name__ == "__main__":
    main()
