"""Traversal of the call graph from each scene, to find the requests that it makes."""

import ast
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from scenestack.flow import _containers
from scenestack.flow._evaluator import Evaluator
from scenestack.flow._expressions import evaluate_attribute
from scenestack.flow._model import HOOK_ARGUMENTS, REQUESTS, Location
from scenestack.flow._modules import Modules
from scenestack.flow._route_graph import find_reachable
from scenestack.flow._scopes import Scope, get_last_name, is_self
from scenestack.flow._values import (
    UNKNOWN,
    Call,
    Class,
    Constant,
    External,
    Frame,
    Function,
    Instance,
    RequestMethod,
    Stack,
    Value,
    get_api_name,
    make_thunk,
)

_RUN_FUNCTIONS = {"run", "run_async"}
_LOAD_FUNCTIONS = {"load", "from_data", "from_bytes"}
_STACK_FACTORIES = {"SceneStack", "instance", "layer", "substack"}
_API_NAMES = REQUESTS | _RUN_FUNCTIONS | _LOAD_FUNCTIONS | _STACK_FACTORIES
_QUIT_NAMES = {"exit", "quit", "SystemExit", "QUIT"}
_CONSTRUCTORS = {"__init__", "__post_init__"}
_ENTRY_POINTS = {*HOOK_ARGUMENTS, *_CONSTRUCTORS, "on_enter", "before_enter", "load_state"}
_MAX_DEPTH = 12
_MAX_VISITS = 200
_MAX_DEEP_VISITS = 20


class RequestSite(NamedTuple):
    """A request in the source. `call` is None if the method is passed as a value, not called."""

    request: str
    stack: Stack | None
    call: Call | None
    where: Location
    unit: Scope
    argument_text: str
    """The identifier or literal that is written as the scene argument."""
    is_partial: bool
    follows_pop: bool
    is_deferred: bool
    """Whether it is in a callback, or in a function with no known caller."""


