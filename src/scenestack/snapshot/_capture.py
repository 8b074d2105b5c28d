"""Building a `Snapshot` from a live stack: which entries and scenes are saved, and which are not.

`ValueEncoder` encodes the game's values; this module decides only where they go.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter

from scenestack._collector import pause_garbage_collector
from scenestack._core import (
    EXIT,
    BlankScene,
    Destination,
    SceneActivation,
    SceneBase,
    SceneSource,
    StackNode,
    get_class_id,
    get_full_name,
    get_running_restore,
    get_state_before_exit,
    get_unfinished_restore,
    overrides_hook,
)
from scenestack._state.backup import has_saveable_state, saves_attributes
from scenestack.snapshot._encoder import ValueEncoder
from scenestack.snapshot._format import (
    SceneRecord,
    Snapshot,
    SnapshotError,
    StackRecord,
    StateRecord,
)
from scenestack.snapshot._graph_sources import GraphSources, RetryCapture, SavedScene
from scenestack.snapshot._restore import LoadRequest
from scenestack.snapshot._scene_ids import IdConflictError, SceneIdTable
from scenestack.snapshot._timers import get_timer_delays

logger = logging.getLogger("scenestack")

type ActivationRecords = dict[SceneActivation, SceneRecord]


@pause_garbage_collector()
def capture_snapshot(root: StackNode, records: ActivationRecords | None = None) -> Snapshot:
    """Return a snapshot of the stack, and add each saved activation's record to `records`."""
    if not root.tree.callbacks.is_owning_thread():
        raise SnapshotError("cannot save from another thread; await save_async in a task")
    request = get_unfinished_restore(root) or get_running_restore(root.tree)
    if isinstance(request, LoadRequest):  # the stack is partly restored to this snapshot
        return request.snapshot
    step = root.tree.running_step
    if step is not None and step.action is EXIT and not step.node.is_in_layer:
        raise SnapshotError(
            f"cannot save in {step.activation.id}.on_exit, when the scene has left the stack; "
            "save in before_exit"
        )
    skipped_keys: set[object] = set()
    while True:
        with suppress(RetryCapture):
            return _capture_once(
                root, GraphSources(skipped_keys), {} if records is None else records
            )


def _capture_once(root: StackNode, sources: GraphSources, records: ActivationRecords) -> Snapshot:
    encoder = ValueEncoder(sources)
    stack = _StackWriter(root, encoder, records).capture_stack()
    if not stack.entries:
        cause = "a stack with no scene in_snapshots" if root.entries.top else "an empty stack"
        raise SnapshotError(f"cannot save {cause}; to save on leaving, use before_exit")
    context = root.registry.stack.context
    context_state = encoder.encode_state(context, type(context).__name__)
    snapshot = Snapshot(
        stack.entries, stack.kept, stack.enter_counts, context_state, root.time or 0
    )
    encoder.finish_snapshot(root, snapshot)
    return snapshot


