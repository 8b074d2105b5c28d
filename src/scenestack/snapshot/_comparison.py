"""Comparing a value with its decoded copy. `==` is too weak: it accepts a list for a Vector2."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, compress, repeat, starmap
from types import ModuleType
from typing import Any, NamedTuple

from scenestack._core import SceneBase, SceneStack
from scenestack._state.type_table import Category, get_type_info
from scenestack.snapshot._format import MAX_NESTING
from scenestack.snapshot._json_codec import (
    encode_json_with_floats,
    is_encoded_leaf,
    label_parts,
    split_batches,
)

NON_FIELD_SUFFIX = " (no field)"
FACTORY_SUFFIX = ".default_factory"

_BATCH_THRESHOLD = 16
_ORDERED_CATEGORIES = (Category.SEQUENCE, Category.MAPPING)
_RESOURCE_PACKAGES = ("pygame", "pyglet", "arcade", "logging")


class Difference(NamedTuple):
    path: str
    original: Any
    decoded: Any


def find_difference(original: Any, decoded: Any) -> Difference | None:
    """Return the first part of `decoded` that differs from `original` in type or value, if any."""
    cls: type = type(original)
    decoded_cls: type = type(decoded)
    info = get_type_info(cls)
    if not info.has_parts or cls is not decoded_cls:
        is_equal = _is_compatible_type(cls, decoded_cls) and _is_same_leaf(original, decoded)
        return None if is_equal else Difference("", original, decoded)
    original_parts, decoded_parts = label_parts(original), label_parts(decoded)
    if info.category is Category.SET:
        if original != decoded:
            return Difference("", original, decoded)
        decoded_members = {member: member for member in decoded}
        decoded_parts = (("", decoded_members[member]) for member in original)
    elif info.category in _ORDERED_CATEGORIES:
        if len(original) != len(decoded):
            return Difference("", original, decoded)
        if len(original) > _BATCH_THRESHOLD and _are_parts_equal(cls, [original], [decoded]):
            original_parts = decoded_parts = iter(())
    for (segment, part), (_, decoded_part) in zip(original_parts, decoded_parts, strict=True):
        if (difference := find_difference(part, decoded_part)) is not None:
            return difference._replace(path=segment + difference.path)
    if isinstance(original, defaultdict) and (difference := _compare_factories(original, decoded)):
        return difference
    return _find_lost_attribute(original, decoded) if hasattr(original, "__dict__") else None


def _compare_factories(original: Any, decoded: Any) -> Difference | None:
    """Compare the defaults of two defaultdicts. These can be defaultdicts to any depth."""
    for _ in range(MAX_NESTING):
        if original.default_factory is decoded.default_factory:
            break
        original, decoded = (d.default_factory and d.default_factory() for d in (original, decoded))
        if not (type(original) is type(decoded) is defaultdict) or original or decoded:
            difference = find_difference(original, decoded)
            return difference and Difference(FACTORY_SUFFIX, original, decoded)
    return None


def _find_lost_attribute(original: Any, decoded: Any) -> Difference | None:
    """Return a non-field attribute of the record `original` that decoding did not recreate."""
    fields = get_type_info(type(original)).field_names or ()
    for name, value in vars(original).items():
        if name in fields or isinstance(getattr(type(original), name, None), cached_property):
            continue
        decoded_part = getattr(decoded, name, None)
        if not _has_equal_data(value, decoded_part, {id(original): original}):
            return Difference(f".{name}{NON_FIELD_SUFFIX}", value, decoded_part)
    return None


def _has_equal_data(original: Any, decoded: Any, visited: dict[int, object]) -> bool:
    """Compare any two objects. Resources, such as images, fonts and functions, never differ."""
    if original is decoded or id(original) in visited:
        return True
    if (category := get_type_info(type(original)).category) is Category.SCALAR:
        return bool(original == decoded)
    visited[id(original)] = original
    if (original_parts := _get_data_parts(original)) is None:
        return True
    decoded_parts = _get_data_parts(decoded) if type(decoded) is type(original) else None
    if decoded_parts is None or len(decoded_parts) != len(original_parts):
        is_filled_container = category in _ORDERED_CATEGORIES and bool(original)
        items = original.values() if category is Category.MAPPING else original_parts
        return is_filled_container and all(
            item is not None and _has_equal_data(item, None, visited) for item in items
        )
    return all(
        _has_equal_data(part, decoded_part, visited)
        for part, decoded_part in zip(original_parts, decoded_parts, strict=True)
    )


def _get_data_parts(value: Any) -> list[Any] | None:
    """Return the parts of `value`, or `None` if it is a resource and not data."""
    category = get_type_info(type(value)).category
    if category is Category.SET:
        return sorted(value, key=repr)
    if category in _ORDERED_CATEGORIES:
        return [part for _, part in label_parts(value)]
    if callable(value) or isinstance(value, SceneBase | SceneStack | ModuleType):
        return None
    if type(value).__module__.startswith(_RESOURCE_PACKAGES):
        is_value = isinstance(value, Iterable) or hasattr(value, "collidepoint")
        return list(value) if is_value else None
    try:
        return list(value.__reduce_ex__(4)[1:3])
    except TypeError:  # a lock, a file or a connection
        return None


def _are_values_equal(originals: list[Any], decoded_values: list[Any]) -> bool:
    """Return whether no pair differs. It compares one class at a time, so that C does the work."""
    classes, decoded_classes = list(map(type, originals)), list(map(type, decoded_values))
    if classes != decoded_classes and not all(
        starmap(_is_compatible_type, set(zip(classes, decoded_classes, strict=True)))
    ):
        return False
    distinct_classes = set(classes)

    def select_pairs(selected_classes: set[type]) -> tuple[list[Any], list[Any]]:
        if len(distinct_classes) == 1:
            return (originals, decoded_values) if selected_classes else ([], [])
        mask = list(map(selected_classes.__contains__, classes))
        return list(compress(originals, mask)), list(compress(decoded_values, mask))

    container_classes = {cls for cls in distinct_classes if get_type_info(cls).has_parts}
    leaves, decoded_leaves = select_pairs(distinct_classes - container_classes)
    return leaves == decoded_leaves and all(
        _are_containers_equal(cls, *select_pairs({cls})) for cls in container_classes
    )


def _are_containers_equal(cls: type, originals: list[Any], decoded_values: list[Any]) -> bool:
    info = get_type_info(cls)
    if info.category is Category.SET or issubclass(cls, defaultdict):
        return not any(map(find_difference, originals, decoded_values, strict=True))
    attributes = (
        chain.from_iterable(map(vars, originals)) if hasattr(originals[0], "__dict__") else ()
    )
    non_field_names = set(attributes).difference(info.field_names or ())
    if non_field_names and any(map(_find_lost_attribute, originals, decoded_values, strict=True)):
        return False
    return _are_parts_equal(cls, originals, decoded_values)


def _are_parts_equal(cls: type, originals: list[Any], decoded_values: list[Any]) -> bool:
    columns = zip(_iter_columns(cls, originals), _iter_columns(cls, decoded_values), strict=True)
    return all(
        all(map(_are_values_equal, split_batches(original), split_batches(decoded), strict=True))
        for original, decoded in columns
    )


def _iter_columns(cls: Any, containers: list[Any]) -> Iterator[list[Any]]:
    """Yield the values of each field of `containers`, or else their lengths and their items."""
    info = get_type_info(cls)
    if info.category in _ORDERED_CATEGORIES:
        yield list(map(len, containers))
        yield list(chain.from_iterable(containers))
        if info.category is Category.MAPPING:
            yield list(chain.from_iterable(map(cls.values, containers)))
    else:
        for name in info.field_names or ():
            yield list(map(getattr, containers, repeat(name), repeat(None)))


def _is_same_leaf(original: Any, decoded: Any) -> bool:
    if is_encoded_leaf(type(original)):
        return encode_json_with_floats(original) == encode_json_with_floats(decoded)
    return bool(original == decoded) or (
        type(original) is float and repr(original) == repr(decoded)
    )


def _is_compatible_type(cls: type, decoded_cls: type) -> bool:
    return cls is decoded_cls or (cls, decoded_cls) == (int, float)
