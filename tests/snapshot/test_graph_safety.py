"""Damaged and edited files of format 3."""

import base64
import copy
import random
import sys
import tracemalloc
from compression import zstd

import pytest

from scenestack import snapshot
from scenestack.snapshot import SnapshotError

from game_modules import start_stack

GAME = """
import enum, os, subprocess
import numpy, pygame
from os import system

Kind = enum.Enum("Kind", "ORC ELF")
TABLE = {"speeds": [1, 2]}
constructed = []

@dataclasses.dataclass(frozen=True)
class Key:
    left: object
    right: object

class Process(subprocess.Popen): pass

class Hero(pygame.sprite.Sprite):
    def __init__(self, *groups):
        super().__init__(*groups)
        constructed.append(1)
        self.image, self.rect = pygame.Surface((9, 9)), pygame.Rect(1, 2, 3, 4)

    def buy(self, count):
        pass

class Level(Screen):
    def on_enter(self, size=(1, 2)):
        self.lock = threading.Lock()
        self.fuse = self.call_later(1, self.explode)

    def explode(self):
        pass

    def play(self):
        self.group = pygame.sprite.Group()
        self.hero = Hero(self.group)
        self.values = [
            {Key(1, (2, 3)): Kind.ORC, "@": b"x" * 99}, frozenset({(1, (2,))}), TABLE["speeds"],
            functools.partial(self.hero.buy, 1), collections.defaultdict(list), numpy.eye(9)[1],
            pygame.Mask((9, 9)), collections.deque([2**70], 3), random.Random(1), Hero, self.stack,
        ]
"""


@pytest.fixture
def game(games):
    return games.start(GAME)


@pytest.fixture
def stack(game):
    stack = start_stack(game, "Level", (3, 4), context={"lives": [3]})
    stack.top.play()
    return stack


def load_with_tables(stack, *tables):
    """Load a save of `stack` in which `Level.values` is the object `@edited`."""
    data = snapshot.to_data(stack)
    data["objects"]["graph"]["tables"] += [{"type": x, "rows": rows} for x, *rows in tables]
    data["levels"][0]["attributes"]["values"]["values"] = "@edited"
    snapshot.from_data(stack, data)


def compress_zeros(size, declared_size):
    text = base64.b64encode(zstd.compress(bytes(size))).decode()
    return "compressed", ["@data", declared_size, text]


def create_doubling_rows(count):
    return [["@0", 1, 2], *([f"@{x + 1}", f"@{x}", f"@{x}"] for x in range(count))]


EDITS = {
    "a foreign class": [("subprocess.Popen", ["@edited"])],
    "a class that is not imported": [("wave.Wave_read", ["@edited"])],
    "a subclass of a foreign class": [("game.Process", ["@edited"])],
    "a class of this library": [("scenestack._core.stack.SceneStack", ["@edited"])],
    "a reference to a foreign class": [("class", ["@edited", "game.subprocess.Popen"])],
    "a reference to a subclass of one": [("class", ["@edited", "game.Process"])],
    "a builtin function": [("function", ["@edited", "game.system"])],
    "a foreign function": [("function", ["@edited", "game.os.makedirs"])],
    "an imported function as a constant": [("constant", ["@edited", "game", ".system"])],
    "a module as a constant": [("constant", ["@edited", "game", ".os"])],
    "a constant of a foreign module": [("constant", ["@edited", "os", ".environ"])],
    "a special method": [("method", ["@edited", "@Hero:0", "__setattr__"])],
    "a foreign method": [
        ("pathlib.Path", ["@path", "x"]),
        ("method", ["@edited", "@path", "unlink"]),
    ],
    "a missing object": [("builtins.list", ["@edited", "@missing"])],
    "a name that is used twice": [("builtins.list", ["@edited"], ["@edited"])],
    "a tuple that contains itself": [("builtins.tuple", ["@edited", "@edited"])],
    "a generator with a list in its state": [
        compress_zeros(2500, 2500),
        ("random.Random", ["@edited", "@data", "@list:0"]),
    ],
    "an unknown external": [("external", ["@edited", "file", "x"])],
    "more bytes than declared": [
        compress_zeros(10**8, 9),
        ("builtins.bytes", ["@edited", "@data"]),
    ],
    "more bytes than the limit": [
        compress_zeros(9, 2**30),
        ("builtins.bytes", ["@edited", "@data"]),
    ],
    "copies over the limit": [
        compress_zeros(10**7, 10**7),
        ("builtins.bytearray", ["@edited", "@data"], *([f"@{x}", "@data"] for x in range(99))),
    ],
    "a surface larger than its pixels": [
        ("pygame.surface.Surface", ["@edited", "00", [30000, 30000, 32, 1, 2, 4, 0]])
    ],
    "a view beyond its base": [
        ("numpy.ndarray", ["@edited", "<f8", [4], "@ndarray:1", [0, 2**62], True])
    ],
    "an array of pointers": [("numpy.ndarray", ["@edited", "O", [1], "00" * 8, "C", True])],
    "a key that takes exponential time to hash": [
        ("builtins.tuple", *create_doubling_rows(80)),
        ("builtins.set", ["@edited", "@80"]),
    ],
    "a key that overflows the stack": [
        ("builtins.tuple", ["@0"], *([f"@{x + 1}", f"@{x}"] for x in range(500))),
        ("builtins.set", ["@edited", "@500"]),
    ],
    "keys with one hash": [("builtins.set", ["@edited", *(x * (2**61 - 1) for x in range(9000))])],
}


