"""The checks of a program's scenes. Rules that also apply at run time come from the core."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from inspect import Parameter, Signature

from scenestack._core import (
    SYNC_HOOK_NAMES,
    bind_enter_signatures,
    format_async_hook_error,
    format_reentrant_hint,
    format_shared_id_error,
    format_signature,
)
from scenestack.flow._model import (
    HOOK_ARGUMENTS,
    PUSHES,
    SWAPS,
    Problem,
    Program,
    Report,
    Route,
    SceneInfo,
)
from scenestack.flow._route_graph import RouteGraph, find_reachable

_HOOKS = ("on_enter", "before_enter", *HOOK_ARGUMENTS, "save_state", "load_state")
_SINGLE_ENTRY_REQUESTS = {*PUSHES, *SWAPS, "pop", "close", "back", "remove"}
_HOOK_BY_SYNONYM = {
    **{hook.removeprefix("on_"): hook for hook in ("on_enter", "on_exit", "on_pause", "on_resume")},
    **{f"on_{hook}": hook for hook in ("update", "draw")},
    **dict.fromkeys(("handle_event", "handle_events", "on_event"), "handle"),
    "on_leave": "on_exit",
}


def build_report(program: Program) -> Report:
    """Run every check on `program`, and count its routes."""
    graph = RouteGraph(program)
    problems = [
        *program.unparsed,
        *program.problems,
        *(problem for scene in program.scenes for problem in _check_hooks(scene)),
        *(problem for route in graph.entering for problem in _check_route(route)),
        *_check_duplicate_ids(program),
        *_check_result_handlers(graph),
    ]
    if not program.unparsed:  # these two checks require every route
        problems += [*_check_reachability(graph), *_check_exits(graph)]
    routes = {(r.where, r.request, r.destination, r.is_unresolved): r for r in program.routes}
    unfollowed = [route for route in routes.values() if route.is_unresolved]
    return Report(sorted(set(problems)), len(routes) - len(unfollowed), unfollowed)


def _get_enter_signatures(scene: SceneInfo) -> dict[str, Signature] | None:
    """Return the signatures of the `on_enter` and `before_enter` of `scene`; None if unknown."""
    signatures: dict[str, Signature] = {}
    for hook in ("on_enter", "before_enter"):
        if method := scene.methods.get(hook):
            if method.signature is None:
                return None
            signatures[hook] = method.signature
    return None if scene.has_unknown_base and not signatures else signatures


def _check_hooks(scene: SceneInfo) -> Iterator[Problem]:
    """Yield the problems in the hook definitions of `scene`."""

    def overrides(hook: str) -> bool:
        return scene.parent is None or scene.parent.methods.get(hook) != scene.methods.get(hook)

    for hook in SYNC_HOOK_NAMES:
        if (method := scene.methods.get(hook)) and method.is_async_or_generator and overrides(hook):
            yield Problem(method.where, "error", format_async_hook_error(scene.name, hook))
    for hook, arguments in () if scene.is_base else HOOK_ARGUMENTS.items():
        method = scene.methods.get(hook)
        if method and method.arity is not None and len(arguments) not in method.arity:
            message = (
                f"the stack cannot call {method.owner}.{hook} with these parameters; "
                f"declare it as {hook}({', '.join(('self', *arguments))})"
            )
            yield Problem(method.where, "error", message)
    for name in scene.unused_methods:
        intended, method = _find_intended_hook(name, scene), scene.methods[name]
        if intended and not (intended in scene.methods and overrides(intended)):
            message = f"{method.owner}.{name} is never called; rename it to the hook {intended}"
            yield Problem(method.where, "error", message)

    signatures = _get_enter_signatures(scene) or {}
    own_hooks = [hook for hook in signatures if overrides(hook)]
    if len(signatures) == 2 and own_hooks and not _are_signatures_compatible(scene, signatures):
        hooks = [
            f"{scene.name}.{hook}{format_signature(s)}" for hook, s in reversed(signatures.items())
        ]
        message = f"{' and '.join(hooks)} disagree; give both the same parameters"
        yield Problem(scene.methods[own_hooks[-1]].where, "error", message)


def _find_intended_hook(name: str, scene: SceneInfo) -> str | None:
    """Return the hook that the method `name` of `scene` was probably meant to be, or None."""
    if name in _HOOKS or name.endswith("__"):
        return None
    if name in _HOOK_BY_SYNONYM and not scene.has_unknown_base:
        return _HOOK_BY_SYNONYM[name]
    return next((hook for hook in _HOOKS if _is_misspelling(name.lower(), hook)), None)


def _is_misspelling(name: str, hook: str) -> bool:
    """Return whether `name` is a misspelling of `hook`.

    They are compared word by word, so that `on_text` and `save_stats` do not match.
    """
    words, hook_words = name.split("_"), hook.split("_")
    if len(words) != len(hook_words):
        return "".join(words) == "".join(hook_words)
    cutoff = 0.85 if hook.endswith("_state") else 0.8
    return all(
        word[:1] == other[0]
        and (sorted(word) == sorted(other) or difflib.get_close_matches(word, [other], 1, cutoff))
        for word, other in zip(words, hook_words, strict=True)
    )


def _are_signatures_compatible(scene: SceneInfo, signatures: dict[str, Signature]) -> bool:
    """Return whether one hook's shortest and longest calls bind to both `signatures` of `scene`."""
    variadic = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD
    on_enter, before_enter = (list(p.parameters.values()) for p in signatures.values())
    is_variadic = bool(on_enter) and all(p.kind in variadic for p in on_enter)
    declared = before_enter if is_variadic else on_enter
    named = [p for p in declared if p.kind not in variadic]
    positional_kinds: list[int] = [Parameter.POSITIONAL_ONLY]
    # `**` implies that callers use keywords.
    if all(p.kind is not Parameter.VAR_KEYWORD for p in (*on_enter, *before_enter)):
        positional_kinds.append(Parameter.POSITIONAL_OR_KEYWORD)
    for passed in ([p for p in named if p.default is p.empty], named):
        for max_kind in positional_kinds:
            args = tuple(p for p in passed if p.kind <= max_kind)
            kwargs = {p.name: p for p in passed if p.kind > max_kind}
            try:
                bind_enter_signatures("", scene.id, signatures, args, kwargs)
            except TypeError:
                return False
    return True


