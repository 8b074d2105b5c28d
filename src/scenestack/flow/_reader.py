"""Construction of a `Program`: request sites are resolved to routes with destinations."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from scenestack._core import format_unknown_id_hint
from scenestack.flow._call_graph import RequestFinder, RequestSite
from scenestack.flow._evaluator import Evaluator
from scenestack.flow._expressions import evaluate_expression
from scenestack.flow._model import (
    ENTERING,
    RETURNS,
    TAKING_SCENE,
    Arguments,
    Location,
    Problem,
    Program,
    Route,
    SceneInfo,
    StackInfo,
)
from scenestack.flow._modules import Modules
from scenestack.flow._scene_classes import describe_scenes
from scenestack.flow._sources import TargetError
from scenestack.flow._stack_inference import infer_stacks
from scenestack.flow._values import (
    AMBIGUOUS,
    UNKNOWN,
    Class,
    Constant,
    Instance,
    RunningScene,
    Stack,
    Thunk,
    Undefined,
    Value,
    Values,
)


def read_program(targets: Sequence[str | os.PathLike[str]], *, allow_unparsed: bool) -> Program:
    """Return the program of `targets`.

    Raise `TargetError` if it has no scene or, unless `allow_unparsed`, if a file does not parse.
    """
    modules = Modules(targets)
    reader = _Reader(modules)
    for problem in modules.unparsed.values():
        if not allow_unparsed or not reader.scenes:
            raise TargetError(f"{problem.where}: {problem.message}")
    if not reader.scenes:
        names = ", ".join(map(str, targets)) or "no target was given"
        raise TargetError(f"{names}: no scenes found; a scene is a subclass of scenestack.Scene")
    return reader.read()


class _Reader:
    """Builds the `Program` of `modules`."""

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._evaluator = Evaluator(modules, evaluate_expression)
        self.scenes = describe_scenes(modules, self._evaluator)
        self._program = Program(list(self.scenes.values()), list(modules.unparsed.values()))
        self._unparsed_ids = self._collect_unparsed_ids()
        self._by_id: defaultdict[str, list[SceneInfo]] = defaultdict(list)
        for scene in self.scenes.values():
            self._by_id[scene.id].append(scene)
        self._has_dynamic_ids = any(scene.has_dynamic_id for scene in self.scenes.values())
        self._has_dynamic_ids |= "scene_id" in self._evaluator.foreign_writes
        self._unknown_id_problems: list[tuple[Route, Problem]] = []
        self._outside_routes: list[Route] = []
        """The routes outside the scenes, in execution order."""

    def _collect_unparsed_ids(self) -> set[str]:
        """Return the scene ids that may depend on a file that does not parse.

        These are the file's words, and the names and ids of classes that may have a base in it.
        """
        modules = self._modules
        ids = {word for path in modules.unparsed for word in modules.by_path[path].strings}
        for module in modules if modules.unparsed else ():
            for scope in module.scopes:
                hierarchy = self._evaluator.get_hierarchy(scope) if scope.is_class else None
                if hierarchy and hierarchy.external_bases == {"other"}:
                    bindings = scope.bindings.get("scene_id", ())
                    ids |= {scope.name, *(getattr(b.payload, "value", "") for b in bindings)}
        return ids

    def read(self) -> Program:
        """Find every route, infer the stacks, and return the program."""
        finder, program = RequestFinder(self._modules, self._evaluator), self._program
        scopes = {scene: scope for scope, scene in self.scenes.items()}
        pending = [scene for scene in scopes if not scene.is_base]

        def add_routes(sites: list[RequestSite], source: SceneInfo | None) -> None:
            unique: dict[object, Route] = {}
            by_variable = []
            for site in sorted(sites, key=lambda site: site.is_deferred):
                for route in self._resolve_routes(site, source):
                    target = route.destination
                    key = route.request, route.where, target, route.stack, route.via
                    unique.setdefault(key, route)
                    if target is not None and site.argument_text not in (target.name, target.id):
                        by_variable.append(route)
            _mark_conditional_routes(by_variable, unique.values())
            self._outside_routes += [route for route in unique.values() if route.source is None]
            program.routes += sorted(unique.values(), key=lambda route: route.where)
            for route in unique.values():
                if route.destination is not None and route.destination.is_base:
                    route.destination.is_base = False
                    pending.append(route.destination)

        def add_pending_scenes() -> None:
            while pending:
                scene = pending.pop()
                add_routes(finder.find_scene_requests(scopes[scene]), scene)
                scene.may_exit_externally = finder.may_exit_externally

        add_pending_scenes()
        add_routes(finder.find_outside_requests(), None)
        add_pending_scenes()
        self._register_stacks()
        self._mark_starts()
        infer_stacks(program)
        program.routes.sort(key=lambda r: (r.where, r.source.where if r.source else ()))
        return program

    def _resolve_routes(self, site: RequestSite, source: SceneInfo | None) -> Iterator[Route]:
        """Yield a route from `source` for each destination that the request at `site` may have."""
        request, call = site.request, site.call
        is_stack = site.stack is not None and site.stack.is_certain
        route = Route(request, site.where, site.unit.module.group, site.unit.name, source)
        route.stack = None if site.stack is None else site.stack.info
        route.is_stack_assumed = route.stack is None and not (site.stack and site.stack.is_own)
        route.via = site.stack.via if site.stack else ""
        route.follows_pop = site.follows_pop
        if request == "remove" and site.stack is None:  # such as list.remove or Group.remove
            return
        is_pop = request in RETURNS and request != "remove"
        if is_pop and call is not None:
            route.passes_value = len(call.args) > (request == "pop_to") or "value" in call.keywords
        if is_pop and site.stack and not route.on_named_stack and (source is None or not is_stack):
            self._program.externally_popped.add(route.group)
        if request not in TAKING_SCENE:
            if is_stack:
                yield route
            return
        if request not in RETURNS and call is not None and not call.has_unpacking:
            route.arguments = Arguments(len(call.args) - 1, tuple(call.keywords), site.is_partial)
        if request == "start":
            route.request, route.is_start, route.source = "push", True, None

        values = self._evaluate_destination(call.args[0]) if call and call.args else [UNKNOWN]
        candidates = _select_candidates(values)
        route.is_certain = AMBIGUOUS not in values
        inherited = source and self.scenes.get(site.unit.owner or site.unit) is not source
        # `replace` and `remove` are common method names, so they need a certain stack.
        may_be_stack = site.stack and request not in ("replace", "remove")
        for value in candidates:
            is_type_of_self = isinstance(value, Class) and value.is_type_of_self
            copy = Route(**vars(route))
            copy.is_specific = len(candidates) == 1 and (is_type_of_self or not inherited)
            if isinstance(value, Class | Instance) and value.scope in self.scenes:
                copy.destination = self.scenes[value.scope]
                yield copy
            elif isinstance(value, Constant) and isinstance(value.value, str):
                if is_stack or (site.stack is not None and value.value in self._by_id):
                    yield from self._resolve_id(copy, value, candidates)
            elif is_stack and (problem := self._check_destination(value, copy)) is not None:
                self._program.problems.append(problem)
                copy.is_invalid = True
                yield copy
            elif is_stack or (value is UNKNOWN and may_be_stack):
                yield copy

    def _evaluate_destination(self, argument: Thunk) -> Values:
        """Return the values of `argument`, with `stack.get(Shop)` replaced by `Shop`."""
        values: Values = []
        for value in self._evaluator.force(argument):
            lookup = value.argument if isinstance(value, RunningScene) else None
            values += self._evaluator.force(lookup) if lookup else [value]
        return values

    def _resolve_id(self, route: Route, constant: Constant, candidates: Values) -> Iterator[Route]:
        """Yield `route` with the scene whose id is `constant`, one of the argument's `candidates`.

        If no scene has that id, yield it as unresolved or invalid, or skip it if it is not an id.
        """
        scene_id, where = str(constant.value), constant.where or route.where
        name, _, number = scene_id.rpartition("#")
        matches = self._by_id.get(scene_id) or (self._by_id.get(name) if number.isdigit() else None)
        if matches:
            source = route.source
            self._apply_stack_options()
            family = route.stack and route.stack.family

            def rank_scene(scene: SceneInfo) -> tuple[bool, bool, int]:
                shared = 0 if source is None else len(scene.ancestors & source.ancestors)
                in_family = bool(family and scene.belongs_to(family))
                return in_family, scene.group == route.group, shared

            route.destination, route.by_id = max(matches, key=rank_scene), True
            yield route
        elif self._has_dynamic_ids or scene_id in self._unparsed_ids:
            yield route
        elif len(candidates) == 1 or (
            not constant.is_compared
            and (constant.is_assigned or all(isinstance(c, Constant) for c in candidates))
        ):
            # The condition excludes strings that are not ids, such as "quit" in a menu table.
            route.is_invalid = True
            problem = self._report_unknown_scene(route, repr(scene_id), scene_id, where)
            self._unknown_id_problems.append((route, problem))
            yield route

    def _check_destination(self, value: Value, route: Route) -> Problem | None:
        """Return the error for `route` if `value` is undefined or not a scene, otherwise None."""
        if isinstance(value, Undefined):
            return self._report_unknown_scene(route, value.name, value.name, value.where)
        cls = value.scope if isinstance(value, Class | Instance) else None
        if cls is None or self._evaluator.get_hierarchy(cls).external_bases:
            return None
        message = f"{route.request}({cls.name}): {cls.name} is not a scene; derive it from Scene"
        return Problem(route.where, "error", message)

    def _report_unknown_scene(self, route: Route, text: str, name: str, where: Location) -> Problem:
        """Return the error at `where` for the scene `name`, which `route` passes as `text`."""
        by_id = text != name
        known = [scene.id if by_id else scene.name for scene in self.scenes.values()]
        hint = (
            f"import {name} here"
            if name in known
            else format_unknown_id_hint(name, known, "define it")
        )
        return Problem(where, "error", f"{route.request}({text}): there is no such scene; {hint}")

    def _apply_stack_options(self) -> None:
        """Set the owner and options of the stacks that have been found since the last call."""
        calls = self._evaluator.stack_calls
        for _ in range(len(calls)):
            stack, call, owner = calls.pop(0)
            stack.owner = self.scenes.get(owner) if owner else None
            for option in ("family", "loading"):
                match self._evaluator.force(call.keywords.get(option, list)):
                    case [Class(scope) | Instance(scope)]:
                        setattr(stack, option, self.scenes.get(scope))

    def _register_stacks(self) -> None:
        """Add the stacks to the program, and report the ids that they would not accept."""
        self._apply_stack_options()
        program = self._program
        program.stacks += self._evaluator.stacks.values()
        destinations = {route.destination for route in program.routes}
        for family in (stack.family for stack in program.stacks):
            if family is not None and family not in destinations:
                family.is_base = True
        # A stack that has no family and is never passed a class accepts any string.
        class_stacks = {r.stack for r in program.routes if r.destination and not r.by_id}
        for route, problem in self._unknown_id_problems:
            stack = route.stack
            if not stack or stack.family or route.on_named_stack or stack in class_stacks:
                program.problems.append(problem)

    def _mark_starts(self) -> None:
        """Set `is_start` on the first route that code outside the scenes makes on each stack."""
        first_locations: dict[tuple[int, StackInfo | None], Location] = {}
        started: set[int] = set()
        for route in sorted(self._outside_routes, key=lambda route: not route.is_start):
            if route.request not in ENTERING or route.request in ("ask", "fallback"):
                continue
            if route.stack is not None or route.is_start or route.group not in started:
                first = first_locations.setdefault((route.group, route.stack), route.where)
                route.is_start |= first == route.where
                if not route.on_named_stack:
                    started.add(route.group)


def _mark_conditional_routes(by_variable: list[Route], routes: Iterable[Route]) -> None:
    """Clear `is_certain` in `by_variable` where a function has several `routes` to one scene.

    A condition may select which of those requests receives that scene.
    """
    sites = {(route.function, route.destination, route.where) for route in routes}
    counts = Counter(site[:2] for site in sites)
    for route in by_variable:
        route.is_certain &= counts[route.function, route.destination] < 2


def _select_candidates(values: Values) -> Values:
    """Return the `values` that may be a destination: no marker, stack or falsy constant.

    An empty string is a placeholder, and is returned only if there is no other candidate.
    """
    values = [v for v in values if v is not AMBIGUOUS and not isinstance(v, Stack)]
    candidates = [v for v in values if not isinstance(v, Constant) or v.value]
    return candidates or [v for v in values if isinstance(v, Constant) and v.value == ""]
