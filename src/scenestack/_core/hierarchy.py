"""The state of a stack, and of the tree that it forms with its layers and substacks."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from scenestack._core.asynchronous.change import AsyncChange, LoadingSceneProxy
from scenestack._core.asynchronous.resources import ResourceScope, ScopeState, SharedAssets
from scenestack._core.asynchronous.tasks import TaskRunner
from scenestack._core.callbacks import CallbackRunner
from scenestack._core.entries import EntryList, SceneActivation, SceneSource
from scenestack._core.hooks import SceneBase, set_attribute
from scenestack._core.lifecycle import StateMachinePool
from scenestack._core.registry import SceneRegistry
from scenestack._core.requests import PlannedStep, Request, ShutdownRequest, Transaction
from scenestack._core.results import ACTIVE, Result, Step
from scenestack._state.backup import StateBackup

if TYPE_CHECKING:
    from scenestack._state.baseline import Baseline

MAX_NESTING = 16
MAX_CHAIN_LENGTH = 1_000

type Job = Callable[[], object]
type Observer = Callable[[StackNode, Request, Result, Sequence[PlannedStep]], object]
type Receiver = tuple[SceneActivation | None, Any]
"""The caller of the requests that a frame call may make, and the scene, widget or timer queue."""


class Phase(StrEnum):
    """What a stack does with requests."""

    READY = "ready"
    """It serves them as they arrive."""
    CHANGING = "changing"
    """An asynchronous change is running. They are `busy`, or wait."""
    SUSPENDED = "suspended"
    """They wait. An asynchronous change runs its tasks, but is not committed."""
    CLOSING = "closing"
    """A shutdown is running. They are `cancelled`."""


READY, CHANGING, SUSPENDED, CLOSING = Phase

PHASE_TRANSITIONS: dict[tuple[Phase, str], Phase] = {
    (READY, "tasks start"): CHANGING,
    (READY, "suspend"): SUSPENDED,
    (READY, "shutdown"): CLOSING,
    (CHANGING, "change ends"): READY,
    (CHANGING, "suspend"): SUSPENDED,
    (CHANGING, "shutdown"): CLOSING,
    (SUSPENDED, "wake"): READY,
    (SUSPENDED, "wake, in flight"): CHANGING,
    (SUSPENDED, "shutdown"): CLOSING,
    (CLOSING, "shutdown ends"): READY,
}
"""An event that is not listed for a phase leaves the phase unchanged."""


class StackListener:
    """The calls that a driver receives from its stack. By default they do nothing."""

    def before_steps(self, steps: Sequence[PlannedStep]) -> None:
        """Called as a hook before `steps`, while their scenes can still handle a key release."""

    def before_scene_updates(self) -> None:
        """Called when an `update` has processed the pending work, before it calls the scenes."""

    def capture_state(self) -> object:
        """Return the listener's own part of a checkpoint."""

    def restore_state(self, state: Any, is_from_scene: bool) -> None:
        """Return to a `state` of `capture_state`. `is_from_scene` says who requested it."""

    def should_abort_shutdown(self, is_overdue: bool) -> bool:
        """Polled while a shutdown blocks. `is_overdue` means that the player may end the wait."""
        return False


class ObserverSet(dict[object, Observer]):
    def add(self, observer: Observer) -> Callable[[], None]:
        """Add `observer`, and return a function that removes it."""
        self[key := object()] = observer

        def unsubscribe() -> None:
            self.pop(key, None)

        return unsubscribe


class StackTree:
    """What a main stack shares with its layers and substacks."""

    def __init__(self) -> None:
        self.builder_token = object()
        self.callbacks = CallbackRunner()
        self.tasks = TaskRunner(self.callbacks)
        self.machine_pool = StateMachinePool()
        self.shared_assets = SharedAssets(self.tasks)
        self.observers = ObserverSet()
        self.listener: StackListener | None = None

        self.jobs: deque[Job] = deque()
        """Work that precedes all requests, and waits for no change."""
        self.inbox: deque[Job] = deque()
        """Jobs from other threads."""
        self.busy_nodes: dict[StackNode, None] = {}
        """The stacks that have a queued request or an asynchronous change, in serving order."""
        self.waiters: set[asyncio.Future[None]] = set()
        """Resolved whenever work has been done."""
        self.chain_length = 0
        """The `Request.chain_length` of the request whose hooks are running."""
        self.chain_limit = MAX_CHAIN_LENGTH

        self.committing_request: Request | None = None
        self.running_step: PlannedStep | None = None
        """The step whose hook is running."""
        self.is_effect_playing = False
        self.pending_shown: dict[SceneActivation, bool] = {}
        """The activations that are due an `on_shown`, each with whether it is on a layer."""
        self.paths_written_since_loss: set[object] | None = None
        """Not `None` once a scene has been dropped or reset, and its state lost."""
        ALL_TREES.add(self)

    def get_changes(self) -> dict[AsyncChange, StackNode]:
        """Return each running asynchronous change, with the stack whose request it serves."""
        return {node.change: node for node in self.busy_nodes if node.change is not None}


