"""The values that `save_attributes` can hold, alone and in random graphs."""

import array
import builtins
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import math
import pathlib
import pickle
import random
import sched
import types
import typing
import uuid
import weakref
from compression import zstd

import attrs
import msgspec
import numpy as np
import pygame
import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.snapshot import SnapshotError

frozendict = getattr(builtins, "frozendict", dict)  # Pyodide and Wine run Python 3.14


class ValueHolder(Scene):
    save_attributes = True


def load_copy(value):
    stack, later = SceneStack(), SceneStack()
    stack.push(ValueHolder)
    stack.top.value = value
    snapshot.from_data(later, snapshot.to_data(stack), scenes=[ValueHolder])
    return later.top.value


class Node:
    def visit(self):
        return self

    def __hidden(self):
        return self

    def get_hidden(self):
        return self.__hidden


class Slotted:
    __slots__ = ("first", "second")


class Named:
    def __init__(self, name):
        self.name = name

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return isinstance(other, Named) and self.name == other.name


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: object


@attrs.define
class Item:
    tags: list


class Stats(msgspec.Struct, frozen=True):
    health: int

    def __post_init__(self):
        assert self.health is not None


class Pair(typing.NamedTuple):
    left: object
    right: object


class Path(list):
    def append(self, item):
        raise AssertionError


class Title(str):
    __slots__ = ()


class Ability(enum.Flag):
    SWIM, FLY = 1, 2


def double(number):
    return 2 * number


EQUAL_VALUES = {
    "scalars": lambda: [
        None,
        True,
        -0.0,
        1e308,
        1e308,
        math.inf,
        -math.inf,
        2**63,
        -(10**5000),
        1j,
    ],
    "strings": lambda: ["@Node:0", "@str:0", "a\n@b", "x" * 999, "\ud800", "é", "", ("@list:0",)],
    "bytes": lambda: [b"", b"\0\xff", bytes(range(256)), bytearray(b"x" * 99)],
    "tuples": lambda: [(), (1, "a"), (1, (2, [3])), tuple(range(20)), (math.inf,)],
    "dicts": lambda: [{1: 2, (3, 4): 5, None: 6, Point(1): 7}, frozendict(a=[1])],
    "sets": lambda: [{1, "a", (2, 3)}, frozenset({frozenset({Point((1, 2))})})],
    "collections": lambda: [
        collections.deque([1], maxlen=3),
        collections.OrderedDict(b=1, a=2),
        collections.Counter("aab"),
        collections.defaultdict(list, a=[1]),
        collections.ChainMap({"a": 1}, {"b": 2}),
        collections.UserList([1]),
        types.SimpleNamespace(a=1),
        array.array("h", range(99)),
        range(1, 9, 2),
        slice(1, None),
    ],
    "records": lambda: [Point([1]), Item(["a"]), Stats(3), Pair(1, [2]), Path([1]), Title("a")],
    "symbols": lambda: [
        Ability.FLY,
        Ability.SWIM | Ability.FLY,
        Ability(0),
        Node,
        int,
        double,
        ...,
    ],
    "dates": lambda: [
        datetime.date(2020, 1, 2),
        datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC, fold=1),
        datetime.time(1, 2, 3, 4),
        datetime.timedelta(-1, 2, 3),
    ],
    "other leaves": lambda: [
        pathlib.Path("a/b"),
        pathlib.PureWindowsPath("c:/a"),
        uuid.UUID(int=5),
        decimal.Decimal("1.50"),
        fractions.Fraction(1, 3),
        np.float32(1.5),
        np.float64(2),
    ],
    "pygame values": lambda: [
        pygame.Vector2(0.1, 2),
        pygame.Vector3(1, 2, 3),
        pygame.Rect(1, 2, 3, 4),
        pygame.FRect(0.5, 2, 3, 4),
        pygame.Color(1, 2, 3, 4),
        pygame.event.Event(pygame.KEYDOWN, key=3),
    ],
}


@pytest.mark.parametrize("name", EQUAL_VALUES)
def test_load_returns_equal_values_of_the_same_classes(name):
    values = EQUAL_VALUES[name]()
    copies = load_copy(values)
    assert copies == values
    assert [*map(type, copies)] == [*map(type, values)]


def test_load_returns_nan():
    assert math.isnan(load_copy(math.nan))


