"""Diagrams of the scene lifecycle, the stack phases and a live stack."""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import pydot

from scenestack._core import (
    PHASE_TRANSITIONS,
    READY,
    Lifecycle,
    Phase,
    SceneStack,
    SceneState,
    StackNode,
    get_node,
    parse_enum,
)
from scenestack.diagrams._dot import MUTED_COLOR, create_graph, quote_label

_MARK_COLOR = "#fde68a"
_STATE_COLORS = {SceneState.ACTIVE: "#bbf7d0", SceneState.PAUSED: "#e5e7eb"}
_MAX_ENTRY_COUNT = 30
_MAX_HISTORY_LENGTH = 6
_MAX_CHILD_COUNT = 8


def lifecycle_graph(mark: SceneState | str | None = None) -> pydot.Dot:
    """Return the state diagram of a scene's lifecycle.

    Args:
        mark: The state to highlight, or its name.

    Returns:
        A graph with a node for each state and an edge for each transition.

    Raises:
        ValueError: `mark` is not a `SceneState` or the name of one.
    """
    marked_state = None if mark is None else parse_enum(SceneState, mark, "lifecycle_graph(): mark")
    graph = _create_state_graph("lifecycle")
    names = {state.id: f"n{index}" for index, state in enumerate(Lifecycle.states)}
    for state in Lifecycle.states:
        node = pydot.Node(names[state.id], label=quote_label(state.id))
        if not state.transitions:
            node.set("peripheries", "2")
        if state.id == marked_state:
            node.set("fillcolor", _MARK_COLOR)
            node.set("penwidth", "2")
        graph.add_node(node)
        if state.initial:
            graph.add_edge(pydot.Edge("start", names[state.id]))
    for state in Lifecycle.states:
        for transition in state.transitions:
            label = quote_label(", ".join(event.id for event in transition.events))
            for target in transition.targets:
                graph.add_edge(pydot.Edge(names[state.id], names[target.id], label=label))
    return graph


def create_phases_graph() -> pydot.Dot:
    """Return the state diagram of a stack's phases."""
    graph = _create_state_graph("phases")
    for phase in Phase:
        graph.add_node(pydot.Node(phase.value, label=quote_label(phase)))
    graph.add_edge(pydot.Edge("start", READY.value))
    for (source, event), target in PHASE_TRANSITIONS.items():
        graph.add_edge(pydot.Edge(source.value, target.value, label=quote_label(event)))
    return graph


def stack_graph(stack: SceneStack[Any]) -> pydot.Dot:
    """Return a diagram of the current contents of `stack`.

    Args:
        stack: The stack to draw.

    Returns:
        A graph of the stack entries, top first, with their states, history and substacks. A very
            large stack is truncated.
    """
    graph = create_graph("stack", rankdir="TB", ranksep="0.3", nodesep="0.3", newrank="true")
    _add_stack(graph, graph, get_node(stack), (f"n{index}" for index in count()))
    return graph


def _create_state_graph(name: str) -> pydot.Dot:
    """Return a left-to-right graph called `name`, with the initial pseudostate `start`."""
    graph = create_graph(name, rankdir="LR", nodesep="0.45")
    graph.add_node(pydot.Node("start", shape="point", width="0.14", fillcolor="black"))
    return graph


def _add_stack(
    graph: pydot.Dot, container: pydot.Graph, node: StackNode, names: Iterator[str]
) -> pydot.Node:
    """Add the stack `node` to `container`, and return the graph node of its top entry.

    Edges are added to `graph`. `names` yields unused node names.
    """
    activations = node.entries.activations[::-1]
    column: list[pydot.Node] = []
    for activation in activations[:_MAX_ENTRY_COUNT]:
        label = quote_label(activation.id, f"({activation.state})")
        row = [pydot.Node(next(names), label=label, fillcolor=_STATE_COLORS[activation.state])]
        history = [destination.id for destination in reversed(activation.entry.history)]
        row += [
            _create_muted_node(next(names), earlier) for earlier in history[:_MAX_HISTORY_LENGTH]
        ]
        if len(history) > _MAX_HISTORY_LENGTH:
            row.append(
                _create_muted_node(next(names), f"… {len(history) - _MAX_HISTORY_LENGTH:,} earlier")
            )
        rank = pydot.Subgraph(f"level_{row[0].get_name()}", rank="same")
        for graph_node in row:
            rank.add_node(graph_node)
        container.add_subgraph(rank)
        for later, earlier in pairwise(row):
            graph.add_edge(pydot.Edge(later, earlier, label=quote_label("back"), style="dashed"))
        column.append(row[0])
    if not activations or len(activations) > _MAX_ENTRY_COUNT:
        text = f"… {len(activations) - _MAX_ENTRY_COUNT:,} more below" if activations else "empty"
        column.append(_create_muted_node(next(names), text))
        container.add_node(column[-1])
    for upper, lower in pairwise(column):
        graph.add_edge(pydot.Edge(upper, lower, label=quote_label("  pop"), weight="100"))

    for owner, anchor in [
        (None, column[0]),
        *zip(activations[:_MAX_ENTRY_COUNT], column, strict=False),
    ]:
        children = list(node.children.get(owner, ()))
        tops = [
            _add_child_stack(graph, container, child, names)
            for child in children[:_MAX_CHILD_COUNT]
        ]
        if len(children) > _MAX_CHILD_COUNT:
            tops.append(
                _create_muted_node(
                    next(names), f"… {len(children) - _MAX_CHILD_COUNT:,} more stacks"
                )
            )
            container.add_node(tops[-1])
        for top in tops:
            ends = (top, anchor) if owner is None else (anchor, top)
            style = "invis" if owner is None else "dotted"
            graph.add_edge(pydot.Edge(*ends, style=style, dir="none"))
    return column[0]


def _add_child_stack(
    graph: pydot.Dot, container: pydot.Graph, node: StackNode, names: Iterator[str]
) -> pydot.Node:
    """Like `_add_stack`, but draw the child stack `node` in a labelled cluster of `container`."""
    stack_type = "layer" if node.owner is None else "substack"
    label = quote_label("owned stack" if node.name is None else f"{stack_type} {node.name}")
    cluster = pydot.Cluster(
        next(names), label=label, fontsize="10", fontcolor=MUTED_COLOR, color=MUTED_COLOR
    )
    cluster.set("style", "rounded")
    top = _add_stack(graph, cluster, node, names)
    container.add_subgraph(cluster)  # type: ignore[arg-type]
    return top


def _create_muted_node(name: str, text: str) -> pydot.Node:
    """Return a dashed node called `name` that shows `text`."""
    return pydot.Node(name, label=quote_label(text), style='"rounded,dashed"', color=MUTED_COLOR)
