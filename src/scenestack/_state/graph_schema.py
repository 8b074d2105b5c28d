"""The structs of a stored object graph. Only encoding and decoding need them, and so msgspec."""

from typing import Annotated

from msgspec import Meta, Struct

from scenestack._state.graph_format import Path, Value


class Table(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """The objects of one class that have the same attributes."""

    type: str
    fields: tuple[str, ...] = ()
    declared: tuple[str, ...] | None = None
    """The attributes that the class declared or assigned, if they differ from `fields`."""
    rows: list[Annotated[tuple[Value, ...], Meta(min_length=1)]]
    """For each object: its name, the values of `fields`, and then its codec's parts."""


class Graph(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    origins: dict[str, Path] = {}
    """By name, the objects that are loaded in place, each with its path in the baseline."""
    tables: list[Table] = []
