"""Layers, substacks, several active scenes and shared loads."""

import asyncio
import itertools

from scenestack import Scene, SceneStack

from frames import Empty, Handler, create_pyglet_timer, divide_timer
from measure import (
    count_allocated_blocks,
    create_timer,
    format_target,
    print_comparison,
    print_comparison_header,
    print_row,
    print_table_header,
)


class Chat(Empty):
    is_overlay = True
    pauses_below = False
    blocks_input = False


class Walk(Empty): ...


class Rest(Empty): ...


def create_stack_with_layers():
    stack = SceneStack()
    for target in (stack, stack.layer("hud"), stack.layer("toasts")):
        target.push(Empty)
    return stack


def create_stack_with_substacks(count):
    stack = SceneStack()
    stack.push(Empty)
    for number in range(count):
        stack.top.substack(f"guard {number}").push(Walk)
    return stack


def create_stack_with_chat():
    stack = SceneStack()
    stack.push(Empty)
    stack.push(Chat)
    return stack


def measure_frame_calls():
    handler = Handler()  # pyglet holds it only weakly
    method_timer = create_pyglet_timer(handler.on_frame)
    for label, stack, scene_count in [
        ("2 active scenes", create_stack_with_chat(), 2),
        ("a scene and 2 layers", create_stack_with_layers(), 3),
        ("a scene and its substack", create_stack_with_substacks(1), 2),
    ]:
        for name in ("update", "handle", "draw"):
            per_scene_timer = divide_timer(
                scene_count, create_timer(f"stack.{name}(0.0)", stack=stack)
            )
            print_comparison(
                f"`{name}`, per scene: {label}",
                per_scene_timer,
                "pyglet, to a method",
                method_timer,
                faster=2,
            )


def measure_many_substacks():
    large_stack, stacks = create_stack_with_substacks(500), [SceneStack() for _ in range(500)]
    for stack in stacks:
        stack.push(Walk)
    substack_timer = create_timer("stack.update(0.0)", stack=large_stack)
    loop_timer = create_timer("for stack in stacks: stack.update(0.0)", stacks=stacks)
    print_comparison(
        "`update`, 500 substacks", substack_timer, "a loop over 500 stacks", loop_timer, at_most=1.2
    )

    def create_change_timer(stack, statement):
        guard, states = stack.top.substack("guard 0"), itertools.cycle([Rest, Walk])
        guard.replace(Walk)
        return create_timer(statement, stack=stack, guard=guard, states=states)

    change = "guard.replace(next(states))"
    large_stack_timer, small_stack_timer = (
        create_change_timer(large_stack, change),
        create_change_timer(create_stack_with_substacks(1), change),
    )
    print_comparison(
        "`replace` in one of 500 substacks",
        large_stack_timer,
        "in the only one",
        small_stack_timer,
        at_most=1.2,
    )

    # The frame after a change rebuilds the receiver lists.
    frame = "stack.handle(0); stack.update(0.0); stack.draw(0)"
    combined_timer = create_change_timer(create_stack_with_substacks(500), f"{change}; {frame}")
    frame_timer, change_timer = (
        create_timer(frame, stack=large_stack),
        create_change_timer(create_stack_with_substacks(1), change),
    )
    print_comparison(
        "the same, with the next frame's three calls",
        combined_timer,
        "a change in the only one, and a frame of 500",
        lambda call_count: change_timer(call_count) + frame_timer(call_count),
        at_most=1.2,
    )


async def read_map(name):
    return await asyncio.to_thread(lambda: [name] * 1_000)


class Loading(Scene):
    def draw(self, target):
        target.append(self)


class Town(Scene):
    async def preload(self):
        await self.share(read_map, "cave")


class Cave(Scene):
    async def before_enter(self):
        self.map = await self.share(read_map, "cave")


def measure_preloaded_change():
    update_counts, drawn = [], []
    for _ in range(100):
        with SceneStack(loading=Loading) as stack:
            stack.push(Town)
            preload_task = stack.top.create_task(stack.top.preload())
            while not preload_task.done():
                stack.update(1 / 60)
            stack.go(Cave)
            update_counts.append(0)
            while stack.busy:
                stack.update(1 / 60)
                stack.draw(drawn)
                update_counts[-1] += 1
    summary = f"most updates: {max(update_counts)}; loading scene drawn {len(drawn)} times"
    meets_target = max(update_counts) <= 1 and not drawn
    print_row(
        "100 requests whose shared load has finished",
        summary,
        format_target("1, never drawn", meets_target),
    )


class Room(Scene):
    reentrant = True

    def on_enter(self, number):
        self.tiles = self.share(bytearray, 1_000 + number)
        self.font = self.share(str, "font")
        self.substack("guard").push(Walk)


def measure_activation_memory():
    stack, numbers, block_counts = (
        SceneStack(log_limit=100, history_limit=100),
        itertools.count(),
        [],
    )
    for count in (2_000, 18_000):
        for number in itertools.islice(numbers, count):
            stack.go(Room, number)
            stack.update(1 / 60)
        block_counts.append(count_allocated_blocks())
    summary = f"{block_counts[0]:,} blocks after 2,000; {block_counts[1]:,} after 20,000"
    label = "20,000 activations with substacks and shares"
    print_row(label, summary, format_target("flat", block_counts[1] - block_counts[0] < 100))


def main():
    print_comparison_header("Live scenes")
    measure_frame_calls()
    measure_many_substacks()
    print_table_header("Shared loads", "work", "measured", "target")
    measure_preloaded_change()
    measure_activation_memory()


if __name__ == "__main__":
    main()
