"""Loading the states of the kept scenes: instances that are in no stack entry."""

from typing import Any, NamedTuple

from scenestack._core import (
    Destination,
    PendingState,
    SceneSource,
    SessionState,
    StackNode,
    set_attribute,
)
from scenestack.snapshot._decoder import StateGetter, ValueDecoder
from scenestack.snapshot._format import SceneRecord


class _KeptScene(NamedTuple):
    id: str
    source: SceneSource
    record: SceneRecord
    get_state: StateGetter | None


class KeptSceneLoader:
    """Decodes the states of one stack's kept scenes, and loads them into `session` on commit."""

    def __init__(self, node: StackNode, session: SessionState, decoder: ValueDecoder) -> None:
        self._node = node
        self._registry = node.registry
        self._session = session
        self._decoder = decoder
        self._scenes: list[_KeptScene] = []
        self._last_destinations: dict[str, Destination] = {}

    def add_scene(self, scene_id: str, source: SceneSource, record: SceneRecord) -> None:
        """Decode the state in `record`, for `load_states`."""
        get_state = self._decoder.decode_state(source, scene_id, record.state)
        self._scenes.append(_KeptScene(scene_id, source, record, get_state))

    def add_history(self, history: list[Destination]) -> None:
        """Record the latest arguments of each scene, for one whose state has to be deferred."""
        self._last_destinations |= {destination.id: destination for destination in history}

    def pop_scene(self, scene_id: str) -> tuple[SceneRecord, StateGetter | None]:
        """Remove the scene `scene_id`, which is entered instead. Return its record and state."""
        found = next((kept for kept in self._scenes if kept.id == scene_id), None)
        self._scenes = [kept for kept in self._scenes if kept.id != scene_id]
        return (SceneRecord(scene_id), None) if found is None else (found.record, found.get_state)

    def load_states(self) -> None:
        """Call each scene's `load_state`, or defer that if it needs what `on_enter` creates."""
        for kept in self._scenes:
            graph = None if kept.record.number is None else self._decoder.graph
            if kept.get_state is None and graph is None:
                continue
            scene = self._prepare_instance(kept)
            try:
                if kept.get_state is not None:
                    scene.load_state(kept.get_state())
                    if hasattr(scene, "save_state"):
                        scene.save_state()
            except Exception:
                scene = self._defer_state(kept)
            if graph is not None:
                graph.load_kept_scene(self._node, scene, kept.record)
            if not isinstance(kept.source, type):
                self._registry.set_enter_count(scene, kept.id, scene.enter_count)
            elif type(scene) not in self._session.instances:
                self._registry.cache_instance(scene)

    def _defer_state(self, kept: _KeptScene) -> Any:
        """Return an instance with a pending state. The failed call may have changed both."""
        scene = self._prepare_instance(kept)
        get_state = self._decoder.decode_state(kept.source, kept.id, kept.record.state)
        assert get_state is not None
        destination = self._last_destinations.get(kept.id)
        self._session.pending_states[id(scene)] = PendingState(scene, get_state, destination)
        return scene

    def _prepare_instance(self, kept: _KeptScene) -> Any:
        source = kept.source
        scene = self._registry.build_instance(source) if isinstance(source, type) else source
        set_attribute(scene, "stack", self._registry.stack)
        set_attribute(scene, "enter_count", kept.record.enter_count or 1)
        return scene
