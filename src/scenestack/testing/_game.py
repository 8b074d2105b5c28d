"""`Game`: a headless host that a test advances frame by frame."""

# An operation calls the private methods of both a game and its fork.
# ruff: noqa: SLF001

import os
import random
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Self, Unpack

from scenestack import _disk as disk
from scenestack import snapshot
from scenestack._core import (
    CheckpointRequest,
    Result,
    Scene,
    SceneBase,
    SceneReference,
    SceneStack,
    SchedulingPolicy,
    StackNode,
    complete_change,
    get_result,
    get_root_node,
    get_scene_id,
    shut_down_without_tasks,
)
from scenestack.driver import Driver, Inputs, Options
from scenestack.testing._fork import Fork, declares_saved_state
from scenestack.testing._globals import GameGlobals

type Start = SceneReference | bytes | os.PathLike[str] | dict[str, Any]
"""A scene, or a snapshot: its bytes, its path or its data."""

_TASK_TIMEOUT_SECONDS = 10.0
_MAX_LOG_ENTRIES = 20
_MAX_LOOP_PASSES = 100


class _DeterministicPolicy(SchedulingPolicy):
    def __init__(self, root: StackNode) -> None:
        super().__init__(uses_virtual_time=True, skips_sleeps=True)
        self.pass_count = 0
        self._root = root

    def should_stop_passes(self, out_of_time: bool) -> bool:
        """Limit the pass count, not the time, so that runs are deterministic."""
        self.pass_count += 1
        return self.pass_count > _MAX_LOOP_PASSES

    def handle_task_error(self, error: Exception) -> None:
        self._root.tree.callbacks.add_error(error)


