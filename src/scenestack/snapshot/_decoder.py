"""Decoding the game's values from a snapshot: the parameters of scenes, and states."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from scenestack._core import Destination, SceneSource, bind_enter_arguments
from scenestack._state.graph_format import GraphError
from scenestack._state.renames import apply_renames, get_renames
from scenestack.snapshot._aliases import AliasResolver
from scenestack.snapshot._fields import check_fields, compute_field_checksum
from scenestack.snapshot._format import (
    SceneRecord,
    Snapshot,
    SnapshotError,
    StackRecord,
    StateRecord,
)
from scenestack.snapshot._hook_signatures import EnterHook, get_state_annotation, get_state_version
from scenestack.snapshot._json_codec import decode_json, encode_json_with_floats

if TYPE_CHECKING:
    from scenestack.snapshot._graph_loader import GraphLoader

type StateGetter = Callable[[], object]
"""Returns a decoded state, which may itself be `None`."""


class ValueDecoder:
    """Decodes all the values of one snapshot, so that a shared object is one object again."""

    def __init__(self, snapshot: Snapshot, graph: GraphLoader | None) -> None:
        self.graph = graph
        self._alias_resolver = AliasResolver({} if graph is None else graph.get_shared_objects())
        self._shared_params = snapshot.shared_params
        self._shared_arguments: dict[tuple[int, str], object] = {}
        """By index into `_shared_params` and annotation."""
        states = filter(None, (snapshot.context, *_iter_states(snapshot)))
        self._state_groups: set[object] = {alias[0] for state in states for alias in state.aliases}
        """The alias groups that have a member in a state."""
        self._owner_identities: set[int] = set()

    def decode_parameters(
        self, scene_id: str, source: SceneSource, record: SceneRecord
    ) -> Destination:
        """Return the destination that enters `source` with the arguments in `record`."""
        hook, arguments = EnterHook(source), {}
        try:
            renames = get_renames(source if isinstance(source, type) else type(source))
        except GraphError as error:
            raise SnapshotError(str(error)) from None
        names = {
            name: apply_renames(name, renames, hook.parameter_names)
            for name in (*record.params, *record.shared_params, *record.arguments)
        }
        for name in (*record.params, *record.shared_params):
            if (current_name := names[name]) is not None:
                annotation = hook.get_annotation(current_name)
                arguments[name] = self._decode_argument(record, name, annotation, scene_id)
        arguments = self._alias_resolver.resolve_aliases(arguments, record.aliases)

        def build_destination() -> Destination:
            graph_arguments = {} if self.graph is None else self.graph.decode_arguments(record)
            values = {y: z for x, z in (arguments | graph_arguments).items() if (y := names[x])}
            return _bind_arguments(scene_id, source, hook, values)

        destination = build_destination()
        if self.graph is not None and record.arguments:
            self.graph.add_destination(destination, build_destination)
        return destination

    def _decode_argument(
        self, record: SceneRecord, name: str, annotation: Any, scene_id: str
    ) -> Any:
        index = record.shared_params.get(name)
        if index is not None and index >= len(self._shared_params):
            raise SnapshotError(f"{scene_id}'s parameter {name} has no value in shared_params")
        if index is not None and (index, repr(annotation)) in self._shared_arguments:
            return self._shared_arguments[index, repr(annotation)]
        data = record.params[name] if index is None else self._shared_params[index]
        label = f"{scene_id}'s parameter {name}"
        value = _decode_value(data, annotation, label)
        if compute_field_checksum(annotation):
            hint = "keep the old field too, as parameters have no migrate_state"
            check_fields(data, value, label, hint)
        if index is not None:
            self._shared_arguments[index, repr(annotation)] = value
        return value

    def decode_state(
        self, owner: object, owner_name: str, record: StateRecord | None
    ) -> StateGetter | None:
        """Migrate and decode the state of a scene, a scene class or a context, if it has one."""
        if record is None:
            return None
        self._owner_identities.add(id(owner))
        annotation, label = get_state_annotation(owner, owner_name), f"{owner_name}'s state"
        data = _migrate_state(owner, owner_name, record)
        hint = f"raise {owner_name}.state_version, and convert the old state in migrate_state"
        value = _decode_value(data, annotation, label, f"; if it has changed, {hint}")
        checksum = compute_field_checksum(annotation)
        if checksum and (checksum != record.shape or checksum < 0 or data is not record.value):
            check_fields(data, value, label, hint)
        value = self._alias_resolver.resolve_aliases(value, record.aliases)
        return lambda: value

    def has_decoded_state(self, owner: object) -> bool:
        """Return whether `decode_state` has decoded a state for `owner`."""
        return id(owner) in self._owner_identities

    def find_shared_state(self, record: SceneRecord) -> Callable[[], list[object]] | None:
        """Return a getter of the shared objects in `record` that are part of a state, if any."""
        aliases = (*record.aliases, *(record.state.aliases if record.state else ()))
        groups = self._state_groups.intersection(alias[0] for alias in aliases)
        return partial(self._alias_resolver.get_members, groups) if groups else None


def _bind_arguments(
    scene_id: str, source: SceneSource, hook: EnterHook, arguments: dict[str, Any]
) -> Destination:
    try:
        args, kwargs = hook.split_arguments(arguments)
        bound_arguments = bind_enter_arguments("load", scene_id, source, args, kwargs)
    except TypeError as error:
        raise SnapshotError(
            f"the saved parameters do not match the hook: {error}; if one was renamed or removed, "
            "list it in renamed_attributes"
        ) from None
    return Destination(scene_id, source, args, kwargs, bound_arguments)


def _iter_states(stack: Snapshot | StackRecord) -> Iterator[StateRecord | None]:
    for record in (*stack.entries, *stack.kept):
        yield record.state
        for substack in record.substacks.values():
            yield from _iter_states(substack)


def _migrate_state(owner: Any, owner_name: str, record: StateRecord) -> Raw | bytes:
    """Return the JSON of the state, converted to the current `state_version` of `owner`."""
    version = get_state_version(owner, owner_name)
    if record.version == version:
        return record.value
    prefix = f"{owner_name}'s state has version {record.version}"
    if record.version > version:
        raise SnapshotError(f"{prefix}, and this program reads up to {version}")
    try:
        state = decode_json(record.value, Any)
        return encode_json_with_floats(owner.migrate_state(state, record.version))
    except Exception as error:
        raise SnapshotError(
            f"{prefix}, and the class method {owner_name}.migrate_state(state, version) did not "
            f"convert it to {version}: {error!r}"
        ) from error


def _decode_value(data: Raw | bytes, annotation: Any, label: str, hint: str = "") -> Any:
    try:
        return decode_json(data, annotation)
    except msgspec.DecodeError as error:
        raise SnapshotError(f"{label} does not match its annotation: {error}{hint}") from None
