"""Diagrams of the lifecycle, a live stack and a program's routes, as pydot graphs."""

from scenestack.diagrams._flow import flow_graph
from scenestack.diagrams._output import FORMATS, GraphvizMissing, render, write
from scenestack.diagrams._states import lifecycle_graph, stack_graph

__all__ = [
    "FORMATS",
    "GraphvizMissing",
    "flow_graph",
    "lifecycle_graph",
    "render",
    "stack_graph",
    "write",
]
