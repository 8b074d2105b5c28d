"""A single pass over a module's syntax tree, which records its scopes, bindings and calls."""

import ast
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from scenestack.flow._model import Location
from scenestack.flow._sources import format_path

_MUTATING_METHODS = {"append", "extend", "insert", "add", "update", "setdefault"}
_LEAF_FIELDS = {
    *("ctx", "op", "ops", "attr", "arg", "name", "rest", "kwd_attrs", "conversion", "str"),
    *("simple", "is_async", "type_comment", "type_ignores"),
}
_LEAF_NODES = (ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.MatchSingleton)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CAPTURES = (ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Binding(NamedTuple):
    """One assignment, import, definition or parameter that gives a name a value."""

    kind: str
    """`value`, `import`, `scope`, `parameter` or `unknown`."""
    payload: Any = None
    """The expression, `(level, module, name)`, scope or `(parameter, default)`, by `kind`."""
    scope: Any = None
    steps: tuple[int | None, ...] = ()
    """The path into the value: an index for unpacking, or None for the items of a loop."""
    loop: ast.AST | None = None


class Module:
    """The scopes, imports and name usage of the source file `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = format_path(path)
        self.group = 0
        self.scopes: list[Scope] = []
        self.imports: set[tuple[int, str]] = set()
        self.star_imports: list[tuple[int, str]] = []
        self.aliases: list[tuple[str, str]] = []
        self.strings: set[str] = set()
        self.compared_constants: set[object] = set()
        """The constants that appear in a comparison, such as a menu's `"quit"`."""
        self.compared_names: set[str] = set()
        self.contexts: list[tuple[ast.expr, Scope]] = []
        """The expressions that are passed to a stack as `context=`."""
        self.mutated: set[str] = set()
        self.foreign_reads: set[str] = set()
        """The attributes that are read on an object other than `self`."""
        self.foreign_writes: set[str] = set()


class Scope:
    """A module, class, function, lambda or comprehension."""

    def __init__(self, node: Any, parent: Scope | None, module: Module) -> None:
        self.node = node
        self.parent = parent
        self.module = module
        self.name: str = getattr(node, "name", "")
        self.is_class = isinstance(node, ast.ClassDef)
        self.is_function = isinstance(node, _FUNCTIONS)
        self.bindings: dict[str, list[Binding]] = {}
        self.globals: set[str] = set()
        self.parameters: list[tuple[ast.arg, ast.expr | None]] = []
        self.returns: list[ast.expr] = []
        self.is_generator = False
        self.attributes: dict[str, list[Binding]] = {}
        """For a class: the assignments to attributes of `self` in its methods."""

        # The unit of analysis is a module, class or outermost function, with its nested scopes.
        is_outermost = parent and self.is_function and (parent.is_class or not parent.parent)
        self.unit: Scope = self if parent is None or self.is_class or is_outermost else parent.unit
        self.names: set[str] = set()
        self.calls: list[tuple[ast.Call, Scope]] = []
        self.reads: list[tuple[str, ast.expr, Scope]] = []
        """Each name and attribute that is read."""
        self.blocks: dict[ast.AST, int] = {}
        """For a call that is a statement: the `id` of the statement list that contains it."""
        module.scopes.append(self)

    @property
    def owner(self) -> Scope | None:
        """The class of the method that this scope is, or is nested in."""
        parent = self.unit.parent
        return parent if self.unit.is_function and parent is not None and parent.is_class else None

    def locate(self, node: ast.AST) -> Location:
        """Return the location of `node`, a node of this scope's module."""
        return Location(self.module.file, getattr(node, "lineno", 1))

    def bind(self, name: str, binding: Binding) -> None:
        """Add `binding` for `name`, in the module's scope if `name` is declared global."""
        scope = self.module.scopes[0] if name in self.globals else self
        scope.bindings.setdefault(name, []).append(binding)


def scan_module(path: Path, tree: ast.Module) -> Module:
    """Return the `Module` for `tree`, the syntax tree of `path`."""
    module = Module(path)
    # An explicit stack, not recursion: a long chain of `+` or `elif` is a very deep tree.
    pending: list[tuple[Any, Scope]] = [(tree, Scope(tree, None, module))]
    while pending:
        node, scope = pending.pop()
        node_type: type = type(node)
        while node_type is ast.Attribute:  # attributes and names are half of all nodes
            _visit_attribute(node, scope)
            node = node.value
            node_type = type(node)
        if node_type is ast.Name:
            scope.unit.names.add(node.id)
            if type(node.ctx) is ast.Load:
                scope.unit.reads.append((node.id, node, scope))
            continue
        if node_type is ast.Constant:
            if type(node.value) is str:
                module.strings.add(node.value)
            continue
        visitor, fields = _get_visitor(node_type)
        inner = (visitor and visitor(node, scope)) or scope
        for field in fields:
            child = getattr(node, field)
            if not child:
                continue
            if type(child) is not list:
                pending.append((child, inner))
                continue
            item_scope = scope if field in ("decorator_list", "bases") else inner
            for item in reversed(child):
                if type(item) is ast.Expr:
                    item = item.value
                    item_scope.unit.blocks[item] = id(child)
                pending.append((item, item_scope))
    return module


@cache
def _get_visitor(node_type: Any) -> tuple[Any, list[str]]:
    """Return the visitor for `node_type`, or None, and the fields to traverse, last first."""
    is_leaf = node_type in _LEAF_NODES
    fields = () if is_leaf else getattr(node_type, "_fields", ())  # a list of nodes may hold None
    return _VISITORS.get(node_type), [name for name in reversed(fields) if name not in _LEAF_FIELDS]


def get_last_name(node: ast.AST) -> str:
    """Return the last identifier of `node`: `c` for `a.b.c`, and `a` for `a`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def is_self(node: ast.AST) -> bool:
    """Return whether `node` is the name `self` or `cls`."""
    return type(node) is ast.Name and node.id in ("self", "cls")


def _visit_attribute(node: ast.Attribute, scope: Scope) -> None:
    name, receiver = node.attr, node.value
    scope.unit.names.add(name)
    if type(node.ctx) is ast.Load:
        scope.unit.reads.append((name, node, scope))
        on_super = type(receiver) is ast.Call and get_last_name(receiver.func) == "super"
        if not on_super and not is_self(receiver):
            scope.module.foreign_reads.add(name)
    if name in _MUTATING_METHODS:
        scope.module.mutated.add(get_last_name(receiver))


def _visit_call(node: ast.Call, scope: Scope) -> None:
    scope.unit.calls.append((node, scope))
    for keyword in node.keywords:
        if keyword.arg == "context":
            name = get_last_name(node.func.value if type(node.func) is ast.Subscript else node.func)
            if name in ("run", "run_async", "__init__") or name.endswith("Stack"):
                scope.module.contexts.append((keyword.value, scope))


def _bind_target(target: ast.AST, binding: Binding, scope: Scope) -> None:
    """Record `binding` for each name or attribute in the assignment `target` in `scope`."""
    if isinstance(target, ast.Name):
        scope.bind(target.id, binding)
    elif isinstance(target, ast.Tuple | ast.List):
        for index, part in enumerate(target.elts):
            if isinstance(part, ast.Starred):
                binding, part = Binding("unknown"), part.value
            _bind_target(part, binding._replace(steps=(*binding.steps, index)), scope)
    elif isinstance(target, ast.Subscript):
        scope.module.mutated.add(get_last_name(target.value))
    elif isinstance(target, ast.Attribute):
        if is_self(target.value) and scope.owner is not None:
            scope.owner.attributes.setdefault(target.attr, []).append(binding)
        else:
            scope.module.foreign_writes.add(target.attr)


def _visit_assignment(node: Any, scope: Scope) -> None:
    if node.value is not None:
        for target in getattr(node, "targets", None) or [node.target]:
            _bind_target(target, Binding("value", node.value, scope), scope)


def _visit_augmented_assignment(node: ast.AugAssign, scope: Scope) -> None:
    _bind_target(node.target, Binding("unknown"), scope)


def _visit_loop(node: Any, scope: Scope) -> None:
    loop = None if isinstance(node, ast.comprehension) else node
    _bind_target(node.target, Binding("value", node.iter, scope, (None,), loop), scope)


def _visit_with_item(node: ast.withitem, scope: Scope) -> None:
    if node.optional_vars is not None:
        _bind_target(node.optional_vars, Binding("value", node.context_expr, scope), scope)


def _visit_capture(node: Any, scope: Scope) -> None:
    if name := getattr(node, "name", None) or getattr(node, "rest", None):
        scope.bind(name, Binding("unknown"))


def _visit_global(node: ast.Global, scope: Scope) -> None:
    scope.globals.update(node.names)


def _visit_nonlocal(node: ast.Nonlocal, scope: Scope) -> None:
    for name in node.names:
        for affected in (scope, scope.parent or scope):
            affected.bind(name, Binding("unknown"))


def _visit_import(node: ast.Import, scope: Scope) -> None:
    for alias in node.names:
        scope.module.imports.add((0, alias.name))
        dotted = alias.name if alias.asname else alias.name.partition(".")[0]
        scope.bind(alias.asname or dotted, Binding("import", (0, dotted, None), scope))


def _visit_import_from(node: ast.ImportFrom, scope: Scope) -> None:
    module, dotted = scope.module, node.module or ""
    module.imports.add((node.level, dotted))
    for alias in node.names:
        if alias.name == "*":
            module.star_imports.append((node.level, dotted))
            continue
        module.imports.add((node.level, f"{dotted}.{alias.name}".lstrip(".")))
        binding = Binding("import", (node.level, dotted, alias.name), scope)
        scope.bind(alias.asname or alias.name, binding)
        if alias.asname:
            module.aliases.append((alias.name, alias.asname))


def _visit_definition(node: Any, scope: Scope) -> Scope:
    """Return a new scope for `node` inside `scope`, with its name and parameters bound."""
    inner = Scope(node, scope, scope.module)
    if inner.name:
        scope.bind(inner.name, Binding("scope", inner))
    if isinstance(arguments := getattr(node, "args", None), ast.arguments):
        inner.parameters = get_named_parameters(arguments)
        for argument, default in inner.parameters:
            inner.bind(argument.arg, Binding("parameter", (argument, default), inner))
        for variadic in filter(None, (arguments.vararg, arguments.kwarg)):
            inner.bind(variadic.arg, Binding("unknown"))
    return inner


def get_named_parameters(arguments: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    """Return the non-variadic parameters of `arguments`, each with its default or None."""
    positional = arguments.posonlyargs + arguments.args
    missing = [None] * (len(positional) - len(arguments.defaults))
    defaults = [*missing, *arguments.defaults, *arguments.kw_defaults]
    return list(zip(positional + arguments.kwonlyargs, defaults, strict=True))


def _visit_return(node: ast.Return, scope: Scope) -> None:
    if node.value is not None:
        scope.returns.append(node.value)


def _visit_yield(node: ast.AST, scope: Scope) -> None:
    scope.is_generator = True


def _visit_comparison(node: Any, scope: Scope) -> None:
    sides = [node.value] if isinstance(node, ast.MatchValue) else [node.left, *node.comparators]
    for side in sides:
        for part in getattr(side, "elts", [side]):
            if isinstance(part, ast.Constant):
                scope.module.compared_constants.add(part.value)
            else:
                scope.module.compared_names.add(get_last_name(part))


_VISITORS: dict[type, Any] = {
    ast.Call: _visit_call,
    ast.AugAssign: _visit_augmented_assignment,
    ast.withitem: _visit_with_item,
    ast.Global: _visit_global,
    ast.Nonlocal: _visit_nonlocal,
    ast.Import: _visit_import,
    ast.ImportFrom: _visit_import_from,
    ast.Return: _visit_return,
    **dict.fromkeys((ast.Assign, ast.AnnAssign, ast.NamedExpr), _visit_assignment),
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.comprehension), _visit_loop),
    **dict.fromkeys(_CAPTURES, _visit_capture),
    **dict.fromkeys((ast.ClassDef, ast.Lambda, *_FUNCTIONS, *_COMPREHENSIONS), _visit_definition),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _visit_yield),
    **dict.fromkeys((ast.Compare, ast.MatchValue), _visit_comparison),
}
