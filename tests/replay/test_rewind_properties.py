"""Rewinds and seeks in generated games give the states of a run that had none."""

import random
import uuid
from contextlib import chdir, suppress
from functools import partial
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenestack import Scene, SceneStack, replay, snapshot
from scenestack._core import get_root_node
from scenestack.driver import Driver
from scenestack.driver._rewind import rewinder
from scenestack.effects import Fade

from harness import Keys

DT = 1 / 60
SCENE_COUNT = 4
ACTIONS = (
    *("go", "push", "pop", "replace", "back", "ask", "await_ask", "cancel", "cutscene"),
    *("timer", "layer", "close_layer", "substack", "roll", "raise_on_enter"),
)


class Generated(Scene):
    """Each event is an action and a scene's index. `context` is the trace of the run."""

    reentrant = stackable = True

    def on_enter(self, is_failing=False):
        if is_failing:
            raise LookupError
        self.total = 0.0
        self.context.append(f"{self.scene_id} enters")

    def handle(self, event):
        self.context.append(f"{self.scene_id} gets {event}")
        if not isinstance(event, tuple) or self.stack is not self.stack.root:
            return None
        stack, (action, index) = self.stack, event
        destination = self.scene_classes[index]
        match action:
            case "go" | "push" | "replace":
                getattr(stack, action)(destination)
            case "pop" if len(stack) > 1:
                self.close(index)
            case "back" | "cancel":
                getattr(stack, action)()
            case "ask":
                stack.ask(destination).then(self.add_value)
            case "await_ask":
                self.create_task(self.await_answer(destination))
            case "cutscene":
                self.create_task(self.play_cutscene(3 * index + 1))
            case "timer":
                self.call_later((4 * index + 1) * DT, partial(self.add_value, index))
            case "layer":
                stack.layer("hud").replace(destination)
            case "close_layer":
                stack.layer("hud").clear()
            case "substack":
                self.substack("phases").replace(destination)
            case "roll":
                self.add_value(random.random())
            case "raise_on_enter":
                stack.push(self.scene_classes[0], True)
            case "rewind":
                replay.rewind(stack, 7 * index)
            case "value":
                self.add_value(replay.record_value(stack, uuid.uuid4).int % 1_000)
            case "write":
                snapshot.write_file(f"file{index}", b"%d" % len(self.context))
            case "read" if snapshot.exists(f"file{index}"):
                self.add_value(int(snapshot.read_file(f"file{index}")))
        return True

    def update(self, dt):
        if self.input.held("r"):
            replay.rewind(self.stack, 1)
        self.total += random.random() + self.input.held("a") + 2 * self.input.pressed("b")
        self.context.append(self.total)

    def add_value(self, value):
        self.total += value or 0

    async def await_answer(self, destination):
        self.add_value(await self.stack.ask(destination))

    async def play_cutscene(self, line_count):
        for _ in range(line_count):
            await self.sleep(2 * DT)
            self.add_value(random.random())


async def load_slowly(self, is_failing=False):
    await self.sleep(3 * DT)
    self.context.append(random.random())


async def save_slowly(self):
    await self.sleep(2 * DT)
    self.context.append(f"{self.scene_id} saves")


def log_hook(self):
    self.context.append(f"{self.scene_id} has a hook")


TRAITS = {
    "before_enter": load_slowly,
    "before_exit": save_slowly,
    "on_exit": log_hook,
    "on_shown": log_hook,
    "on_resume": log_hook,
    "is_overlay": True,
    "pauses_below": False,
    "keep_instance": False,
    "scene_effect": Fade(5 * DT, hold=True),
}


def create_first_scene(trait_sets):
    classes = []
    for index, traits in enumerate([(), *trait_sets]):
        members = {"scene_classes": classes} | {name: TRAITS[name] for name in traits}
        classes.append(type(f"Scene{index}", (Generated,), members))
    return classes[0]


