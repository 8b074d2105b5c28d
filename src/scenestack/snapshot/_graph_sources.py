"""What a capture collects for the object graph. A game that has no graph needs only this module."""

from collections import OrderedDict, defaultdict
from types import SimpleNamespace
from typing import Any, NamedTuple

from scenestack._core import SceneActivation, SceneBase, StackNode, get_then_callbacks
from scenestack._state.backup import saves_attributes
from scenestack.snapshot._format import SceneRecord

RANDOM_NAMES = ("random", "numpy.random")
"""The modules whose global generator a snapshot with a graph holds."""


class RetryCapture(Exception):
    """The capture must start again, since `GraphSources.skipped_keys` has grown."""


class SavedScene(NamedTuple):
    """A scene instance that a load brings back. `activation` is `None` if it is on no stack."""

    node: StackNode
    scene: SceneBase
    activation: SceneActivation | None
    record: SceneRecord

    @property
    def label(self) -> str:
        return self.record.scene if self.activation is None else self.activation.id


class GraphSources:
    """The scenes and the arguments of one capture."""

    def __init__(self, skipped_keys: set[object]) -> None:
        self.scenes: list[SavedScene] = []
        self.arguments: list[tuple[dict[str, Any], SceneRecord, object]] = []
        """Those of scenes with `save_attributes`, each with its key if it is optional."""
        self.spare_records: list[tuple[list[SceneRecord], SceneRecord]] = []
        """Each kept scene with no state, after the list that it joins if the graph refers to it."""
        self.skipped_keys = skipped_keys
        """What an earlier attempt could not save: history items, answers and expired handles."""

    def has_roots(self) -> bool:
        return bool(self.arguments) or any(saves_attributes(x.scene) for x in self.scenes)

    def saves_answer(self, activation: SceneActivation) -> bool:
        """Return whether `ask` pushed `activation`, and the graph holds the answer's callbacks."""
        asker, answer = activation.entry.asker, activation.entry.answer
        if asker is None or answer is None or activation in self.skipped_keys:
            return False
        is_asker_saved = asker.has_entered and asker.scene.in_snapshots
        return is_asker_saved and saves_attributes(asker.scene) and bool(get_then_callbacks(answer))


def is_plain_context(context: object) -> bool:
    """Return whether `context` is a builtin container, which cannot set `save_attributes`."""
    return type(context) in (dict, list, SimpleNamespace, defaultdict, OrderedDict)


def is_exit_save(root: StackNode) -> bool:
    """Return whether the running save is the last chance to keep the player's progress."""
    owner = root.tree.tasks.get_current_owner()
    return root.is_shutting_down or (owner is not None and owner.is_part_of_exit_task)
