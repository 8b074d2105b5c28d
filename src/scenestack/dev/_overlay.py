"""The layout of the error screen and of the status bar, for any engine and window size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scenestack.dev._error_report import ErrorReport
from scenestack.dev._text import Line, Style, fit_lines

type Color = tuple[int, int, int]

FONT_NAMES = ("DejaVu Sans Mono", "Consolas", "Menlo", "Liberation Mono", "Courier New")
_BACKGROUND, _HIGHLIGHT = (22, 24, 33), (92, 32, 40)
_COLORS = {
    Style.ERROR: (255, 128, 120),
    Style.HEADING: (255, 208, 110),
    Style.TEXT: (226, 230, 240),
    Style.SOURCE: (170, 178, 198),
    Style.FAILING_SOURCE: (255, 255, 255),
    Style.CARET: (255, 128, 120),
    Style.SUCCESS: (140, 220, 150),
    Style.HINT: (130, 190, 255),
}
_MIN_FONT_SIZE = 10


class Panel(NamedTuple):
    """A rectangle as wide as the window, at its bottom. Each `y` is downwards from its top."""

    width: int
    height: int
    font_size: int
    boxes: list[tuple[int, int, Color]]
    """The `y`, height and colour of each full-width box."""
    texts: list[tuple[int, int, str, Color]]
    """The `x` and `y` of each text's top left corner."""


class Canvas:
    """Draws panels with an engine. A subclass implements the methods that raise."""

    def __init__(self) -> None:
        self._key: object = None

    def draw_lines(self, target: Any, lines: list[Line], fills_window: bool) -> None:
        """Draw `lines` at the bottom of `target`, a surface or a window, or over all of it."""
        size = tuple(target.get_size())
        if (key := (lines, size, fills_window)) != self._key:
            self._key = key
            self.prepare_panel(target, self._lay_out(lines, size[0], size[1], fills_window))
        self.draw_panel(target)

    def _lay_out(self, lines: list[Line], width: int, height: int, fills_window: bool) -> Panel:
        font_size = max(_MIN_FONT_SIZE, min(width // 42, height // 30, max(16, height // 40)))
        character_width, margin = self.get_character_width(font_size), font_size // 2
        row_height = font_size * 13 // 10
        margin *= 2 if fills_window and font_size > _MIN_FONT_SIZE else 1
        row_count = ((height if fills_window else height // 2) - 2 * margin) // row_height
        rows = fit_lines(lines, int((width - 2 * margin) / character_width), max(1, row_count))
        if not fills_window:
            height = min(height, len(rows) * row_height + 2 * margin)
        panel = Panel(width, height, font_size, [(0, height, _BACKGROUND)], [])
        for index, row in enumerate(rows):
            y = margin + index * row_height
            panel.texts.append((margin, y, row.text, _COLORS[row.style]))
            if row.style is Style.FAILING_SOURCE:
                panel.boxes.append((y, row_height, _HIGHLIGHT))
        return panel

    def get_character_width(self, font_size: int) -> float:
        """Return the width of a character whose em is `font_size` pixels."""
        raise NotImplementedError

    def prepare_panel(self, target: Any, panel: Panel) -> None:
        """Create what `draw_panel` draws."""
        raise NotImplementedError

    def draw_panel(self, target: Any) -> None:
        raise NotImplementedError

    def erase_panel(self) -> None:
        """Restore what the last panel covered, if the engine keeps a frame for the next."""


def iter_error_lines(report: ErrorReport, advice: str) -> Iterator[Line]:
    """Yield the error screen. In a small window, the message and the failing line remain."""
    yield Line(report.message, Style.ERROR)
    yield Line("", drop_order=9)
    if report.location:
        yield Line(report.location, Style.HEADING)
        yield from report.source
        yield Line("", drop_order=9)
    if report.variables:
        yield Line("Variables", Style.HEADING, 3)
        yield from (Line(f"  {x}", Style.TEXT, 1 + i) for i, x in enumerate(report.variables))
        yield Line("", drop_order=9)
    if report.callers:
        yield from (
            Line(f"Called from {x}", Style.TEXT, 5 + i) for i, x in enumerate(report.callers)
        )
        yield Line("", drop_order=9)
    yield Line(advice, Style.HINT)