def _check_route(route: Route) -> Iterator[Problem]:
    """Yield the problems of `route`: a wrong family, wrong arguments or a refused duplicate."""
    target, request = route.destination, route.request
    assert target is not None
    call_text = f"{request}({target.id})"
    stacks = [route.stack] if route.stack else route.source.stacks if route.source else []
    if stacks and not route.is_stack_assumed and not any(s.accepts(target) for s in stacks):
        family = stacks[0].family.name if stacks[0].family else ""
        message = f"{call_text} leaves the family {family}; make {target.name} a subclass of it"
        yield Problem(route.where, "error", message)

    signatures, arguments = _get_enter_signatures(target), route.arguments
    if signatures is not None and arguments is not None and route.is_certain:
        args, kwargs = (None,) * arguments.positional_count, dict.fromkeys(arguments.keyword_names)
        try:
            bind_enter_signatures(request, target.id, signatures, args, kwargs)
        except TypeError as error:
            if not arguments.is_partial or not _can_bind_partially(signatures, args, kwargs):
                yield Problem(route.where, "error", str(error))

    reenters = request in SWAPS and target is route.source and route.on_own_stack
    may_be_reentrant = target.flags.get("reentrant", target.has_unknown_base) is not False
    is_allowed = may_be_reentrant or target.has_dynamic_id or route.follows_pop
    if reenters and route.is_specific and not is_allowed:
        hint = format_reentrant_hint(target.name)
        message = f"{call_text} from {target.id} is refused as a duplicate; {hint}"
        yield Problem(route.where, "warning", message)


def _can_bind_partially(
    signatures: dict[str, Signature], args: tuple[None, ...], kwargs: dict[str, None]
) -> bool:
    """Return whether `args` and `kwargs` bind to all `signatures`, if more may follow."""
    try:
        for signature in signatures.values() or [Signature()]:
            signature.bind_partial(*args, **kwargs)
    except TypeError:
        return False
    return True


def _check_duplicate_ids(program: Program) -> Iterator[Problem]:
    """Yield an error for each scene of `program` whose id another scene on its stack has."""
    by_id: defaultdict[tuple[int, str], list[SceneInfo]] = defaultdict(list)
    for scene in program.scenes:
        if scene.is_base or scene.has_dynamic_id:
            continue
        for other in by_id[scene.group, scene.id]:
            if not scene.stacks or not other.stacks or set(scene.stacks) & set(other.stacks):
                names = [f"{other.name} ({other.where})", scene.name]
                yield Problem(scene.where, "error", format_shared_id_error(scene.id, names))
                break
        by_id[scene.group, scene.id].append(scene)


