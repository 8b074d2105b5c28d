"""Saving, loading and listing slots."""

import gc
import json
import tempfile
import time
from functools import partial
from pathlib import Path

from scenestack import SceneStack, snapshot
from scenestack.snapshot import Slots

from measure import create_timer, print_comparison, print_comparison_header
from worlds import KB, MB, WORLDS, create_stack, format_size, generate_world


def create_isolated_timer(prepare):
    """Return a timer of the function that `prepare` returns, without its setup or clean-up."""

    def run(call_count):
        seconds = 0.0
        for _ in range(call_count):
            work = prepare()
            gc.collect()  # the last call's stack is in a cycle
            start = time.perf_counter()
            result = work()
            seconds += time.perf_counter() - start
            del result
        return seconds

    return run


def create_load_timer(data, scene, make_stack=SceneStack):
    """Return a timer of a load, by default into an empty stack, which needs no backup."""

    def load(stack):
        assert snapshot.from_bytes(stack, data, scenes=[scene]).ok

    return create_isolated_timer(lambda: partial(load, make_stack()))


def compare_with_json(name, size, tolerance, rounds):
    """Compare with `json`. `tolerance` multiplies the target ratios."""
    scene, state, json_value = generate_world(name, size)
    stack, text = create_stack(scene, state), json.dumps(json_value)
    description = f"{format_size(size)} of {name}"
    data = snapshot.to_bytes(stack)
    save = create_isolated_timer(lambda: partial(snapshot.to_bytes, stack))
    dumps = create_isolated_timer(lambda: partial(json.dumps, json_value))
    loads = create_isolated_timer(lambda: partial(json.loads, text))
    load = create_load_timer(data, scene)
    print_comparison(
        f"saving {description}", save, "`json.dumps`", dumps, at_most=4 * tolerance, rounds=rounds
    )
    print_comparison(
        f"loading {description}", load, "`json.loads`", loads, at_most=2 * tolerance, rounds=rounds
    )


def compare_load_over_running_game(name):
    scene, state, _ = generate_world(name, MB)
    data = snapshot.to_bytes(create_stack(scene, state))
    load_over_game = create_load_timer(data, scene, partial(create_stack, scene, state))
    work = f"loading 1 MB of {name} over a running game as large"
    print_comparison(work, load_over_game, "into an empty stack", create_load_timer(data, scene))


def create_save_timer(directory, file_count):
    directory.mkdir()
    for number in range(file_count):
        (directory / f"chunk-{number}.bin").touch()
    stack = create_stack(*generate_world("dataclasses", KB)[:2])
    return create_timer(
        "save(stack, path)", save=snapshot.save, stack=stack, path=directory / "save.json"
    )


def create_list_timer(directory, size):
    slots, stack = Slots(folder=directory), create_stack(*generate_world("a tile map", size)[:2])
    for number in range(100):
        slots.save(stack, f"Day {number}", info={"place": "The old mill", "level": number})
    assert len(slots.list()) == 100
    return create_timer("slots.list()", slots=slots)


def main():
    print_comparison_header("Saving and loading")
    for name in WORLDS:
        compare_with_json(name, MB, tolerance=1, rounds=21)
    for name in WORLDS:
        compare_with_json(name, 10 * MB, tolerance=1.3, rounds=5)
    compare_load_over_running_game("dataclasses")

    print_comparison_header("Files")
    with tempfile.TemporaryDirectory() as root:
        full, empty = (
            create_save_timer(Path(root, "a"), 10_000),
            create_save_timer(Path(root, "b"), 0),
        )
        print_comparison(
            "a save beside 10,000 other files", full, "an empty directory", empty, at_most=1.5
        )
        large, small = (
            create_list_timer(Path(root, "c"), MB),
            create_list_timer(Path(root, "d"), KB),
        )
        print_comparison("listing 100 slots of 1 MB", large, "100 of 1 KB", small, at_most=2)


if __name__ == "__main__":
    main()
