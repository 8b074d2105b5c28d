"""Fitting styled lines of text into a grid of characters."""

import textwrap
from enum import Enum, auto
from typing import NamedTuple


class Style(Enum):
    ERROR = auto()
    HEADING = auto()
    TEXT = auto()
    SOURCE = auto()
    FAILING_SOURCE = auto()
    CARET = auto()
    SUCCESS = auto()
    HINT = auto()


_UNWRAPPED_STYLES = (Style.SOURCE, Style.CARET)
_MAX_WRAPPED_ROWS = 6


class Line(NamedTuple):
    text: str
    style: Style = Style.TEXT
    drop_order: int = 0
    """Where the lines do not all fit, those with the highest value are dropped first."""


def fit_lines(lines: list[Line], column_count: int, row_count: int) -> list[Line]:
    """Return at most `row_count` rows of at most `column_count` printable characters."""
    rows = [row for line in lines for row in _wrap_line(line, max(8, column_count))]
    kept = sorted(range(len(rows)), key=lambda index: rows[index].drop_order)[:row_count]
    return [rows[index] for index in sorted(kept)]


def _wrap_line(line: Line, column_count: int) -> list[Line]:
    texts: list[str] = []
    for paragraph in line.text[: _MAX_WRAPPED_ROWS * column_count + 1].split("\n"):
        text = "".join(x if x.isprintable() else "?" for x in paragraph)
        if line.style in _UNWRAPPED_STYLES:
            texts.append(text[:column_count])
        else:
            indent = "    " if text.startswith((" ", ">")) else ""
            texts += textwrap.wrap(text, column_count, subsequent_indent=indent) or [""]
    if len(texts) > _MAX_WRAPPED_ROWS:
        texts[_MAX_WRAPPED_ROWS - 1 :] = [texts[_MAX_WRAPPED_ROWS - 1][: column_count - 3] + "..."]
    # The start of every line outranks the end of a long one.
    return [Line(x, line.style, line.drop_order + i // 2) for i, x in enumerate(texts)]
