"""Which statements of a module may run again, and which must run together."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from scenestack.dev._outline import Statement
from scenestack.dev._program import ModuleVersion

_LIVE_CLASSES = {
    "scenestack": {"SceneStack", "SceneBase", "Driver", "Host"},
    "pygame": {"Sprite", "AbstractGroup", "Window"},
    "pyglet": {"BaseWindow", "Sprite", "Batch"},
    "arcade": {"BasicSprite", "SpriteList"},
    "threading": {"Thread"},
    "socket": {"socket"},
    "sqlite3": {"Connection"},
}
"""By package. Creating one of these again would open or register a second one."""
_MAX_CHECKED_ITEMS = 100


def find_running_index(
    old: ModuleVersion, statements: list[Statement], edited: set[Statement]
) -> int | None:
    """Return the index in `statements`, the new version, of the one that runs the game."""
    if old.running_index is None or old.running_index >= len(old.statements):
        return None
    running = old.statements[old.running_index]
    executed = {x.fingerprint for x in old.statements[: old.running_index]}
    for statement in statements:
        is_same = statement.fingerprint == running.fingerprint
        if is_same or (statement in edited and statement.procedure_calls & running.procedure_calls):
            return statement.index
    # It was rewritten. Any call after the statements that are known to have run may be it.
    start = max((x.index + 1 for x in statements if x.fingerprint in executed), default=0)
    calls = (x.index for x in statements[start:] if x.has_call and not x.defined_names)
    return next(calls, len(statements))


def group_statements(
    statements: list[Statement], writers: dict[str, list[Statement]]
) -> dict[Statement, list[Statement]]:
    """Return for each statement the list, shared and in order, of those that run with it.

    A value that several statements build is rebuilt from the first, and a statement between
    them that reads it must see the same intermediate value.
    """
    groups = {statement: [statement] for statement in statements}
    for name, (first, *others) in writers.items():
        if not others or all(name in x.imported_names for x in (first, *others)):
            continue
        between = statements[first.index : others[-1].index]
        related = [first, *others, *(x for x in between if (name,) in x.reads)]
        group = sorted({x for member in related for x in groups[member]}, key=lambda x: x.index)
        groups.update(dict.fromkeys(group, group))
    return groups


def find_live_name(statement: Statement, namespace: dict[str, Any]) -> str | None:
    """Return a global that `statement` assigns or mutates, and that holds a live engine object."""
    names = (statement.bound_names | statement.mutated_names) - statement.imported_names
    return next((name for name in sorted(names) if _holds_live_object(namespace.get(name))), None)


def _holds_live_object(value: object) -> bool:
    items: Iterable[object] = value.values() if isinstance(value, dict) else ()
    if isinstance(value, list | tuple | set):
        items = value
    return any(
        base.__name__ in _LIVE_CLASSES.get(base.__module__.partition(".")[0], ())
        for cls in {type(value), *map(type, islice(items, _MAX_CHECKED_ITEMS))}
        for base in cls.__mro__
    )
