"""Trees of stacks, with every combination of flags, against independently computed rules."""

import contextlib
import itertools
import logging
from concurrent.futures import Future

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from scenestack import Scene, SceneStack, Veto, snapshot


class InjectedError(Exception):
    pass


class InjectedBaseError(BaseException):
    pass


ERROR_TYPES = (InjectedError, InjectedBaseError)


class TrackedScene(Scene):
    """Derives `expected_state` from the hooks that it receives."""

    stackable = reentrant = True
    expected_state = "exited"

    def get_substack(self):
        return self.context.register_stack(self.substack("inner"))

    def record_transition(self, source_states, target_state):
        assert self.expected_state in source_states
        self.expected_state = target_state
        self.context.run_injected_action(target_state, self)

    def on_enter(self):
        self.expected_state = "active"
        self.context.register_stack(self.stack)
        if has_on_exit(self):
            self.context.entered_scenes.add(self)
        try:
            self.context.run_injected_action("entered", self)
        except ERROR_TYPES:
            self.context.entered_scenes.discard(self)
            raise

    def on_pause(self):
        assert all(scene.expected_state == "paused" for scene in self.get_substack())
        self.record_transition(["active"], "paused")

    def on_resume(self):
        self.record_transition(["paused"], "active")

    def on_exit(self):
        self.context.entered_scenes.remove(self)
        assert not any(scene.stack.owner is self for scene in self.context.entered_scenes)
        self.record_transition(["active", "paused"], "exited")

    def validate(self, step):
        if self.context.veto == (step.action, type(self)):
            raise Veto("no")

    def update(self, dt):
        self.context.called_scenes.append(self)
        self.context.run_injected_action("update", self)

    def handle(self, event):
        self.context.called_scenes.append(self)

    def draw(self, target):
        self.context.called_scenes.append(self)


class NoExitScene(TrackedScene):
    on_exit = Scene.on_exit


def has_on_exit(scene):
    return not isinstance(scene, NoExitScene)


def create_scene_class(base, is_overlay, pauses_below, blocks_input):
    flags = {"is_overlay": is_overlay, "pauses_below": pauses_below}
    if blocks_input is not None:
        flags["blocks_input"] = blocks_input
    return type(f"{base.__name__}{is_overlay}{pauses_below}{blocks_input}", (base,), flags)


class ExitTaskScene(TrackedScene):
    def before_exit(self):
        return self.context.create_future()


class EnterTaskScene(TrackedScene):
    def before_enter(self):
        return self.context.create_future()


class NoExitEnterTaskScene(NoExitScene, EnterTaskScene):
    pass


FLAGS = itertools.product(
    [TrackedScene, NoExitScene], [False, True], [True, False], [None, True, False]
)
SCENE_CLASSES = [
    *itertools.starmap(create_scene_class, FLAGS),
    *[ExitTaskScene, ExitTaskScene, EnterTaskScene, NoExitEnterTaskScene] * 2,
]
SCENES = st.sampled_from(SCENE_CLASSES)
CALLS = st.one_of(
    st.tuples(st.sampled_from(["push", "push", "push", "go", "replace", "ask", "reset"]), SCENES),
    st.tuples(st.sampled_from(["push", "push", "remove", "pop_to", "start_over"]), SCENES),
    st.tuples(st.sampled_from(["pop", "back", "pause_top", "resume_top", "cancel", "shutdown"])),
)


def get_children(stack, scene):
    """Return the substacks of `scene`, or the layers of `stack` if `scene` is `None`.

    They include any whose shutdown has freed its name. Empty, idle ones are omitted.
    """
    if scene is None and stack is not stack.root:
        return []
    children = stack.context.children.get(scene, ())
    return [child for child in children if len(child) or child.busy]


def get_running_scenes(stack):
    """Return the scenes that `pauses_below` leaves running, topmost first."""
    receivers = []
    for scene in reversed(list(stack)):
        receivers.append(scene)
        if scene.pauses_below:
            break
    return receivers


def get_active_scenes(stack):
    return (
        []
        if stack.busy
        else [scene for scene in get_running_scenes(stack) if scene.expected_state == "active"]
    )


def get_updated_scenes(stack):
    receivers = []
    for scene in [*get_active_scenes(stack)[::-1], None]:
        receivers += filter(None, [scene])
        receivers += [
            nested for child in get_children(stack, scene) for nested in get_updated_scenes(child)
        ]
    return receivers


def get_drawn_scenes(stack):
    scenes, receivers = list(stack), []
    opaque_index = max(
        (depth for depth, scene in enumerate(scenes) if not scene.is_overlay), default=0
    )
    for scene in [*scenes[opaque_index:], None]:
        receivers += filter(None, [scene])
        receivers += [
            nested for child in get_children(stack, scene) for nested in get_drawn_scenes(child)
        ]
    return receivers


def collect_input_receivers(stack, receivers):
    """Append the input receivers to `receivers`, and return whether `stack` blocks input."""
    for scene in [] if stack.busy else [None, *get_active_scenes(stack)]:
        if any(
            collect_input_receivers(child, receivers) for child in get_children(stack, scene)[::-1]
        ):
            return True
        receivers += filter(None, [scene])
        if scene and scene.blocks_input:
            return "blocks_input" in vars(type(scene))
    return False


class StackTreeMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = SceneStack(family=TrackedScene, context=self)
        self.entered_scenes, self.called_scenes, self.futures, self.final_results = (
            set(),
            [],
            [],
            [],
        )
        self.injected_actions, self.veto, self.is_shutting_down = {}, None, False
        self.children, self.closing_stacks = {}, []
        logging.disable()

    def create_future(self):
        self.futures.append(Future())
        if self.is_shutting_down:
            self.futures[-1].set_result(None)
        return self.futures[-1]

    def register_stack(self, stack):
        """Add `stack` to `children`, under its owner, in the order of creation."""
        if stack is not self.stack and stack not in self.children.setdefault(stack.owner, []):
            self.children[stack.owner].append(stack)
        return stack

    def get_stacks(self):
        stacks = [self.stack, self.register_stack(self.stack.layer("layer"))]
        for stack in stacks:
            children = [scene.get_substack() for scene in stack]
            children += [child for scene in (None, *stack) for child in get_children(stack, scene)]
            stacks += [child for child in dict.fromkeys(children) if child not in stacks]
        return stacks

    def is_suspended(self, stack):
        """`suspend` does not pause a layer that is shutting down, nor that layer's substacks."""
        while stack.owner is not None:
            stack = stack.owner.stack
        return self.stack.suspended and stack not in self.closing_stacks

    def run_injected_action(self, event, scene):
        match self.injected_actions.pop(event, None):
            case type() as error:
                raise error
            case (stack_index, call):
                self.call_stack(
                    [scene.stack, scene.get_substack(), scene.stack.root][stack_index], call
                )

    def call_stack(self, stack, call):
        if call[0] == "cancel":
            stack.cancel()
        elif call[0] != "shutdown" or stack is not self.stack:
            if call[0] == "shutdown":
                self.closing_stacks.append(stack)
            result = getattr(stack, call[0])(*call[1:])
            self.final_results.append([])
            result.then(self.final_results[-1].append)

    @rule(stack_index=st.integers(0, 30), call=CALLS)
    def make_request(self, stack_index, call):
        stacks = self.get_stacks()
        with contextlib.suppress(*ERROR_TYPES):
            self.call_stack(stacks[stack_index % len(stacks)], call)

    @rule(stack_index=st.integers(0, 30), scene_class=SCENES)
    def push_scene(self, stack_index, scene_class):
        self.make_request(stack_index, ("push", scene_class))

    @rule(
        event=st.sampled_from(["entered", "entered", "paused", "active", "exited", "update"]),
        action=st.sampled_from(ERROR_TYPES) | st.tuples(st.integers(0, 2), CALLS),
    )
    def inject_action(self, event, action):
        self.injected_actions[event] = action

    @rule(veto=st.none() | st.tuples(st.sampled_from(["exit", "pause"]), SCENES))
    def set_veto(self, veto):
        self.veto = veto

    @rule(call=st.sampled_from(["suspend", "wake", "wake", "load"]))
    def call_main_stack(self, call):
        with contextlib.suppress(*ERROR_TYPES):
            if call != "load":
                getattr(self.stack, call)()
            elif self.stack:
                snapshot.from_bytes(self.stack, snapshot.to_bytes(self.stack))

    @rule(error=st.sampled_from([None, None, None, OSError]))
    def run_frame(self, error):
        self.complete_futures(error)
        with contextlib.suppress(*ERROR_TYPES):
            self.stack.update(1)

    def complete_futures(self, error=None):
        for future in self.futures:
            if not future.done():
                future.set_exception(error()) if error else future.set_result(None)

    @invariant()
    def check_states_match_hooks(self):
        stacks = self.get_stacks()
        assert {
            scene for stack in stacks for scene in stack if has_on_exit(scene)
        } == self.entered_scenes
        for stack in stacks:
            states = {scene: stack.state_of(scene) for scene in stack}
            assert states == {scene: scene.expected_state for scene in stack}
            active_scenes = {scene for scene, state in states.items() if state == "active"}
            assert active_scenes in (set(), set(get_running_scenes(stack))) or stack.busy
            must_be_paused = self.is_suspended(stack) or (
                stack.owner and stack.owner.expected_state != "active"
            )
            assert not (must_be_paused and active_scenes)
        assert all(len(results) <= 1 for results in self.final_results)

    @invariant()
    def check_frame_call_receivers(self):
        stack, expected = self.stack, []
        collect_input_receivers(stack, expected)
        expected += get_drawn_scenes(stack)
        self.called_scenes.clear()
        stack.handle(0)
        stack.draw(0)
        if not self.injected_actions and not any(child.busy for child in self.get_stacks()):
            expected += get_updated_scenes(stack)
            stack.update(0)
        assert self.called_scenes == expected

    def teardown(self):
        try:
            self.is_shutting_down = True
            self.complete_futures()
            with contextlib.suppress(*ERROR_TYPES):
                self.stack.shutdown()
            assert self.entered_scenes == set()
            assert all(len(results) == 1 for results in self.final_results)
        finally:
            logging.disable(logging.NOTSET)


TestStackTrees = StackTreeMachine.TestCase
TestStackTrees.settings = settings(max_examples=200, stateful_step_count=50)
