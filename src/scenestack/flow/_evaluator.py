"""Resolution of names to abstract values, within a step limit. Anything else is `UNKNOWN`."""

import ast
import builtins
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scenestack.flow._containers import add_unknown_item, get_item, get_items
from scenestack.flow._model import Location, StackInfo
from scenestack.flow._modules import Modules
from scenestack.flow._scopes import Binding, Module, Scope, get_last_name
from scenestack.flow._values import (
    AMBIGUOUS,
    UNKNOWN,
    Call,
    Class,
    Constant,
    External,
    Frame,
    Function,
    Instance,
    LocalModule,
    Stack,
    Thunk,
    Undefined,
    Values,
    get_api_name,
)

_IGNORED_BASES = {"Generic", "Protocol", "ABC", "object", "NamedTuple"}
_MAX_EVALUATION_STEPS = 3_000


class ClassHierarchy(NamedTuple):
    """The base classes of a class."""

    mro: list[Scope]
    """The class and its bases in the program, in method resolution order."""
    external_bases: set[str]
    """`Scene`, `SceneStack`, or `other` for a base whose source was not read."""


class Evaluator:
    """Evaluates the names and expressions of `modules`.

    `expression` evaluates one syntax node. It is injected because it calls this class in turn.
    """

    def __init__(
        self, modules: Modules, expression: Callable[[Evaluator, ast.AST, Scope, Frame], Values]
    ) -> None:
        self._modules = modules
        self._expression = expression
        self.foreign_writes = {name for module in modules for name in module.foreign_writes}
        self.mutated = {name for module in modules for name in module.mutated}
        self._compared_names = {name for module in modules for name in module.compared_names}
        self.contexts: dict[int, list[tuple[ast.expr, Scope]]] = {}
        """By module group: the expressions that are passed as `context=`."""
        for module in modules.relevant:
            self.contexts.setdefault(module.group, []).extend(module.contexts)
        self._hierarchies: dict[Scope, ClassHierarchy] = {}
        self._remaining_steps = 0
        self._in_progress: set[object] = set()
        self.stacks: dict[object, StackInfo] = {}
        """Each stack that the program creates, keyed by its creation site or its name."""
        self.stack_calls: list[tuple[StackInfo, Call, Scope | None]] = []
        """The calls that pass options to stacks, each with the owner if it is a substack."""

    def get_hierarchy(self, scope: Scope) -> ClassHierarchy:
        """Return the base classes of the class `scope`."""
        if scope not in self._hierarchies:
            hierarchy = self._hierarchies[scope] = ClassHierarchy([], set())
            inherited: list[Scope] = []
            for node in scope.node.bases:
                for base in self.resolve(node, scope.parent or scope, Frame()):
                    name = base.dotted.rpartition(".")[2] if isinstance(base, External) else ""
                    if isinstance(base, Class):
                        mro, external_bases = self.get_hierarchy(base.scope)
                        inherited += mro
                        hierarchy.external_bases.update(external_bases)
                    elif get_api_name(base) in ("Scene", "SceneStack"):
                        hierarchy.external_bases.add(name)
                    elif name not in _IGNORED_BASES and base is not AMBIGUOUS:
                        hierarchy.external_bases.add("other")
            # Keeping each base's last occurrence matches Python's MRO for ordinary hierarchies.
            hierarchy.mro.extend([scope, *reversed(dict.fromkeys(reversed(inherited)))])
        return self._hierarchies[scope]

    def force(self, thunk: Thunk) -> Values:
        """Evaluate `thunk` with a new step limit. Whatever exceeds the limit is `UNKNOWN`."""
        outer_steps, self._remaining_steps = self._remaining_steps, _MAX_EVALUATION_STEPS
        try:
            return thunk()
        except RecursionError:
            return [UNKNOWN]
        finally:
            self._remaining_steps = outer_steps

    def resolve(self, node: ast.AST, scope: Scope, frame: Frame) -> Values:
        """Evaluate `node` in `scope` and `frame`, with a new step limit."""
        return self.force(partial(self.evaluate, node, scope, frame))

    def evaluate(self, node: ast.AST, scope: Scope, frame: Frame) -> Values:
        """Evaluate `node` in `scope` and `frame`, within the step limit that `force` has set."""
        self._remaining_steps -= 1
        if self._remaining_steps < 0 or node in self._in_progress:
            return [UNKNOWN]
        self._in_progress.add(node)
        try:
            values = self._expression(self, node, scope, frame)
        finally:
            self._in_progress.discard(node)
        if len(values) > 1:
            self._remaining_steps -= len(values)
            values = list({id(value): value for value in values}.values())
        return values

    def defer_arguments(self, node: ast.Call, scope: Scope, frame: Frame) -> Call:
        """Return the arguments of the call `node`, as thunks over `scope` and `frame`."""
        args: list[Thunk] = []
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                break
            args.append(partial(self.evaluate, argument, scope, frame))
        named = [keyword for keyword in node.keywords if keyword.arg]
        keywords = {str(k.arg): partial(self.evaluate, k.value, scope, frame) for k in named}
        has_unpacking = len(args) < len(node.args) or len(keywords) < len(node.keywords)
        return Call(tuple(args), keywords, has_unpacking)

    def bind_frame(self, function: Scope, call: Call, in_scene: bool) -> Frame:
        """Return a frame that binds the arguments of `call` to the parameters of `function`."""
        named = function.parameters
        positional = named[: len(named) - len(function.node.args.kwonlyargs)]
        bound = {arg.arg: value for (arg, _), value in zip(positional, call.args, strict=False)}
        bound |= call.keywords
        if not call.has_unpacking:
            outer = function.parent or function
            for arg, default in named:
                if default is not None and arg.arg not in bound:
                    bound[arg.arg] = partial(self.evaluate, default, outer, Frame())
        return Frame(function, bound, in_scene)

    def get_stack(self, site: object, call: Call, is_nested: bool = False) -> Stack:
        """Return the stack that `call` creates at `site`; each `family` argument gives its own."""
        families = self.force(call.keywords.get("family", list))
        key = site, *(value.scope for value in families if isinstance(value, Class))
        if key not in self.stacks:
            self.stacks[key] = StackInfo(is_nested=is_nested)
            self.stack_calls.append((self.stacks[key], call, None))
        return Stack(self.stacks[key])

    def get_named_stack(self, call: Call, group: int, owner: Scope | None = None) -> Stack:
        """Return the layer in `group`, or the substack of `owner`, that `call` names.

        Any call that names the stack may pass its options.
        """
        match self.force(call.args[0] if call.args else call.keywords.get("name", list)):
            case [Constant(str(name))]:
                pass
            case [Class(scope) | Instance(scope)]:  # the name is the scene's id
                name = scope.name
            case _:
                name = "?"
        key = owner or group, name
        if key not in self.stacks or call.keywords:
            stack = self.stacks.setdefault(key, StackInfo(is_nested=True, name=name))
            self.stack_calls.append((stack, call, owner))
        return Stack(self.stacks[key])

    def apply_usage(self, values: Values, name: str, mutated: set[str]) -> Values:
        """Adjust the `values` of `name` for how the program uses that name.

        A constant is marked if `name` is compared. A container gains an unknown item if `name` is
        in `mutated`.
        """
        if len(values) == 1 and isinstance(values[0], Constant) and name in self._compared_names:
            return [replace(values[0], is_compared=True)]
        return [*map(add_unknown_item, values)] if name in mutated else values

    def look_up_name(self, name: str, node: ast.AST, start: Scope, frame: Frame) -> Values:
        """Return the values of `name`, read at `node` in the scope `start` and in `frame`."""
        scope: Scope | None = start
        while scope is not None:
            # A class's names are visible in its body, but not in its methods.
            if name in scope.bindings and (not scope.is_class or start.unit is scope):
                return self.evaluate_bindings(scope.bindings[name], node, frame)
            scope = scope.parent
        values = self._look_up_star_import(start.module, name, start.locate(node), set())
        if values:
            return values
        if hasattr(builtins, name) or name.startswith("__"):
            return [External(name)]
        return [Undefined(name, start.locate(node))]

    def evaluate_bindings(self, bindings: list[Binding], node: ast.AST, frame: Frame) -> Values:
        """Return the values of those `bindings` that may apply at `node`."""
        if len(bindings) == 1:
            return self.evaluate_binding(bindings[0], node, frame)

        def is_within(inner: Any, loop: Any) -> bool:
            return bool(loop.lineno <= getattr(inner, "lineno", 0) <= loop.end_lineno)

        for loop in reversed(bindings):  # inside a loop, its binding hides the others
            if loop.loop is not None and is_within(node, loop.loop):
                inner = [b for b in bindings if not b.loop and is_within(b.payload, loop.loop)]
                bindings = [b for b in bindings if b is loop or b in inner]
                break
        values = [value for b in bindings for value in self.evaluate_binding(b, node, frame)]
        return [*values, AMBIGUOUS] if len(bindings) > 1 else values

    def evaluate_binding(self, binding: Binding, node: ast.AST, frame: Frame) -> Values:
        """Return the values that `binding` gives to the name that is read at `node`."""
        kind, payload, scope = binding[:3]
        if kind == "scope":
            return [Class(payload) if payload.is_class else Function(payload)]
        if kind == "import":
            level, dotted, name = payload
            path = self._modules.resolve_import(scope.module, level, dotted)
            if path is None:
                return [External(dotted if name is None else f"{dotted}.{name}")]
            where = scope.locate(node)
            return self.look_up_global(path, name, where) if name else [LocalModule(path)]
        if kind == "parameter":
            return self._evaluate_parameter(payload[0], payload[1], scope, frame)
        if kind == "unknown":
            return [UNKNOWN]
        values = self.evaluate(payload, scope, frame)
        for step in binding.steps:
            values = get_items(values) if step is None else get_item(values, step)
        return values

    def _evaluate_parameter(
        self, arg: ast.arg, default: ast.expr | None, scope: Scope, frame: Frame
    ) -> Values:
        """Return the values of the parameter `arg` of `scope`, from `frame` or from `default`."""
        if frame.unit is scope and arg.arg in frame.arguments:
            values = frame.arguments[arg.arg]()
            if any(value is not UNKNOWN for value in values):
                return values
        elif default is not None and scope.unit is not scope:  # lambda scene=scene: ...
            calls = (call for call, _ in scope.unit.calls if call.args or call.keywords)
            is_passed = scope.name and any(get_last_name(call.func) == scope.name for call in calls)
            values = self.evaluate(default, scope.parent or scope, frame)
            return [*values, UNKNOWN, AMBIGUOUS] if is_passed else values
        elif arg.arg == "self" and scope.owner is not None and scope.unit is scope:
            in_method = frame.unit is not None and frame.unit.owner is not None
            receivers = frame.arguments["self"]() if in_method and "self" in frame.arguments else []
            return receivers or [Instance(scope.owner)]
        if arg.annotation is not None and "SceneStack" in ast.unparse(arg.annotation):
            return [Stack()]
        return [Stack(is_certain=False) if arg.arg == "stack" else UNKNOWN]

    def look_up_global(self, path: Path, name: str, where: Location) -> Values:
        """Return the values of `name` in the module at `path`, which is referenced at `where`."""
        module = self._modules.get_parsed(path)
        submodule = self._modules.find_submodule(path, name)
        key = path, name
        if module is not None and key not in self._in_progress:
            bindings = module.scopes[0].bindings
            self._in_progress.add(key)
            try:
                if name in bindings:
                    values = self.evaluate_bindings(bindings[name], ast.Pass(), Frame())
                    return self.apply_usage(values, name, module.mutated)
                if values := self._look_up_star_import(module, name, where, set()):
                    return values
            finally:
                self._in_progress.discard(key)
        if submodule is not None:
            return [LocalModule(submodule)]
        is_static = module is not None and "__getattr__" not in module.scopes[0].bindings
        return [Undefined(name, where) if is_static and key not in self._in_progress else UNKNOWN]

    def _look_up_star_import(
        self, module: Module, name: str, where: Location, visited: set[Module]
    ) -> Values:
        """Return the values that the star imports of `module` may give to `name`."""
        visited.add(module)
        values: Values = []
        for level, dotted in module.star_imports:
            path = self._modules.resolve_import(module, level, dotted)
            source = None if path is None else self._modules.get_parsed(path)
            if source is None:
                is_scenestack = dotted.startswith("scenestack")
                if is_scenestack and name in ("Scene", "SceneStack", "run", "run_async"):
                    return [External(f"{dotted}.{name}")]
                values = values or ([] if is_scenestack or hasattr(builtins, name) else [UNKNOWN])
            elif name in source.scopes[0].bindings:
                return self.look_up_global(source.path, name, where)
            elif source not in visited:
                indirect = self._look_up_star_import(source, name, where, visited)
                values = indirect if values in ([], [UNKNOWN]) and indirect else values
        return values

    def is_stack(self, scope: Scope) -> bool:
        """Return whether the class `scope` derives from `SceneStack`."""
        return "SceneStack" in self.get_hierarchy(scope).external_bases

    def is_scene(self, scope: Scope) -> bool:
        """Return whether the class `scope` derives from `Scene`."""
        return "Scene" in self.get_hierarchy(scope).external_bases
