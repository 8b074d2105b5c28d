"""Route coverage: counts of the routes that a running stack takes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from scenestack._core import (
    EXIT,
    PlannedStep,
    Request,
    Result,
    SceneStack,
    StackNode,
    get_root_node,
)

type RouteKey = tuple[str | None, str, str | None]
"""`(source id, request, destination id)`. None means outside the scenes, or an empty stack."""

_RETURN_REQUESTS = {"pop", "close", "back", "pop_to", "remove"}
_FORWARD_REQUESTS = {"push", "ask", "go", "replace", "reset", "start_over", "clear", "load"}


class TakenRoutes:
    """The routes that stacks have taken, to pass to `diagrams.flow_graph` as `taken`.

    Args:
        stack: A stack to start watching, or None.

    Attributes:
        counts: The number of requests for each `(source, request, destination)`.
        visited: The ids of the scenes that have been on a watched stack.
    """

    def __init__(self, stack: SceneStack[Any] | None = None) -> None:
        self.counts: Counter[RouteKey] = Counter()
        self.visited: set[str] = set()
        self.stop: Callable[[], None] = lambda: None
        """Stop watching the stack that was added last."""
        if stack is not None:
            self.watch(stack)

    def watch(self, stack: SceneStack[Any]) -> None:
        """Add the routes and scenes of `stack` to `counts` and `visited`, from now on.

        Args:
            stack: The stack to observe, with its layers and substacks.
        """

        def record_request(
            node: StackNode, request: Request, result: Result, steps: Sequence[PlannedStep]
        ) -> None:
            self.visited.update(s.activation.destination.id for s in steps if s.action is not EXIT)
            if (loading := root.loading_scene) is not None and not isinstance(loading, type):
                self.visited.add(loading.scene_id)
            if (route := get_request_route(node, request, result, steps)) is not None:
                self.counts[route] += 1

        root = get_root_node(stack)
        nodes = [root, *root.iter_descendants()]
        self.visited.update(
            activation.destination.id for node in nodes for activation in node.entries.activations
        )
        self.stop = root.tree.observers.add(record_request)


def get_request_route(
    node: StackNode, request: Request, result: Result, steps: Sequence[PlannedStep]
) -> RouteKey | None:
    """Return the route of `request`, which ran `steps` on `node`; None if it has no route.

    A request has no route if `result` is not ok, or if it empties a layer or a substack.
    """
    if not result.ok or (
        request.name not in _FORWARD_REQUESTS and request.name not in _RETURN_REQUESTS
    ):
        return None
    source, top = request.caller, node.entries.top
    if request.name in _RETURN_REQUESTS:
        source = next(
            step.activation for step in steps if step.node is node and step.action is EXIT
        )
    if top is None and node.name is not None:
        return None
    source_id, top_id = (
        None if activation is None else activation.destination.id for activation in (source, top)
    )
    return source_id, request.name, top_id
