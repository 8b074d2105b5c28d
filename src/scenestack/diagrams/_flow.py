"""A program's scenes, grouped by family, layer or owner, and the routes between them."""

from collections import Counter
from typing import Any

import pydot

from scenestack._core import format_unknown_id_hint
from scenestack.diagrams._dot import MUTED_COLOR, TEXT_COLOR, create_graph, quote_label
from scenestack.flow import Program, SceneInfo, TakenRoutes
from scenestack.flow._edges import (
    END,
    START,
    Edge,
    Family,
    Vertex,
    build_edges,
    count_taken_edges,
    expand_vertex,
)

# By request: colour, line style and legend label. The colours are from the Okabe-Ito palette.
_EDGE_STYLES = {
    "push": ("#0072b2", "solid", "push"),
    "ask": ("#cc79a7", "solid", "ask"),
    "go": ("#009e73", "solid", "go"),
    "replace": ("#e69f00", "solid", "replace"),
    "reset": ("#d55e00", "dotted", "reset"),
    "return": (MUTED_COLOR, "dashed", "return"),
    "load": (TEXT_COLOR, "dotted", "load"),
    "end": (TEXT_COLOR, "solid", "clear"),
}
_ARROWHEADS = {"ask": "diamond", "go": "vee", "replace": "empty", "return": "open"}
_UNVISITED_COLOR = "#fecaca"
_FAMILY_COLOR = "#e5e7eb"


def flow_graph(
    program: Program, *, around: str | None = None, taken: TakenRoutes | None = None
) -> pydot.Dot:
    """Return a diagram of the scenes and routes of `program`.

    Args:
        program: The result of `flow.read`.
        around: The id or class name of a scene, to draw only the routes of that scene.
        taken: The routes that were played. Each shows its count, and scenes that were never visited
            are marked.

    Returns:
        A graph with the scenes clustered by family, layer or owner.

    Raises:
        ValueError: `around` matches no scene.
    """
    edges = build_edges(program)
    counts = Counter[Edge]() if taken is None else count_taken_edges(program, edges, taken)
    edges += [edge for edge in counts if edge not in edges]
    scenes = [scene for scene in program.scenes if not scene.is_base]
    focus = [] if around is None else _find_scenes(scenes, around)
    if focus:
        edges = [
            e for e in edges if {*focus} & (expand_vertex(e.source) | expand_vertex(e.destination))
        ]
    endpoints = [vertex for edge in edges for vertex in (edge.source, edge.destination)]
    vertices: list[Vertex] = list(dict.fromkeys([*(focus or scenes), *endpoints]))
    names = {vertex: f"n{index}" for index, vertex in enumerate(vertices)}

    graph = create_graph(
        "flow", rankdir="LR", ranksep="0.9", nodesep="0.25", newrank="true", mclimit="4"
    )
    clusters = _Clusters(graph, vertices)
    for vertex in vertices:
        node = _create_node(names[vertex], vertex, program, taken)
        if vertex in focus:
            node.set("penwidth", "2.5")
        clusters.get_cluster(vertex).add_node(node)
    depths = _compute_depths(edges)
    for edge in edges:
        dot_edge = _create_route_edge(edge, names, depths)
        if taken is not None:
            dot_edge.set("penwidth", "2.2" if counts[edge] else "0.6")
        if counts[edge]:
            dot_edge.set("label", quote_label(str(counts[edge])))
        graph.add_edge(dot_edge)
    requests = {edge.request for edge in edges}
    _add_legend(graph, [request for request in _EDGE_STYLES if request in requests])
    return graph


def _find_scenes(scenes: list[SceneInfo], name: str) -> list[SceneInfo]:
    """Return the `scenes` whose id or class name is `name`; raise `ValueError` if there is none."""
    if matches := [scene for scene in scenes if name in (scene.id, scene.name)]:
        return matches
    hint = format_unknown_id_hint(
        name, [scene.id for scene in scenes], "`scenestack tree` lists them"
    )
    raise ValueError(f"flow_graph(): around must be a scene's id or name, got {name!r}; {hint}")


