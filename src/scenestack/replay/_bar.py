"""The layout of the bar at the bottom of a replay's window."""

from collections.abc import Iterable
from textwrap import shorten
from typing import NamedTuple

from scenestack.driver._renderer import Box, Label

_BACKGROUND_COLOR, _TRACK_COLOR, _PROGRESS_COLOR = (16, 18, 26), (58, 64, 84), (96, 160, 255)
_TEXT_COLOR, _KEYS_COLOR = (226, 230, 240), (160, 168, 190)
_MARK_COLOR, _ERROR_COLOR = (255, 208, 110), (255, 104, 104)
_KEY_HELP = (
    "Space: pause",
    "Comma, Period: step",
    "Left, Right: 5 s",
    "Home, End, click: seek",
    "Up, Down: speed",
    "Enter: take over",
    "Tab: hide",
)
_SEPARATOR = "     "
_CHARACTER_WIDTH = 0.39
"""An upper bound of the mean, as a fraction of the line height."""


class BarContents(NamedTuple):
    status: str
    error: str
    progress: float
    marks: Iterable[float]
    """The scene changes, each as a fraction of the recording."""
    ends_with_crash: bool


class BarLayout:
    """The shapes that show `contents` in a window of `size`."""

    def __init__(self, size: tuple[int, int], contents: BarContents) -> None:
        width, height = size
        line_height, margin = (18, 10) if width >= 480 and height >= 300 else (13, 4)
        track_width, track_height = max(1, width - 2 * margin), line_height // 3
        column_count = max(8, int(track_width / (_CHARACTER_WIDTH * line_height)))
        rows = [
            (
                shorten(text, column_count, placeholder="...")
                if len(text) > column_count
                else text,
                color,
            )
            for text, color in ((contents.status, _TEXT_COLOR), (contents.error, _ERROR_COLOR))
            if text
        ]
        rows += [(text, _KEYS_COLOR) for text in _wrap_key_help(column_count)]
        self.top = height - len(rows) * line_height - track_height - 5 * margin // 2
        self._left, self._track_width = margin, track_width
        track_top = self.top + margin

        def create_mark(x: int, mark_width: int, color: tuple[int, int, int]) -> Box:
            return Box(
                margin + x - mark_width // 2, track_top - 3, mark_width, track_height + 6, color
            )

        progress_width = round(contents.progress * track_width)
        self.boxes = [
            Box(0, self.top, width, height - self.top, _BACKGROUND_COLOR),
            Box(margin, track_top, track_width, track_height, _TRACK_COLOR),
            Box(margin, track_top, progress_width, track_height, _PROGRESS_COLOR),
            *(
                create_mark(x, 2, _MARK_COLOR)
                for x in {round(mark * track_width / 3) * 3 for mark in contents.marks}
            ),
            *([create_mark(track_width, 4, _ERROR_COLOR)] * contents.ends_with_crash),
            create_mark(progress_width, 4, _TEXT_COLOR),
        ]
        text_top = track_top + track_height + 3 * margin // 4
        self.labels = [
            Label(margin, text_top + index * line_height, line_height, text, color)
            for index, (text, color) in enumerate(rows)
        ]

    def get_fraction(self, x: float) -> float:
        """Return how far along the progress bar the pixel column `x` is, from 0 to 1."""
        return min(1.0, max(0.0, (x - self._left) / self._track_width))


def _wrap_key_help(column_count: int) -> list[str]:
    rows: list[str] = []
    for item in _KEY_HELP:
        if rows and len(row := rows[-1] + _SEPARATOR + item) <= column_count:
            rows[-1] = row
        else:
            rows.append(item)
    return rows
