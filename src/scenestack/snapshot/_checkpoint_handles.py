"""Handles in a checkpoint: files, connections, threads, widgets, and what `own` and `share` gave.

A handle ends with its scene. When that scene enters again, each reference to the old handle is
replaced by the fresh one. A restore that would bring back a handle with no replacement is refused.
"""

import asyncio
import dis
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from scenestack._core import (
    ActivationState,
    OwnedResource,
    Timer,
    TreeState,
    get_loaded_value,
    is_pending_transient,
    overrides_hook,
)
from scenestack._state.class_plans import get_class_plan
from scenestack._state.graph import GraphRecord
from scenestack._state.handles import is_handle_class


class Problem(NamedTuple):
    """Why a restore is not exact. The message is `path`, followed by `text`."""

    path: str
    text: str


class Handles:
    """The handles among the objects in `record`, which are open when this is created."""

    def __init__(self, state: TreeState, record: GraphRecord) -> None:
        self._state = state
        self._record = record
        resources = (x for saved in state.iter_activations() for x in saved.scope.resources)
        self._widget_packages = [x.widget_package for x in resources if x.widget_package]
        self._open_handles = {
            id(instance): instance
            for cls, instances in record.instances.items()
            if self._is_handle_class(cls)
            for instance in instances
            if _is_open(instance) is not False
        }

    def find_problem(self, entering: Sequence[ActivationState]) -> Problem | None:
        """Return what prevents a restore in which the activations `entering` enter again."""
        for saved in self._state.iter_activations():
            if saved.scope.resources and not defines_on_restore(saved):
                live_resources = [] if saved in entering else saved.capture_live_scope().resources
                for index, resource in enumerate(saved.scope.resources):
                    is_live = index < len(live_resources) and live_resources[index] is resource
                    if not (is_live or resource.is_from_entering):
                        return self._describe_released(saved, resource)
        checked = [saved for saved in entering if not defines_on_restore(saved)]
        return self._find_unreplaced(checked, entering, will_be_replaced=True)

    def find_closed(self, entering: Sequence[ActivationState]) -> Problem | None:
        """Return a handle that has been put back although it is closed. Call this last."""
        checked = [saved for saved in entering if not defines_on_restore(saved)]
        return self._find_unreplaced(checked, entering, will_be_replaced=False)

    def adopt_fresh(self, activations: Iterable[ActivationState]) -> None:
        """Make the record refer to the current handles of `activations`."""
        pairs: list[tuple[object, object]] = []
        for saved in activations:
            activation, scope = saved.activation, saved.scope
            if scope.assets:
                pairs += self._share_again(saved)
            if saved.attribute_ids is activation.attribute_ids:  # it has not entered since
                continue
            live_resources = saved.capture_live_scope().resources
            for old, fresh in zip(scope.resources, live_resources, strict=False):
                if old.is_from_entering and fresh.is_from_entering:
                    pairs.append((old.handle, fresh.handle))
            for name, handle in self._get_attribute_handles(saved).items():
                if type(fresh_handle := vars(saved.scene).get(name)) is type(handle):
                    pairs.append((handle, fresh_handle))
            kept = [x for x in live_resources if x.is_from_entering]
            kept += [x for x in scope.resources if not x.is_from_entering]
            saved.scope = saved.scope._replace(resources=kept)
            saved.attribute_ids = activation.attribute_ids
        self._record.replace_references(pairs)
        for old_handle, new_handle in pairs:
            old_members = [self._open_handles.pop(id(x), None) for x in _get_members(old_handle)]
            if any(member is not None for member in old_members):
                self._open_handles.update((id(x), x) for x in _get_members(new_handle))

    def get_replaceable(self, saved: ActivationState) -> list[object]:
        """Return the closable handles of `saved` that entering its scene again will replace."""
        scope = saved.scope
        return [
            *(resource.handle for resource in scope.resources if resource.is_from_entering),
            *(get_loaded_value(asset.value) for asset in scope.assets if asset.is_closable),
            *self._get_attribute_handles(saved).values(),
        ]

    def _share_again(self, saved: ActivationState) -> list[tuple[object, object]]:
        scope, assets = saved.node.get_scope(saved.activation), saved.node.tree.shared_assets
        pairs: list[tuple[object, object]] = []
        for asset in saved.scope.assets:
            value = scope.share_asset(assets, *asset.key)
            pairs.append((asset.value, value))
            if (loaded := get_loaded_value(value)) is not value:
                pairs.append((get_loaded_value(asset.value), loaded))
        if any(old is not new for old, new in pairs):
            saved.scope = saved.scope._replace(assets=saved.capture_live_scope().assets)
        return pairs

    def _get_attribute_handles(self, saved: ActivationState) -> dict[str, object]:
        """Return the handles, and containers of handles, that entering put in attributes."""
        if not self._open_handles:
            return {}
        return {
            segment[1:]: value
            for segment, value in self._record.get_edges(saved.scene)
            if saved.attribute_ids.get(segment[1:]) == id(value)
            and (members := _get_members(value))
            and all(id(member) in self._open_handles for member in members)
            and not is_set_only_by_init(saved.scene, segment[1:])
        }

    def _find_unreplaced(
        self,
        checked: Sequence[ActivationState],
        entering: Sequence[ActivationState],
        will_be_replaced: bool,
    ) -> Problem | None:
        if not checked:
            return None
        replaced_ids = {id(x) for saved in entering for x in self.get_replaceable(saved)}
        closed_ids = {key for key, x in self._open_handles.items() if _is_open(x) is False}
        if will_be_replaced:
            closed_ids |= self._find_probably_closed(checked, replaced_ids)
        if not (closed_ids or (replaced_ids and will_be_replaced)):
            return None
        boundary_ids = replaced_ids | {id(x.scene) for x in entering if x not in checked}
        for holder, _, part in self._record.iter_references(None, boundary_ids):
            if will_be_replaced and id(part) in replaced_ids:
                if holder is not None and not self._can_replace_parts(holder):
                    return self._describe_closed(holder, f"refers to a {type(part).__name__}")
            elif id(part) in closed_ids:
                return self._describe_closed(part, f"is a {type(part).__name__}")
        return None

    def _find_probably_closed(
        self, checked: Sequence[ActivationState], replaced_ids: set[int]
    ) -> set[int]:
        """Return the ids of handles of `checked` that cannot be asked whether they are open."""
        unknown_ids = {key for key, x in self._open_handles.items() if _is_open(x) is None}
        scenes = [
            ("", saved.scene)
            for saved in checked
            if saved.scope.resources or overrides_hook(saved.scene, "on_exit")
        ]
        if not (unknown_ids - replaced_ids and scenes):
            return set()
        boundary_ids = replaced_ids | find_lasting_ids(self._state, self._record, checked)
        parts = (part for _, _, part in self._record.iter_references(scenes, boundary_ids))
        return unknown_ids.intersection(map(id, parts)) - boundary_ids

    def _can_replace_parts(self, holder: object) -> bool:
        if isinstance(holder, list | deque | dict | CellType | ModuleType | type):
            return True
        return get_class_plan(type(holder), self._record.packages).layout is not None

    def _is_handle_class(self, cls: type) -> bool:
        return cls is Timer or is_handle_class(cls, self._record.packages, self._widget_packages)

    def _describe_closed(self, value: object, description: str) -> Problem:
        return Problem(
            self._record.find_path(value) or type(value).__name__,
            f"{description} that has ended since the checkpoint, and that on_enter does not "
            "replace; create it in on_enter as an attribute of the scene, list the attribute in "
            "transient_attributes, or define on_restore on the scene",
        )

    def _describe_released(self, saved: ActivationState, resource: OwnedResource) -> Problem:
        handle = resource.handle
        name = getattr(handle, "__qualname__", type(handle).__name__)
        return Problem(
            self._record.find_path(handle) or f"{saved.activation.id}.own({name})",
            "was acquired after on_enter, and has been released since the checkpoint; acquire it "
            "in on_enter, or define on_restore on the scene",
        )


