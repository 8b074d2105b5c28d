from collections import Counter, deque, namedtuple
from dataclasses import dataclass

import msgspec
import pygame
import pytest

from scenestack._state.type_table import Category, get_type_info

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class FrozenRecord:
    x: int


class FrozenStruct(msgspec.Struct, frozen=True):
    x: int


@pytest.mark.parametrize(
    ("value", "category", "is_mutable", "parts"),
    [
        ("ab", Category.SCALAR, False, []),
        (bytearray(b"a"), Category.SCALAR, True, []),
        (deque([5]), Category.SEQUENCE, True, [(0, 5)]),
        (Point(5, 6), Category.SEQUENCE, False, [(0, 5), (1, 6)]),
        (Counter("a"), Category.MAPPING, True, [("a", 1)]),
        (frozenset({5}), Category.SET, False, [(None, 5)]),
        (FrozenRecord(5), Category.RECORD, True, [("x", 5)]),
        (FrozenStruct(5), Category.RECORD, True, [("x", 5)]),
        (pygame.Vector2(), Category.ENGINE_VALUE, True, []),
        (pygame.Surface((1, 1)), Category.OPAQUE, False, []),
    ],
)
def test_get_type_info_describes_the_value(value, category, is_mutable, parts):
    info = get_type_info(type(value))
    assert (info.category, info.is_mutable) == (category, is_mutable)
    assert list(info.get_parts(value)) == parts


@pytest.mark.parametrize(
    ("value", "key", "expected", "is_in_place"),
    [
        ([1], 0, [9], True),
        (Point(1, 2), 1, Point(1, 9), False),
        (FrozenRecord(1), "x", FrozenRecord(9), True),
        (FrozenStruct(1), "x", FrozenStruct(9), True),
    ],
)
def test_replace_part_copies_only_an_immutable_value(value, key, expected, is_in_place):
    result = get_type_info(type(value)).replace_part(value, key, 9)
    assert (repr(result), result is value) == (repr(expected), is_in_place)
