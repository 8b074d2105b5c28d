"""Evaluation of literal lists, tuples and dicts, and of the common operations on them."""

import ast
from functools import partial

from scenestack.flow._values import (
    AMBIGUOUS,
    UNKNOWN,
    UNKNOWN_THUNK,
    Call,
    Constant,
    Container,
    Thunk,
    Value,
    Values,
    make_thunk,
)

_COPYING_FUNCTIONS = {"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter"}
_SELECTING_FUNCTIONS = {"next", "random.choice"}


def get_literal_key(node: ast.AST) -> object:
    """Return the value of `node` if it is a literal, otherwise `UNKNOWN`."""
    return node.value if isinstance(node, ast.Constant) else UNKNOWN


def get_items(values: Values) -> Values:
    """Return the values that iterating over any of `values` may yield."""
    return [value for container in values for item in _defer_items(container) for value in item()]


def get_item(values: Values, key: object) -> Values:
    """Return the results of indexing any of `values` with `key`, a constant or `UNKNOWN`."""
    result: Values = []
    for container in values:
        if not isinstance(container, Container):
            result += [] if isinstance(container, Constant) else [_widen_value(container)]
            continue
        items = container.items
        if key is not UNKNOWN and container.keys is not None:
            pairs = zip(container.keys, items, strict=True)
            items = [item for item_key, item in pairs if _may_equal(item_key(), key)]
        elif type(key) is int and -len(items) <= key < len(items) and UNKNOWN_THUNK not in items:
            items = [items[key]]
        result += [value for item in items for value in item()]
    return result


def add_unknown_item(value: Value) -> Value:
    """Return `value`, with an additional unknown item if it is a container."""
    if not isinstance(value, Container):
        return value
    keys = None if value.keys is None else [*value.keys, UNKNOWN_THUNK]
    return Container([*value.items, UNKNOWN_THUNK], keys)


def call_method(container: Container, name: str, call: Call, key: object) -> Values:
    """Return the results of `container.name(...)` for `call`, whose first argument is `key`."""
    if name in ("get", "pop"):
        return get_item([container], key) + (call.args[1]() if len(call.args) > 1 else [])
    keys, items = container.keys, container.items
    if name in ("values", "keys", "items") and keys is not None:
        pairs = [make_thunk(Container([*pair])) for pair in zip(keys, items, strict=True)]
        return [Container({"values": items, "keys": keys, "items": pairs}[name])]
    return [container if name == "copy" else UNKNOWN]


def call_builtin(name: str, call: Call) -> Values:
    """Return the results of calling the standard library function `name` with `call`."""
    items = [partial(_evaluate_items, argument) for argument in call.args]
    if name == "dict" and not call.args and not call.has_unpacking:
        keys = [make_thunk(Constant(key, None)) for key in call.keywords]
        return [Container(list(call.keywords.values()), keys)]
    if not items or call.has_unpacking:
        return [UNKNOWN]
    if name in _COPYING_FUNCTIONS:
        return [Container([items[0]])]
    if name in _SELECTING_FUNCTIONS:
        return items[0]()
    if name in ("enumerate", "zip"):
        row = Container([*items] if name == "zip" else [make_thunk(UNKNOWN), items[0]])
        return [Container([make_thunk(row)])]
    return [UNKNOWN]


def _evaluate_items(container: Thunk) -> Values:
    return get_items(container())


def _defer_items(value: Value) -> list[Thunk]:
    """Return a thunk for each item that iterating over `value` yields."""
    if isinstance(value, Container):
        return value.items if value.keys is None else value.keys
    is_none = isinstance(value, Constant) and value.value is None
    return [] if is_none else [make_thunk(_widen_value(value))]


def _widen_value(value: Value) -> Value:
    """Return `UNKNOWN`, unless `value` is the `AMBIGUOUS` marker, which is preserved."""
    return AMBIGUOUS if value is AMBIGUOUS else UNKNOWN


def _may_equal(keys: Values, key: object) -> bool:
    """Return whether any of `keys` may equal `key`."""
    return any(not isinstance(value, Constant) or value.value == key for value in keys)
