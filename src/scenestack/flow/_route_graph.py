"""The graph of routes: which scenes are reachable, and which scenes a return can lead to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from scenestack.flow._model import ENTERING, PUSHES, SWAPS, Program, Route, SceneInfo


class RouteGraph:
    """The routes of `program`, indexed by the scene that they leave."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.outgoing: defaultdict[SceneInfo | None, list[Route]] = defaultdict(list)
        for route in program.routes:
            self.outgoing[route.origin].append(route)
        self.entering = [r for r in program.routes if r.request in ENTERING and r.destination]

    def propagate[T](
        self, seeds: Mapping[SceneInfo, T], should_follow: Callable[[Route], bool]
    ) -> dict[SceneInfo, T]:
        """Return `seeds`, with each label copied along the routes that pass `should_follow`.

        The search is breadth-first, and a scene keeps the first label that reaches it.
        """
        labels, queue = dict(seeds), list(seeds)
        for scene in queue:
            for route in filter(should_follow, self.outgoing[scene]):
                target = route.destination
                if target and target not in labels and route.request in ENTERING:
                    labels[target] = labels[scene]
                    queue.append(target)
        return labels

    def find_returns(self, entering: list[Route]) -> Iterator[tuple[Route, Route]]:
        """Yield each return that can undo a route in `entering`, with the first such route."""
        pushes = [route for route in entering if route.request in PUSHES and not route.is_start]
        goes = [route for route in entering if route.request == "go" and _keeps_stack_entry(route)]
        for requests, routes, should_follow in (
            (("pop", "close", "remove"), pushes, _keeps_stack_entry),
            (("back",), pushes, _keeps_history),
            (("back",), goes, _keeps_history),
        ):
            seeds = {route.destination: route for route in reversed(routes) if route.destination}
            for scene, entering_route in self.propagate(seeds, should_follow).items():
                for route in self.outgoing[scene]:
                    applies = route.on_own_stack or route.request == "remove"
                    if route.request in requests and applies:
                        yield route, entering_route


def find_reachable[T](roots: Iterable[T], successors: Mapping[T, Iterable[T]]) -> set[T]:
    """Return `roots` and every node that they lead to in the adjacency map `successors`."""
    reached, stack = set[T](), list(roots)
    while stack:
        if (node := stack.pop()) not in reached:
            reached.add(node)
            stack += successors.get(node, ())
    return reached


def _keeps_stack_entry(route: Route) -> bool:
    """Return whether `route` changes the scene of its source's own stack entry."""
    return route.request in SWAPS and route.on_own_stack and not route.follows_pop


def _keeps_history(route: Route) -> bool:
    """Return whether `route` keeps both the stack entry and the history of its source."""
    return route.request == "replace" and _keeps_stack_entry(route)
