"""The request that replaces the main stack and the context's state with those of a snapshot."""

__lazy_modules__ = ["scenestack.snapshot._graph_loader"]

import logging
from collections.abc import Iterable

from scenestack._collector import pause_garbage_collector
from scenestack._core import RestoreRequest, SceneSource, SessionReset, StackNode
from scenestack._state.backup import has_state, saves_attributes
from scenestack.snapshot._decoder import ValueDecoder
from scenestack.snapshot._format import Snapshot, SnapshotError, StackRecord
from scenestack.snapshot._graph_loader import GraphLoader
from scenestack.snapshot._scene_resolver import SceneResolver
from scenestack.snapshot._stack_reader import StackReader

logger = logging.getLogger("scenestack")


class LoadRequest(RestoreRequest):
    """A load. The constructor decodes and validates the main stack; only the commit changes it."""

    @pause_garbage_collector()
    def __init__(
        self,
        root: StackNode,
        snapshot: Snapshot,
        scenes: Iterable[SceneSource],
        fallback: object = None,
    ) -> None:
        self.snapshot = snapshot
        self._root = root
        record = StackRecord(snapshot.entries, snapshot.kept, snapshot.enter_counts)
        resolver = SceneResolver(root, record, scenes)
        self._graph = _create_graph_loader(root, snapshot, resolver, fallback)
        decoder, context = ValueDecoder(snapshot, self._graph), root.registry.stack.context
        context_name = type(context).__name__
        self._get_context_state = decoder.decode_state(context, context_name, snapshot.context)
        self._reader = reader = StackReader(root, record, resolver, decoder)
        super().__init__("load", reader.read_activations(fallback))
        self.substack_restorers = reader.substack_restorers

        initial = root.initial_context
        self._resets_context = initial is not None and initial.owner is context and initial.is_valid
        if snapshot.context is None and has_state(context) and initial and not self._resets_context:
            _warn_of_stale_state(context_name)
        if saves_attributes(context) and not (
            snapshot.context or (snapshot.objects and snapshot.objects.context)
        ):
            _warn_of_stale_state(context_name)
        for scene in resolver.get_known_instances():  # a load cannot construct these again
            if has_state(scene) and scene.enter_count and not decoder.has_decoded_state(scene):
                _warn_of_stale_state(f"the instance {scene.scene_id}")
        state_owners = [context, *resolver.get_affected_instances()]
        self.session_reset = SessionReset(
            reader.session, state_owners, snapshot.time, self._load_states
        )

    @property
    def is_lossless(self) -> bool:
        """False if `fallback` was needed for a part of the snapshot."""
        return not self._reader.has_skipped_scenes

    def undo_changes(self) -> None:
        if self._graph is not None:
            self._graph.undo_changes()

    def _load_states(self) -> None:
        """Load the states of the context and the kept scenes, before the first `on_enter`."""
        context, initial = self._root.registry.stack.context, self._root.initial_context
        if self._graph is not None:
            self._graph.begin_commit()
        if self._get_context_state is not None:
            context.load_state(self._get_context_state())
        elif self._resets_context:
            name = type(context).__name__
            logger.warning("the save has no state for %s, so its initial state is loaded", name)
            assert initial is not None
            initial.restore_contents()
            context.load_state(initial.copy_state()())
        self._reader.restore_kept_scenes()


def _create_graph_loader(
    root: StackNode, snapshot: Snapshot, resolver: SceneResolver, fallback: object
) -> GraphLoader | None:
    if snapshot.objects is None:
        return None
    records, scenes = [*snapshot.entries, *snapshot.kept], []
    for record in records:
        try:
            _, source = resolver.resolve_scene(record)
        except SnapshotError:
            if fallback is None and record.contains_state():
                raise
        else:
            scenes.append((record, source if isinstance(source, type) else type(source)))
    return GraphLoader(root, snapshot.objects, scenes, len(scenes) < len(records))


def _warn_of_stale_state(name: str) -> None:
    logger.warning("the save has no state for %s, which keeps its state from before the load", name)
