"""Panels in a pyglet or arcade window."""

from typing import Any

import pyglet

from scenestack.dev._overlay import FONT_NAMES, Canvas, Panel
from scenestack.hosts.pyglet._painter import use_window_coordinates

_DPI = 72
"""At this resolution, a font's size in points is its size in pixels."""


class WindowCanvas(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Any] = []
        self._font_name = next(filter(pyglet.font.have_font, FONT_NAMES), "monospace")

    def get_character_width(self, font_size: int) -> float:
        label = self._create_label("n" * 20, font_size)
        width: float = label.content_width / 20
        label.delete()
        return width

    def prepare_panel(self, target: Any, panel: Panel) -> None:
        for item in self._items:
            item.delete()
        self._items = [
            pyglet.shapes.Rectangle(0, panel.height - y - height, panel.width, height, color)
            for y, height, color in panel.boxes
        ]
        self._items += [
            self._create_label(text, panel.font_size, x=x, y=panel.height - y, color=color)
            for x, y, text, color in panel.texts
            if text
        ]

    def draw_panel(self, target: Any) -> None:
        if hasattr(target, "default_camera"):  # arcade, whose scenes may draw to a framebuffer
            target.ctx.screen.use()
        with use_window_coordinates(target):
            for item in self._items:
                item.draw()

    def _create_label(self, text: str, font_size: int, **options: Any) -> Any:
        return pyglet.text.Label(
            text,
            font_name=self._font_name,
            font_size=font_size,
            dpi=_DPI,
            anchor_y="top",
            **options,
        )
