"""Inference of the stacks that each scene is on, and so of its `stack.root` and `stack.owner`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from scenestack.flow._model import Program, Route, SceneInfo, StackInfo
from scenestack.flow._route_graph import RouteGraph


def infer_stacks(program: Program) -> None:
    """Set `stacks` and `named_stack` on each scene of `program`.

    A request that a substack's scene makes on its owner's stack becomes a route of the owner.
    """
    _assign_root_stacks(program)
    while True:  # once for each depth of substacks
        _assign_scene_stacks(program)
        moved = {r: routes for r in program.routes if r.source and (routes := _get_owner_routes(r))}
        if not moved:
            break
        program.routes = [new for route in program.routes for new in moved.get(route, [route])]
    for route in program.routes:
        from_layer = route.source and route.source.named_stack and route.via == "root"
        pops_root = from_layer and route.request in ("pop", "back", "pop_to")
        if pops_root or (route.request == "remove" and route.is_unresolved):
            program.externally_popped.add(route.group)


def _assign_root_stacks(program: Program) -> None:
    """Set the stack of each request in `program` that is made through `stack.root`."""
    main_stacks: defaultdict[int, set[StackInfo]] = defaultdict(set)
    for route in program.routes:
        if route.is_start and route.stack is not None and not route.stack.is_nested:
            main_stacks[route.group].add(route.stack)
    unknown_root = StackInfo()
    for route in program.routes:
        if route.via == "root":
            stacks = main_stacks[route.group]
            (route.stack,) = stacks if len(stacks) == 1 else [unknown_root]
            route.is_stack_assumed = False


def _assign_scene_stacks(program: Program) -> None:
    """Set `stacks` and `named_stack` on each scene, from the current routes of `program`."""
    graph = RouteGraph(program)
    seeds: defaultdict[StackInfo, dict[SceneInfo, None]] = defaultdict(dict)
    for route in graph.entering:
        if route.stack and route.destination and route.stack.accepts(route.destination):
            seeds[route.stack][route.destination] = None
    stacks: defaultdict[SceneInfo, list[StackInfo]] = defaultdict(list)
    for stack in program.stacks:
        for scene in graph.propagate(seeds[stack], partial(_stays_on_stack, stack)):
            stacks[scene].append(stack)
    for scene in program.scenes:
        declared = (s for s in program.stacks if s.family and scene.belongs_to(s.family))
        scene.stacks, scene.named_stack = stacks[scene] or list(declared), None
    for scene in program.scenes:
        is_named = scene.stacks and all(stack.name is not None for stack in scene.stacks)
        if is_named and scene not in _iter_owners(scene.stacks[0]):  # ownership must be acyclic
            scene.named_stack = scene.stacks[0]


def _stays_on_stack(stack: StackInfo, route: Route) -> bool:
    """Return whether `route`, made by a scene on `stack`, enters its destination there too."""
    is_own_stack = not route.stack and not route.is_stack_assumed
    return is_own_stack and route.destination is not None and stack.accepts(route.destination)


def _iter_owners(stack: StackInfo | None) -> Iterator[SceneInfo]:
    """Yield the scenes that contain `stack`, innermost first."""
    while stack is not None and stack.owner is not None:
        yield stack.owner
        stack = stack.owner.named_stack


def _get_owner_routes(route: Route) -> list[Route]:
    """Return a copy of `route` for each owner whose stack entry it acts on."""
    scene = route.source
    if scene is None:
        return []
    if route.via == "owner":
        owners = [stack.owner for stack in scene.stacks if stack.owner is not None]
    elif route.via == "root" and scene.named_stack is not None:
        enclosing = (owner for stack in scene.stacks for owner in _iter_owners(stack))
        owners = [owner for owner in enclosing if not owner.named_stack]
    else:
        return []
    moved = replace(route, requester=scene, via="", is_stack_assumed=False)
    return [replace(moved, source=owner) for owner in dict.fromkeys(owners)]
