"""The contents of the error screen: the message, the game's frames, the source and the locals."""

import linecache
import os
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import NamedTuple

from scenestack.dev._safe_repr import ValueFormatter
from scenestack.dev._text import Line, Style

_CONTEXT_LINE_COUNT = 3
_MAX_VARIABLES = 16
_MAX_CALLERS = 8


class ErrorReport(NamedTuple):
    """It holds only text, so it does not change when the game is rewound."""

    message: str
    location: str
    source: list[Line]
    variables: list[str]
    callers: list[str]


def create_error_report(error: BaseException, is_game_file: Callable[[str], bool]) -> ErrorReport:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = [
        (frame, line_number)
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if is_game_file(frame.f_code.co_filename)
    ]
    if isinstance(error, SyntaxError) and error.filename and is_game_file(error.filename):
        line_number = error.lineno or 1
        location = f"{_format_path(error.filename)}, line {line_number}"
        source = _read_source(error.filename, line_number, error.offset)
        return ErrorReport(f"{type(error).__name__}: {error.msg}", location, source, [], [])
    # This form includes Python's "Did you mean" suggestions, and survives a failing `__str__`.
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    message = "".join(summary.format_exception_only()).strip()
    if not frames:
        return ErrorReport(message, "", [], [], [])
    *callers, (frame, line_number) = frames
    source = _read_source(frame.f_code.co_filename, line_number, None)
    locations = list(dict.fromkeys(_format_location(*x) for x in reversed(callers)))
    return ErrorReport(
        message,
        _format_location(frame, line_number),
        source,
        list(_format_variables(frame, line_number))[:_MAX_VARIABLES],
        locations[:_MAX_CALLERS],
    )


def _format_path(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)


def _format_location(frame: FrameType, line_number: int) -> str:
    code = frame.f_code
    function = "" if code.co_name == "<module>" else f", in {code.co_qualname}"
    return f"{_format_path(code.co_filename)}, line {line_number}{function}"


def _read_source(path: str, line_number: int, column: int | None) -> list[Line]:
    """Return the lines around `line_number`, and a caret under the 1-based `column`, if any."""
    linecache.checkcache(path)
    first = max(1, line_number - _CONTEXT_LINE_COUNT)
    texts = linecache.getlines(path)[first - 1 : line_number + _CONTEXT_LINE_COUNT]
    indent = min((len(x) - len(x.lstrip()) for x in texts if x.strip()), default=0)
    width = len(str(first + len(texts)))
    lines = []
    for number, text in enumerate(texts, first):
        distance = abs(number - line_number)
        marker, style = (" ", Style.SOURCE) if distance else (">", Style.FAILING_SOURCE)
        code = text[indent:].rstrip().expandtabs(4)
        lines.append(Line(f"{marker} {number:{width}}  {code}", style, 2 * distance))
        if column and not distance:
            offset = len(text[indent : column - 1].expandtabs(4))
            lines.append(Line(f"  {'':{width}}  {'':{offset}}^", Style.CARET, 2))
    return lines


def _format_variables(frame: FrameType, line_number: int) -> Iterator[str]:
    """Yield the locals and the used attributes of `self`, those on the failing line first."""
    code, formatter = frame.f_code, ValueFormatter()
    variables = {
        name: value
        for name, value in frame.f_locals.items()
        if code.co_name != "<module>" or (name in code.co_names and not name.startswith("__"))
    }
    try:
        attributes = object.__getattribute__(variables.get("self"), "__dict__")
    except AttributeError:
        attributes = {}
    variables |= {f"self.{x}": attributes[x] for x in code.co_names if x in attributes}
    text = linecache.getline(code.co_filename, line_number)
    for name in sorted(variables, key=lambda x: x == "self" or x not in text)[:_MAX_VARIABLES]:
        if not isinstance(variables[name], ModuleType | FunctionType | type):
            yield f"{name} = {formatter.format_value(variables[name])}"