def _check_reachability(graph: RouteGraph) -> Iterator[Problem]:
    """Yield a warning for each scene that no route in `graph` reaches from a known start."""
    program = graph.program
    roots = [route.destination for route in graph.outgoing[None]]
    roots += [stack.loading for stack in program.stacks]
    reached = graph.propagate(dict.fromkeys(filter(None, roots)), lambda route: True)
    families = [stack.family for stack in program.stacks if stack.family is not None]

    def get_partition(scene: SceneInfo) -> object:
        """Return the stack family of `scene` or, if it has none, its module group."""
        return next((family for family in families if scene.belongs_to(family)), scene.group)

    starts = [r for r in graph.entering if r.is_start and not r.on_named_stack]
    started = {get_partition(route.destination) for route in starts if route.destination}
    for route in graph.entering:
        if route.stack is not None and route.stack.is_nested:
            if route.stack.family is not None:
                started.add(route.stack.family)
            elif any(start.group == route.group for start in starts):  # it accepts any scene
                started.add(route.group)
    # An unresolved or invalid destination may be any scene that its stack accepts.
    open_partitions: set[object] = set()
    for route in program.routes:
        source = route.source
        if route.may_enter_any_scene and (source is None or source in reached):
            family = route.stack.family if route.stack else source and get_partition(source)
            open_partitions.add(route.group if family is None else family)
    for scene in program.scenes:
        partition = get_partition(scene)
        is_open = scene.group in open_partitions or partition in open_partitions
        if scene not in reached and not scene.is_base and partition in started and not is_open:
            message = f"no route reaches {scene.id}; add a push or a go to it, or remove it"
            yield Problem(scene.where, "warning", message)


def _check_exits(graph: RouteGraph) -> Iterator[Problem]:
    """Yield a warning for each pushed scene that no route in `graph` can remove."""
    program = graph.program
    # A scene can also be removed by any scene that is reachable from it.
    predecessors: defaultdict[SceneInfo | None, list[SceneInfo]] = defaultdict(list)
    clearing_scenes: list[SceneInfo | None] = []
    for route in program.routes:
        if route.source is not None and route.on_own_stack:
            predecessors[route.destination].append(route.source)
            may_clear = route.follows_pop or route.request not in _SINGLE_ENTRY_REQUESTS
            if may_clear or route.may_enter_any_scene:
                clearing_scenes.append(route.source)
    clearable = find_reachable(clearing_scenes, predecessors)

    for route in graph.entering:
        scene = route.destination
        if scene is None or route.request not in PUSHES or route.is_start:
            continue
        if route.on_named_stack or (route.stack is not None and route.stack.is_nested):
            continue
        has_exit = any(
            other.request not in PUSHES and not (other.stack and other.stack.name is not None)
            for other in graph.outgoing[scene]
        )
        # For example, a task pushes a banner, sleeps, and pops it.
        popped_by_pusher = any(
            pop.request == "pop" and pop.function == route.function and pop.where >= route.where
            for pop in graph.outgoing[route.source]
        )
        if has_exit or popped_by_pusher or scene in clearable or scene.has_unknown_base:
            continue
        if not scene.may_exit_externally and scene.group not in program.externally_popped:
            message = f"{scene.id} is pushed, but never exits; call self.close() in it"
            yield Problem(scene.where, "warning", message)


def _check_result_handlers(graph: RouteGraph) -> Iterator[Problem]:
    """Yield a warning for each value in `graph` that is returned to a scene without `on_result`."""
    scenes, routes = graph.program.scenes, graph.program.routes
    unhandled = {s for s in scenes if not s.has_unknown_base and "on_result" not in s.methods}
    entering = [r for r in graph.entering if r.request != "ask" and r.on_own_stack]
    pairs = graph.find_returns([route for route in entering if route.source in unhandled])
    returns = [(route, entering_route.source) for route, entering_route in pairs]
    receivers = unhandled - {route.source for route in routes if route.request == "ask"}
    pops = [route for route in routes if route.request == "pop_to"]
    returns += [(route, route.destination) for route in pops if route.destination in receivers]
    for route, receiver in returns:
        if route.passes_value and receiver is not None:
            message = f"{receiver.id} has no on_result for this value; add one, or use ask"
            yield Problem(route.where, "warning", message)
