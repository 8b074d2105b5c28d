"""The data of a request, from its arrival to its result: its plan, steps and transaction."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scenestack._core.callbacks import CallbackRunner, TimerCall, combine_errors
from scenestack._core.entries import (
    AttributeRestorer,
    DeferredEffects,
    Destination,
    EntryList,
    SceneActivation,
    Scope,
)
from scenestack._core.lifecycle import TRANSITION_RESULTS
from scenestack._core.registry import SessionState
from scenestack._core.results import (
    ACTIVE,
    ENTER,
    EXIT,
    IDLE,
    NO_VALUE,
    Action,
    Cause,
    Promise,
    Result,
    SceneState,
    Step,
    Veto,
    create_refusal,
)
from scenestack._core.signatures import NO_PARAMS
from scenestack._state.backup import OwnerBackup, StateBackup

if TYPE_CHECKING:
    from scenestack._core.hierarchy import StackNode

type Planner = Callable[[Request, EntryList], Plan | Result]
type SubstackRestorer = Callable[[], tuple[StackNode, RestoreRequest | None]]
"""Returns a substack of a scene that has just entered, and the request that refills it, if any."""

ENTER_STEP = IDLE, ENTER
NOTHING_TO_EXIT = Result(True, IDLE, IDLE, EXIT.value)
_TYPICAL_RESULTS = {action: x for (_, action), x in reversed(TRANSITION_RESULTS.items())}

logger = logging.getLogger("scenestack")


class PlannedStep(NamedTuple):
    """One transition of one activation, on the stack `node`."""

    activation: SceneActivation
    action: Action
    source: SceneState
    node: StackNode

    def to_public_step(self) -> Step:
        activation, action, source, _ = self
        params = activation.destination.params if action is ENTER else NO_PARAMS
        target = TRANSITION_RESULTS[source, action].target
        return Step(activation.scene, action, source, target, params)


class SessionReset(NamedTuple):
    """The instance cache, enter counts and time that `start_over` or a load installs.

    It is applied after the last `on_exit` and before the first `on_enter`.
    """

    session: SessionState
    state_owners: Sequence[object] = ()
    """The objects that `load_states` may change: the context, and the program's own instances."""
    time: float = 0.0
    load_states: Callable[[], object] = lambda: None


class Plan:
    """What a request does to a stack: the lowest `retained_count` entries stay, the rest leave."""

    # Set by validation, once the entering scenes are built.
    node: StackNode
    steps: list[PlannedStep]
    session_reset: SessionReset | None = None
    ending_nodes: Collection[StackNode] = ()
    """The attached stacks that end with the change, children first."""

    staying: Sequence[SceneActivation] = ()
    """The activations above the one that `remove` exits."""
    history_action: Literal["append", "pop"] | None = None
    """Whether the entry's history gains the leaving scene, or loses the entering one."""
    ends_layers = False
    is_paused = False
    """Whether it leaves no scene active."""

    def __init__(
        self,
        entries: EntryList,
        retained_count: int,
        main_step: tuple[SceneState, Action],
        top_action: Action | None = None,
        entering: Sequence[SceneActivation] = (),
    ) -> None:
        self.version = entries.version
        self.retained_count = retained_count
        self.leaving = entries.activations[retained_count:]
        self.entering = entering
        self.main_step = main_step
        """The source state and action that the result describes."""
        self.top_action = top_action
        """What the top scene's machine must allow. Every other step is always legal."""

    def get_result(self) -> Result:
        return TRANSITION_RESULTS[self.main_step]

    def create_refusal(
        self, cause: Cause, subject: str | None = None, error: BaseException | None = None
    ) -> Result:
        return create_refusal(cause, subject, self.main_step[0], error)