class _StackWriter:
    """Builds the `StackRecord` of `node`. Each substack has a writer of its own."""

    def __init__(self, node: StackNode, encoder: ValueEncoder, records: ActivationRecords) -> None:
        self._node = node
        self._registry = node.registry
        self._encoder = encoder
        self._sources = encoder.graph_sources
        self._records = records
        self._activations = _get_entered_activations(node)
        self._scene_ids = SceneIdTable()
        self._saved_identities: set[int] = set()
        """The `id()` of each instance whose state is in the record of a stack entry."""

    def capture_stack(self) -> StackRecord:
        session = self._registry.session
        for cls in session.instances:
            if has_saveable_state(cls):
                self._scene_ids.add_scene(get_class_id(cls), cls)
        entries = self._capture_entries()
        enter_counts = dict(sorted(session.enter_counts.items()))
        return StackRecord(entries, self._capture_kept_scenes(), enter_counts)

    def capture_substack(self) -> StackRecord:
        """As `capture_stack`, with what a load needs to create the substack."""
        record, family = self.capture_stack(), self._registry.family
        record.family = None if family is None else get_full_name(family)
        record.classes = self._scene_ids.get_class_names() if family is None else []
        record.own_context = "context" in vars(self._registry.stack)
        record.left_out = bool(self._activations) and not record.entries
        return record

    def _capture_entries(self) -> list[SceneRecord]:
        """Return the records of the stack entries. Those above the last state are optional."""
        required_count = max(
            (index for index, x in enumerate(self._activations, 1) if self._contains_state(x)),
            default=0,
        )
        records: list[SceneRecord] = []
        for index, activation in enumerate(self._activations):
            is_bottom = self._node is self._node.root and not records
            is_optional = not is_bottom and index >= required_count
            if is_optional and self._lacks_result_handler(activation):
                break
            history = [item for item in activation.entry.history if _is_in_snapshots(item.source)]
            if activation.scene.in_snapshots:
                record = self._capture_activation(activation, history, is_optional)
            else:
                record = self._capture_previous_scene(history)
            if record is not None:
                records.append(record)
        return records

    def _capture_activation(
        self, activation: SceneActivation, history: list[Destination], is_optional: bool
    ) -> SceneRecord | None:
        scene = activation.scene
        try:
            record = self._capture_destination(activation.destination)
        except SnapshotError as error:
            if not is_optional:
                raise
            if self._node.root.is_shutting_down:
                logger.warning("%s is left out of the save: %s", activation.id, error)
                return None
            hint = f"If {activation.id} need not be restored, set in_snapshots = False on it"
            raise SnapshotError(f"{error}. {hint}") from None
        record.enter_count = activation.enter_count or scene.enter_count
        record.state = self._encoder.encode_state(scene, activation.id, activation.get_saved_state)
        self._sources.scenes.append(SavedScene(self._node, scene, activation, record))
        record.history = self._capture_history(history)
        record.timers = get_timer_delays(self._node.tree, activation)
        record.substacks = dict(self._capture_substacks(activation))
        self._records[activation] = record
        self._saved_identities.add(id(scene))
        return record

    def _capture_previous_scene(self, history: list[Destination]) -> SceneRecord | None:
        """Return the record of an entry whose scene is not saved, as `back` would leave it."""
        if not history or any(activation.id == history[-1].id for activation in self._activations):
            return None
        if not (records := self._capture_history(history[-1:])):
            return None
        record, source = records[0], history[-1].source
        instances = self._registry.session.instances
        scene = instances.get(source) if isinstance(source, type) else source
        if scene is not None:
            record.enter_count = self._registry.get_enter_count(scene, record.scene)
            record.state = self._capture_inactive_state(scene, record.scene)
            self._saved_identities.add(id(scene))
            self._sources.scenes.append(SavedScene(self._node, scene, None, record))
        record.history = self._capture_history(history[:-1])
        return record

    def _capture_history(self, history: list[Destination]) -> list[SceneRecord]:
        records = []
        for destination in history:
            if id(destination) in self._sources.skipped_keys:
                continue
            try:
                records.append(self._capture_destination(destination, is_in_history=True))
            except IdConflictError:
                raise
            except SnapshotError as error:
                logger.warning("%s is left out of the saved history: %s", destination.id, error)
        return records

    def _capture_destination(
        self, destination: Destination, is_in_history: bool = False
    ) -> SceneRecord:
        """Return a record with only the id and the parameters of `destination`."""
        source = destination.source
        assert source is not None
        self._scene_ids.add_scene(destination.id, source)
        record = SceneRecord(
            destination.id, blank=source is BlankScene, instance=not isinstance(source, type)
        )
        self._encoder.encode_parameters(destination, record, is_in_history)
        return record

    def _capture_substacks(self, owner: SceneActivation) -> Iterator[tuple[str, StackRecord]]:
        for child in self._node.get_named_children(owner):
            if child.name is None or not child.holds_name:
                continue
            # If it is empty only until its first request runs, the owner repeats that request.
            if _get_entered_activations(child) or not (child.queue or child.change):
                writer = _StackWriter(child, self._encoder, self._records)
                yield child.name, writer.capture_substack()

    def _capture_kept_scenes(self) -> list[SceneRecord]:
        """Return the records of the instances that have a state and are in no stack entry."""
        given = self._scene_ids.instances
        given_identities = set(map(id, given.values()))
        candidates = list(given.items()) + [
            (get_class_id(cls), scene)
            for cls, scene in self._registry.session.instances.items()
            if id(scene) not in given_identities
        ]
        records: list[SceneRecord] = []
        for scene_id, scene in sorted(candidates, key=itemgetter(0)):
            enter_count = self._registry.get_enter_count(scene, scene.scene_id)
            if id(scene) in self._saved_identities or not (enter_count and scene.in_snapshots):
                continue
            record = SceneRecord(
                scene_id, instance=id(scene) in given_identities, enter_count=enter_count
            )
            self._sources.scenes.append(SavedScene(self._node, scene, None, record))
            if has_saveable_state(scene):
                record.state = self._capture_inactive_state(scene, scene_id)
                records.append(record)
            else:
                self._sources.spare_records.append((records, record))
        return records

    def _capture_inactive_state(self, scene: SceneBase, scene_id: str) -> StateRecord | None:
        pending = self._registry.session.pending_states.get(id(scene))
        get_state = None if pending is None else pending.get_state
        try:
            return self._encoder.encode_state(scene, scene_id, get_state)
        except Exception:  # `on_exit` may have removed what `save_state` reads
            if (get_state := get_state_before_exit(scene)) is None:
                raise
        return self._encoder.encode_state(scene, scene_id, get_state)

    def _contains_state(self, activation: SceneActivation) -> bool:
        """Return whether the scene, its history or its substacks have a state or a keyed timer."""
        if not activation.scene.in_snapshots:
            return False
        sources = [activation.scene, *(item.source for item in activation.entry.history)]
        if self._lacks_result_handler(activation):  # attributes alone do not keep such a dialog
            sources = [source for source in sources if not saves_attributes(source)]
        if any(map(_is_state_saved, sources)) or activation.get_timer_delays():
            return True
        return any(
            self._contains_state(descendant)
            for node in self._node.iter_descendants([activation])
            for descendant in node.retained_activations or node.entries.activations
        )

    def _lacks_result_handler(self, activation: SceneActivation) -> bool:
        """Return whether `ask` pushed the entry, and nothing can get its value after a load."""
        entry = activation.entry
        if entry.send_answer is None or self._sources.saves_answer(activation):
            return False
        return not (entry.asker and overrides_hook(entry.asker.scene, "on_result"))


def _get_entered_activations(node: StackNode) -> list[SceneActivation]:
    """Return the activations whose `on_enter` has run, and those that a restore is entering."""
    if node.retained_activations is not None:
        return node.retained_activations
    activations = [activation for activation in node.entries.activations if activation.has_entered]
    if (restore := get_unfinished_restore(node)) is not None:
        return [*activations[: restore.retained_count], *restore.activations]
    return activations


def _is_in_snapshots(source: SceneSource | None) -> bool:
    return source is not None and source.in_snapshots


def _is_state_saved(source: SceneSource | None) -> bool:
    return _is_in_snapshots(source) and has_saveable_state(source)