ALL_TREES: WeakSet[StackTree] = WeakSet()
"""For calls that take no stack, such as `write_file`, to find the scene code that is running."""


class StackNode:
    """The state of one stack: a main stack, a layer, a substack, or a stack passed to `own`."""

    __slots__ = (
        "_suspension_time",
        "are_updates_blocked",
        "blocks_input",
        "change",
        "children",
        "children_by_name",
        "context_baseline",
        "draw_receivers",
        "drawn_top",
        "entries",
        "exited_activations",
        "initial_context",
        "input_receivers",
        "loading_proxy",
        "loading_scene",
        "name",
        "observers",
        "options",
        "owner",
        "parent",
        "phase",
        "queue",
        "registry",
        "resumes_on_wake",
        "retained_activations",
        "running_time",
        "shutdown",
        "size",
        "stopped_requests",
        "transaction",
        "tree",
        "update_receivers",
        "validators",
        "was_top_overlay",
    )

    def __init__(
        self,
        tree: StackTree,
        entries: EntryList,
        registry: SceneRegistry,
        loading_scene: SceneSource | None,
    ) -> None:
        self.tree = tree
        self.entries = entries
        self.registry = registry
        self.loading_scene = loading_scene
        """A class until it is first needed."""
        self.validators: tuple[Callable[[Step], object], ...] = ()
        self.observers = ObserverSet()
        self.size: object = None
        self.running_time = 0.0
        """What `update` adds to, suspended or not, so that it need not test the phase."""
        self._suspension_time = 0.0
        self.initial_context: StateBackup | None = None
        """The context's state from before the first scene entered."""
        self.context_baseline: Baseline | None = None
        """Its objects at that time, if the game uses `save_attributes`."""

        self.phase = READY
        self.queue: deque[Request] = deque()
        self.change: AsyncChange | None = None
        self.transaction: Transaction | None = None
        self.shutdown: ShutdownRequest | None = None
        """The running shutdown, or the last one until another request is served."""
        self.resumes_on_wake = False

        self.parent: StackNode | None = None
        self.owner: SceneActivation | None = None
        """The activation that it belongs to; `None` for a layer."""
        self.name: str | None = None
        """`None` for a main stack, and for a stack passed to `own`."""
        self.options: Mapping[str, Any] | None = None
        """The keywords that it was created with; `None` while its owner may still give some."""
        self.children: dict[SceneActivation | None, dict[StackNode, None]] = {}
        """By owner, in order of creation."""
        self.children_by_name: dict[tuple[SceneActivation | None, str], StackNode] = {}
        self.exited_activations: list[SceneActivation] = []
        self.stopped_requests: list[Request] = []
        """The activations and the queue that it had when its owner began to exit."""
        self.retained_activations: list[SceneActivation] | None = None
        """Not `None` while the transaction that exits its owner may still be rolled back."""

        # The cached receivers of the frame calls. See receivers.py.
        self.loading_proxy: LoadingSceneProxy | None = None
        self.are_updates_blocked = False
        """Whether an effect keeps `update` from the scenes."""
        self.update_receivers: list[Receiver] | None = None
        self.input_receivers: list[Receiver] | None = None
        self.draw_receivers: list[Receiver] | None = None
        self.blocks_input = False
        self.drawn_top: SceneBase | type[SceneBase] = SceneBase
        """The top scene when `draw_receivers` was built. Never `None`, to spare `draw` a test."""
        self.was_top_overlay = False

    def advance_phase(self, event: str) -> None:
        time, self.phase = self.time, PHASE_TRANSITIONS.get((self.phase, event), self.phase)
        self.time = time

    @property
    def time(self) -> float:
        """The sum of the updates, except those while the stack was suspended."""
        return self._suspension_time if self.phase is SUSPENDED else self.running_time

    @time.setter
    def time(self, seconds: float) -> None:
        self.running_time = self._suspension_time = seconds

    @property
    def is_shutting_down(self) -> bool:
        return self.shutdown is not None and self.shutdown.result is None

    def get_running_unit(self) -> object:
        """Return what the stack runs now: its change, its lowest active activation, or `None`."""
        return self.change or next(reversed(self.entries.get_active()), None)

    def set_change(self, change: AsyncChange | None) -> None:
        """Begin an asynchronous change, or end it with `None`."""
        self.change = change
        self.loading_proxy = (
            None if change is None else LoadingSceneProxy(change, self._get_loading_scene)
        )
        self.invalidate_receivers()
        self.tree.busy_nodes[self] = None
        self.advance_phase("change ends" if change is None else "tasks start")

    def _get_loading_scene(self) -> SceneBase | None:
        if isinstance(self.loading_scene, type):
            self.loading_scene = self.registry.build_instance(self.loading_scene)
        if self.loading_scene is not None:
            set_attribute(self.loading_scene, "stack", self.registry.stack)
        return self.loading_scene

    def get_scope_state(self, activation: SceneActivation) -> ScopeState:
        return (
            ScopeState() if activation.scope is None else self.get_scope(activation).capture_state()
        )

    def get_scope(self, activation: SceneActivation) -> ResourceScope:
        """Return the scope of `activation`, which is on this stack, creating it on first use."""
        if not isinstance(activation.scope, ResourceScope):
            activation.scope = ResourceScope(activation, self.tree.tasks, self.invalidate_receivers)
        return activation.scope

    def invalidate_receivers(self) -> None:
        node: StackNode | None = self
        while node is not None:
            node.update_receivers = node.input_receivers = node.draw_receivers = None
            node.drawn_top, node = SceneBase, node.parent

    def increment_version(self) -> None:
        """Invalidate the plans and the receivers of this stack and of its ancestors."""
        node: StackNode | None = self
        while node is not None:
            node.entries.version += 1
            node = node.parent
        self.invalidate_receivers()

    # The tree

    def attach_child(
        self, child: StackNode, owner: SceneActivation | None, name: str | None
    ) -> None:
        ancestors = list(self.iter_ancestors())
        if child in ancestors:
            raise ValueError("own(): a stack cannot be attached to itself; use self.substack(name)")
        if child.parent is not None:
            raise ValueError("own(): that stack is attached already, and ends with its own owner")
        if len(ancestors) + child.get_height() > MAX_NESTING:
            raise ValueError(f"stacks nest at most {MAX_NESTING} deep; push scenes on one instead")
        child.parent, child.owner, child.name = self, owner, name
        self.children.setdefault(owner, {})[child] = None
        if name is not None:
            self.children_by_name[owner, name] = child
            child.size = self.size
        self.increment_version()

    def detach_from_parent(self) -> None:
        if (parent := self.parent) is not None:
            self.release_name()
            del parent.children[self.owner][self]
            if not parent.children[self.owner]:
                del parent.children[self.owner]
            self.parent = self.owner = None
            parent.increment_version()

    @property
    def holds_name(self) -> bool:
        """Whether `layer` or `substack` still returns it. Its `shutdown` ends that at once."""
        key = self.owner, self.name or ""
        return self.parent is not None and self.parent.children_by_name.get(key) is self

    def release_name(self) -> None:
        if self.parent is not None and self.holds_name:
            del self.parent.children_by_name[self.owner, self.name or ""]

    @property
    def root(self) -> StackNode:
        """The main stack of its tree."""
        return self if self.parent is None or self.name is None else self.parent.root

    @property
    def path(self) -> str:
        """Such as `Level/phases`; empty for the root."""
        if self.parent is None or self.name is None:
            return ""
        owner_id = "" if self.owner is None else self.owner.id
        return "/".join(filter(None, (self.parent.path, owner_id, self.name)))

    @property
    def is_in_layer(self) -> bool:
        return any(node.name and node.owner is None for node in self.iter_ancestors())

    @property
    def is_paused_by_owner(self) -> bool:
        if self.parent is None or self.name is None:
            return False
        if self.owner is None:
            return self.parent.is_paused_by_owner
        return self.owner.state is not ACTIVE

    def get_height(self) -> int:
        children = (child for owned in self.children.values() for child in owned)
        return max((child.get_height() + 1 for child in children), default=0)

    def get_children(self, owner: SceneActivation | None) -> list[StackNode]:
        return list(self.children.get(owner, ()))

    def get_named_children(self, owner: SceneActivation | None) -> list[StackNode]:
        """Return the substacks of `owner`, or the layers if it is `None`."""
        return [child for child in self.children.get(owner, ()) if child.name is not None]

    def iter_ancestors(self) -> Iterator[StackNode]:
        """Yield this stack, and then those that it is attached to."""
        node: StackNode | None = self
        while node is not None:
            yield node
            node = node.parent

    def iter_descendants(
        self, owners: Iterable[SceneActivation | None] | None = None
    ) -> Iterator[StackNode]:
        """Yield, children first, each stack that ends with `owners`; by default, every one."""
        for owner in list(self.children) if owners is None else owners:
            for child in self.children.get(owner, ()):
                yield from child.iter_descendants()
                yield child

    def find_blocking_change(self) -> AsyncChange | None:
        """Return an ancestor's change that stops this stack's owner, or that will end the stack."""
        child = self
        while (parent := child.parent) is not None:
            if (change := parent.change) is not None:
                stops_owner = child.owner is not None and parent.root is self.root
                if stops_owner or self in change.plan.ending_nodes:
                    return change
            child = parent
        return None
