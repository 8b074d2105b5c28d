"""What a reload must know of a module's statements: their identity, reads and writes."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from scenestack.dev._code import CodeTable, FunctionKey, NameChain, is_function_code

_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
_FUNCTION_NODES = ast.FunctionDef, ast.AsyncFunctionDef
_INITIALIZER_NAMES = ("__init__", "__post_init__", "on_enter")


@dataclass(eq=False)
class Statement:
    """A statement of a module or of a class body. The bodies of its functions are no part of it."""

    index: int
    """Its index in the list that `get_statement_nodes` returns, or in the class body."""
    lines: range
    fingerprint: int
    """Equal for statements that differ only in layout, comments and function bodies."""
    bound_names: set[str] = field(default_factory=set)
    defined_names: set[str] = field(default_factory=set)
    """Those of `bound_names` that `def` or `class` binds."""
    imported_names: set[str] = field(default_factory=set)
    mutated_names: set[str] = field(default_factory=set)
    """Such as `TABLE` in `TABLE[key] = 1` and in `TABLE.append(1)`."""
    reads: set[NameChain] = field(default_factory=set)
    imports: set[tuple[str, str]] = field(default_factory=set)
    """Each module, with its leading dots, and the name that is imported from it, or `""`."""
    procedure_calls: set[NameChain] = field(default_factory=set)
    """The functions that it calls without using the result."""
    has_call: bool = False
    members: list[Statement] | None = None
    """The body, if this is a class statement."""
    initializers: dict[str, str] = field(default_factory=dict)
    """For `__init__` or `on_enter`: the source of each `self.name = value` that uses no local."""
    traced_calls: set[FunctionKey] = field(default_factory=set)
    """The game's functions that ran, and the files that were read, when it last ran."""


def get_statement_nodes(tree: ast.Module, module_name: str) -> list[ast.stmt]:
    """Return the top-level statements, with the branch of `if __name__ == "__main__"` inlined."""
    nodes: list[ast.stmt] = []
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_GUARDS:
            nodes += node.body if module_name == "__main__" else node.orelse
        else:
            nodes.append(node)
    return nodes


def create_outline(nodes: list[ast.stmt], code_table: CodeTable) -> list[Statement]:
    # What the compiler derives from function bodies, and only a new definition can apply: the
    # `__class__` cell that `super()` needs, and `__static_attributes__`.
    derived = {
        (code.co_name, code.co_firstlineno): code.co_freevars
        if is_function_code(code)
        else tuple(repr(x) for x in code.co_consts if isinstance(x, tuple))
        for codes in code_table.values()
        for code in codes
    }
    return [_create_statement(index, node, derived) for index, node in enumerate(nodes)]


def get_writers(statements: Iterable[Statement]) -> dict[str, list[Statement]]:
    """Return, for each name, the statements that bind it or that fill in its assigned value."""
    writers: dict[str, list[Statement]] = {}
    assigned_names: set[str] = set()
    for statement in statements:
        for name in statement.bound_names | (statement.mutated_names & assigned_names):
            writers.setdefault(name, []).append(statement)
        assigned_names |= statement.bound_names
        assigned_names -= statement.defined_names | statement.imported_names
    return writers


def find_edited_names(old: list[Statement], new: list[Statement]) -> set[str]:
    """Return the names whose writers were edited, added, deleted or reordered."""
    old_writers, new_writers = (
        {name: [x.fingerprint for x in writers] for name, writers in get_writers(outline).items()}
        for outline in (old, new)
    )
    return {x for x in (*old_writers, *new_writers) if old_writers.get(x) != new_writers.get(x)}


def _create_statement(
    index: int, node: ast.stmt, derived: dict[tuple[str, int], tuple[str, ...]]
) -> Statement:
    first_line = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
    statement = Statement(index, range(first_line, (node.end_lineno or first_line) + 1), 0)
    tokens: list[object] = [derived.get((getattr(node, "name", ""), first_line))]
    _scan_node(node, statement, tokens, binds_names=True)
    if isinstance(node, ast.ClassDef):
        statement.members = [_create_statement(i, x, derived) for i, x in enumerate(node.body)]
        tokens += [member.fingerprint for member in statement.members]
    elif isinstance(node, _FUNCTION_NODES) and node.name in _INITIALIZER_NAMES:
        statement.initializers = dict(_iter_initializers(node))
    statement.fingerprint = hash(tuple(tokens))
    return statement


def _scan_node(node: object, statement: Statement, tokens: list[object], binds_names: bool) -> None:
    """Add what `node` reads and writes to `statement`, and its structure to `tokens`."""
    if isinstance(node, list):
        tokens.append(len(node))
        for item in node:
            _scan_node(item, statement, tokens, binds_names)
        return
    if not isinstance(node, ast.AST):
        tokens.append(repr(node))
        return
    tokens.append(type(node))
    _add_reads(node, statement)
    if binds_names:
        _add_writes(node, statement)
    binds_names &= not isinstance(node, ast.ClassDef | ast.comprehension | ast.Lambda)
    for name, child in ast.iter_fields(node):
        if name != "body" or not isinstance(node, _FUNCTION_NODES):
            # A loop variable would tie unrelated loops together.
            is_loop_variable = name == "target" and isinstance(node, ast.For)
            _scan_node(child, statement, tokens, binds_names and not is_loop_variable)


def _add_reads(node: ast.AST, statement: Statement) -> None:
    match node:
        case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if chain := _get_chain(node):
            statement.reads.add(chain)
        case ast.Call():
            statement.has_call = True
        case ast.Expr(ast.Call(function)) if chain := _get_chain(function):
            statement.procedure_calls.add(chain)
        case ast.Import(aliases):
            statement.imports |= {(alias.name, "") for alias in aliases}
        case ast.ImportFrom(module, aliases, level):
            statement.imports |= {("." * level + (module or ""), x.name) for x in aliases}


def _add_writes(node: ast.AST, statement: Statement) -> None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()):
            statement.bound_names.add(name)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            statement.bound_names.add(name)
            statement.defined_names.add(name)
        case ast.alias(name, alias) if name != "*":
            statement.bound_names.add(alias or name.partition(".")[0])
            statement.imported_names.add(alias or name.partition(".")[0])
        case (
            ast.Attribute(target, ctx=ast.Store() | ast.Del())
            | ast.Subscript(target, ctx=ast.Store() | ast.Del())
            | ast.Expr(ast.Call(ast.Attribute(target)))
        ):
            while isinstance(target, ast.Attribute | ast.Subscript):
                target = target.value
            statement.mutated_names.update(_get_chain(target))


def _get_chain(node: ast.AST) -> NameChain:
    if isinstance(node, ast.Attribute) and (chain := _get_chain(node.value)):
        return (*chain, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _iter_initializers(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[tuple[str, str]]:
    local_names = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
    for child in node.body:
        names = [x for x in ast.walk(child) if isinstance(x, ast.Name)]
        match child:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) | ast.AnnAssign(
                ast.Attribute(ast.Name("self"), name), _, ast.expr() as value
            ) if local_names.isdisjoint(x.id for x in names[1:]):
                yield name, ast.unparse(value)
        local_names.update(x.id for x in names if isinstance(x.ctx, ast.Store))
