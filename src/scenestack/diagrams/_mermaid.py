"""Conversion of a pydot graph to a Mermaid flowchart."""

import re
from collections.abc import Iterator

import pydot

from scenestack.diagrams._dot import TEXT_COLOR, unquote_label

_DEFAULT_STATEMENTS = ("node", "edge", "graph")


def format_mermaid(graph: pydot.Dot) -> str:
    """Return `graph` as the source of a Mermaid flowchart."""
    edges = [edge for edge in _iter_edges(graph) if "invis" not in (edge.get("style") or "")]
    lines = [*_format_nodes(graph), *map(_format_edge, edges)]
    lines += [
        f"linkStyle {index} stroke:{_strip_quotes(edge.get('color'))}"
        for index, edge in enumerate(edges)
        if edge.get("color")
    ]
    return f"flowchart {graph.get('rankdir') or 'TB'}\n" + "".join(f"  {line}\n" for line in lines)


def _format_nodes(graph: pydot.Graph) -> Iterator[str]:
    """Yield the Mermaid lines for the nodes and clusters of `graph`."""
    for node in graph.get_nodes():
        name = node.get_name()
        if name in _DEFAULT_STATEMENTS:
            continue
        if node.get("shape") == "point":
            yield f'{name}((" "))'
            yield f"style {name} fill:{TEXT_COLOR}"
            continue
        label = _format_label(node.get("label") or name)
        yield f"{name}((({label})))" if node.get("peripheries") == "2" else f"{name}({label})"
        style = f"fill:{_strip_quotes(node.get('fillcolor') or 'white')},color:{TEXT_COLOR}"
        if "dashed" in (node.get("style") or ""):
            style += ",stroke-dasharray:4"
        yield f"style {name} {style}"
    for child in graph.get_subgraphs():
        if str(child.get_name()).startswith("cluster"):
            yield f"subgraph {child.get_name()}[{_format_label(child.get('label') or ' ')}]"
            yield from (f"  {line}" for line in _format_nodes(child))
            yield "end"
        else:
            yield from _format_nodes(child)


def _iter_edges(graph: pydot.Graph) -> Iterator[pydot.Edge]:
    """Yield the edges of `graph` and of its subgraphs."""
    yield from graph.get_edges()
    for child in graph.get_subgraphs():
        yield from _iter_edges(child)


def _format_edge(edge: pydot.Edge) -> str:
    """Return the Mermaid line for `edge`."""
    style = edge.get("style") or ""
    arrow = "-.->" if "dashed" in style or "dotted" in style else "-->"
    if edge.get("dir") == "none":
        arrow = "---"
    label = f"|{_format_label(edge.get('label'))}|" if edge.get("label") else ""
    ends = [edge.get_source(), edge.get_destination()]
    tail, head = reversed(ends) if edge.get("dir") == "back" else ends
    return f"{tail} {arrow}{label} {head}"


def _format_label(label: str) -> str:
    """Convert the DOT `label` to Mermaid, with entities for all but letters, digits and spaces."""
    lines = [
        re.sub(r"[^\w ]|_", lambda match: f"#{ord(match[0])};", line.strip())
        for line in unquote_label(label)
    ]
    # Mermaid reads a backslash entity followed by `n` as a line break, so insert a word joiner.
    return '"' + ("<br>".join(lines).replace("#92;n", "#92;#8288;n") or " ") + '"'


def _strip_quotes(value: object) -> str:
    return str(value).strip('"')