class Request:
    """One call that asks for a scene change. Subclasses follow other rules."""

    is_forced = False
    """Whether validators and `cancel` do not apply."""
    has_scenes = False
    """Whether the entering activations have their scenes already, so that none is built."""
    caller: SceneActivation | None = None
    """The activation whose code made the request."""
    task: tuple[object, Scope] | None = None
    """The `TaskOwner` of the task that made it, and that task's scope."""
    timer_calls: tuple[TimerCall, ...] = ()
    """The timers that stay due in a snapshot while it is pending."""
    chain_length = 1
    """Its position in a chain of requests, each made by the hooks of the one before."""
    version = 0
    """The `EntryList.version` when it arrived."""
    session_reset: SessionReset | None = None
    plan: Plan | None = None
    result: Result | None = None
    final_result: Promise[Result] | None = None
    """Set if the caller was given a pending result."""
    answer: Promise[tuple[Any, Result | None]] | None = None
    """Set for `ask`: the value, and the refusal if there is one."""

    def __init__(
        self,
        name: str,
        planner: Planner,
        action: Action,
        destination: Destination | None = None,
        scene: object = None,
        value: Any = NO_VALUE,
    ) -> None:
        self.name = name
        self.planner = planner
        self.action = action
        self.destination = destination
        self.scene = scene
        """The scene as the caller named it, for `pop_to`, `remove` and `close`."""
        self.value = value
        self.effects = DeferredEffects()

    @property
    def crash(self) -> BaseException | None:
        """The exception to pass to the context managers that the exiting scenes own."""
        return None

    def select_tasks(self, task_steps: list[PlannedStep]) -> list[PlannedStep]:
        """Return those of `task_steps` whose `before_exit` or `before_enter` is to run."""
        return task_steps

    def create_pending_result(self) -> Result:
        final = _TYPICAL_RESULTS[self.action] if self.plan is None else self.plan.get_result()
        return Result(True, final.source, final.target, final.reason, None, True, self.final_result)

    def __str__(self) -> str:
        return f"{self.name}({'' if self.destination is None else self.destination.id})"


class RestoreRequest(Request):
    """A load or a recovery: replaces all but the lowest `retained_count` entries.

    The outcome is exactly `activations`, so what its hooks request of this stack is cancelled.
    """

    def __init__(
        self,
        name: str,
        activations: Sequence[SceneActivation],
        retained_count: int = 0,
        is_paused: bool = False,
    ) -> None:
        super().__init__(name, _plan_restore, ENTER)
        self.activations = activations
        self.retained_count = retained_count
        self.is_paused = is_paused
        self.substack_restorers: Mapping[SceneActivation, Sequence[SubstackRestorer]] = {}

    def select_tasks(self, task_steps: list[PlannedStep]) -> list[PlannedStep]:
        """Skip exit tasks: the player is abandoning that state, which might overwrite the save."""
        return [step for step in task_steps if step.action is ENTER]

    def undo_changes(self) -> None:
        """Called by a rollback, once the scenes that the request entered have exited."""


def _plan_restore(request: Request, entries: EntryList) -> Plan:
    assert isinstance(request, RestoreRequest)
    plan = Plan(entries, request.retained_count, ENTER_STEP, None, request.activations)
    plan.is_paused = request.is_paused
    return plan


class RecoveryRequest(RestoreRequest):
    """Puts back the activations that a failed change exited."""

    is_forced = True

    def drop_activation(self, id: str | None, entry_count: int) -> None:
        """Continue without the activation `id` and those above it, or without any if `id` is None.

        The lowest `entry_count` entries are on the stack already.
        """
        ids = [activation.id for activation in self.activations]
        start = entry_count - self.retained_count
        self.activations = self.activations[start : ids.index(id) if id in ids else 0]
        self.retained_count, self.is_paused = entry_count, False