def generate_frames(actions, keys):
    events = st.tuples(st.sampled_from(actions), st.integers(0, SCENE_COUNT - 1)) | st.sampled_from(
        [sign + key for key in keys for sign in "+-"]
    )
    stretches = st.tuples(st.lists(events, max_size=2), st.integers(0, 6))
    return st.lists(stretches, min_size=8, max_size=30).map(
        lambda items: [
            frame for events, frame_count in items for frame in (events, *[[]] * frame_count)
        ]
    )


first_scenes = st.lists(
    st.sets(st.sampled_from(sorted(TRAITS)), max_size=4),
    min_size=SCENE_COUNT - 1,
    max_size=SCENE_COUNT - 1,
).map(create_first_scene)


def call_catching(function, *args):
    with suppress(LookupError):
        function(*args)


def play_frame(driver, events):
    for event in events:
        call_catching(driver.send, event)
    call_catching(driver.advance, DT)


def describe_state(stack):
    root = get_root_node(stack)
    dumps = [(node.path, node.registry.stack.dump()) for node in root.iter_descendants()]
    dumps = [(path, dump) for path, dump in dumps if dump]
    return stack.dump(), dumps, stack.busy, [*stack.context], hash(random.getstate())


def start_driver(first_scene):
    random.seed(0)
    driver = Driver(SceneStack(context=[]), Keys(), rewind_seconds=60)
    driver.start(first_scene)
    driver.advance(DT)
    return driver


def get_held_keys(frames):
    held_keys = {}
    for event in (event for events in frames for event in events if isinstance(event, str)):
        held_keys.setdefault(event[1:]) if event[0] == "+" else held_keys.pop(event[1:], None)
    return held_keys


@settings(max_examples=40)
@given(first_scenes, generate_frames(ACTIONS, "ab"), st.randoms(use_true_random=True))
def test_run_with_rewinds_ends_as_a_run_of_the_surviving_input(first_scene, frames, rng):
    with start_driver(first_scene) as driver:
        past, stack = driver.rewinder.history, driver.stack
        kept_frames, ticks, carried_events = [], [], []
        for events in frames:
            play_frame(driver, events)
            kept_frames.append(carried_events + events)
            ticks.append(past.tick)
            carried_events = []
            if rng.random() < 0.08:
                frame_count = rng.randint(1, len(ticks))
                assert replay.rewind(stack, past.tick - ticks[frame_count - 1]).ok
                real_keys, old_keys = (
                    get_held_keys(kept_frames),
                    get_held_keys(kept_frames[:frame_count]),
                )
                carried_events = [f"-{key}" for key in old_keys if key not in real_keys]
                carried_events += [f"+{key}" for key in real_keys if key not in old_keys]
                del kept_frames[frame_count:], ticks[frame_count:]
        play_frame(driver, [])
        state = describe_state(stack)
    with start_driver(first_scene) as driver:
        for events in (*kept_frames, carried_events):
            play_frame(driver, events)
        assert state == describe_state(driver.stack)


@pytest.fixture(autouse=True, scope="module")
def fix_operation_duration():
    """Make every re-simulation slow enough for a checkpoint on the way."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewinder, "perf_counter", count(step=0.01).__next__)
        yield


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("recordings")):
        yield "run.jsonl"


@settings(max_examples=30)
@given(
    first_scenes,
    generate_frames((*ACTIONS, *["rewind"] * 3, "value", "write", "read"), "abr"),
    st.randoms(use_true_random=True),
)
def test_seek_in_a_recording_with_rewinds_gives_each_recorded_state(path, first_scene, frames, rng):
    states = {}
    with replay.Recorder(SceneStack(context=[]), path, Keys(), rewind_seconds=0.5) as recorder:
        recorder.start(first_scene)
        for events in frames:
            play_frame(recorder, events)
            if rng.random() < 0.02:
                replay.rewind(recorder.stack, rng.randrange(20))
            else:
                states[recorder._writer.tick] = describe_state(recorder.stack)
    with replay.Player(SceneStack(context=[]), path, Keys()) as player:
        player.start(first_scene)
        for tick in (max(states), *rng.choices(list(states), k=6)):
            player.seek(tick)
            assert describe_state(player.stack) == states[tick]
