"""Regenerate the diagrams in this directory. Requires Graphviz."""

from pathlib import Path

from scenestack import flow
from scenestack.diagrams import flow_graph, lifecycle_graph, write
from scenestack.diagrams._states import create_phases_graph

OUTPUT_DIRECTORY = Path(__file__).parent

for suffix in ("dot", "mmd", "svg"):
    write(lifecycle_graph(), OUTPUT_DIRECTORY / f"lifecycle.{suffix}")
    write(create_phases_graph(), OUTPUT_DIRECTORY / f"phases.{suffix}")
    write(flow_graph(flow.read("scenestack.demo")), OUTPUT_DIRECTORY / f"demo.{suffix}")
