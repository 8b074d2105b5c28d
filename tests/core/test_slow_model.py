"""Tasks that finish, fail or are cancelled at any frame, mixed with every other call."""

import asyncio
import contextlib
import logging
from collections import Counter
from concurrent.futures import Future

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from scenestack import Scene, SceneStack, Veto, snapshot


class InjectedError(Exception):
    pass


class InjectedBaseError(BaseException):
    pass


ERROR_TYPES = (InjectedError, InjectedBaseError)


class TrackedScene(Scene):
    reentrant = True

    def acquire_resource(self):
        self.context.resource_count += 1
        self.own(self.context.release_resource)

    def create_awaitable(self):
        if self.context.is_shutting_down:
            return asyncio.sleep(0)
        self.context.futures.append(Future())
        return self.context.futures[-1]

    def on_enter(self):
        self.acquire_resource()
        self.context.tasks.append(self.create_task(self.run_delayed_action()))
        self.context.run_injected_action("enter")
        self.context.entered_counts[self.scene_id] += 1

    def on_exit(self):
        self.context.entered_counts[self.scene_id] -= 1
        self.context.run_injected_action("exit")

    def on_pause(self):
        self.context.run_injected_action("pause")

    def update(self, dt):
        assert not self.stack.busy and not self.stack.suspended
        self.context.run_injected_action("update")

    async def run_delayed_action(self):
        await self.sleep(2)
        self.context.run_injected_action("task")


class SynchronousScene(TrackedScene):
    pass


class ExitTaskScene(TrackedScene):
    async def before_exit(self):
        self.context.exit_task_count += 1
        assert self.context.exit_task_count == 1
        try:
            awaitable = self.create_awaitable()
            await (asyncio.wrap_future(awaitable) if isinstance(awaitable, Future) else awaitable)
        finally:
            self.context.exit_task_count -= 1


class EnterTaskScene(TrackedScene):
    stackable = True

    def before_enter(self):
        self.acquire_resource()
        return self.create_awaitable()


class EnterAndExitTaskScene(ExitTaskScene, EnterTaskScene):
    pass


class NoExitScene(Scene):
    """Has no exit code, and a task that runs until it is cancelled."""

    reentrant = True

    def on_enter(self):
        self.context.tasks.append(task := self.create_task(asyncio.Event().wait()))
        self.context.task_owners[task] = self
        self.context.run_injected_action("enter")


class SubstackScene(Scene):
    acquire_resource = TrackedScene.acquire_resource
    create_awaitable = TrackedScene.create_awaitable
    before_enter = EnterTaskScene.before_enter


class SubstackOwner(Scene):
    def on_enter(self):
        self.substack("inner").push(SubstackScene)


SCENE_CLASSES = [
    SynchronousScene,
    ExitTaskScene,
    EnterTaskScene,
    EnterAndExitTaskScene,
    NoExitScene,
    SubstackOwner,
]
SCENES = st.sampled_from([*SCENE_CLASSES, NoExitScene])
CALLS = st.one_of(
    st.tuples(st.sampled_from(["push", "push", "go", "replace", "reset", "ask", "pop_to"]), SCENES),
    st.tuples(st.sampled_from(["pop", "back", "clear", "pause_top", "resume_top"])),
    st.tuples(st.sampled_from(["suspend", "wake", "wake", "cancel"])),
)


class AsyncChangeMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = SceneStack(context=self)
        self.futures, self.tasks, self.final_results, self.injected_actions = [], [], [], {}
        self.entered_counts, self.resource_count, self.exit_task_count, self.is_shutting_down = (
            Counter(),
            0,
            0,
            False,
        )
        self.observed_step_count, self.task_owners, self.is_load_pending = 0, {}, False
        self.stack.observe(self.check_result)
        logging.disable()

    def check_result(self, result, steps):
        assert (
            result.ok or not steps or result.error or self.is_load_pending or self.is_shutting_down
        )
        assert result.error is None or isinstance(result.error, (*ERROR_TYPES, OSError))
        self.observed_step_count += sum(step.scene.stack is self.stack for step in steps)

    def release_resource(self):
        self.resource_count -= 1

    def run_injected_action(self, hook):
        call = self.injected_actions.pop(hook, None)
        if call in ERROR_TYPES:
            raise call
        if call is not None:
            self.call_stack(call)

    def call_stack(self, call):
        result = getattr(self.stack, call[0])(*call[1:])
        if call[0] != "cancel":
            self.final_results.append([])
            result.then(self.final_results[-1].append)

    @rule(call=CALLS)
    def make_call(self, call):
        with contextlib.suppress(*ERROR_TYPES):
            self.call_stack(call)

    @precondition(lambda self: self.stack and not self.stack.busy and not self.stack.suspended)
    @rule()
    def save_and_load(self):
        data, self.is_load_pending = snapshot.to_bytes(self.stack), True
        with contextlib.suppress(*ERROR_TYPES):
            result = snapshot.from_bytes(self.stack, data, scenes=[*SCENE_CLASSES, SubstackScene])
            result.then(lambda _: setattr(self, "is_load_pending", False))

    @rule(
        hook=st.sampled_from(["enter", "exit", "pause", "update", "task"]),
        call=CALLS | st.sampled_from(ERROR_TYPES),
    )
    def inject_action(self, hook, call):
        self.injected_actions[hook] = call

    @rule(outcome=st.sampled_from([None, "finish", "finish", "finish", "cancel", OSError, Veto]))
    def run_frame(self, outcome):
        for future in self.futures:
            if outcome is None or future.done():
                continue
            if outcome == "finish":
                future.set_result(None)
            elif outcome == "cancel":
                future.cancel()
            else:
                future.set_exception(outcome())
        with contextlib.suppress(*ERROR_TYPES):
            self.stack.update(1)

    @rule(should_shut_down=st.sampled_from([False, False, False, True]))
    def sample_shutdown(self, should_shut_down):
        if should_shut_down:
            self.shut_down_stack()

    def shut_down_stack(self):
        self.is_shutting_down = True
        for future in self.futures:
            if not future.done():
                future.set_result(None)
        with contextlib.suppress(*ERROR_TYPES):
            self.stack.shutdown()
        self.is_shutting_down = False
        assert (len(self.stack), self.stack.busy, self.resource_count) == (0, False, 0)
        assert all(task.done() for task in self.tasks)
        assert all(len(results) == 1 for results in self.final_results)

    @invariant()
    def check_consistency(self):
        stack = self.stack
        states = [stack.state_of(scene) for scene in stack]
        assert set(states[:-1]) <= {"paused"}
        assert not stack.suspended or "active" not in states
        assert self.entered_counts == Counter(
            scene.scene_id for scene in stack if isinstance(scene, TrackedScene)
        )
        assert stack.busy or self.observed_step_count == len(stack.log)
        assert stack.busy == bool(stack.pending_steps)
        assert all(len(results) <= 1 for results in self.final_results)

    @precondition(lambda self: not self.stack.busy)
    @invariant()
    def check_task_runs_while_its_scene_is_on_the_stack(self):
        owners = [
            scene
            for task, scene in self.task_owners.items()
            if not (task.done() or task.cancelling())
        ]
        assert Counter(owners) == Counter(
            scene for scene in self.stack if isinstance(scene, NoExitScene)
        )

    def teardown(self):
        try:
            self.shut_down_stack()
            self.check_consistency()
        finally:
            logging.disable(logging.NOTSET)


TestAsyncChanges = AsyncChangeMachine.TestCase
TestAsyncChanges.settings = settings(max_examples=200, stateful_step_count=50)
