"""Checkpoints: the state of a stack and of the game's objects, in memory."""

import logging
from collections import deque
from collections.abc import Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any
from weakref import WeakSet

from scenestack._core import (
    Cause,
    CheckpointRequest,
    Phase,
    Result,
    SceneStack,
    StackNode,
    TreeState,
    create_refusal,
    get_full_name,
    submit_request,
)
from scenestack._state.adapters import Edge
from scenestack._state.contents import Contents
from scenestack._state.graph import GraphRecord
from scenestack._state.packages import GamePackages, get_game_packages
from scenestack._state.type_table import get_library_roots
from scenestack.snapshot._checkpoint_handles import Handles
from scenestack.snapshot._checkpoint_holders import Holders, SecondObjects
from scenestack.snapshot._format import SnapshotError
from scenestack.snapshot._operations import get_stack_root

_FRAME_ATTRIBUTES = {GeneratorType: "gi_frame", AsyncGeneratorType: "ag_frame"}

logger = logging.getLogger("scenestack")
_logged_classes: WeakSet[type] = WeakSet()


class Checkpoint:
    """A state of a running game, from `create_checkpoint`. It keeps the game's objects alive."""

    def __init__(self, root: StackNode) -> None:
        self._tree_state = state = TreeState(root)
        self._record = record = _record_objects(state)
        self._handles = Handles(state, record)
        self._holders = Holders(state, record)

    def __repr__(self) -> str:
        state = self._tree_state.nodes[self._tree_state.root]
        ids = ",".join(saved.activation.id for saved in state.activations)
        return f"<Checkpoint {ids or 'empty'} at {state.time:g} s>"


def create_checkpoint(stack: SceneStack[Any]) -> Checkpoint:
    """Record the stack and the game's objects in memory. The game needs no save code.

    Args:
        stack: The main stack.

    Returns:
        A checkpoint for `restore_checkpoint`.

    Raises:
        SnapshotError: A scene change is pending, the stack is suspended, a task that is not
            transient is running, or the game holds an unfinished generator.
        TypeError: A `transient_attributes` is not a collection of names.
        RuntimeError: The stack belongs to another thread.
    """
    root = get_stack_root("create_checkpoint", stack)
    if not root.tree.callbacks.is_owning_thread():
        raise RuntimeError("create_checkpoint() must be called on the stack's thread")
    _require_idle_stack(root)
    checkpoint = Checkpoint(root)
    _require_no_generator(get_record(checkpoint))
    _log_unrecorded_classes(get_record(checkpoint))
    return checkpoint


def restore_checkpoint(stack: SceneStack[Any], checkpoint: Checkpoint) -> Result:
    """Return the game to `checkpoint`, in place, as one request. It may be repeated.

    Args:
        stack: The stack that `checkpoint` was created from.
        checkpoint: The result of `create_checkpoint`.

    Returns:
        The request's result. If the restore could not be exact, it changes nothing: the reason is
        `inexact:<path>`, and `error` is a `SnapshotError` that names the remedy.

    Raises:
        TypeError: `checkpoint` is not a `Checkpoint`.
        ValueError: `checkpoint` is from another stack.
        SnapshotError: The restore was applied, but something outside the game's objects still uses
            an object that the second `on_enter` made.
    """
    root = get_stack_root("restore_checkpoint", stack)
    if not isinstance(checkpoint, Checkpoint):
        raise TypeError(
            "restore_checkpoint(): checkpoint must be a result of create_checkpoint, "
            f"got {type(checkpoint).__name__}"
        )
    request = _RestoreCheckpoint(checkpoint)
    if request.state.root is not root:
        raise ValueError("restore_checkpoint(): checkpoint was created from another stack")
    return submit_request(root, request)


def get_record(checkpoint: Checkpoint) -> GraphRecord:
    """Return the recorded objects of `checkpoint`, for the other packages of scenestack."""
    return checkpoint._record  # noqa: SLF001


def find_entering_scenes(checkpoint: Checkpoint) -> list[Any]:
    """Return the scenes that a restore of `checkpoint` would now have to enter again."""
    return [saved.scene for saved in checkpoint._tree_state.find_entering()]  # noqa: SLF001