class ShutdownRequest(Request):
    """A `clear` that nothing refuses, and that also ends the layers."""

    is_forced = True

    def __init__(self, callbacks: CallbackRunner, force_save: bool = False) -> None:
        super().__init__("shutdown", _plan_shutdown, EXIT)
        self._callbacks = callbacks
        self._force_save = force_save
        self._starts_tasks = True
        self._has_missed_task = False
        """Whether an exit task that should have run did not."""
        self._saved_activations: set[SceneActivation] = set()
        self._failures: list[tuple[PlannedStep, BaseException]] = []

    @property
    def crash(self) -> BaseException | None:
        return None if self._force_save else self._callbacks.crash

    def skip_remaining_tasks(self, is_missed: bool) -> None:
        """Start no more exit tasks. If `is_missed`, the shutdown's result is `cancelled`."""
        self._starts_tasks = False
        self._has_missed_task |= is_missed

    def record_tasks(
        self,
        completed: set[SceneActivation],
        failures: Iterable[tuple[PlannedStep, BaseException]],
        is_own_change: bool,
    ) -> None:
        """Record the exit tasks of a finished change: its own, or the one that it abandoned."""
        self._saved_activations |= completed
        self._failures += [
            (step, error)
            for step, error in failures
            if step.action is EXIT and (is_own_change or step.activation in completed)
        ]

    def select_tasks(self, task_steps: list[PlannedStep]) -> list[PlannedStep]:
        saved = self._saved_activations
        steps = [step for step in task_steps if self._starts_tasks and step.activation not in saved]
        if self.crash is None or not steps:
            return steps
        ids = ", ".join(step.activation.id for step in steps)
        logger.warning("shutdown during %r: the exit task of %s was not run", self.crash, ids)
        self.skip_remaining_tasks(is_missed=True)
        return []

    def get_outcome(self, result: Result) -> Result:
        """Return `result`, or a refusal if an exit task did not succeed."""
        errors: dict[str, BaseException] = {}
        is_missed = self._has_missed_task
        for step, error in self._failures:
            if isinstance(error, Veto):
                logger.warning("shutdown ignored the veto of %s: %s", step.activation.id, error)
            elif isinstance(error, Exception):
                errors[step.activation.id] = error
            else:
                is_missed = True
        if not errors:
            return create_refusal(Cause.CANCELLED, None, result.source) if is_missed else result
        error = combine_errors(list(errors.values()), "several exit tasks failed")
        return create_refusal(Cause.FAILED, next(iter(errors)), result.source, error)


def _plan_shutdown(request: Request, entries: EntryList) -> Plan:
    plan = Plan(entries, 0, (ACTIVE if entries.top is None else entries.top.state, EXIT))
    plan.ends_layers = True
    return plan


class Transaction:
    """A change that enters a scene, from its first event until it succeeds or is rolled back."""

    retains_activations = True
    """Whether no exit code runs, so that a rollback can reinstate the activations untouched."""
    retained_nodes: Sequence[StackNode] = ()
    """The ending substacks, which stay attached until the transaction ends. Children first."""

    # What a rollback restores, besides `session`, `time` and `was_paused`.
    removed_history_item: Destination | None = None
    scene_backups: Mapping[SceneActivation, StateBackup] = {}
    attribute_backups: Mapping[SceneActivation, AttributeRestorer] = {}
    owner_backups: Sequence[OwnerBackup] = ()
    timer_delays: Mapping[SceneActivation, Mapping[str, float | None]] = {}

    pending_plans: deque[Plan] | None = None
    """The plans that restore substacks, and have enter tasks yet to run."""
    failure: Result | None = None
    recovery: RecoveryRequest | None = None

    def __init__(self, request: Request, plan: Plan) -> None:
        node = plan.node
        self.request = request
        self.plan = plan
        self.exit_steps = [step for step in plan.steps if step.action is EXIT]
        self.session = node.registry.session
        self.time = node.time
        self.was_paused = node.entries.is_paused
        self.entered_activations: list[SceneActivation] = []
        self.substack_restorers: dict[SceneActivation, Sequence[SubstackRestorer]] = {}
        self.substack_steps: list[PlannedStep] = []
        self.applied_steps: list[PlannedStep] = []
        """The steps to report: those of `plan`, and then those of the rollback."""