@pytest.mark.parametrize("edit", EDITS)
def test_load_refuses_an_edited_file_in_bounded_memory_and_changes_nothing(stack, edit):
    level, log = stack.top, [*stack.log]
    snapshot.to_bytes(stack)
    module_names = set(sys.modules)
    tracemalloc.start()
    try:
        with pytest.raises(SnapshotError):
            load_with_tables(stack, *EDITS[edit])
        peak_size = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (stack.top, [*stack.log]) == (level, log)
    assert peak_size < 200_000_000
    assert all(name.startswith("scenestack.") for name in sys.modules.keys() - module_names)


def test_load_calls_no_constructor(game, stack):
    snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    assert game.constructed == [1]


def test_load_ignores_saved_values_for_the_attributes_that_a_stack_sets(stack):
    data = snapshot.to_data(stack)
    data["levels"][0]["attributes"]["values"] |= {"stack": 1, "_scenestack_activation": 1}
    snapshot.from_data(stack, data)
    assert (stack.top.stack, stack.top.close().ok) == (stack, True)


def test_load_writes_to_no_module_that_lacks_save_attributes(game, stack):
    data = snapshot.to_data(stack)
    data["objects"]["modules"] = {"game": {"values": {"TABLE": 0}}}
    data["objects"]["graph"]["origins"]["@list:0"] = ["game", ".TABLE", "['speeds']"]
    snapshot.from_data(stack, data)
    assert game.TABLE == {"speeds": [1, 2]}


def list_locations(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [x for key in keys for x in [(value, key), *list_locations(value[key])]]


@pytest.mark.parametrize("seed", range(4))
def test_load_of_a_randomly_edited_file_succeeds_or_raises_snapshot_error(stack, seed):
    generator, original = random.Random(seed), snapshot.to_data(stack)
    values = [parent[key] for parent, key in list_locations(original)]
    values = [value for value in values if not isinstance(value, dict | list)]
    values += [None, -1, 2**40, 1.5, "", "@", "__class__", [], [1, 2], {}] * 5
    refusal_count = 0
    for _ in range(60):
        data, level = copy.deepcopy(original), stack.top
        # The name of a row is left alone, since nearly every edit of one ends at the first check.
        locations = [
            (x, key) for x, key in list_locations(data) if key and not isinstance(x[key], dict)
        ]
        for parent, key in generator.sample(locations, generator.randint(1, 2)):
            parent[key] = copy.deepcopy(generator.choice(values))
        lives = stack.context.get("lives")
        try:
            snapshot.from_data(stack, data)
        except SnapshotError:
            refusal_count += 1
            assert (stack.top, stack.context.get("lives") is lives) == (level, True)
    assert 0 < refusal_count < 60
