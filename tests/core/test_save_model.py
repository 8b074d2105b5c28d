"""Games that write files, with errors in any hook, frame call, timer and `load_state`."""

import asyncio
import contextlib
import itertools
import json
import logging
import tempfile
from functools import partial
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from scenestack import Scene, SceneStack, Veto, snapshot

HOOKS = ["enter", "pause", "resume", "exit", "update", "handle", "draw", "timer", "load_state"]


class InjectedError(Exception):
    pass


class Room(Scene):
    """Each call increments two counters. An injected error comes between the two assignments."""

    reentrant = True

    def change_and_save(self, hook):
        game = self.context
        self.counters[0] = game.serial = game.serial + 1
        game.run_injected_actions(hook)
        self.counters[1] = self.counters[0]
        game.record_state()
        if hook not in ("exit", "load_state"):
            snapshot.save(self.stack, game.file)

    def on_enter(self):
        self.counters, self.has_entered = [0, 0], True
        try:
            self.change_and_save("enter")
        except InjectedError:
            self.has_entered = False
            raise
        self.call_later(1, lambda: self.change_and_save("timer"))

    def on_pause(self):
        self.change_and_save("pause")

    def on_resume(self):
        self.change_and_save("resume")

    def on_exit(self):
        self.has_entered = False
        self.context.run_injected_actions("exit")

    def update(self, dt):
        self.change_and_save("update")

    def handle(self, event):
        self.change_and_save("handle")

    def draw(self, target):
        self.change_and_save("draw")

    def save_state(self):
        return self.counters

    def load_state(self, counters):
        if self in self.stack:
            self.context.run_injected_actions("load_state")
        self.counters = counters


class OtherRoom(Room):
    pass


class NoExitRoom(Room):
    on_exit = Scene.on_exit


class EnterTaskRoom(Room):
    async def before_enter(self): ...


class ExitTaskRoom(Room):
    async def before_exit(self):
        self.context.record_state()
        snapshot.save(self.stack, self.context.file)


SCENES = st.sampled_from([Room, OtherRoom, NoExitRoom, EnterTaskRoom, ExitTaskRoom])
CALLS = st.one_of(
    st.tuples(st.sampled_from(["push", "push", "go", "go", "replace", "reset"]), SCENES),
    st.tuples(st.sampled_from(["pop", "back", "load", "load"])),
)


class AutosaveMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.file = Path(self.directory.name, "save.json")
        self.stack = SceneStack(family=Room, context=self)
        self.unsubscribe = self.stack.observe(self.check_result)
        self.injected_actions, self.valid_states, self.serial, self.error_count = {}, set(), 0, 0
        self.has_crashed, self.last_structure = False, []
        logging.disable()

    def get_structure(self):
        return [(scene.scene_id, *self.stack.history_of(scene)) for scene in self.stack]

    def record_state(self):
        """Add the current state to `valid_states`, except during a crash or a load."""
        if not self.has_crashed and not snapshot.is_loading(self.stack):
            entered_scenes = [scene for scene in self.stack if getattr(scene, "has_entered", False)]
            entries = zip(self.get_structure(), entered_scenes, strict=False)
            self.valid_states.add(
                tuple((*scene_ids, *scene.counters) for scene_ids, scene in entries)
            )

    def check_result(self, result, steps):
        if steps and result.error is not None and self.error_count == 1:
            assert self.get_structure() == self.last_structure
        if steps:
            self.last_structure = self.get_structure()

    def run_injected_actions(self, hook):
        for action in self.injected_actions.pop(hook, ()):
            if action == "raise":
                self.has_crashed, self.error_count = True, self.error_count + 1
                raise InjectedError
            self.call_stack(action)

    def call_stack(self, call):
        if call[0] != "load":
            getattr(self.stack, call[0])(*call[1:])
        elif self.file.exists():
            snapshot.load(self.stack, self.file)

    def call_suppressing_errors(self, call, *args, clears_crash=True):
        if clears_crash:
            self.has_crashed = False
            for scene in self.stack:  # a program that continues must repair its state
                scene.counters[1] = scene.counters[0]
        self.error_count *= self.stack.busy
        with contextlib.suppress(InjectedError):
            call(*args)

    @precondition(lambda self: not self.has_crashed)
    @rule(call=CALLS)
    def make_request(self, call):
        self.call_suppressing_errors(self.call_stack, call)

    @rule(call=st.sampled_from(["update", "update", "handle", "draw"]))
    def make_frame_call(self, call):
        self.call_suppressing_errors(getattr(self.stack, call), 1, clears_crash=call != "draw")

    @rule(
        hook=st.sampled_from([*HOOKS, "enter", "enter", "load_state"]),
        calls=st.lists(CALLS, max_size=1),
        raises=st.sampled_from([True, True, False]),
    )
    def inject_actions(self, hook, calls, raises):
        self.injected_actions[hook] = calls + ["raise"] * raises

    @invariant()
    def check_file_holds_recorded_state(self):
        if self.file.exists():
            saved = tuple(
                (
                    entry["scene"],
                    *(old["scene"] for old in entry.get("history", ())),
                    *entry["state"]["value"],
                )
                for entry in json.loads(self.file.read_bytes())["levels"]
            )
            assert saved in self.valid_states
            assert all(entry[-1] == entry[-2] for entry in saved)

    def teardown(self):
        if self.has_crashed:  # a shutdown after a crash does not wait for the recovery
            self.unsubscribe()
        try:
            self.call_suppressing_errors(self.stack.shutdown, clears_crash=False)
            self.check_file_holds_recorded_state()
            assert len(self.stack) == 0
        finally:
            logging.disable(logging.NOTSET)
            self.directory.cleanup()


