"""Rendering of a graph as DOT, Mermaid, SVG or PNG."""

import os
import shutil
import subprocess
from pathlib import Path

import pydot

from scenestack.diagrams._mermaid import format_mermaid

FORMATS = ("dot", "mermaid", "svg", "png")

_FORMAT_BY_SUFFIX = {
    ".dot": "dot",
    ".gv": "dot",
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
    ".svg": "svg",
    ".png": "png",
}


class GraphvizMissing(RuntimeError):
    """SVG or PNG was requested, and Graphviz's `dot` is not on the `PATH`."""


def render(graph: pydot.Dot, format: str = "dot") -> bytes:
    """Return `graph` in `format`.

    Args:
        graph: The graph to render.
        format: One of `FORMATS`.

    Returns:
        The file's contents. DOT and Mermaid are UTF-8 text, and need no Graphviz.

    Raises:
        ValueError: `format` is not in `FORMATS`.
        GraphvizMissing: `format` is SVG or PNG, and `dot` is not on the `PATH`.
        RuntimeError: `dot` failed.
    """
    if format not in FORMATS:
        raise ValueError(f"render(): format must be one of {', '.join(FORMATS)}, got {format!r}")
    if format == "mermaid":
        return format_mermaid(graph).encode()
    source = graph.to_string().replace("\n\n", "\n").encode()  # pydot 3 has empty lines
    if format == "dot":
        return source
    executable = shutil.which("dot")
    if executable is None:
        raise GraphvizMissing(
            f"render(): format={format!r} requires Graphviz, but dot is not on PATH; install it "
            "with 'apt install graphviz', 'brew install graphviz' or 'winget install graphviz', "
            "or use the format 'dot' or 'mermaid'"
        )
    process = subprocess.run(
        [executable, f"-T{format}"], input=source, capture_output=True, check=False
    )
    if process.returncode:
        stderr = process.stderr.decode(errors="replace").strip()
        raise RuntimeError(f"render(): Graphviz failed for format={format!r}: {stderr}")
    return process.stdout


def write(graph: pydot.Dot, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Render `graph` and write it to `path`.

    Args:
        graph: The graph to render.
        path: The file to create or overwrite.
        format: One of `FORMATS`. By default, the suffix of `path` selects it.

    Raises:
        ValueError: `format` is unknown, or is None and the suffix of `path` is unknown.
        GraphvizMissing: The format is SVG or PNG, and `dot` is not on the `PATH`.
        RuntimeError: `dot` failed.
        OSError: `path` cannot be written.
    """
    path = Path(path)
    format = format or _FORMAT_BY_SUFFIX.get(path.suffix.lower())
    if format is None:
        raise ValueError(
            f"write(): cannot infer a format from path {path.name!r}; "
            f"use one of the suffixes {', '.join(_FORMAT_BY_SUFFIX)}, or specify the format"
        )
    path.write_bytes(render(graph, format))