def has_tasks_to_cancel(checkpoint: Checkpoint) -> bool:
    """Return whether a restore of `checkpoint` would now have to cancel a task, and wait for it."""
    return bool(checkpoint._tree_state.find_newer_tasks())  # noqa: SLF001


def find_restore_error(checkpoint: Checkpoint) -> BaseException | None:
    """Return the error with which a restore of `checkpoint` would now be refused as inexact."""
    request = _RestoreCheckpoint(checkpoint)
    request.entering = request.state.find_entering()
    refusal = request.find_refusal()
    del request.planner  # a reference cycle, which would keep `checkpoint` alive
    return None if refusal is None else refusal.error


class _RestoreCheckpoint(CheckpointRequest):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint._tree_state)  # noqa: SLF001
        self._record = get_record(checkpoint)
        self._handles, self._holders = checkpoint._handles, checkpoint._holders  # noqa: SLF001
        self._present: Checkpoint | None = None
        """The game before the restore, in case a scene fails to enter again."""
        self._variables: _CheckpointVariables | None = None
        self._second_objects: SecondObjects | None = None

    def find_refusal(self) -> Result | None:
        # A recovery or another restore may have run `on_enter` again already.
        activations = self.state.iter_activations()
        entered = [x for x in activations if x.attribute_ids is not x.activation.attribute_ids]
        entering, handles = [*dict.fromkeys((*self.entering, *entered))], self._handles
        problem = handles.find_problem(entering) or self._holders.find_problem(entering, handles)
        if problem is None:
            return None
        error = SnapshotError(f"cannot restore the checkpoint: {problem.path} {problem.text}")
        return create_refusal(Cause.INEXACT, problem.path, error=error)

    def before_changes(self) -> None:
        entering = set(self.entering)
        if entering:
            self._present = Checkpoint(self.state.root)
        self._variables = _CheckpointVariables(self.state, self._record.packages)
        self._handles.adopt_fresh(x for x in self.state.iter_activations() if x not in entering)

    def restore_objects(self, has_entered: bool) -> None:
        if has_entered and self.entering:
            self._present = None
            self._second_objects = SecondObjects(self.entering, self._record)
            self._handles.adopt_fresh(self.entering)
        self._restore_record(self._record)

    def _restore_record(self, record: GraphRecord) -> None:
        assert self._variables is not None
        try:
            record.restore()
        finally:
            self._variables.restore()

    def verify_objects(self) -> None:
        second_objects, self._second_objects, self._variables = self._second_objects, None, None
        if second_objects is None:
            return
        problem = second_objects.find_problem() or self._handles.find_closed(self.entering)
        if problem is not None:
            raise SnapshotError(
                f"the checkpoint was restored, but not exactly: {problem.path} {problem.text}"
            )

    def undo_changes(self) -> None:
        super().undo_changes()
        if self._present is not None:
            self._restore_record(get_record(self._present))

    def create_undo_request(self) -> CheckpointRequest | None:
        return None if self._present is None else _UndoRestore(self._present)


class _UndoRestore(_RestoreCheckpoint):
    """Returns to the moment before a restore that failed, once the main stack has recovered."""

    is_forced = True

    def create_undo_request(self) -> None:
        return None


def _require_idle_stack(root: StackNode) -> None:
    tree, prefix = root.tree, "cannot create a checkpoint"
    requests = [
        tree.committing_request,
        *(change.request for change in tree.get_changes()),
        *(request for node in tree.busy_nodes for request in node.queue),
    ]
    if (request := next(filter(None, requests), None)) is not None:
        raise SnapshotError(
            f"{prefix}: the request {request} is pending; call create_checkpoint once it has "
            "ended, as from on_shown or update"
        )
    if root.phase is Phase.SUSPENDED:
        raise SnapshotError(f"{prefix}: the stack is suspended; call wake first")
    names = sorted(
        f"{getattr(task.get_coro(), '__qualname__', task.get_name())} of {owner.activation.id}"
        for task, owner in tree.tasks.get_scene_tasks().items()
        if not owner.is_transient
    )
    if names:
        raise SnapshotError(
            f"{prefix}: the task {' and the task '.join(names)} is running, and a coroutine cannot "
            "be copied; wait for its end, or use create_task(..., transient=True)"
        )