TestAutosaves = AutosaveMachine.TestCase
TestAutosaves.settings = settings(max_examples=120, stateful_step_count=40)


class Context:
    def __init__(self, machine):
        self.machine, self.scores = machine, []

    def save_state(self):
        return self.scores

    def load_state(self, scores):
        self.scores = scores


class WritingScene(Scene):
    """Has no exit code. Its hooks run the write and the error that the machine has injected."""

    stackable = reentrant = True

    def validate(self, step):
        self.context.machine.run_hook("validate")

    def on_enter(self):
        self.score, self.visit_token = 0, object()
        self.context.machine.run_hook("on_enter")

    def on_pause(self):
        self.context.machine.run_hook("on_pause")

    def save_state(self):
        return self.score

    def load_state(self, score):
        self.score = score
        if self in self.stack:
            self.context.machine.run_hook("load_state")


class OnExitScene(WritingScene):
    def on_exit(self):
        self.context.machine.run_hook("on_exit")


class EnterTaskScene(WritingScene):
    async def before_enter(self):
        await asyncio.sleep(0)
        self.context.machine.run_hook("before_enter")


class EnterTaskAndOnExitScene(EnterTaskScene, OnExitScene):
    pass


WRITING_SCENES = st.sampled_from(
    [WritingScene, WritingScene, EnterTaskScene, OnExitScene, EnterTaskAndOnExitScene]
)
WRITES = st.lists(st.sampled_from(["write_file", "delete", "Slots.delete"]), max_size=2)
ERROR_TYPES = (InjectedError, Veto, SystemExit, KeyboardInterrupt, asyncio.CancelledError)
FAILURES = st.none() | st.tuples(
    st.sampled_from(["validate", "before_enter", "on_enter", "on_enter", "load_state"]),
    st.sampled_from([0, 0, 1, 2]),
    st.sampled_from(ERROR_TYPES),
)
"""The hook that raises, the number of its calls that succeed first, and the exception class."""


def get_substack(scene):
    return scene.substack("inner", family=WritingScene)


def get_scenes(stack):
    return [nested for scene in stack for nested in (scene, *get_scenes(get_substack(scene)))]


def describe_stack(stack):
    return [
        (
            scene.scene_id,
            stack.state_of(scene),
            stack.history_of(scene),
            scene.score,
            describe_stack(get_substack(scene)),
        )
        for scene in stack
    ]


