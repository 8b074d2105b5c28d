"""Scenes with `save_attributes`: noting what their entering makes, and backing them up.

The core imports this module only once the game has such a scene.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from inspect import isawaitable
from typing import Any

from scenestack._core.asynchronous.event_loop import cancel_future
from scenestack._core.asynchronous.resources import (
    ScopeState,
    SharedAsset,
    get_loaded_value,
)
from scenestack._core.entries import SceneActivation
from scenestack._core.hierarchy import StackNode
from scenestack._core.hooks import FRESH_OBJECTS_ATTRIBUTE, set_attribute
from scenestack._core.observers import link_answer
from scenestack._core.requests import RestoreRequest
from scenestack._core.results import Promise, add_then_callback
from scenestack._state.adapters import MISSING
from scenestack._state.baseline import Baseline, module_baseline
from scenestack._state.constants import CONTEXT_ROOT
from scenestack._state.fresh_objects import FreshObjects, NamedObjects, create_scene_index
from scenestack._state.graph_format import Path
from scenestack._state.packages import GamePackages, get_game_packages
from scenestack._state.paths import DataRecord


def get_packages(node: StackNode, scene_classes: Iterable[type]) -> GamePackages:
    """Return the packages of the game on the stack `node`, which has scenes of `scene_classes`."""
    registry = node.root.registry
    family = [] if registry.family is None else [registry.family]
    return get_game_packages({*scene_classes, *family}, [type(registry.stack.context)])


def take_baselines(node: StackNode, packages: GamePackages, is_late: bool = False) -> Baseline:
    """Record the modules and the context unless that has been done, and return the context's.

    With `is_late`, play may have changed what has not been recorded yet.
    """
    module_baseline.update(packages, is_late)
    root = node.root
    context, baseline = root.registry.stack.context, root.context_baseline
    if baseline is None or baseline.roots[CONTEXT_ROOT] is not context:
        baseline = root.context_baseline = Baseline()
        baseline.add_roots({CONTEXT_ROOT: context}, packages)
    return baseline


def begin_entering(node: StackNode, activation: SceneActivation) -> FreshObjects:
    """Call this before the `on_enter` of a scene with `save_attributes`."""
    scene, destination = activation.scene, activation.destination
    packages = get_packages(node, [type(scene)])
    take_baselines(node, packages)
    older_values = [node.registry.stack.context, *destination.params.values()]
    previous: FreshObjects | None = getattr(scene, FRESH_OBJECTS_ATTRIBUTE, None)
    if previous is None and _is_constructed_by_load(activation):
        previous = note_constructed_handles(node, scene)
    fresh = FreshObjects(scene, packages, [*older_values, scene])
    if previous is not None:
        fresh.constructed = previous if previous.is_from_constructor else previous.constructed
    set_attribute(scene, FRESH_OBJECTS_ATTRIBUTE, fresh)
    # A restore enters an activation again, and may put back the objects of its first entering.
    activation.fresh_objects = [*activation.fresh_objects[:1], fresh]
    return fresh


def note_constructed_handles(node: StackNode, scene: Any) -> FreshObjects:
    """Note the handles that `scene` has before it first enters. A load makes those again too."""
    fresh = FreshObjects(scene, get_packages(node, [type(scene)]), [node.registry.stack.context])
    fresh.record_objects({}, [], [], ())
    fresh.is_from_constructor = True
    fresh.finish()
    set_attribute(scene, FRESH_OBJECTS_ATTRIBUTE, fresh)
    return fresh


def record_fresh_objects(node: StackNode, activation: SceneActivation) -> None:
    """Call this after `on_enter`, or for a save that `on_enter` makes."""
    packages = get_packages(node, [type(activation.scene)])
    state = node.get_scope_state(activation)
    activation.fresh_objects[-1].record_objects(
        _get_resource_roots(state),
        [_get_share_baseline(x, packages) for x in state.assets if not isawaitable(x.value)],
        [_get_share_baseline(x, packages) for x in state.assets if isawaitable(x.value)],
        [x.widget_package for x in state.resources if x.widget_package],
    )


class FreshObjectFinder:
    """Finds, in a scene that has just entered again, the objects at the paths of its old ones."""

    def __init__(self, node: StackNode, scene: object, activation: SceneActivation | None) -> None:
        state = ScopeState() if activation is None else node.get_scope_state(activation)
        packages = get_packages(node, [type(scene)])
        shares = [_get_share_baseline(asset, packages) for asset in state.assets]
        self._indexes = [
            create_scene_index(scene, _get_resource_roots(state), packages),
            *(baseline.index for baseline in shares),
        ]

    def find_object(self, path: Path) -> object:
        """Return the object at `path`, or `MISSING`."""
        found = (index.resolve_path(path) for index in self._indexes)
        return next((value for value in found if value is not MISSING), MISSING)


def get_finished_task_names(node: StackNode, activation: SceneActivation) -> list[str]:
    """Return the name of each task that entering started, and that has ended."""
    if activation.scope is None:
        return []
    names = Counter(node.get_scope(activation).entry_task_names)
    names.subtract(name for name, _ in _iter_entry_tasks(node, activation))
    return sorted(names.elements())


def cancel_entry_tasks(node: StackNode, activation: SceneActivation, names: Iterable[str]) -> None:
    """Cancel one task that entering has started for each of `names`."""
    counts = Counter(names)
    for name, task in [*_iter_entry_tasks(node, activation)]:
        if counts[name] > 0:
            counts[name] -= 1
            cancel_future(task)


def restore_answer(
    node: StackNode,
    activation: SceneActivation,
    caller: SceneActivation | None,
    reply: Promise[Any],
    callbacks: Iterable[Callable[[Any], object]],
) -> None:
    """Make `callbacks` wait for the value of `activation`, which `caller` has asked for."""
    request = RestoreRequest("ask", ())
    request.caller, request.answer = caller, reply
    for callback in callbacks:
        add_then_callback(reply, callback)
    link_answer(node, request, activation)


class AttributeBackup:
    """The objects, timers and ended tasks of a scene, from before its exit code runs."""

    def __init__(self, node: StackNode, activation: SceneActivation) -> None:
        self._node = node
        self._activation = activation
        scene, self._scope_state = activation.scene, node.get_scope_state(activation)
        self._finished_task_names = get_finished_task_names(node, activation)
        callbacks = [callback for _, callback, _, _ in self._scope_state.timers.calls]
        roots = [("", value) for value in (scene, *callbacks)]
        self._record = DataRecord(roots, get_packages(node, [type(scene)]))
        self._handles: NamedObjects = {}
        for fresh in activation.fresh_objects:
            self._handles |= fresh.handles
        for fresh in activation.fresh_objects:
            for baseline in fresh.shares:
                self._handles |= {id(x): (x, (name,)) for name, x in baseline.roots.items()}

    def before_enter(self) -> None:
        pass

    def after_enter(self) -> None:
        node, activation = self._node, self._activation
        finder = FreshObjectFinder(node, activation.scene, activation)
        pairs = [(old, finder.find_object(path)) for old, path in self._handles.values()]
        self._record.replace_references(x for x in pairs if type(x[0]) is type(x[1]))
        self._record.restore()
        if activation.scope is not None or self._scope_state.timers.calls:
            node.get_scope(activation).restore_timers(self._scope_state)
        cancel_entry_tasks(node, activation, self._finished_task_names)

    def finish(self) -> None:
        self._record.restore()


def _is_constructed_by_load(activation: SceneActivation) -> bool:
    code = getattr(type(activation.scene).__init__, "__code__", None)
    return isinstance(activation.destination.source, type) or not code or code.co_argcount == 1


def _get_resource_roots(state: ScopeState) -> dict[str, object]:
    resources = (x for x in state.resources if x.is_from_entering)
    return {f"<resource {index}>": x.handle for index, x in enumerate(resources)}


def _get_share_baseline(asset: SharedAsset, packages: GamePackages) -> Baseline:
    """Return the state that `asset` had when a scene with `save_attributes` first got it."""
    value = get_loaded_value(asset.value)
    if asset.baseline is None or next(iter(asset.baseline.roots.values())) is not value:
        load, args = asset.key
        # A default `repr` holds an address, which differs between processes.
        texts = (type(x).__name__ if " at 0x" in repr(x) else repr(x) for x in args)
        name = f"<share {getattr(load, '__qualname__', type(load).__name__)}({', '.join(texts)})>"
        asset.baseline = Baseline()
        asset.baseline.add_roots({name: value}, packages)
    return asset.baseline


def _iter_entry_tasks(node: StackNode, activation: SceneActivation) -> Iterator[tuple[str, Any]]:
    for task, owner in node.tree.tasks.get_scene_tasks().items():
        if owner.activation is activation and owner.is_from_entering and not task.cancelling():
            yield owner.name, task