def defines_on_restore(saved: ActivationState) -> bool:
    return overrides_hook(saved.scene, "on_restore")


def find_lasting_ids(
    state: TreeState, record: GraphRecord, entering: Sequence[ActivationState]
) -> set[int]:
    """Return the ids of the recorded objects that the `on_enter` of `entering` does not make.

    They are the code, the values of globals, the other scenes, and what the context, parameters
    and shared assets lead to.
    """
    code = [
        x for cls, xs in record.instances.items() if issubclass(cls, type | ModuleType) for x in xs
    ]
    scenes = [saved.scene for saved in state.iter_activations()]
    scenes += [x for node in state.nodes.values() for x in node.session.instances.values()]
    starts = [node_state.context for node_state in state.nodes.values()]
    for saved in state.iter_activations():
        starts += saved.activation.destination.params.values()
        starts += (get_loaded_value(asset.value) for asset in saved.scope.assets)
    boundary_ids = set(map(id, (*code, *scenes)))
    references = record.iter_references([("", start) for start in starts], boundary_ids)
    lasting_ids = boundary_ids | {id(part) for _, _, part in references}
    lasting_ids.update(id(part) for owner in code for _, part in record.get_edges(owner))
    return lasting_ids - {id(saved.scene) for saved in entering}


def is_set_only_by_init(scene: object, name: str) -> bool:
    """Return whether `__init__` is the only method of `scene` that assigns the attribute `name`."""
    method_names = {
        method_name
        for base in type(scene).__mro__
        for method_name, method in vars(base).items()
        if isinstance(method, FunctionType) and name in _find_stored_names(method.__code__)
    }
    return method_names == {"__init__"}


@lru_cache(maxsize=1024)
def _find_stored_names(code: CodeType) -> frozenset[str]:
    return frozenset(x.argval for x in dis.get_instructions(code) if x.opname == "STORE_ATTR")


def _get_members(value: object) -> Sequence[object]:
    """Return the items of a plain container, or else `value` alone."""
    if type(value) is dict:
        return list(value.values())
    return value if type(value) in (list, tuple) else [value]  # type: ignore[return-value]


def _is_open(handle: Any) -> bool | None:
    """Return whether `handle` is still usable, or `None` if its class gives no way to tell."""
    if isinstance(handle, Timer):
        return is_pending_transient(handle)  # the other timers are restored
    if isinstance(handle, asyncio.Future):
        return not handle.done() and not getattr(handle, "cancelling", int)()
    if isinstance(handle, threading.Thread):
        return handle.ident is None or handle.is_alive()
    cls = type(handle)
    with suppress(Exception):  # a closed object may raise anything
        if hasattr(cls, "closed"):
            return not handle.closed
        if hasattr(cls, "getsockname"):
            return bool(handle.fileno() != -1)
        if hasattr(cls, "total_changes"):  # sqlite3
            return bool(handle.total_changes >= 0)
        return None
    return False
