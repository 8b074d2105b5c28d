"""Creating and restoring checkpoints, and their effect on the frames that follow."""

import copy
import gc
import pickle
import sys
from functools import partial

from scenestack import Scene, SceneStack, snapshot

from measure import create_timer, print_comparison, print_comparison_header

# pickle and deepcopy look classes up here, so a checkpoint covers this module's globals too.
# Each set of objects is therefore a local variable.


class Particle:
    def __init__(self, index):
        self.x, self.y, self.speed, self.kind, self.target = index, index * 1.5, 2, "spark", None


class Enemy:
    """Four objects: the instance, a tuple, a list and a dict."""

    def __init__(self, index):
        self.x, self.speed = index, 2
        self.home, self.inventory, self.stats = (index, 0), ["key", index], {"health": index}


class Level(Scene):
    def on_enter(self, create_objects):
        self.objects = create_objects()

    def update(self, dt):
        for instance in self.objects:
            instance.x += instance.speed


def create_stack(create_objects):
    stack = SceneStack()
    stack.push(Level, create_objects)
    return stack


def compare_with_copying(label, create_objects, rounds):
    # pickle and deepcopy materialise each `__dict__`, so they get objects of their own.
    stack, objects = create_stack(create_objects), create_objects()
    checkpoint = snapshot.create_checkpoint(stack)
    operations = {
        "create": partial(snapshot.create_checkpoint, stack),
        "restore": partial(snapshot.restore_checkpoint, stack, checkpoint),
    }
    for name, operation in operations.items():
        work, ours = f"{name}, {label}", create_timer(operation)
        dumps = create_timer(partial(pickle.dumps, objects))
        deepcopy = create_timer(partial(copy.deepcopy, objects))
        print_comparison(work, ours, "`pickle.dumps`", dumps, at_most=1.5, rounds=rounds)
        print_comparison(work, ours, "`copy.deepcopy`", deepcopy, faster=3, rounds=rounds)


def compare_later_frames():
    stacks = [create_stack(lambda: list(map(Particle, range(10_000)))) for _ in range(3)]
    checkpoint = snapshot.create_checkpoint(stacks[1])
    snapshot.restore_checkpoint(stacks[1], checkpoint)
    pickle.dumps(stacks[2].top.objects)
    gc.collect()
    untouched, restored, pickled = (create_timer(partial(stack.update, 0)) for stack in stacks)
    print_comparison("a frame after a checkpoint", restored, "with none", untouched, at_most=1.05)
    print_comparison("a frame after a checkpoint", restored, "after `pickle.dumps`", pickled)


def main(object_counts):
    print_comparison_header("Checkpoints")
    for count in object_counts:
        rounds = 15 if count <= 10_000 else 5
        worlds = {
            f"{count:,} instances": lambda n=count: list(map(Particle, range(n))),
            f"{count:,} instances and containers": lambda n=count: list(map(Enemy, range(n // 4))),
        }
        for label, create_objects in worlds.items():
            compare_with_copying(label, create_objects, rounds)
    compare_later_frames()


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [10_000, 100_000])
