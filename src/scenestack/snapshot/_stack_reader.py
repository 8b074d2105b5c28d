"""Turning a `StackRecord` into the activations that a load enters."""

import logging
from collections import Counter
from functools import partial
from typing import Any

from scenestack._core import (
    MAX_DEPTH,
    Destination,
    RestoreRequest,
    Scene,
    SceneActivation,
    SessionReset,
    SessionState,
    StackEntry,
    StackNode,
    SubstackRestorer,
    format_numbered_id,
    get_node,
)
from scenestack.snapshot._decoder import ValueDecoder
from scenestack.snapshot._format import SceneRecord, SnapshotError, StackRecord
from scenestack.snapshot._kept_scenes import KeptSceneLoader
from scenestack.snapshot._scene_resolver import SceneResolver, UnknownSceneError, find_family

logger = logging.getLogger("scenestack")


class StackReader:
    """Reads the record of the stack `node`. Each substack has a reader of its own."""

    def __init__(
        self, node: StackNode, record: StackRecord, resolver: SceneResolver, decoder: ValueDecoder
    ) -> None:
        self.substack_restorers: dict[SceneActivation, list[SubstackRestorer]] = {}
        self.session = SessionState(
            {resolver.get_current_id(key): count for key, count in record.enter_counts.items()}
        )
        self.has_skipped_scenes = False
        self._node = node
        self._record = record
        self._resolver = resolver
        self._decoder = decoder
        self._kept_scenes = KeptSceneLoader(node, self.session, decoder)

    def read_activations(self, fallback: object = None) -> list[SceneActivation]:
        """Return the activations to enter. With a `fallback`, an unknown scene is no error."""
        kept_records, activations = self._record.kept, None
        try:
            activations = self._read_entries(self._record.entries)
        except UnknownSceneError:
            if fallback is None:
                raise
            kept_records = [*self._record.entries, *kept_records]  # known scenes keep their states
        for record in kept_records:
            try:
                scene_id, source = self._resolver.resolve_scene(record)
            except UnknownSceneError as error:
                if fallback is None:
                    raise
                logger.warning("a part of the save is left out: %s", error)
                self.has_skipped_scenes = True
            else:
                self._kept_scenes.add_scene(scene_id, source, record)
        return [self._create_fallback(fallback)] if activations is None else activations

    def restore_kept_scenes(self) -> None:
        """Register the snapshot's classes with the stack, and load the kept scenes' states."""
        for source in self._resolver.get_resolved_sources():
            self._node.registry.register_class(source)
        self._kept_scenes.load_states()

    def _create_fallback(self, fallback: object) -> SceneActivation:
        self.has_skipped_scenes = True
        destination = self._node.registry.resolve_destination("load", fallback, (), {})
        if destination.source is None:
            raise SnapshotError(f"fallback={destination.id!r} is not a scene that the stack knows")
        entry = StackEntry(self._node.entries.history_limit)
        activation = SceneActivation(destination, destination.id, entry)
        record, activation.get_saved_state = self._kept_scenes.pop_scene(activation.id)
        if self._decoder.graph is not None:
            self._decoder.graph.add_activation(self._node, activation, record)
        return activation

    def _read_entries(self, records: list[SceneRecord]) -> list[SceneActivation]:
        """Return an activation for each record. Those above the last state are optional."""
        if len(records) > MAX_DEPTH:
            raise SnapshotError(f"the snapshot has more than {MAX_DEPTH:,} stack entries")
        required_count = max(
            (index for index, record in enumerate(records, 1) if record.contains_state()),
            default=1 if self._node.name is None else 0,
        )
        activations: list[SceneActivation] = []
        copy_counts: Counter[str] = Counter()
        used_instance_ids: set[str] = set()
        for index, record in enumerate(records):
            destination = self._read_destination(record, is_optional=index >= required_count)
            if destination is None:
                continue
            scene_id, source = destination.id, destination.source
            assert source is not None
            if copy_counts[scene_id] and not source.stackable:
                raise SnapshotError(f"the snapshot has {scene_id} twice, and that is not stackable")
            if not isinstance(source, type):
                if scene_id in used_instance_ids:  # an instance can be in only one entry
                    destination = destination._replace(source=type(source))
                used_instance_ids.add(scene_id)
            copy_counts[scene_id] += 1
            activation_id = format_numbered_id(scene_id, copy_counts[scene_id])
            activations.append(self._create_activation(record, destination, activation_id))
        if len({activation.id for activation in activations}) < len(activations):
            raise SnapshotError("two stack entries in the snapshot have the same id")
        return activations

    def _create_activation(
        self, record: SceneRecord, destination: Destination, activation_id: str
    ) -> SceneActivation:
        entry = StackEntry(self._node.entries.history_limit)
        history = (self._read_destination(item, is_optional=True) for item in record.history)
        entry.history.extend(filter(None, history))
        self._kept_scenes.add_history(list(entry.history))
        activation = SceneActivation(destination, activation_id, entry)
        activation.enter_count = record.enter_count or 1
        activation.get_saved_state = self._decoder.decode_state(
            destination.source, destination.id, record.state
        )
        activation.saved_timer_delays = record.timers
        if self._decoder.graph is not None:
            self._decoder.graph.add_activation(self._node, activation, record)
        if (get_shared_state := self._decoder.find_shared_state(record)) is not None:
            activation.get_shared_state = get_shared_state
        if record.substacks:
            self.substack_restorers[activation] = [
                partial(self._restore_substack, activation, name, substack)
                for name, substack in record.substacks.items()
            ]
        return activation

    def _read_destination(self, record: SceneRecord, is_optional: bool) -> Destination | None:
        try:
            return self._decoder.decode_parameters(*self._resolver.resolve_scene(record), record)
        except SnapshotError as error:
            if not is_optional:
                raise
            logger.warning("%s is left out of the loaded game: %s", record.scene, error)
            return None

    def _restore_substack(
        self, owner: SceneActivation, name: str, record: StackRecord
    ) -> tuple[StackNode, RestoreRequest | None]:
        """Read the substack `name`, after `owner` has entered, since that may set its family."""
        if (node := self._node.children_by_name.get((owner, name))) is None:
            node = _create_substack(owner, name, record)
        resolver = self._resolver.create_substack_resolver(node, record)
        reader = StackReader(node, record, resolver, self._decoder)
        request = RestoreRequest("load", reader.read_activations())
        request.substack_restorers = reader.substack_restorers
        if request.activations:
            request.session_reset = SessionReset(
                reader.session, load_states=reader.restore_kept_scenes
            )
            return node, request
        node.registry.session = reader.session
        reader.restore_kept_scenes()
        node.increment_version()  # what the owner pushed is planned again, with the loaded scenes
        return node, None if record.entries or record.left_out else request


def _create_substack(owner: SceneActivation, name: str, record: StackRecord) -> StackNode:
    """Create a saved substack that `owner` has not created by the end of `load_state`."""
    if record.own_context:
        raise SnapshotError(
            f"{owner.id}'s substack {name!r} had a context of its own, which a snapshot does not "
            f"store; make that substack in {owner.id}.on_enter or load_state"
        )
    family = find_family(record.family or "")
    options: dict[str, Any] = {} if family is None else {"family": family}
    assert isinstance(owner.scene, Scene)
    node = get_node(owner.scene.substack(name, **options))
    node.options = None
    return node