def _create_node(
    name: str, vertex: Vertex, program: Program, taken: TakenRoutes | None
) -> pydot.Node:
    """Return a node called `name` for `vertex` of `program`, marked if `taken` never visited it."""
    if vertex is START:
        return pydot.Node(name, label=quote_label(START), fillcolor="#bbf7d0", shape="oval")
    if isinstance(vertex, str):
        style = "filled" if vertex is END else "dashed"
        return pydot.Node(
            name, label=quote_label(vertex), shape="oval", style=style, color=MUTED_COLOR
        )
    if isinstance(vertex, Family):
        excluded_ids = ", ".join(scene.id for scene in vertex.excluded)
        label = quote_label(vertex.id, *[f"but {excluded_ids}"] * bool(excluded_ids))
        return pydot.Node(
            name, label=label, shape="folder", style="filled", fillcolor=_FAMILY_COLOR
        )
    notes = ["(loading)"] if any(stack.loading is vertex for stack in program.stacks) else []
    is_unvisited = taken is not None and vertex.id not in taken.visited
    node = pydot.Node(
        name, label=quote_label(vertex.id, *notes, *["(never visited)"] * is_unvisited)
    )
    if is_unvisited:
        node.set("fillcolor", _UNVISITED_COLOR)
    return node


class _Clusters:
    """The clusters of families, layers, substacks and owners, each created on first use."""

    def __init__(self, graph: pydot.Dot, vertices: list[Vertex]) -> None:
        self._graph = graph
        self._clusters: dict[object, pydot.Graph] = {}
        owner_lists = [
            _get_owners(vertex)
            for vertex in vertices
            if isinstance(vertex, SceneInfo) and vertex.named_stack
        ]
        self._owners = {owners[0] for owners in owner_lists if len(owners) == 1}

    def get_cluster(self, vertex: Vertex) -> pydot.Graph:
        """Return the cluster that contains `vertex`."""
        if isinstance(vertex, Family):
            by_stack = {scene.named_stack: scene for scene in vertex.scenes}
            share_stack = len(by_stack) == 1 and None not in by_stack
            if share_stack:
                return self._get_enclosing_cluster(*by_stack.values())
            return self._get_family_cluster(vertex.base)
        if isinstance(vertex, str):
            return self._graph
        if vertex in self._owners:
            return self._get_owner_cluster(vertex)
        return self._get_enclosing_cluster(vertex)

    def _get_family_cluster(self, base: SceneInfo | None) -> pydot.Graph:
        if base is None:
            return self._graph
        fill = "#f3f4f6" if len(base.ancestors) % 2 else "#fafafa"
        outer = self._get_family_cluster(base.parent)
        return self._get_or_create("family", base, outer, base.name, fill)

    def _get_owner_cluster(self, scene: SceneInfo) -> pydot.Graph:
        outer = self._get_enclosing_cluster(scene)
        return self._get_or_create("owner", scene, outer, scene.id, "#eff6ff")

    def _get_enclosing_cluster(self, scene: SceneInfo) -> pydot.Graph:
        """Return the cluster of the layer, substack or family of `scene`."""
        if scene.named_stack is None:
            return self._get_family_cluster(scene.parent)
        name, base, owners = scene.named_stack.name, scene.named_stack.owner, _get_owners(scene)
        if base is None:
            return self._get_or_create("layer", name, self._graph, f"layer {name}", "#fefce8")
        # A substack with several owners is drawn in their nearest common base class.
        while base is not None and not all(owner.belongs_to(base) for owner in owners):
            base = base.parent
        if len(owners) == 1:
            outer = self._get_owner_cluster(owners[0])
        else:
            outer = self._get_family_cluster(base)
        key = outer.get_name(), name
        return self._get_or_create("substack", key, outer, f"substack {name}", "#dbeafe")

    def _get_or_create(
        self, prefix: str, key: object, outer: pydot.Graph, label: str, fill: str
    ) -> pydot.Graph:
        """Return the cluster for `prefix` and `key`, adding it to `outer` if it is new."""
        if (prefix, key) not in self._clusters:
            self._clusters[prefix, key] = cluster = pydot.Cluster(
                f"{prefix}{len(self._clusters) + 1}",
                label=quote_label(label),
                labeljust="l",
                fontcolor=MUTED_COLOR,
                style='"rounded,filled"',
                color="#d1d5db",
                fillcolor=fill,
            )
            outer.add_subgraph(cluster)  # type: ignore[arg-type]
        return self._clusters[prefix, key]


