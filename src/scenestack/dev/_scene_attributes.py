"""The inspector's sections that list each scene's attributes."""

from scenestack._core import StackNode
from scenestack.dev._safe_repr import ValueFormatter

_LIBRARY_NAMES = frozenset({"stack", "input", "enter_count"})
_MAX_SCENES = 4
_MAX_ATTRIBUTES = 40

_formatter = ValueFormatter()


def format_scene_attributes(root: StackNode) -> dict[str, list[str]]:
    """Return the rows for each scene under `root` by heading, the main stack's top first."""
    nodes = root, *root.iter_descendants()
    activations = [x for node in nodes for x in reversed(node.entries.activations)]
    return {
        f"Attributes of {activation.id}": [
            f"{name} = {_formatter.format_value(value)}"
            for name, value in list(vars(activation.scene).items())[:_MAX_ATTRIBUTES]
            if name not in _LIBRARY_NAMES and not name.startswith("_scenestack")
        ]
        for activation in activations[:_MAX_SCENES]
    }
