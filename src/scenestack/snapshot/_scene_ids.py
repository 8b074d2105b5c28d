"""The ids of the scenes in a snapshot that is being captured. Each must name one scene."""

from scenestack._core import (
    BlankScene,
    SceneBase,
    SceneSource,
    format_shared_id_error,
    get_full_name,
)
from scenestack.snapshot._format import SnapshotError


class IdConflictError(SnapshotError):
    """Two classes, or two instances, have the same id."""


class SceneIdTable:
    """The classes and instances that one stack's record refers to, by id."""

    def __init__(self) -> None:
        self.instances: dict[str, SceneBase] = {}
        self._classes: dict[str, type] = {}

    def get_class_names(self) -> list[str]:
        """Return the sorted full names of the classes."""
        return sorted(get_full_name(cls) for cls in self._classes.values() if cls is not BlankScene)

    def add_scene(self, scene_id: str, source: SceneSource) -> None:
        """Register `source`, or raise `IdConflictError` if another scene has `scene_id`."""
        cls = source if isinstance(source, type) else type(source)
        class_names = [get_full_name(self._classes.setdefault(scene_id, cls)), get_full_name(cls)]
        if class_names[0] != class_names[1]:
            raise IdConflictError(f"cannot save: {format_shared_id_error(scene_id, class_names)}")
        if isinstance(source, type):
            return
        if self.instances.setdefault(scene_id, source) is not source:
            raise IdConflictError(
                f"cannot save two instances with the id {scene_id!r}; give each its own scene_id, "
                "or request the class and pass parameters"
            )
