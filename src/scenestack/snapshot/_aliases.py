"""Preserving the identity of a mutable object that a snapshot refers to more than once.

Each reference is stored as a full copy, so that `migrate_state` gets plain JSON. An *alias* marks
a copy: it is the number of a group, and the path to that member. A load merges the members of a
group that are still equal.
"""

import gc
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from scenestack._state.type_table import Category, get_type_info
from scenestack.snapshot._comparison import find_difference
from scenestack.snapshot._format import Alias
from scenestack.snapshot._json_codec import encode_json, is_encoded_leaf, split_batches


def record_aliases(
    roots: list[tuple[object, list[Alias]]], graph_ids: set[int]
) -> tuple[dict[int, object], set[int]]:
    """Append to the list in each `(value, aliases)` pair the aliases of its shared objects.

    Returns:
        By group, the objects whose id is in `graph_ids`; and the ids of all the mutable objects.
    """
    repeated_ids, seen_ids = _find_repeated_ids([value for value, _ in roots])
    if not (repeated_ids := repeated_ids | (seen_ids & graph_ids)):
        return {}, seen_ids
    graph_objects: dict[int, object] = {}
    can_hold_mutable = cache(_can_hold_mutable)
    members_by_id: dict[int, list[tuple[list[Alias], tuple[int | str, ...]]]] = {}

    def visit_value(value: Any, path: tuple[Any, ...], aliases: list[Alias]) -> None:
        if id(value) in repeated_ids:
            members = members_by_id.setdefault(id(value), [])
            members.append(
                (
                    aliases,
                    tuple(
                        segment if type(segment) is int else _format_key(*segment)
                        for segment in path
                    ),
                )
            )
            if id(value) in graph_ids:
                graph_objects[id(value)] = value
            if len(members) > 1 or id(value) in graph_ids:
                return
        info = get_type_info(type(value))
        if info.category is Category.SET:  # a path cannot address a member
            return
        is_sequence = info.category is Category.SEQUENCE
        if is_sequence and not any(map(can_hold_mutable, set(map(type, value)))):
            return
        for key, part in info.get_parts(value):
            cls: type = type(part)
            if can_hold_mutable(cls):
                # A key or field name is wrapped, to tell an integer key from an index.
                visit_value(part, (*path, key if is_sequence else (key,)), aliases)

    for value, aliases in roots:
        visit_value(value, (), aliases)
    keys = [key for key, members in members_by_id.items() if len(members) > 1 or key in graph_ids]
    for group, key in enumerate(keys):
        for aliases, path in members_by_id[key]:
            aliases.append([group, *path])
    return {x: graph_objects[key] for x, key in enumerate(keys) if key in graph_ids}, seen_ids


class AliasResolver:
    """Merges the copies of each shared object of one snapshot, as they are decoded."""

    def __init__(self, graph_objects: Mapping[int, object]) -> None:
        """`graph_objects` replace every member of their groups that has the same class."""
        self._groups: dict[object, list[object]] = {x: [y] for x, y in graph_objects.items()}
        self._graph_ids = set(map(id, graph_objects.values()))

    def get_members(self, groups: Iterable[object]) -> list[object]:
        """Return the objects that have been read for these `groups`."""
        return [member for group in groups for member in self._groups.get(group, ())]

    def resolve_aliases(self, value: Any, aliases: list[Alias]) -> Any:
        """Return `value`, with each copy that `aliases` marks replaced by the shared object."""
        key_cache: dict[int, tuple[object, dict[str, Any]]] = {}
        for group, *path in sorted(aliases, key=len):
            value = self._resolve_path(value, path, self._groups.setdefault(group, []), key_cache)
        return value

    def _resolve_path(
        self, value: Any, path: list[Any], members: list[object], key_cache: Any
    ) -> Any:
        """Return `value`, with the part at `path` replaced by an equal one of `members`, if any."""
        if not path:
            for member in members:
                if id(member) in self._graph_ids and type(member) is type(value):
                    return member
                if member is value or find_difference(member, value) is None:
                    return member
            members.append(value)
            return value
        segment, *remaining_path = path
        info = get_type_info(type(value))
        try:
            if info.category is Category.MAPPING:
                if id(value) not in key_cache:
                    key_cache[id(value)] = value, {_format_key(key): key for key in value}
                segment = key_cache[id(value)][1][segment]
            if info.category in (Category.MAPPING, Category.SEQUENCE):
                old_part = value[segment]
            elif segment in (info.field_names or ()):
                old_part = getattr(value, segment)
            else:
                return value
        except LookupError, TypeError:  # a migration has moved it
            return value
        new_part = self._resolve_path(old_part, remaining_path, members, key_cache)
        return value if new_part is old_part else info.replace_part(value, segment, new_part)


def _find_repeated_ids(values: list[object]) -> tuple[set[int], set[int]]:
    """Return supersets of the ids of the mutable objects that `values` reach twice, and at all.

    It processes batches of values, so that the work on a large state is done in C.
    """
    seen_ids: set[int] = set()
    repeated_ids: set[int] = set()
    pending_batches = [values]
    while pending_batches:
        values = pending_batches.pop()
        classes = set(filter(_can_hold_mutable, set(map(type, values))))
        values = [value for value in values if type(value) in classes] if classes else []
        immutable_classes = {
            cls for cls in classes if not (get_type_info(cls).is_mutable or is_encoded_leaf(cls))
        }
        ids = [id(value) for value in values if type(value) not in immutable_classes]
        if seen_ids.isdisjoint(ids) and len(new_ids := set(ids)) == len(ids):
            seen_ids |= new_ids
        else:
            unique = []
            for value in values:
                if type(value) not in immutable_classes and id(value) in seen_ids:
                    repeated_ids.add(id(value))
                else:
                    unique.append(value)
                    seen_ids.update([] if type(value) in immutable_classes else [id(value)])
            values = unique
        pending_batches += split_batches(gc.get_referents(*values))
    return repeated_ids, seen_ids


def _can_hold_mutable(cls: type) -> bool:
    """Return whether `cls` is mutable, or is a container whose parts an alias can address."""
    info = get_type_info(cls)
    return (
        info.is_mutable
        or is_encoded_leaf(cls)
        or info.category in (Category.SEQUENCE, Category.MAPPING)
    )


def _format_key(key: object) -> str:
    return key if type(key) is str else encode_json(key).decode()
