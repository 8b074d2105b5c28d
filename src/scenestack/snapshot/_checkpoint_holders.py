"""Holders: widgets, threads, tasks and clean-up functions that refer to a scene's objects.

When a restore enters a scene again, `on_enter` builds a second set of objects, and the scene then
gets the originals back. A holder that `on_enter` set up would go on using the second set.
"""

import gc
import threading
from collections.abc import Sequence

from scenestack._core import ActivationState, TreeState, get_loaded_value
from scenestack._state.class_plans import get_class_plan
from scenestack._state.graph import GraphRecord
from scenestack._state.namespaces import get_transient_names
from scenestack._state.references import find_retained_ids, iter_referents
from scenestack._state.type_table import get_type_info
from scenestack.snapshot._checkpoint_handles import (
    Handles,
    Problem,
    defines_on_restore,
    find_lasting_ids,
    is_set_only_by_init,
)

_REMEDY = "pass it a method of the scene instead, or define on_restore on the scene"


class Holders:
    """The holders that exist when a checkpoint is created, from which a refusal is predicted."""

    def __init__(self, state: TreeState, record: GraphRecord) -> None:
        self._state = state
        self._record = record
        # A thread or a task drops its references when it ends, so they are copied now.
        self._thread_arguments = [
            (f"the thread {thread.name!r}", [thread, *gc.get_referents(vars(thread))])
            for thread in threading.enumerate()
            if thread is not state.root.tree.callbacks.thread
        ]
        self._task_variables = [
            (owner.activation, gc.get_referents(task.get_coro()))
            for task, owner in state.root.tree.tasks.get_scene_tasks().items()
        ]

    def find_problem(self, entering: Sequence[ActivationState], handles: Handles) -> Problem | None:
        """Return an object of the scenes `entering` that a holder refers to."""
        holders = {x: self._get_holders(x) for x in entering if not defines_on_restore(x)}
        record, scene_ids = self._record, {id(x.scene) for x in self._state.iter_activations()}
        starts = [x for group in holders.values() for _, objects in group for x in objects]
        held = iter_referents(starts, record.packages, lambda x: id(x) in scene_ids)
        if not any(value in record and _holds_game_state(value, record) for value in held):
            return None  # as for an engine's audio thread, which spares the searches below
        lasting_ids = find_lasting_ids(self._state, record, entering)
        lasting_ids.update(id(saved.scene) for saved in entering)
        for saved, scene_holders in holders.items():
            boundary_ids = lasting_ids | set(map(id, handles.get_replaceable(saved)))
            attributes = [
                (segment, value)
                for segment, value in record.get_edges(saved.scene)
                if not is_set_only_by_init(saved.scene, segment[1:])
            ]
            parts = (part for _, _, part in record.iter_references(attributes, boundary_ids))
            rebuilt_ids = {id(x) for x in parts if _holds_game_state(x, record)} - boundary_ids
            for description, objects in scene_holders:
                for value in iter_referents(
                    objects, record.packages, lambda x: id(x) in lasting_ids
                ):
                    if id(value) in rebuilt_ids:
                        return Problem(
                            record.find_path(value) or saved.activation.id,
                            f"is also held by {description}, which would get the one that a second "
                            f"on_enter makes; {_REMEDY}",
                        )
        return None

    def _get_holders(self, saved: ActivationState) -> list[tuple[str, Sequence[object]]]:
        holders: list[tuple[str, Sequence[object]]] = [*self._thread_arguments]
        for resource in saved.scope.resources:
            is_widget = resource.handle is not resource.value
            description = "a widget" if is_widget else "a resource from own"
            holders.append((description, [resource.source, resource.handle]))
        if saved.scope.transient_calls:
            holders.append(("a transient timer", saved.scope.transient_calls))
        holders += [
            ("a transient task", x)
            for owner, x in self._task_variables
            if owner is saved.activation
        ]
        return holders


class SecondObjects:
    """The objects that a second `on_enter` made, before the scenes get the originals back."""

    def __init__(self, entering: Sequence[ActivationState], original: GraphRecord) -> None:
        self._original = original
        self._objects: list[object] = []
        self._names: dict[int, str] = {}
        """By id, the attribute that leads to each of `_objects`."""
        for saved in entering:
            if not defines_on_restore(saved):
                self._add_scene(saved)

    def find_problem(self) -> Problem | None:
        """Return an object that something still holds. Call this once, after the restore."""
        retained_ids = find_retained_ids(self._objects, self._original.packages, self._original)
        for key, name in self._names.items():
            if key in retained_ids:
                return Problem(
                    name,
                    "was made again by on_enter, and something outside the game's objects, such as "
                    f"a library's list of callbacks, holds that second object; {_REMEDY}",
                )
        return None

    def _add_scene(self, saved: ActivationState) -> None:
        original, packages = self._original, self._original.packages
        attributes, transient_names = vars(saved.scene), get_transient_names(type(saved.scene))
        # These keep their fresh values, and so does what they lead to.
        scope = saved.capture_live_scope()
        assets = [get_loaded_value(asset.value) for asset in scope.assets]
        kept_ids = set(map(id, iter_referents(assets, packages, lambda x: x is saved.scene)))
        kept_ids.update(id(resource.handle) for resource in scope.resources)
        kept_ids.update(id(attributes.get(name)) for name in transient_names)

        def is_boundary(value: object) -> bool:
            if value in original or id(value) in kept_ids or id(value) in self._names:
                return True
            return get_class_plan(type(value), packages).has_unrecorded_state

        for name, attribute in attributes.items():
            for value in iter_referents([attribute], packages, is_boundary):
                is_game_object = get_class_plan(type(value), packages).is_game_class
                if is_game_object or (value is attribute and _holds_game_state(value, original)):
                    self._objects.append(value)
                    self._names[id(value)] = f"{saved.activation.id}.{name}"


def _holds_game_state(value: object, record: GraphRecord) -> bool:
    """Return whether `value` is an instance of a game's class, or a mutable container."""
    cls = type(value)
    if (plan := get_class_plan(cls, record.packages)).is_game_class:
        return not plan.is_constant
    return get_type_info(cls).is_mutable and get_type_info(cls).has_parts
