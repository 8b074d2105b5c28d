"""Encoding the game's values for a snapshot: the parameters of scenes, and states."""

__lazy_modules__ = ["scenestack.snapshot._graph_writer"]

from collections.abc import Callable
from typing import Any

from msgspec import Raw

from scenestack._core import Destination, StackNode, may_save_attributes
from scenestack._state.backup import saves_attributes
from scenestack.snapshot._aliases import record_aliases
from scenestack.snapshot._fields import compute_field_checksum
from scenestack.snapshot._format import Alias, SceneRecord, Snapshot, StateRecord
from scenestack.snapshot._graph_sources import GraphSources
from scenestack.snapshot._graph_writer import create_graph_writer
from scenestack.snapshot._hook_signatures import EnterHook, get_state_annotation, get_state_version
from scenestack.snapshot._round_trip import encode_verified

_MIN_SHARED_BYTES = 4096
"""An argument is stored once if its copies would take this much."""


class ValueEncoder:
    """Encodes all the values of one snapshot, so that it can find the objects that they share."""

    def __init__(self, graph_sources: GraphSources) -> None:
        self.graph_sources = graph_sources
        self._params: dict[tuple[int, str], tuple[Raw, list[tuple[SceneRecord, str]]]] = {}
        """By the id of an argument and its annotation: its JSON, and the records that have it."""
        self._arguments: list[object] = []
        """Keeps the ids in `_params` valid."""
        self._roots: list[tuple[object, list[Alias]]] = []
        """Each encoded value, with its record's list of aliases."""

    def encode_parameters(
        self, destination: Destination, record: SceneRecord, is_optional: bool
    ) -> None:
        """Store the arguments of `destination` in `record`, or leave them to the object graph."""
        if not destination.args and not destination.kwargs:
            return
        assert destination.source is not None
        hook = EnterHook(destination.source)
        arguments = hook.name_arguments(destination.args, destination.kwargs)
        if saves_attributes(destination.source):
            key = id(destination) if is_optional else None
            self.graph_sources.arguments.append((arguments, record, key))
            return
        keys = {}
        for name, value in arguments.items():
            annotation = hook.get_annotation(name)
            keys[name] = id(value), repr(annotation)
            if keys[name] not in self._params:
                label = f"{destination.id}'s parameter {name}"
                location = f"{name} in {destination.id}.{hook.function.__name__}"
                self._params[keys[name]] = encode_verified(value, annotation, label, location), []
                self._arguments.append(value)
        for name, params_key in keys.items():
            record.params[name], users = self._params[params_key]
            users.append((record, name))
        self._roots.append((arguments, record.aliases))

    def encode_state(
        self, owner: Any, owner_name: str, get_state: Callable[[], object] | None = None
    ) -> StateRecord | None:
        """Return the state of a scene or a context, if any. `get_state` replaces `save_state`."""
        if not hasattr(owner, "save_state"):
            return None
        annotation = get_state_annotation(owner, owner_name)
        value = (get_state or owner.save_state)()
        data = encode_verified(
            value, annotation, f"{owner_name}'s state", f"the parameter of {owner_name}.load_state"
        )
        version = get_state_version(owner, owner_name)
        record = StateRecord(version, data, compute_field_checksum(annotation))
        self._roots.append((value, record.aliases))
        return record

    def finish_snapshot(self, root: StackNode, snapshot: Snapshot) -> None:
        """Add the object graph and the aliases of shared objects. Call it after the last value."""
        for data, users in self._params.values():
            if len(data) * (len(users) - 1) >= _MIN_SHARED_BYTES and len(data) > 100:
                for record, name in users:
                    del record.params[name]
                    record.shared_params[name] = len(snapshot.shared_params)
                snapshot.shared_params.append(data)
        sources = self.graph_sources
        may_have_graph = may_save_attributes(root.registry.stack.context) or sources.has_roots()
        writer = create_graph_writer(root, sources) if may_have_graph else None
        graph_ids = writer.get_object_ids() if writer and self._roots else set()
        shared_objects, state_ids = record_aliases(self._roots, graph_ids)
        if writer is not None:
            snapshot.objects = writer.write_records(shared_objects, state_ids)
        for records, record in sources.spare_records:
            if writer is not None and writer.refers_to_scene(record):
                records.append(record)