def _record_objects(state: TreeState) -> GraphRecord:
    scene_classes = {type(saved.scene) for saved in state.iter_activations()}
    for node_state in state.nodes.values():
        scene_classes.update(node_state.session.instances)
    context_classes = {type(node_state.context) for node_state in state.nodes.values()}
    packages = get_game_packages(scene_classes, context_classes)
    roots = [*_iter_stack_roots(state), *packages.get_modules().items(), *get_library_roots()]
    variables = _CheckpointVariables(state, packages)
    variables.hide()
    try:
        return GraphRecord(roots, packages, variables.containers)
    finally:
        variables.rebind()


class _CheckpointVariables:
    """The globals, and attributes of scenes or contexts, that hold checkpoints.

    They are left out of a checkpoint. Otherwise a restore would unbind the variable that holds its
    own checkpoint, and each checkpoint would keep the earlier ones alive.
    """

    def __init__(self, state: TreeState, packages: GamePackages) -> None:
        owners = [*packages.get_modules().values(), *(x.scene for x in state.iter_activations())]
        for node_state in state.nodes.values():
            owners += (node_state.context, *node_state.session.instances.values())
        namespaces = (x if isinstance(x, dict) else getattr(x, "__dict__", None) for x in owners)
        self._bindings = [
            (namespace, name, value)
            for namespace in namespaces
            if isinstance(namespace, dict)
            for name, value in namespace.copy().items()
            if type(value) in _HOLDER_CLASSES and _holds_only_checkpoints(value)
        ]
        self.containers = [x for _, _, x in self._bindings if type(x) is not Checkpoint]
        self._contents = Contents(self.containers)

    def hide(self) -> None:
        """Bind `None` to each variable whose value is a checkpoint."""
        for namespace, name, value in self._bindings:
            if type(value) is Checkpoint:
                namespace[name] = None

    def rebind(self) -> None:
        for namespace, name, value in self._bindings:
            namespace[name] = value

    def restore(self) -> None:
        """Give each variable its value again, and each container its checkpoints."""
        self.rebind()
        self._contents.restore()


_HOLDER_CLASSES = frozenset({Checkpoint, list, deque, dict})


def _holds_only_checkpoints(value: Any) -> bool:
    """Return whether `value` is a checkpoint, or a container of checkpoints and `None`s."""
    if type(value) is Checkpoint:
        return True
    members = tuple(value.values() if type(value) is dict else value)  # a thread may change `value`
    items = (x for x in members if x is not None)
    return type(next(items, None)) is Checkpoint and all(type(x) is Checkpoint for x in items)


def _iter_stack_roots(state: TreeState) -> Iterator[Edge]:
    """Yield the game's objects that the stacks refer to. A path begins with the earliest name."""
    for saved in state.iter_activations():
        yield saved.activation.id, saved.scene
    for node_state in state.nodes.values():
        yield "context", node_state.context
        for scene in node_state.session.instances.values():
            yield type(scene).__name__, scene
    for saved in state.iter_activations():
        id = saved.activation.id
        for destination in (saved.activation.destination, *saved.history):
            if not isinstance(destination.source, type):
                yield destination.id, destination.source
            for name, value in destination.params.items():
                yield f"{destination.id}.<parameters>.{name}", value
        for _, callback, _, _ in saved.scope.timers.calls:
            yield f"{id}.<timer>", callback
        for answer_callback in saved.answer_callbacks:
            yield f"{id}.<answer>", answer_callback


def _require_no_generator(record: GraphRecord) -> None:
    for cls, attribute in _FRAME_ATTRIBUTES.items():
        for instance in record.instances.get(cls, ()):
            frame = getattr(instance, attribute)
            if frame and frame.f_globals.get("__name__") in record.packages:
                raise SnapshotError(
                    f"cannot create a checkpoint: {record.find_path(instance)} is the unfinished "
                    f"generator {instance.__qualname__}, which cannot be copied; keep its state in "
                    "attributes, or list the attribute in transient_attributes"
                )


def _log_unrecorded_classes(record: GraphRecord) -> None:
    for cls in record.unrecorded_classes:
        if cls not in _logged_classes and cls not in _FRAME_ATTRIBUTES:
            _logged_classes.add(cls)
            logger.warning(
                "%s is a %s, whose own state a checkpoint does not restore; if that is intended, "
                "list the attribute in transient_attributes",
                record.find_path(record.instances[cls][0]),
                get_full_name(cls),
            )