class Game:
    """Runs a stack as a host does, headless and on a virtual clock.

    Time passes only in `advance`. An asynchronous change stays pending until `finish_task` or
    `fail_task`. Slots in the platform's directory are kept in memory.

    Args:
        start: The first scene, a stack, or a function that returns a stack.
        family: For the stack that is created if `start` is a scene.
        context: For that stack too.
        loading: For that stack too.
        inputs: The host's input rules, which `self.input` and key releases need.
        invariants: Functions that are called with the stack after each frame and event. One
            fails by raising, or by returning a false value other than None.
        seed: The seed of `random`.
        target: If given, the last frame of each `advance` is drawn to it.
        write_files: If false, everything that `snapshot` writes is kept in memory.
        **options: As for `Driver`.

    Raises:
        TypeError: `start` is not a scene and `family`, `context` or `loading` is given, or
            `start` is a function that does not return a `SceneStack`.
    """

    def __init__(
        self,
        start: SceneReference | SceneStack[Any] | Callable[[], SceneStack[Any]],
        /,
        *,
        family: type[Scene[Any]] | None = None,
        context: Any = None,
        loading: type[Scene[Any]] | Scene[Any] | None = None,
        inputs: Inputs | None = None,
        invariants: Iterable[Callable[[SceneStack[Any]], object]] = (),
        seed: int = 0,
        target: Any = None,
        write_files: bool = True,
        **options: Unpack[Options],
    ) -> None:
        self._cleanup = ExitStack()
        self._cleanup.callback(random.setstate, random.getstate())
        random.seed(seed)
        self._disks = [disk.MemoryDisk(disk.Disk()), disk.MemoryDisk()]
        """For any file, unless `write_files`; and for the platform's directory."""
        self._mounts = [] if write_files else [disk.Mount(self._disks[0])]
        self._mounts.append(disk.Mount(self._disks[1], platform_only=True))
        for mount in self._mounts:
            self._cleanup.callback(mount.close)
        self._inputs = inputs or Inputs()
        self._target = target
        self._invariants = list(invariants)
        self._fork: Fork[Game] | None = None
        self._factory = start if callable(start) and not isinstance(start, type) else None
        self._options = options
        try:
            self._globals = self._create_globals()
            self._create_driver(start, family, context, loading)
            if self._globals is not None:
                self._globals.add_classes(self._root.registry.get_classes())
        except BaseException:
            self._cleanup.close()
            raise

    def _create_globals(self) -> GameGlobals | None:
        """Return the initial globals, with which a fork starts."""
        return None if self._factory is None else GameGlobals(self._factory)

    def _create_driver(self, start: Any, family: Any, context: Any, loading: Any) -> None:
        first_scene: Any = None
        if isinstance(start, type | Scene | str):
            self.stack: SceneStack[Any] = SceneStack(
                family=family, context=context, loading=loading
            )
            first_scene = start
        elif any(option is not None for option in (family, context, loading)):
            raise TypeError(
                f"Game(): family, context and loading require start to be a scene, got {start!r}; "
                "pass them to the SceneStack instead"
            )
        else:
            self.stack = start if isinstance(start, SceneStack) else start()
        if not isinstance(self.stack, SceneStack):
            raise TypeError(
                f"Game(): start must return a SceneStack, but {start!r} returned {self.stack!r}"
            )
        self.driver = Driver(self.stack, self._inputs, **self._options)
        self.driver.restores_input = True
        self._cleanup.callback(self.driver.detach)
        self.results: list[Result] = []
        """The final result of each request."""
        self._root = get_root_node(self.stack)
        self._policy = _DeterministicPolicy(self._root)
        self._root.tree.tasks.policy = self._policy
        self.polled = self.driver.override_polling()
        self._root.tree.observers.add(self._observe_result)
        if first_scene is not None:
            self.driver.start(first_scene)

    def _observe_result(self, node: object, request: object, result: Result, steps: object) -> None:
        self.results.append(result)
        if result.ok and isinstance(request, CheckpointRequest):
            self._close_fork()  # it cannot follow

    def send(self, *events: Any) -> None:
        """Deliver `events` within one frame."""
        self._perform(lambda game: game._send(*events))

    def press(self, event: Any, frames: int = 0) -> None:
        """Send `event`, advance `frames` frames, and send its release event if it has one."""
        self._perform(lambda game: game._press(event, frames))

    def advance(self, frames: int | None = None, *, seconds: float | None = None) -> None:
        """Run `frames` frames plus `seconds` of virtual time, or one frame if both are None."""
        if seconds is not None:
            frames = (frames or 0) + round(seconds / self.driver.clock.dt)
        self._perform(lambda game: game._advance(1 if frames is None else frames))

    def finish_effect(self) -> None:
        """Advance until no effect is playing. Presses do not reach a scene that one hides."""
        while self.driver.in_effect and self.driver.running and not self.stack.suspended:
            self.advance()

    def background(self, frames: int = 1) -> None:
        """Lose the focus, advance `frames` frames, and regain the focus."""
        self._perform(lambda game: game._set_focused(False))
        self.advance(frames)
        self._perform(lambda game: game._set_focused(True))

    def jump_to(self, start: Start) -> None:
        """Reset the stack to the scene `start`, or load the snapshot `start`, and settle."""
        self._close_fork()
        self.stack.settle()
        if isinstance(start, type | SceneBase | str):
            result = self.stack.reset(start)
        else:
            if isinstance(start, os.PathLike):
                result = snapshot.load(self.stack, start)
            elif isinstance(start, bytes):
                result = snapshot.from_bytes(self.stack, start)
            else:
                result = snapshot.from_data(self.stack, start)
        _require_success(self.stack, result)

    def fork(self) -> bool:
        """Save the game and load it into a new stack, which receives the same input from now on.

        The new stack has its own copy of the game's globals, which start as they were when this
        `Game` was created. The first call after which the two differ raises `ContinueDiffers`.

        Returns:
            False, with no fork made, if a snapshot is not meant to restore the current state,
            as under a pause menu.

        Raises:
            TypeError: The `Game` was not created from a function.
        """
        factory, root = self._factory, self._root
        if factory is None or self._globals is None:
            raise TypeError(
                "fork() creates a new stack, so Game's start must be a function that returns one"
            )
        self._close_fork()
        if root.tree.get_changes() or self.driver.in_effect or not declares_saved_state(root):
            return False
        if not all(scene.in_snapshots for scene in self.stack):
            return False
        self._activate_mounts()
        data = snapshot.to_bytes(self.stack)
        if len(snapshot.to_data(self.stack)["levels"]) < len(self.stack):
            return False

        def load_stack() -> SceneStack[Any]:
            for is_platform, source in zip((False, True), self._disks, strict=True):
                copy = disk.get_current_disk(is_platform)
                assert isinstance(copy, disk.MemoryDisk)
                copy.files.update(source.files)
            stack: SceneStack[Any] = factory()
            stack.settle()
            scenes = root.registry.get_classes()
            _require_success(stack, snapshot.from_bytes(stack, data, scenes=scenes))
            return stack

        def start_fork() -> Game:
            game = _ForkedGame(load_stack, inputs=self._inputs, write_files=False, **self._options)
            game.polled.seconds = self.polled.seconds
            return game

        self._fork = Fork(start_fork, self._globals)
        self._perform(lambda _: None)
        return self._fork is not None

    def finish_task(self) -> Result:
        """Run the pending change's tasks to completion and commit it, or raise their error."""
        return self._complete_change()

    def fail_task(self, error: Exception | None = None) -> Result:
        """Fail the pending change as if its task had raised `error`, by default an `OSError`."""
        error = OSError("failed by the test") if error is None else error
        return self._complete_change(error)

    def expect(self, *scenes: SceneReference) -> None:
        """Assert that the stack holds exactly `scenes`, bottom first."""
        __tracebackhide__ = True
        expected_ids = [get_scene_id("expect", scene) for scene in scenes]
        actual_ids = [
            actual.scene_id if isinstance(expected, str) else get_scene_id("expect", actual)
            for actual, expected in zip(self.stack, scenes, strict=False)
        ]
        if actual_ids != expected_ids or len(self.stack) != len(expected_ids):
            raise AssertionError(f"expected {', '.join(expected_ids) or 'an empty stack'}\n{self}")

    def quit(self) -> None:
        """Shut down as a host does: run the exit tasks, exit every scene, raise a save's error."""
        self._close_fork()
        self.driver.__exit__(None, None, None)

    def close(self) -> None:
        """Exit every scene, running no exit task."""
        with self._cleanup:
            self._close_fork()
            self.driver.detach()
            shut_down_without_tasks(self._root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        stack = self.stack
        lines = [
            f"stack: {stack.dump() or 'empty'}",
            f"log: {' '.join(stack.log[-_MAX_LOG_ENTRIES:])}",
        ]
        if refusals := [result.reason for result in self.results[-_MAX_LOG_ENTRIES:] if not result]:
            lines.append(f"refused: {' '.join(refusals)}")
        for node in self._root.iter_descendants():
            states = ",".join(
                f"{activation.id}={activation.state}" for activation in node.entries.activations
            )
            lines.append(f"{node.path or 'owned'}: {states or 'empty'}")
        for change in self._root.tree.get_changes():
            steps = " ".join(f"{step.activation.id}:{step.action}" for step in change.plan.steps)
            lines.append(f"pending until finish_task() or fail_task(): {steps}")
        return "\n".join(lines)

    def _perform(self, operation: Callable[[Game], object]) -> None:
        """Apply `operation` to this game and to its fork, if it has one, and compare the two."""
        self._activate_mounts()
        operation(self)
        if self._fork is not None:
            try:
                is_comparable = self._fork.follow(operation, self._root, self.__str__)
            finally:
                self._activate_mounts()
            if not is_comparable:
                self._close_fork()

    def _send(self, *events: Any) -> None:
        for event in events:
            self.driver.send(event)
        self._check_invariants()

    def _press(self, event: Any, frames: int) -> None:
        self._send(event)
        self._advance(frames)
        role = self._inputs.role(event)
        if role is not None and role[0] == "press":
            self._send(self._inputs.release_of(event, synthetic=False))

    def _advance(self, frames: int) -> None:
        dt = self.driver.clock.dt
        for _ in range(frames):
            self._policy.pass_count = 0
            self.driver.advance(dt)
            self._check_invariants()
        if self._target is not None and frames:
            self.stack.draw(self._target)

    def _set_focused(self, focused: bool) -> None:
        self.driver.set_focused(focused)
        self._check_invariants()

    def _complete_change(self, error: Exception | None = None) -> Result:
        __tracebackhide__ = True
        results: list[Result] = []
        self._perform(lambda game: results.append(game._complete_own_change(error)))
        return results[0]

    def _complete_own_change(self, error: Exception | None) -> Result:
        __tracebackhide__ = True
        changes = self._root.tree.get_changes()
        change = self._root.change or next((x for x in changes if not x.is_released), None)
        if change is None:
            raise AssertionError(f"no asynchronous change is pending\n{self}")
        node = changes[change]
        result = get_result(node, node.transaction.request if node.transaction else change.request)
        if error is not None:
            change.inject_failure(error)
            has_ended = complete_change(self._root.tree, change, _TASK_TIMEOUT_SECONDS)
        else:  # A rewind can repeat this, but not the injected failure.
            has_ended = self.driver.complete_change(node.path, _TASK_TIMEOUT_SECONDS)
        if not has_ended:
            raise AssertionError(
                f"the task did not finish within {_TASK_TIMEOUT_SECONDS:g} s\n{self}"
            )
        results = [result]
        result.then(results.append)
        self._check_invariants()
        if error is None and results[-1].error is not None:
            raise results[-1].error
        return results[-1]

    def _activate_mounts(self) -> None:
        for mount in self._mounts:
            mount.activate()

    def _close_fork(self) -> None:
        fork, self._fork = self._fork, None
        if fork is not None:
            fork.close()
            self._activate_mounts()

    def _check_invariants(self) -> None:
        for invariant in self._invariants:
            result = invariant(self.stack)
            if result is not None and not result:
                name = getattr(invariant, "__name__", invariant)
                raise AssertionError(f"the invariant {name} does not hold\n{self}")


class _ForkedGame(Game):
    def _create_globals(self) -> None:
        """A fork is not forked again."""


def _require_success(stack: SceneStack[Any], result: Result) -> None:
    results = [result]
    result.then(results.append)
    stack.settle()
    if not results[-1].ok:
        raise results[-1].error or AssertionError(f"the start was refused: {results[-1].reason}")