class RequestFinder:
    """Finds the requests in `modules` by following calls, with arguments from `evaluator`."""

    def __init__(self, modules: Modules, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._units = [s for module in modules.relevant for s in module.scopes if s.unit is s]
        self._unit_set = set(self._units)
        self._foreign_reads = {name for module in modules for name in module.foreign_reads}
        self._referenced = modules.referenced_names
        self._relevant = self._find_relevant_names(modules)
        self._visited: set[Scope] = set()
        self._call_stack: list[Scope] = []
        self._is_deferred = False
        self._reset(in_scene=False)

    def _reset(self, *, in_scene: bool) -> None:
        """Start a new search: of one scene if `in_scene`, otherwise of the remaining code."""
        self._in_scene = in_scene
        self._plain_calls: set[object] = set()
        self._visit_counts: Counter[Scope] = Counter()
        self._sites: list[RequestSite] = []
        self.may_exit_externally = False
        """Whether code that was not analysed may close the scene that was analysed last."""

    def find_scene_requests(self, scope: Scope) -> list[RequestSite]:
        """Return the requests of the scene class `scope`.

        An inherited helper method counts only if it may be called.
        """
        self._reset(in_scene=True)
        self_call = Call((make_thunk(Instance(scope)),), has_unpacking=True)
        methods: dict[str, Scope] = {}
        for cls in self._evaluator.get_hierarchy(scope).mro:
            if cls.calls:
                self._visit_unit(cls, Frame(in_scene=True))
            for name, (*_, binding) in cls.bindings.items():
                if binding.kind == "scope" and binding.payload.is_function:
                    methods.setdefault(name, binding.payload)
                    self._visited.add(binding.payload)
        for name, method in methods.items():
            called_elsewhere = name in self._foreign_reads or name not in self._referenced
            if name in _ENTRY_POINTS or called_elsewhere:
                self._visit_function(Function(method), self_call)
        for method in methods.values():
            if method.parent is scope and method not in self._visit_counts:
                self._visit_function(Function(method), self_call)
        return self._sites

    def find_outside_requests(self) -> list[RequestSite]:
        """Return the requests of the code outside the scenes."""
        self._reset(in_scene=False)
        # Callers first, so that a helper is analysed with its arguments if possible.
        for unit in sorted(self._units, key=lambda u: (u.is_function, u.name in self._referenced)):
            cls = unit if unit.is_class else unit.owner
            if unit not in self._visited and not (cls and self._evaluator.is_scene(cls)):
                self._is_deferred = unit.is_function
                self._visit_unit(unit, Frame(unit))
        return self._sites

    def _find_relevant_names(self, modules: Modules) -> set[str]:
        """Return the names in `modules` that can lead to a request; only those are followed."""
        users: defaultdict[str, set[str]] = defaultdict(set)
        for unit in self._units:
            name = unit.owner.name if unit.name == "__init__" and unit.owner else unit.name
            for used in unit.names if unit.is_function else ():
                users[used] |= {name, unit.name}
        for module in modules:
            for name, alias in module.aliases:
                users[name].add(alias)
        return find_reachable(_API_NAMES, users)

    def _visit_function(self, function: Function, call: Call) -> None:
        """Visit `function` with the arguments of `call`, within the depth and visit limits."""
        unit = function.scope
        call = function.bound.concat(call)
        if unit not in self._unit_set or unit in self._call_stack:
            return
        self_args = call.args[: bool(unit.owner)]
        self._visit_counts[unit] += 1
        max_visits = _MAX_VISITS if len(self._call_stack) < 3 else _MAX_DEEP_VISITS
        if self._visit_counts[unit] > max_visits or len(self._call_stack) > _MAX_DEPTH:
            call = Call(self_args, has_unpacking=True)  # one more visit, with unknown arguments
        if call.args == self_args and not call.keywords:
            if (unit, call.has_unpacking) in self._plain_calls:
                return
            self._plain_calls.add((unit, call.has_unpacking))
        if len(self._call_stack) <= 4 * _MAX_DEPTH:
            self._visit_unit(unit, self._evaluator.bind_frame(unit, call, self._in_scene))

    def _visit_unit(self, unit: Scope, frame: Frame) -> None:
        """Visit each relevant call and function reference in `unit`, evaluated in `frame`."""
        self._visited.add(unit)
        self.may_exit_externally |= not _QUIT_NAMES.isdisjoint(unit.names)
        self._call_stack.append(unit)
        called: set[ast.AST] = set()
        popped: set[int] = set()
        was_deferred = self._is_deferred
        for call, scope in unit.calls:
            self.may_exit_externally |= any(map(_is_self_or_stack, call.args))
            name = get_last_name(call.func)
            if type(call.func) is not ast.Attribute or name in self._relevant or name == "partial":
                self._is_deferred = was_deferred or scope is not unit or name == "partial"
                self._visit_call(call, scope, frame, called, popped)
        self._is_deferred = True
        for name, node, scope in unit.reads:
            if name in self._relevant and node not in called:
                for value in self._evaluator.resolve(node, scope, frame):
                    if isinstance(value, Function):
                        self._visit_function(value, Call(has_unpacking=True))
                    elif isinstance(value, RequestMethod) and value.node is node:
                        self._add_site(value.name, value.stack, None, node, scope)
        self._is_deferred = was_deferred
        self._call_stack.pop()

    def _visit_call(
        self, node: ast.Call, scope: Scope, frame: Frame, called: set[ast.AST], popped: set[int]
    ) -> None:
        """Record the requests that the call `node` makes, directly or through its callee.

        The callee's node is added to `called`. `popped` holds the ids of the statement blocks in
        which the scene has already been popped.
        """
        evaluator, target = self._evaluator, node.func
        if isinstance(target, ast.Subscript):  # SceneStack[App](...)
            target = target.value
        is_partial = get_last_name(target) == "partial" and bool(node.args)
        target = node.args[0] if is_partial else target
        name = get_last_name(target)
        is_local = name in scope.bindings or name in scope.unit.bindings
        if name not in self._relevant and not (is_local and isinstance(target, ast.Name)):
            return
        called.add(target)
        call = evaluator.defer_arguments(node, scope, frame)
        call = call._replace(args=call.args[is_partial:])
        if name in ("layer", "substack") and call.keywords:
            evaluator.resolve(node, scope, frame)  # registers the stack's options
        for callee in evaluator.resolve(target, scope, frame):
            if isinstance(callee, RequestMethod):
                called.add(callee.node)
                block = scope.unit.blocks.get(node, 0)
                merged = callee.bound.concat(call)
                stack, follows_pop = callee.stack, block in popped
                self._add_site(callee.name, stack, merged, node, scope, is_partial, follows_pop)
                is_main_stack = stack and not (stack.info and stack.info.is_nested)
                if block and is_main_stack and callee.name in ("pop", "close", "pop_to"):
                    popped.add(block)
            elif isinstance(callee, Function):
                has_unpacking = call.has_unpacking or is_partial
                self._visit_function(callee, call._replace(has_unpacking=has_unpacking))
            elif self._is_load(name, callee, call):
                self._add_site("load", Stack(), None, node, scope)
                if "fallback" in call.keywords:
                    fallback = Call((call.keywords["fallback"],))
                    self._add_site("fallback", Stack(via="root"), fallback, node, scope)
            elif isinstance(callee, Class | External):
                self._visit_constructor(callee, call, node, scope, frame)

    def _is_load(self, name: str, callee: Value, call: Call) -> bool:
        """Return whether `callee`, called as `name` with `call`, loads a snapshot.

        An unknown `load` counts if it is passed a stack and a name, as `Slots.load` is.
        """
        argument_count = len(call.args) + ("name" in call.keywords)
        if callee is not UNKNOWN or name != "load" or argument_count != 2:
            return get_api_name(callee) in _LOAD_FUNCTIONS
        return any(isinstance(value, Stack) for value in self._evaluator.force(call.args[0]))

    def _visit_constructor(
        self, callee: Value, call: Call, node: ast.Call, scope: Scope, frame: Frame
    ) -> None:
        """Visit the call `node` of `callee`, if it is a helper class, `SceneStack` or `run`."""
        evaluator, name = self._evaluator, get_api_name(callee)
        if isinstance(callee, Class) and not evaluator.is_scene(callee.scope):
            for instance in evaluator.resolve(node, scope, frame):
                get_init = partial(evaluate_attribute, evaluator, instance, "__init__", node, scope)
                for method in evaluator.force(get_init):
                    if isinstance(method, Function):
                        self._visit_function(method, call)
        elif name == "SceneStack":
            evaluator.resolve(node, scope, frame)
        elif name in _RUN_FUNCTIONS and call.args:
            stacks = call.keywords.get("stack") or make_thunk(evaluator.get_stack(node, call))
            stack = next((v for v in evaluator.force(stacks) if isinstance(v, Stack)), Stack())
            self._add_site("start", stack, Call(call.args[:1]), node, scope)
            layers = call.keywords.get("layers", list)
            for scene in evaluator.force(lambda: _containers.get_items(layers())):
                get_id = partial(evaluate_attribute, evaluator, scene, "scene_id", node, scope)
                layer_name = make_thunk(scene) if isinstance(scene, Constant) else get_id
                layer = evaluator.get_named_stack(Call((layer_name,)), scope.module.group)
                self._add_site("start", layer, Call((make_thunk(scene),)), node, scope)

    def _add_site(
        self,
        request: str,
        stack: Stack | None,
        call: Call | None,
        node: ast.expr,
        scope: Scope,
        is_partial: bool = False,
        follows_pop: bool = False,
    ) -> None:
        """Record the `request` on `stack` that `node` makes, with the arguments of `call`."""
        args = node.args[is_partial:] if isinstance(node, ast.Call) else []
        unit, text = self._call_stack[0], _get_argument_text(args[0]) if args else ""
        site = RequestSite(
            request,
            stack,
            call,
            scope.locate(node),
            unit,
            text,
            is_partial,
            follows_pop,
            self._is_deferred,
        )
        self._sites.append(site)


def _get_argument_text(node: ast.expr) -> str:
    """Return the literal or the last identifier of the argument `node`."""
    if isinstance(node, ast.Constant):
        return str(node.value)
    return get_last_name(node.func if isinstance(node, ast.Call) else node)


def _is_self_or_stack(node: ast.expr) -> bool:
    return is_self(node) or (isinstance(node, ast.Attribute) and node.attr == "stack")
