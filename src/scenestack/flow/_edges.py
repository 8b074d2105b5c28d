"""A program's routes as the edges of a diagram, with their counts from route coverage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scenestack._route_coverage import TakenRoutes
from scenestack.flow._model import ENDINGS, ENTERING, RETURNS, Program, Route, SceneInfo
from scenestack.flow._route_graph import RouteGraph

START = "start"
OUTSIDE = "outside the scenes"
UNKNOWN = "unknown"
SAVED = "a saved game"
END = "end"
_MAX_EXCLUDED_COUNT = 3
_EDGE_TYPES = {"start_over": "reset", "fallback": "load"}
_EDGE_TYPES |= dict.fromkeys(RETURNS, "return") | dict.fromkeys(ENDINGS, "end")


class Family(NamedTuple):
    """The `scenes` derived from `base` that share a route; `excluded` are those that lack it."""

    base: SceneInfo
    scenes: frozenset[SceneInfo]
    excluded: tuple[SceneInfo, ...]

    @property
    def id(self) -> str:
        return f"any {self.base.name}"


type Vertex = SceneInfo | Family | str


class Edge(NamedTuple):
    """An edge of the flow diagram."""

    source: Vertex
    request: str
    """A request that enters a scene, or `return`, `load` or `end`."""
    destination: Vertex


class _RouteEdge(NamedTuple):
    """The route of one scene, with the `source` and `destination` vertices to draw it between."""

    route: Route
    recorded: Edge
    """The edge as the main stack records it: from the owner, not from its substack's scene."""
    source: Vertex
    destination: Vertex


def build_edges(program: Program) -> list[Edge]:
    """Return the distinct edges of the flow diagram of `program`."""
    drawn = _map_drawn_edges(program)
    return list(dict.fromkeys(edge for edges in drawn.values() for edge in edges))


def count_taken_edges(program: Program, edges: list[Edge], taken: TakenRoutes) -> Counter[Edge]:
    """Return how often `taken` used each of `edges`, and any edge that `program` does not show."""
    by_id = {scene.id: scene for scene in program.scenes}
    known = {edge: drawn[0] for edge, drawn in _map_drawn_edges(program).items() if len(drawn) == 1}
    known |= {edge: edge for edge in edges}
    counts = Counter[Edge]()
    for (source_id, request, target_id), count in taken.counts.items():
        if request == "remove" and source_id == target_id:  # a scene below the top was removed
            continue
        edge_type = "end" if target_id is None else _EDGE_TYPES.get(request, request)
        source: Vertex = OUTSIDE if source_id is None else by_id.get(source_id, UNKNOWN)
        target: Vertex = SAVED if edge_type == "load" else by_id.get(target_id or "", UNKNOWN)
        target = END if edge_type == "end" else target
        named_stack = source.named_stack if isinstance(source, SceneInfo) else None
        # The source code may not determine which scene makes a request, or its destination.
        candidates = [
            Edge(source, edge_type, target),
            Edge((named_stack and named_stack.owner) or source, edge_type, target),
            Edge(START if source is OUTSIDE else OUTSIDE, edge_type, target),
            Edge(source, edge_type, OUTSIDE if edge_type == "return" else UNKNOWN),
        ]
        counts[next((known[edge] for edge in candidates if edge in known), candidates[0])] += count
    return counts


def _map_drawn_edges(program: Program) -> dict[Edge, list[Edge]]:
    """Map the edge of each single scene's route in `program` to the edges that are drawn for it."""
    members: defaultdict[SceneInfo, list[SceneInfo]] = defaultdict(list)
    for scene in program.scenes:
        for base in () if scene.is_base else (scene, *scene.ancestors):
            members[base].append(scene)
    forward = list(_merge_family_sources(_iter_forward_edges(program), members))
    returns = _merge_family_sources(_iter_return_edges(RouteGraph(program), forward), members)
    drawn: defaultdict[Edge, dict[Edge, None]] = defaultdict(dict)
    for item in (*forward, *returns):
        drawn[item.recorded][Edge(item.source, item.recorded.request, item.destination)] = None
    # A family's edge also shows a route that one of its scenes repeats.
    return {
        recorded: [e for e in edges if not any(o != e and _covers_edge(o, e) for o in edges)]
        for recorded, edges in drawn.items()
    }


