"""Finding live objects, and replacing references to them, through the garbage collector."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from types import CellType, FunctionType, ModuleType
from typing import Any


@contextmanager
def _include_frozen_objects() -> Iterator[None]:
    """The collector does not list what the game has passed to `gc.freeze`."""
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    try:
        yield
    finally:
        if was_frozen:
            gc.freeze()


def find_instances(*classes: type) -> list[Any]:
    """Return the instances of `classes` and of their subclasses that the collector tracks."""
    with _include_frozen_objects():
        return _select_instances(gc.get_objects(), classes)


def find_untracked_instances(cls: type) -> list[Any]:
    """Return the instances of an extension type that tracked objects refer to, each once."""
    with _include_frozen_objects():
        instances = _select_instances(gc.get_referents(*gc.get_objects()), [cls])
    return list({id(instance): instance for instance in instances}.values())


def _select_instances(objects: list[Any], classes: Iterable[type]) -> list[Any]:
    selected = list(classes)
    for cls in selected:
        selected += type.__subclasses__(cls)
    return list(compress(objects, map(set(selected).__contains__, map(type, objects))))


def replace_references(pairs: list[tuple[Any, Any]]) -> None:
    """Make what refers to the first object of a pair refer to the second.

    A list that has the second already only loses the first: a decorator has registered both.
    """
    replacements = {id(pair[0]): pair for pair in pairs}

    def translate(value: object) -> Any:
        return replacements[id(value)][1] if id(value) in replacements else value

    for holder in gc.get_referrers(*(duplicate for duplicate, _ in pairs)):
        cls = type(holder)
        if id(cls) in replacements:
            with suppress(TypeError):
                object.__setattr__(holder, "__class__", translate(cls))
        if cls is CellType:
            holder.cell_contents = translate(holder.cell_contents)
        elif cls is list:
            ids = set(map(id, holder))
            holder[:] = [
                translate(x) for x in holder if translate(x) is x or id(translate(x)) not in ids
            ]
        elif cls is set:
            items = set(map(translate, holder))
            holder.clear()
            holder.update(items)
        elif not issubclass(cls, type | ModuleType | FunctionType):
            mapping = holder if issubclass(cls, dict) else getattr(holder, "__dict__", {})
            # A write to a class's own dict would leave the interpreter's type cache dangling.
            if isinstance(mapping, dict) and not {"__module__", "__doc__"} <= mapping.keys():
                for key, value in list(mapping.items()):
                    if id(key) in replacements:
                        del mapping[key]
                    if id(key) in replacements or id(value) in replacements:
                        mapping[translate(key)] = translate(value)