def test_load_keeps_maxlen_and_default_factory():
    queue, table = load_copy([collections.deque(maxlen=2), collections.defaultdict(Node)])
    assert (queue.maxlen, table.default_factory) == (2, Node)


def test_load_leaves_an_empty_slot_empty():
    value = Slotted()
    value.second = value
    copy = load_copy(value)
    assert (copy.second, hasattr(copy, "first")) == (copy, False)


@pytest.mark.parametrize(
    ("create", "draw"),
    [
        (random.Random, random.Random.random),
        (np.random.default_rng, lambda generator: generator.random()),
        (np.random.RandomState, lambda generator: generator.normal()),
        (itertools.count, next),
    ],
)
def test_loaded_generator_continues_its_sequence(create, draw):
    draw(generator := create(5))
    assert draw(load_copy(generator)) == draw(generator)


def test_loaded_callbacks_are_bound_to_the_loaded_object():
    node = Node()
    node, *callbacks = load_copy(
        [
            node,
            node.visit,
            node.get_hidden(),
            functools.partial(Node.visit, node),
            weakref.ref(node),
        ]
    )
    assert [callback() for callback in callbacks] == [node] * 4


@pytest.mark.parametrize("cls", [set, frozenset, dict.fromkeys, weakref.WeakSet])
def test_load_fills_a_hash_table_whose_keys_are_in_a_cycle_through_it(cls):
    first, second = Named("a"), Named("b")
    first.friends, second.friends = cls([first, second]), (cls([first]),)
    first, second = load_copy([first, second])
    assert (first in first.friends, second in first.friends, first in second.friends[0]) == (
        True,
    ) * 3


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x, []), Point])
def test_load_returns_a_chain_deeper_than_the_recursion_limit(wrap):
    copy, depth = load_copy(functools.reduce(lambda x, _: wrap(x), range(3000), None)), 0
    while copy is not None:
        copy, depth = copy.x if isinstance(copy, Point) else copy[0], depth + 1
    assert depth == 3000


def test_load_returns_numpy_arrays_with_their_views():
    grid = np.arange(600.0).reshape(20, 30).copy()
    values = [grid, grid[::-2, 3], np.asfortranarray(grid), np.zeros(0), np.array(["ab", "c"])]
    values += [np.ones(2, dtype=[("x", "f4"), ("y", "i2", (2,))]), np.array([[1], None], object)]
    copies = load_copy(values)
    assert [(x.dtype, repr(x.tolist())) for x in copies] == [
        (x.dtype, repr(x.tolist())) for x in values
    ]
    assert np.shares_memory(copies[0], copies[1])


def blit_on_gray(surface):
    (screen := pygame.Surface((9, 9))).fill("gray")
    screen.blit(surface, (0, 0))
    return pygame.image.tobytes(screen, "RGB")


@pytest.mark.parametrize("alpha", [None, 100, 255])
@pytest.mark.parametrize(
    ("flags", "depth"), [(0, 8), (0, 16), (0, 24), (0, 32), (pygame.SRCALPHA, 32)]
)
def test_loaded_surface_blits_the_same_pixels(flags, depth, alpha):
    surface = pygame.Surface((7, 5), flags, depth)
    if depth == 8:
        surface.set_palette([(x, 255 - x, 7) for x in range(256)])
    surface.fill((200, 90, 30, 120), (1, 1, 5, 3))
    surface.set_colorkey(surface.get_at((0, 0)))
    surface.set_alpha(alpha)
    assert blit_on_gray(load_copy(surface)) == blit_on_gray(surface)


def test_loaded_subsurface_shares_the_pixels_of_its_parent():
    sheet = pygame.Surface((8, 8))
    sheet, frame = load_copy([sheet, sheet.subsurface(2, 2, 3, 3)])
    sheet.set_at((2, 2), "red")
    assert frame.get_at((0, 0)) == pygame.Color("red")


def test_second_save_compresses_only_the_changed_surface(monkeypatch):
    (stack := SceneStack()).push(ValueHolder)
    stack.top.value = [pygame.Surface((30, 30)), pygame.Surface((40, 40))]
    snapshot.to_bytes(stack)
    stack.top.value[0].fill("red")
    sizes, compress = [], zstd.compress
    monkeypatch.setattr(zstd, "compress", lambda data: sizes.append(data.nbytes) or compress(data))
    snapshot.to_bytes(stack)
    assert (30 * 30 * 4 in sizes, 40 * 40 * 4 in sizes) == (True, False)