def _covers_edge(outer_edge: Edge, edge: Edge) -> bool:
    """Return whether both vertices of `outer_edge` include those of `edge`."""
    ends = (outer_edge.source, edge.source), (outer_edge.destination, edge.destination)
    return all(expand_vertex(outer) >= expand_vertex(inner) for outer, inner in ends)


def expand_vertex(vertex: Vertex) -> frozenset[Vertex]:
    """Return the scenes of `vertex` if it is a family, otherwise a set of `vertex` alone."""
    return vertex.scenes if isinstance(vertex, Family) else frozenset([vertex])


def _iter_forward_edges(program: Program) -> Iterator[_RouteEdge]:
    """Yield the routes of `program` whose destination does not depend on the stack's contents."""
    for route in program.routes:
        source: Vertex = route.source or (START if route.is_start else OUTSIDE)
        target: Vertex = route.destination or UNKNOWN
        edge_type = _EDGE_TYPES.get(route.request, route.request)
        if route.request == "fallback":
            yield _RouteEdge(route, Edge(SAVED, edge_type, target), SAVED, target)
            continue
        if edge_type == "load":
            target = SAVED
        elif edge_type == "end" and route.source and not route.on_named_stack:
            target = END
        elif route.request not in ENTERING and not (route.request == "pop_to" and route.source):
            continue
        yield _RouteEdge(route, Edge(source, edge_type, target), route.requester or source, target)


def _iter_return_edges(graph: RouteGraph, forward_edges: list[_RouteEdge]) -> Iterator[_RouteEdge]:
    """Yield an edge for each return in `graph` that can undo one of `forward_edges`."""
    for entering, _, pusher, _ in forward_edges:
        target: Vertex = entering.source if entering.source and entering.on_own_stack else OUTSIDE
        if target is OUTSIDE and entering.on_named_stack:
            continue  # the scene below it on a layer or a substack is unknown
        drawn_target = pusher if target is not OUTSIDE and not entering.requester else target
        for route, _ in graph.find_returns([entering]):
            source = route.origin or OUTSIDE
            requester = None if route.request == "remove" else route.requester
            recorded = Edge(source, "return", target)
            yield _RouteEdge(route, recorded, requester or source, drawn_target)


def _merge_family_sources(
    route_edges: Iterable[_RouteEdge], members: Mapping[SceneInfo, list[SceneInfo]]
) -> Iterator[_RouteEdge]:
    """Yield `route_edges`, with a family as the source where one line gives its scenes a route.

    `members` maps each class to the concrete scenes that derive from it.
    """
    groups: defaultdict[object, list[_RouteEdge]] = defaultdict(list)
    for item in route_edges:
        groups[item.route.where, item.recorded.request, item.destination].append(item)
    for group in groups.values():
        sources = {item.source for item in group if isinstance(item.source, SceneInfo)}
        families = _choose_families(sources, members)
        yield from (e._replace(source=families.get(e.source, e.source)) for e in group)


def _choose_families(
    scenes: set[SceneInfo], members: Mapping[SceneInfo, list[SceneInfo]]
) -> dict[Vertex, Family]:
    """Map each of `scenes` to the family that contains most of them; on a tie, the smallest.

    `members` maps each class to the concrete scenes that derive from it.
    """
    counts = Counter(base for scene in scenes for base in (scene, *scene.ancestors))
    families: dict[Vertex, Family] = {}
    ranked = sorted(counts, key=lambda b: (-counts[b], len(members[b]), -len(b.ancestors), b.where))
    for base in ranked:
        included = frozenset(scenes.intersection(members[base]))
        excluded = tuple(scene for scene in members[base] if scene not in included)
        is_majority = len(excluded) <= min(_MAX_EXCLUDED_COUNT, len(included) // 3)
        if len(included) > 1 and is_majority and included.isdisjoint(families):
            families |= dict.fromkeys(included, Family(base, included, excluded))
    return families