class AtomicChangeMachine(RuleBasedStateMachine):
    """A change or a load takes effect with all of its writes, or leaves the game and its files."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.path = Path(self.directory.name, "scores")
        self.slots = snapshot.Slots(folder=self.directory.name)
        self.stack = SceneStack(family=WritingScene, context=Context(self))
        self.serials, self.writes, self.failure = itertools.count(1), [], None
        self.expected_files, self.pending_files = {"scores": None, "has_slot": False}, {}
        self.saved_game = None
        logging.disable()
        self.stack.push(WritingScene)

    def describe_game(self):
        return describe_stack(self.stack), list(self.stack.context.scores)

    def run_hook(self, hook):
        for write in self.writes:
            if write == "write_file":
                self.pending_files["scores"] = b"%d" % next(self.serials)
                snapshot.write_file(self.path, self.pending_files["scores"])
            elif write == "delete":
                self.pending_files["scores"] = None
                snapshot.delete(self.path)
            else:
                self.pending_files["has_slot"] = False
                self.slots.delete("one")
        if self.failure is not None and self.failure[0] == hook:
            _, remaining_count, error_type = self.failure
            self.failure = (hook, remaining_count - 1, error_type)
            if remaining_count == 0:
                raise error_type("injected")

    def run_change(self, stack, make_request, writes, failure, may_reuse_instance=False):
        """Run a request on `stack` to its end, check a failure's outcome, and return the result."""
        results, expected_game, scenes = [], self.describe_game(), get_scenes(self.stack)
        expected_tokens = [scene.visit_token for scene in scenes]

        def end_injection(result, steps):
            results.append(result)
            self.writes, self.failure = [], None

        self.writes, self.failure, self.pending_files = writes, failure, {}
        unsubscribe = stack.observe(end_injection)
        for call in (make_request, self.stack.settle, self.stack.settle):
            with contextlib.suppress(*ERROR_TYPES):
                call()
        unsubscribe()
        self.stack.update(0)  # ends the crash
        (result,) = results
        if result.ok:
            self.expected_files |= self.pending_files
        else:
            assert self.describe_game() == expected_game
            if not may_reuse_instance and not any(
                isinstance(scene, OnExitScene) for scene in scenes
            ):
                assert [scene.visit_token for scene in get_scenes(self.stack)] == expected_tokens
        return result

    def get_active_stack(self, depth):
        stack = self.stack
        for _ in range(depth):
            stack = stack if stack.top is None else get_substack(stack.top)
        return stack

    @rule(depth=st.integers(0, 2), scene_class=WRITING_SCENES)
    def push_scene(self, depth, scene_class):
        self.make_request(depth, "push", scene_class, [], None)

    @rule(
        depth=st.integers(0, 2),
        method=st.sampled_from(["push", "go", "replace", "reset"]),
        scene_class=WRITING_SCENES,
        writes=WRITES,
        failure=FAILURES,
    )
    def make_request(self, depth, method, scene_class, writes, failure):
        stack = self.get_active_stack(depth)
        may_reuse_instance = scene_class.__name__ in stack.ids
        request = partial(getattr(stack, method), scene_class)
        self.run_change(stack, request, writes, failure, may_reuse_instance)

    @rule()
    def change_scores(self):
        self.stack.context.scores.append(next(self.serials))
        for scene in get_scenes(self.stack):
            scene.score = next(self.serials)

    @rule()
    def save_game(self):
        self.slots.save(self.stack, "one")
        self.expected_files["has_slot"] = True
        self.saved_game = self.describe_game()
        self.change_scores()

    @precondition(lambda self: self.expected_files["has_slot"])
    @rule(writes=WRITES, failure=FAILURES)
    def load_game(self, writes, failure):
        if self.run_change(
            self.stack, partial(self.slots.load, self.stack, "one"), writes, failure
        ):
            assert self.describe_game() == self.saved_game

    @invariant()
    def check_files(self):
        scores = self.path.read_bytes() if self.path.exists() else None
        assert {"scores": scores, "has_slot": bool(self.slots.list())} == self.expected_files

    def teardown(self):
        try:
            self.writes, self.failure = [], None
            self.stack.shutdown()
        finally:
            logging.disable(logging.NOTSET)
            self.directory.cleanup()


TestAtomicChanges = AtomicChangeMachine.TestCase
TestAtomicChanges.settings = settings(max_examples=60, stateful_step_count=25)