def test_load_returns_a_mask_a_font_and_a_sound():
    pygame.init()
    mask, font, sound = pygame.Mask((70, 3)), pygame.Font(None, 20), pygame.Sound(bytes(range(200)))
    mask.set_at((65, 1))
    font.bold = True
    copies = load_copy([mask, font, sound])
    assert (copies[0].count(), copies[0].get_at((65, 1))) == (1, 1)
    assert (copies[1].size("Score"), copies[2].get_raw()) == (font.size("Score"), sound.get_raw())


def test_save_drops_temporary_groups_but_keeps_a_sprite_alive():
    sprite, orphan, group = pygame.sprite.Sprite(), pygame.sprite.Sprite(), pygame.sprite.Group()
    for _ in range(100):
        pygame.sprite.Group(sprite), pygame.sprite.Group(orphan)
    group.add(sprite)
    sprite, orphan, group = load_copy([sprite, orphan, group])
    assert (sprite.groups(), len(orphan.groups())) == ([group], 1)


class ThirdParty(sched.scheduler):
    """Its base class has state that a save cannot read."""


def test_register_type_saves_a_class_by_its_encoded_value():
    def decode(value):
        (instance := ThirdParty()).cargo = dict(value)
        return instance

    snapshot.register_type(ThirdParty, lambda instance: instance.cargo, decode)
    (value := ThirdParty()).cargo = {"node": Node()}
    value.cargo["node"].owner = value
    first, second = load_copy([value, value])
    assert first is second is first.cargo["node"].owner


def test_save_refuses_a_registered_object_that_is_in_its_own_encoded_value():
    snapshot.register_type(ThirdParty, lambda instance: [instance], lambda _: ThirdParty())
    with pytest.raises(SnapshotError, match="value is part of its own encoded value"):
        load_copy(ThirdParty())


@pytest.mark.parametrize(
    "get_value", [lambda: print, lambda: pickle.loads, lambda: sched.scheduler, lambda: math]
)
def test_save_refuses_code_that_is_not_the_games(get_value):
    with pytest.raises(SnapshotError, match=r"ValueHolder\.value is"):
        load_copy(get_value())


def create_random_graph(generator):
    """Return mutable and immutable objects that refer to each other at random."""
    objects = [
        generator.choice([list, dict, Node, Slotted, collections.deque])() for _ in range(25)
    ]
    keys = [*map(Named, range(5))]
    mutable = [*objects, *keys]

    def choose():
        scalar = generator.choice([None, 1, 2.5, "@list:0", b"x", math.inf, (1, 2), Ability.FLY])
        return generator.choice([scalar, generator.choice(objects), generator.choice(keys)])

    for _ in range(15):
        create = generator.choice([lambda *x: x, Pair, lambda x, y: frozendict(a=x, b=y)])
        objects += [create(choose(), choose()), frozenset([generator.choice(keys)])]
    for target in mutable * 2:
        if isinstance(target, dict):
            target[generator.choice([*keys, "a", (keys[0], 1)])] = choose()
        elif isinstance(target, list | collections.deque):
            target.append(choose())
        else:
            setattr(target, generator.choice(["first", "second"]), choose())
    return objects


def assert_isomorphic(original, copy):
    pairs, copies = [(original, copy)], {}
    for left, right in pairs:
        assert type(left) is type(right)
        if isinstance(left, int | float | str | bytes | enum.Enum | None):
            assert left == right
        elif id(left) in copies:
            assert copies[id(left)] is right or type(left) is tuple  # short ones are stored inline
        elif isinstance(left, Node | Slotted | Named):
            copies[id(left)] = right
            pairs += (
                (getattr(left, x, 0), getattr(right, x, 0)) for x in ("first", "second", "name")
            )
        else:
            copies[id(left)] = right
            pairs += zip(left, right, strict=True)
            if isinstance(left, dict | frozendict):
                pairs += zip(left.values(), map(right.__getitem__, right), strict=True)
    mutable_ids = [id(x) for x in copies.values() if not isinstance(x, tuple)]
    assert len(set(mutable_ids)) == len(mutable_ids)


@pytest.mark.parametrize("seed", range(25))
def test_load_returns_an_isomorphic_copy_of_a_random_graph(seed):
    graph = create_random_graph(random.Random(seed))
    assert_isomorphic(graph, load_copy(graph))
