"""The cost of requests: relative to their events alone, by depth, with state, and in 500 stacks."""

import gc
import json
import random
import statistics
import time

from scenestack import Lifecycle, Scene, SceneStack

from measure import (
    create_timer,
    format_duration,
    format_target,
    print_comparison,
    print_comparison_header,
    print_row,
    print_table_header,
    time_interleaved,
)


class A(Scene):
    reentrant = True


class B(Scene):
    pass


class StackableScene(Scene):
    stackable = True


class Level(Scene):
    def on_enter(self, level, name, hard=False): ...


class PushingScene(Scene):
    def handle(self, event):
        self.stack.push(ClosingScene)


class ClosingScene(Scene):
    def handle(self, event):
        self.close()


class StatefulScene(Scene):
    """Has no exit code. Its state is the stack's context."""

    def save_state(self):
        return self.context

    def load_state(self, state): ...


class OnExitScene(StatefulScene):
    def on_exit(self): ...


def create_machine_timer(statement):
    """Return a timer of `statement` on two existing machines: `m` is active, and `n` is idle."""
    active, idle = Lifecycle(), Lifecycle()
    active.enter()
    return create_timer(statement, m=active, n=idle)


# Setting the model's field is the cheapest way to have an idle machine again.
PUSH_POP = "m.pause(); n.enter(); n.exit(); m.resume(); n.model.state = 'idle'"
SWAP = "m.exit(); m.model.state = 'idle'; m.enter()"

# (label, requests, their state machine events). Each leaves the stack unchanged.
WORKLOADS = [
    ("`push`, `pop`", "s.push(B); s.pop()", PUSH_POP),
    ("the same by id", "s.push('B'); s.pop()", PUSH_POP),
    ("the same with an instance", "s.push(B()); s.pop()", PUSH_POP),
    ("the same with parameters", "s.push(Level, 1, name='x'); s.pop(7)", PUSH_POP),
    ("`pause_top`, `resume_top`", "s.pause_top(); s.resume_top()", "m.pause(); m.resume()"),
    ("`replace`", "s.replace(A)", SWAP),
    ("`go`, `back`", "s.go(B); s.back()", f"{SWAP}; {SWAP}"),
    ("`push`, `pop_to`", "s.push(B); s.pop_to(A)", PUSH_POP),
    ("`ask`, `pop`", "s.ask(B); s.pop(7)", PUSH_POP),
]


def create_stack(depth, top=A):
    stack = SceneStack()
    stack.push(B)
    stack.pop()
    for _ in range(depth - 1):
        stack.push(StackableScene)
    stack.push(top)
    return stack


def create_request_timer(statement, stack):
    return create_timer(statement, s=stack, A=A, B=B, Level=Level)


def create_state(megabytes):
    """Return a list of small records whose compact JSON takes about `megabytes` MB."""
    record = {"name": "slime", "position": [120, 48], "health": 3, "items": ["key", "torch"]}
    text = json.dumps(record, separators=(",", ":"))
    return [json.loads(text) for _ in range(megabytes * 1_000_000 // (len(text) + 1))]


def create_go_timer(scene_class, state):
    stack = SceneStack(context=state)
    stack.push(scene_class)
    return create_request_timer("s.go(B); s.back()", stack)


def measure_state_cost(megabytes=10):
    print_comparison_header("State")
    state = create_state(megabytes)
    print_comparison(
        f"`go`, `back`: no exit code, {megabytes} MB of state",
        create_go_timer(StatefulScene, state),
        "no state",
        create_go_timer(StatefulScene, []),
        at_most=1.2,
    )
    with_state, without_state, _ = time_interleaved(
        create_go_timer(OnExitScene, state), create_go_timer(OnExitScene, []), rounds=7
    )
    cost = format_duration((with_state - without_state) / megabytes)
    print_row("`go`, `back`: with `on_exit`, for each MB of state", cost, "", "", "", "none")


def measure_many_stacks():
    """Simulate ten seconds of 500 stacks, each of which changes three times a second."""
    rng, frame_times, full_collections = random.Random(0), [], []
    stacks = [(create_stack(1), rng.randrange(20)) for _ in range(500)]
    gc.collect()
    gc.callbacks.append(
        lambda phase, info: info["generation"] == 2 and full_collections.append(phase)
    )
    for frame in range(600):
        start = time.perf_counter()
        for stack, change_frame in stacks:
            if frame % 20 == change_frame:
                stack.replace(B if A in stack else A)
            stack.update(1 / 60)
        frame_times.append(time.perf_counter() - start)
    gc.callbacks.pop()
    median, percentile_99 = (
        statistics.median(frame_times),
        statistics.quantiles(frame_times, n=100)[-1],
    )
    summary = "median {}, 99th percentile {}, worst {}".format(
        *map(format_duration, (median, percentile_99, max(frame_times)))
    )
    label = "500 stacks that each change 3 times a second"
    print_row(
        f"{label}: frames",
        summary,
        format_target("at most 2x the median", percentile_99 <= 2 * median),
    )
    print_row(
        f"{label}: full collections",
        full_collections.count("start"),
        format_target("none", not full_collections),
    )


def measure_cyclic_garbage():
    stack, garbage_count = create_stack(2), 0
    for _, statement, _ in WORKLOADS:
        timer = create_timer(f"gc.disable(); {statement}", s=stack, A=A, B=B, Level=Level)
        gc.collect()
        timer(100)
        garbage_count += gc.collect()
    gc.enable()
    print_row(
        "100 of each request: objects in cycles",
        garbage_count,
        format_target("none", not garbage_count),
    )


def main():
    print_comparison_header("Requests")
    for name, statement, events in WORKLOADS:
        print_comparison(
            name,
            create_request_timer(statement, create_stack(2)),
            "its events",
            create_machine_timer(events),
            at_most=1.25,
        )
    validated_stack, observed_stack = create_stack(2), create_stack(2)
    validated_stack.add_validator(lambda step: None)
    observed_stack.observe(lambda result, steps: None)
    for name, statement, stack, events in [
        ("`reset`", "s.reset(A)", create_stack(1), SWAP),
        ("`clear`, `push`", "s.clear(); s.push(A)", create_stack(1), SWAP),
        ("`push`, `pop` with a validator", WORKLOADS[0][1], validated_stack, PUSH_POP),
        ("`push`, `pop` with an observer", WORKLOADS[0][1], observed_stack, PUSH_POP),
        (
            "`push`, `close` from `handle`",
            "s.handle(0); s.handle(0)",
            create_stack(2, PushingScene),
            PUSH_POP,
        ),
    ]:
        print_comparison(
            name,
            create_request_timer(statement, stack),
            "its events",
            create_machine_timer(events),
            at_most=1.25,
        )

    print_comparison_header("Depth")
    deep_stack = create_stack(5_000)
    for _ in range(1_000):
        deep_stack.go(A)
    assert (len(deep_stack.log), len(deep_stack.history)) == (10_000, 1_000)
    for name, statement, _ in [WORKLOADS[0], *WORKLOADS[4:8]]:
        name = f"{name}: depth 5,000, full history and log"
        print_comparison(
            name,
            create_request_timer(statement, deep_stack),
            "depth 2",
            create_request_timer(statement, create_stack(2)),
            at_most=1.2,
        )

    del deep_stack
    measure_state_cost()
    print_table_header("Many stacks", "work", "measured", "target")
    measure_many_stacks()
    measure_cyclic_garbage()


if __name__ == "__main__":
    main()