def _get_owners(scene: SceneInfo) -> list[SceneInfo]:
    """Return the scenes that own a substack which `scene` is on."""
    return list(dict.fromkeys(stack.owner for stack in scene.stacks if stack.owner))


def _compute_depths(edges: list[Edge]) -> dict[Vertex, int]:
    """Return the distance of each vertex from the start, along the forward `edges`."""
    successors: dict[Vertex, list[Vertex]] = {}
    for edge in edges:
        if edge.request != "return":
            successors.setdefault(edge.source, []).append(edge.destination)
    for family in [vertex for vertex in successors if isinstance(vertex, Family)]:
        for scene in sorted(family.scenes, key=lambda scene: (scene.where, scene.name)):
            successors.setdefault(scene, []).append(family)
    depths: dict[Vertex, int] = {}
    for root in (START, *successors):
        queue = [] if root in depths else [root]
        depths.setdefault(root, 0)
        for vertex in queue:
            for target in successors.get(vertex, ()):
                if target not in depths:
                    depths[target] = depths[vertex] + 1
                    queue.append(target)
    return depths


def _create_route_edge(
    edge: Edge, names: dict[Vertex, str], depths: dict[Vertex, int]
) -> pydot.Edge:
    """Return the pydot edge for `edge`, given the node `names` and the `depths` of the vertices."""
    endpoints = names[edge.source], names[edge.destination]
    # Reverse a back edge, so that it does not distort the ranks of the layout.
    is_back_edge = depths.get(edge.destination, 0) < depths.get(edge.source, 0)
    dot_edge = _create_styled_edge(*(endpoints[::-1] if is_back_edge else endpoints), edge.request)
    if is_back_edge:
        dot_edge.set("dir", "back")
        dot_edge.set("arrowtail", _ARROWHEADS.get(edge.request, "normal"))
    dot_edge.set("weight", "1" if is_back_edge or edge.request == "return" else "4")
    return dot_edge


def _create_styled_edge(tail: str, head: str, request: str) -> pydot.Edge:
    """Return an edge from `tail` to `head`, in the style of `request`."""
    color, line_style, _ = _EDGE_STYLES[request]
    shape = _ARROWHEADS.get(request, "normal")
    return pydot.Edge(tail, head, color=color, style=line_style, arrowhead=shape, arrowsize="0.8")


def _add_legend(graph: pydot.Dot, requests: list[str]) -> None:
    """Add a legend of the edge styles of `requests` to `graph`."""
    legend = pydot.Cluster(
        "legend", label=quote_label("Legend"), labeljust="l", color="#d1d5db", fontcolor=MUTED_COLOR
    )
    for request in requests:
        tail, head, label = (
            f"from_{request}",
            f"to_{request}",
            quote_label(_EDGE_STYLES[request][2]),
        )
        legend.add_node(pydot.Node(tail, shape="point", width="0.04"))
        size: dict[str, Any] = {"width": "0.9", "height": "0.1", "margin": "0", "fontsize": "10"}
        legend.add_node(pydot.Node(head, label=label, shape="none", style="solid", **size))
        legend.add_edge(_create_styled_edge(tail, head, request))
    if requests:
        graph.add_subgraph(legend)  # type: ignore[arg-type]
