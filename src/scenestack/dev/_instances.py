"""Giving live objects the attributes that an edit has added to their class."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from scenestack.dev._heap import find_instances
from scenestack.dev._journal import Journal
from scenestack.dev._program import ModuleVersion

type _Factory = Callable[[], object]


def add_new_attributes(old: ModuleVersion, new: ModuleVersion, journal: Journal) -> None:
    """Set each attribute that `new` initializes and `old` did not, where it is missing."""
    previous = {(cls, name) for cls, name, _ in _iter_initializers(old)}
    for cls, name, source in _iter_initializers(new):
        if (cls, name) not in previous:
            code = compile(source, f"<{cls.__qualname__}.{name}>", "eval", dont_inherit=True)
            _add_attribute(cls, name, partial(eval, code, vars(new.module)), journal)


def add_new_fields(cls: type, journal: Journal) -> None:
    """Set the fields with a `default_factory`. A plain default is a class attribute already."""
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.default_factory is not dataclasses.MISSING:
            _add_attribute(cls, field.name, field.default_factory, journal)


def _iter_initializers(version: ModuleVersion) -> Iterator[tuple[type, str, str]]:
    for statement in version.statements:
        for member in statement.members or ():
            for name, source in member.initializers.items():
                cls = vars(version.module).get(min(statement.defined_names))
                if isinstance(cls, type):
                    yield cls, name, source


def _add_attribute(cls: type, name: str, factory: _Factory, journal: Journal) -> None:
    instances = [x for x in find_instances(cls) if _is_missing(x, name)]
    if instances:
        journal.add_undo_step(partial(_delete_attributes, instances, name))
        step = journal.redo_steps[id(cls), name, "instances"] = partial(
            _set_attributes, instances, name, factory
        )
        step()


def _is_missing(instance: object, name: str) -> bool:
    is_declared = any(name in vars(cls) for cls in type(instance).__mro__)
    return not is_declared and name not in getattr(instance, "__dict__", (name,))


def _set_attributes(instances: list[Any], name: str, factory: _Factory) -> None:
    for instance in instances:
        if _is_missing(instance, name):
            vars(instance)[name] = factory()


def _delete_attributes(instances: list[Any], name: str) -> None:
    for instance in instances:
        with suppress(KeyError):
            del vars(instance)[name]
