"""A small tile world for `explore`: rooms behind doors, keys and dialogues.

The map is generated from a seed. One part of the state can be omitted from the saves.
"""

import random
from dataclasses import dataclass, field

from scenestack import Scene, SceneStack
from scenestack.driver import Inputs

WIDTH, HEIGHT, ROOM_COUNT, FRAMES_PER_TILE = 5, 5, 21, 4
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
OPPOSITE_SIDES = {"left": "right", "right": "left", "up": "down", "down": "up"}
DOOR_TILES = {"left": (0, 2), "right": (4, 2), "up": (2, 0), "down": (2, 4)}
EVENTS = [f"+{name}" for name in (*DIRECTIONS, "use")]
OMISSIONS = ["a position", "an opened chest", "the context's coins", "a timer", "an open question"]


class KeyInputs(Inputs):
    def role(self, event):
        return {"+": "press", "-": "release"}[event[0]], event[1:]

    def release_of(self, press, synthetic=True):
        return f"-{press[1:]}"


@dataclass
class RoomPlan:
    doors: dict = field(default_factory=dict)
    """By side: the index of the destination room, and the required key."""
    chest: tuple | None = None
    guard: tuple | None = None
    """`chest` and `guard` are each a tile position and the key that it gives."""
    floods: bool = False


def generate_map(seed):
    """Return a tree of rooms. Every fourth is locked, and its key is in an earlier room."""
    rng, plans = random.Random(seed), [RoomPlan()]
    inner_tiles = [(x, y) for x in (1, 2, 3) for y in (1, 2, 3)]
    for index in range(1, ROOM_COUNT):
        parent = rng.choice([n for n in range(index) if len(plans[n].doors) < 3][-3:])
        side = rng.choice([side for side in DOOR_TILES if side not in plans[parent].doors])
        key = f"key {index}" if index % 4 == 0 else None
        if key is not None:
            empty_rooms = [plan for plan in plans if not (plan.chest or plan.guard)]
            setattr(
                rng.choice(empty_rooms[-3:]),
                ("chest", "guard")[index % 8 == 0],
                (rng.choice(inner_tiles), key),
            )
        entrance_side = OPPOSITE_SIDES[side]
        plans[parent].doors[side] = index, key
        plans.append(RoomPlan({entrance_side: (parent, None)}, floods=index % 5 == 0))
    return plans


def create_world(seed=0, omission=None):
    """Return the `make_stack` function of the world for `seed`."""
    plans = generate_map(seed)

    class Inventory:
        def __init__(self):
            self.keys, self.coins = set(), 0

        def save_state(self):
            return sorted(self.keys), 0 if omission == "the context's coins" else self.coins

        def load_state(self, state: tuple[list[str], int]):
            self.keys, self.coins = set(state[0]), state[1]

    class WorldScene(Scene):
        pass

    class Room(WorldScene):
        is_chest_open = False

        def on_enter(self, x=2, y=2):
            self.position, self.cooldown, self.plan = [x, y], 0, plans[self.index]
            if self.plan.floods:
                key = None if omission == "a timer" else "flood"
                self.call_later(3, lambda: self.leave_room(next(iter(self.plan.doors))), key=key)

        def update(self, dt):
            self.cooldown = max(0, self.cooldown - 1)
            for side, (dx, dy) in DIRECTIONS.items():
                if self.input.held(side) and not self.cooldown:
                    self.cooldown, x, y = (
                        FRAMES_PER_TILE,
                        self.position[0] + dx,
                        self.position[1] + dy,
                    )
                    if 0 <= x < WIDTH and 0 <= y < HEIGHT:
                        self.position = [x, y]
                    elif side in self.plan.doors and tuple(self.position) == DOOR_TILES[side]:
                        self.leave_room(side)

        def leave_room(self, side):
            destination, key = self.plan.doors[side]
            if key is None or key in self.context.keys:
                x, y = DOOR_TILES[side]
                self.stack.replace(f"Room{destination}", WIDTH - 1 - x, HEIGHT - 1 - y)

        def handle(self, event):
            chest, guard = self.plan.chest, self.plan.guard
            if (
                event == "+use"
                and chest
                and chest[0] == tuple(self.position)
                and not self.is_chest_open
            ):
                self.is_chest_open = True
                self.context.keys.add(chest[1])
                self.context.coins += 2
            elif event == "+use" and guard and guard[0] == tuple(self.position):
                if omission == "an open question":
                    self.stack.ask(Guard).then(self.give_key)
                else:
                    self.stack.push(Guard)

        def give_key(self, accepted):
            if accepted and self.context.coins:
                self.context.keys.add(self.plan.guard[1])

        def save_state(self):
            return {
                "position": None if omission == "a position" else self.position,
                "cooldown": self.cooldown,
                "is_chest_open": self.is_chest_open and omission != "an opened chest",
            }

        def load_state(self, state):
            self.position = state["position"] or getattr(self, "position", [2, 2])
            self.cooldown, self.is_chest_open = state["cooldown"], state["is_chest_open"]

    if omission != "an open question":
        Room.on_result = Room.give_key

    class Guard(WorldScene):
        is_overlay = True

        def on_enter(self):
            self.page, self.accepted = 0, False

        def handle(self, event):
            self.accepted ^= event in ("+up", "+down")
            self.page += event == "+use"
            if self.page == 2:
                self.close(self.accepted)

        def save_state(self):
            return self.page, self.accepted

        def load_state(self, state: tuple[int, bool]):
            self.page, self.accepted = state

    rooms = [type(f"Room{index}", (Room,), {"index": index}) for index in range(ROOM_COUNT)]

    def make_stack():
        stack = SceneStack(family=WorldScene, context=Inventory())
        stack.push(rooms[0])
        return stack

    return make_stack
