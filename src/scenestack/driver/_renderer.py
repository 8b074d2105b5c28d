"""Draws a frame: the scenes, the active effect, the layers and the inspector, in that order."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from scenestack._core import (
    SceneStack,
    get_draw_receivers,
    get_layer_draw_receivers,
    get_root_node,
    get_scene_draw_receivers,
)
from scenestack.driver._deliveries import call_receivers
from scenestack.driver._effect_player import ActiveEffect
from scenestack.driver._inspector import Inspector
from scenestack.effects import Layer

type Color = tuple[int, int, int]


class Box(NamedTuple):
    """A filled rectangle of an overlay, in pixels from the window's top left corner."""

    x: float
    y: float
    width: float
    height: float
    color: Color


class Label(NamedTuple):
    """A line of text of an overlay. `x` and `y` are its top left corner."""

    x: float
    y: float
    height: int
    text: str
    color: Color


class Painter:
    """An engine's drawing operations. This base class draws no effect and no inspector."""

    keeps_frame = True
    """Whether the last frame is still on the target when the next begins."""

    def remember(self, target: Any) -> None:
        """Copy the contents of `target` as the `"old"` image of the next effect."""

    def remember_new(self, target: Any) -> None:
        """Make the last `"new"` image the `"old"` one, when an effect directly follows another."""
        self.remember(target)

    def clear(self, target: Any) -> None:
        """Fill `target` with black."""

    def compose(self, target: Any, layers: Sequence[Layer]) -> None:
        """Replace the contents of `target`, which are the `"new"` image, with `layers`."""

    def panel(self, target: Any, lines: Sequence[str]) -> None:
        """Draw the inspector's `lines` on `target`."""

    def get_size(self, target: Any) -> tuple[int, int] | None:
        """Return the width and the height of `target`, or `None` if this draws no overlay."""

    def draw_overlay(self, target: Any, boxes: Sequence[Box], labels: Sequence[Label]) -> None:
        """Draw `boxes` and then `labels` on `target`, as for the controls of a replay."""

    def between_scenes(self, target: Any) -> None:
        """Reset the state of `target` that one scene leaves for the next, such as a camera."""

    def after_scenes(self, target: Any) -> None:
        """Restore the state of `target` that the frame's first `between_scenes` reset."""


class Renderer:
    def __init__(self, stack: SceneStack[Any], inspector: Inspector | None) -> None:
        self._stack = stack
        self._root = get_root_node(stack)
        self._inspector = inspector
        self._overrides_draw = type(stack).draw is not SceneStack.draw
        """A subclass's own `draw` is always called, and it draws the layers too."""
        self.overlay: Callable[[Any, Painter], object] | None = None
        """Draws over each frame, last."""
        self.last_target: Any = None
        self.last_painter: Painter | None = None
        self._last_effect: ActiveEffect | None = None
        self._has_frame_copy = False
        self._is_overdrawn = False
        """Whether the last frame has an effect, a layer or the inspector on top of the scenes."""

    def draw_frame(
        self,
        target: Any,
        painter: Painter,
        effect: ActiveEffect | None,
        seconds_since_update: float,
    ) -> None:
        root, inspector = self._root, self._inspector
        if effect is not None and effect is not self._last_effect and not self._has_frame_copy:
            (painter.remember if self._last_effect is None else painter.remember_new)(target)
        if self._is_overdrawn or not painter.keeps_frame or not root.entries.activations:
            painter.clear(target)
        self._last_effect, self.last_target, self.last_painter = effect, target, painter
        has_layers = bool(
            root.children and not self._overrides_draw and get_layer_draw_receivers(root)
        )
        draws_separately = has_layers or (
            type(painter).between_scenes is not Painter.between_scenes
            and not self._overrides_draw
            and len(get_draw_receivers(root)) > 1
        )
        if draws_separately:
            self._draw_scenes(target, painter)
        else:
            self._stack.draw(target)

        has_panel = inspector is not None and inspector.is_open
        self._is_overdrawn = effect is not None or has_layers or has_panel or bool(self.overlay)
        self._has_frame_copy = effect is None and (self._is_overdrawn or not painter.keeps_frame)
        if effect is not None:
            painter.compose(target, effect.get_layers(seconds_since_update))
        elif self._has_frame_copy:
            painter.remember(target)  # The image will be gone by the time an effect needs it.
        if has_layers:
            receivers = get_layer_draw_receivers(root)
            call_receivers(root, receivers, "draw", target, before_each=painter.between_scenes)
        if draws_separately:
            painter.after_scenes(target)
        if inspector is not None and has_panel:
            painter.panel(target, inspector.format_lines())
        if self.overlay is not None:
            self.overlay(target, painter)

    def _draw_scenes(self, target: Any, painter: Painter) -> None:
        is_first = True

        def reset_target(target: Any) -> None:
            nonlocal is_first
            if not is_first:
                painter.between_scenes(target)
            is_first = False

        receivers = get_scene_draw_receivers(self._root)
        call_receivers(self._root, receivers, "draw", target, before_each=reset_target)
