"""The routes that recorded runs took, for the flow diagram."""

import os

from scenestack._route_coverage import RouteKey, TakenRoutes
from scenestack.replay._format import Line, RecordingReader


def played(*paths: str | os.PathLike[str]) -> TakenRoutes:
    """Read the routes and the visited scenes of recordings, without running the game.

    Args:
        *paths: The recordings.

    Returns:
        The value to pass to `diagrams.flow_graph` as `taken`.

    Raises:
        RecordingError: A recording cannot be read.
    """
    taken = TakenRoutes()
    for path in paths:
        with RecordingReader(path) as reader:
            for line in reader:
                steps = _parse_steps(line)
                taken.visited.update(id for id, _ in steps)
                route = line.route if reader.header.version > 1 else _infer_route(steps)
                if steps and route:
                    taken.counts[route] += 1
    return taken


def _parse_steps(line: Line) -> list[tuple[str, str]]:
    """Return the scene id and the action of each step in `line`, or none for a refusal."""
    steps = [step.rpartition(":") for step in line.steps or ()]
    if any(id.startswith("refused ") or not id for id, _, _ in steps):
        return []
    return [(id.rpartition("#")[0] or id, action) for id, _, action in steps]


def _infer_route(steps: list[tuple[str, str]]) -> RouteKey | None:
    """Return the route of `steps`. Format 1 does not store the request."""
    if not any(action in ("enter", "exit") for _, action in steps):
        return None
    (first_id, first_action), (last_id, last_action) = steps[0], steps[-1]
    if last_action != "enter":
        return first_id, "pop", last_id if last_action == "resume" else None
    source_id = None if first_action == "enter" else first_id
    return source_id, "go" if first_action == "exit" else "push", last_id
