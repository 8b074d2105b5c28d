"""The engine-independent part of `use_widgets`."""

from typing import Any

from scenestack._core import Scene, SceneBase, get_activation, require_scope


class WidgetAdapter:
    """Adapts a widget library's manager to the `handle`, `update` and `draw` calls of a scene."""

    def __init__(self, scene: SceneBase, manager: Any) -> None:
        if not isinstance(scene, Scene):
            raise TypeError(
                f"use_widgets(): scene must be a Scene instance, got {scene!r}; "
                "in on_enter, call use_widgets(self, manager)"
            )
        self.scene: Scene[Any] = scene
        self.manager = manager

    def attach_to_scene(self) -> None:
        """Add this adapter to the scene's activation, unless that has one for the same manager."""
        activation = get_activation(self.scene)
        widgets = () if activation is None or activation.scope is None else activation.scope.widgets
        if not any(
            isinstance(widget, WidgetAdapter) and widget.manager is self.manager
            for widget in widgets
        ):
            require_scope(self.scene, "use_widgets").add_widgets(self)


def has_methods(manager: object, *names: str) -> bool:
    """Look `names` up on the class: the `__getattr__` of some pyglet objects raises `KeyError`."""
    return all(hasattr(type(manager), name) for name in names)
