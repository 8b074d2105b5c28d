"""Generates typical game states of any size, each with a scene class that saves it."""

import json
import random
from dataclasses import dataclass
from enum import StrEnum

from scenestack import Scene, SceneStack

KB, MB = 1_000, 1_000_000
CREATURE_NAMES = [
    "goblin",
    "cave spider",
    "Éowyn's horse",
    'the "Baron"',
    "slime",
    "merchant",
    "wisp",
]
ITEM_NAMES = ["coin", "iron key", "healing herb", "short bow", "torch", "letter from home"]


class Mood(StrEnum):
    IDLE = "idle"
    HUNTING = "hunting"
    FLEEING = "fleeing"


@dataclass
class Item:
    name: str
    count: int


@dataclass
class Faction:
    name: str
    standing: int


@dataclass
class Creature:
    name: str
    position: tuple[float, float]
    health: int
    mood: Mood
    items: list[Item]
    faction: Faction | None


class StateScene(Scene):
    def on_enter(self):
        self.state = self.context

    def save_state(self):
        return self.state

    def load_state(self, state):
        self.state = state


class CreatureScene(StateScene):
    def load_state(self, state: list[Creature]):
        self.state = state


class BlockScene(StateScene):
    def load_state(self, state: dict[tuple[int, int], str]):
        self.state = state


def generate_coordinate(rng):
    """Return a float clamped to the map. Clamping puts an int in some float fields."""
    return max(0, rng.uniform(-40, 4_000))


def generate_creatures(rng, count, factions=(None,)):
    state = [
        Creature(
            rng.choice(CREATURE_NAMES),
            (generate_coordinate(rng), generate_coordinate(rng)),
            rng.randrange(120),
            rng.choice(list(Mood)),
            [Item(name, rng.randint(1, 30)) for name in rng.sample(ITEM_NAMES, rng.randrange(4))],
            rng.choice(factions),
        )
        for _ in range(count)
    ]
    return CreatureScene, state, json.loads(json.dumps(state, default=vars))


def generate_records(rng, count):
    *_, json_data = generate_creatures(rng, count)
    return StateScene, json_data, json_data


def generate_factions(rng, count):
    return generate_creatures(
        rng, count, [Faction(name, rng.randrange(100)) for name in CREATURE_NAMES]
    )


def generate_tile_map(rng, count):
    rows = [rng.choices([0, 1, 2, 17, 48, 203], [9, 5, 3, 2, 1, 1], k=256) for _ in range(count)]
    return StateScene, rows, rows


def generate_blocks(rng, count):
    state = {divmod(n, 256): rng.choice(["grass", "stone", "water"]) for n in range(count)}
    return BlockScene, state, {f"{x},{y}": block for (x, y), block in state.items()}


WORLDS = {
    "dicts and lists": generate_records,
    "dataclasses": generate_creatures,
    "a tile map": generate_tile_map,
    "a dict keyed by `(x, y)`": generate_blocks,
    "dataclasses that share objects": generate_factions,
}


def format_size(size):
    return f"{size // MB} MB" if size >= MB else f"{size // KB} KB"


def generate_world(name, size):
    """Return a scene class, its state, and that state as about `size` bytes of JSON data."""
    generate, sample_count = WORLDS[name], 1_000
    count = size * sample_count // len(json.dumps(generate(random.Random(0), sample_count)[2]))
    return generate(random.Random(size), max(1, count))


def create_stack(scene, state):
    stack = SceneStack(context=state)
    stack.push(scene)
    return stack
