"""Saving and loading with `save_attributes`, against pickle and jsonpickle."""

import pickle
import random
from functools import partial

import jsonpickle
import pygame

from scenestack import Scene, SceneStack, snapshot

from measure import create_timer, print_comparison, print_comparison_header

# A save searches this module's globals for other holders, so each set of objects is a local.


class Particle:
    def __init__(self, index):
        self.x, self.y, self.speed, self.kind, self.target = index, index * 1.5, 2, "spark", None


class Enemy:
    def __init__(self, index):
        self.position, self.health, self.items, self.target = (index, 2.5), 3, ["key"], None


class Level(Scene):
    save_attributes = True


def create_stack(objects):
    stack = SceneStack(family=Level)
    stack.push(Level)
    stack.top.objects = objects
    return stack


def compare_objects(cls, count):
    objects = [*map(cls, range(count))]
    for instance in objects[::10]:
        instance.target = objects[0]
    stack, later = create_stack(objects), create_stack(None)
    # pickle makes each instance's `__dict__` a real dict, so it gets objects of its own.
    copies = pickle.loads(pickle.dumps([*map(cls, range(count))]))
    for instance in copies[::10]:
        instance.target = copies[0]
    label, rounds = f"{count:,} of {cls.__name__}", 7 if count < 50_000 else 3
    save = create_timer(partial(snapshot.to_bytes, stack))
    load = create_timer(partial(snapshot.from_bytes, later, snapshot.to_bytes(stack)))
    for name, dumps, loads, target in (
        ("pickle", pickle.dumps, pickle.loads, {"at_most": 3}),
        (
            "jsonpickle",
            partial(jsonpickle.encode, keys=True),
            partial(jsonpickle.decode, keys=True),
            {"faster": 5},
        ),
    ):
        options = {"rounds": rounds if name == "pickle" else 1, **target}
        print_comparison(
            f"save {label}", save, name, create_timer(partial(dumps, copies)), **options
        )
        print_comparison(
            f"load {label}", load, name, create_timer(partial(loads, dumps(copies))), **options
        )


def compare_pixels():
    generator = random.Random(0)
    pixels = [bytes(generator.choices(range(8), k=128 * 128 * 4)) for _ in range(50)]
    surfaces = [pygame.image.frombytes(data, (128, 128), "RGBA") for data in pixels]
    stack = create_stack(surfaces)

    def save_new_surfaces():
        snapshot.to_bytes(create_stack([surface.copy() for surface in surfaces]))

    print_comparison(
        "save 50 unchanged surfaces",
        create_timer(partial(snapshot.to_bytes, stack)),
        "their first save",
        create_timer(save_new_surfaces),
        rounds=5,
    )


if __name__ == "__main__":
    print_comparison_header("Saves of object graphs")
    compare_objects(Particle, 10_000)
    compare_objects(Enemy, 10_000)
    compare_objects(Particle, 100_000)
    compare_pixels()
