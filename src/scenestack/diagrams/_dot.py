"""The shared graph style, and the escaping of DOT labels."""

import html
import re

import pydot

TEXT_COLOR = "#1f2937"
MUTED_COLOR = "#6b7280"

_FONT = "Helvetica"
_MAX_LINE_LENGTH = 120


def create_graph(name: str, **attributes: str) -> pydot.Dot:
    """Return an empty digraph called `name`, with the shared style and the graph `attributes`."""
    graph = pydot.Dot(name, graph_type="digraph")
    for key, value in {"bgcolor": "white", "pad": "0.2", "fontname": _FONT, **attributes}.items():
        graph.set(key, value)
    graph.set_node_defaults(
        shape="box",
        style='"rounded,filled"',
        fillcolor="white",
        color=TEXT_COLOR,
        fontcolor=TEXT_COLOR,
        fontname=_FONT,
        fontsize="12",
        margin='"0.18,0.09"',
    )
    graph.set_edge_defaults(color=TEXT_COLOR, fontcolor=TEXT_COLOR, fontname=_FONT, fontsize="10")
    return graph


def quote_label(*lines: str) -> str:
    """Return a DOT label that shows `lines` literally; pydot's quoting corrupts some characters."""
    return '"' + "\\n".join(map(_escape_line, lines)) + '"'


def unquote_label(label: str) -> list[str]:
    """Return the lines of text in the DOT `label`."""
    text = label.removeprefix('"').removesuffix('"')
    text = re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)
    return html.unescape(text).split("\n")


def _escape_line(line: str) -> str:
    """Truncate `line` to `_MAX_LINE_LENGTH`, and escape it for a DOT label."""
    if len(line) > _MAX_LINE_LENGTH:
        line = line[: _MAX_LINE_LENGTH - 1] + "…"
    # Control characters are not allowed in SVG, so they are written as escape sequences.
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    return line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
