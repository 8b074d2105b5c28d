"""Round trips of parameters and states, and the errors for values that would change."""

import datetime
import enum
import json
import re
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pygame
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenestack import Scene, SceneStack, snapshot
from scenestack.snapshot import SnapshotError

cycle = []
cycle.append(cycle)


class Kind(enum.Enum):
    ORC = "orc"


@dataclass
class Enemy:
    kind: Kind
    at: tuple[int, int]


@dataclass
class Boss(Enemy):
    pass


@dataclass
class Hero:
    level: int

    def __post_init__(self):
        self.health, self.image = 10 * self.level, pygame.Surface((1, 1))
        self.party, self.loop = [self], cycle
        self.lock, self.bag, self.path, self.seen = threading.Lock(), Bag(), deque(), {}


class Bag:
    coins = 0


def create_modified_hero(modify):
    hero = Hero(1)
    modify(hero)
    return hero


@dataclass
class Map:
    tiles: dict[tuple[int, int], Kind]
    names: dict[str, int]


def create_damaged_hero():
    hero = Hero(1)
    hero.health -= 3
    return hero


class Cell(NamedTuple):
    x: int
    y: int


def create_holder_class(annotation):
    class Holder(Scene):
        def on_enter(self, value=None):
            self.entered_with = self.value = value

        def save_state(self):
            return self.value

        def load_state(self, state):
            self.value = state

    if annotation is not None:
        Holder.on_enter.__annotations__["value"] = annotation
        Holder.load_state.__annotations__["state"] = annotation
    return Holder


def round_trip(value, annotation=None):
    stack = SceneStack()
    stack.push(create_holder_class(annotation), value)
    assert snapshot.from_bytes(stack, snapshot.to_bytes(stack)).ok
    assert repr(stack.top.entered_with) == repr(stack.top.value)
    return stack.top.value


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('ab"\\[]{}商'), inner),
)


@given(json_values)
def test_load_restores_json_values_without_an_annotation(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        ((1, "a"), tuple[int, str]),
        ({(1, 2)}, set[tuple[int, int]]),
        ({3: Kind.ORC}, dict[int, Kind]),
        ([Enemy(Kind.ORC, (n, 2)) for n in range(40)], list[Enemy]),
        (Cell(1, 2), "Cell | None"),
        (Hero(2), Hero),
        (b"\0\xff", bytes),
        (datetime.date(2020, 1, 2), datetime.date),
        (Path("maps/a"), Path),
        (pygame.Vector2(1, 2.5), pygame.Vector2),
        ([pygame.Rect(1, 2, 3, 4)], list[pygame.Rect]),
        (10**30, int),
        (defaultdict(list, {3: [Kind.ORC]}), defaultdict[int, list[Kind]]),
        (Counter("aab"), Counter[str]),
        (deque([(1, 2)]), deque[tuple[int, int]]),
        (deque([1, 2], maxlen=2), deque[int]),
        (OrderedDict(b=1, a=2), OrderedDict[str, int]),
        ({(1, (2, 3)): b"x"}, dict[tuple[int, tuple[int, int]], bytes]),
        ({Cell(1, 2): {3}}, dict[Cell, set[int]]),
        (defaultdict(int, {(0, 1): 2}), defaultdict[tuple[int, int], int]),
        ([Map({(n, 0): Kind.ORC for n in range(40)}, {"$[odd": 1})], list[Map]),
        ("fine", "OnlyForTypeCheckers"),
    ],
)
def test_load_restores_a_value_as_its_annotated_type(value, annotation):
    loaded = round_trip(value, annotation)
    assert (loaded, repr(loaded)) == (value, repr(value))


def test_load_converts_an_int_annotated_as_float():
    assert repr(round_trip([1] * 40, list[float])) == repr([1.0] * 40)


@pytest.mark.parametrize(
    ("valid_item", "invalid_item", "annotation", "message"),
    [
        (1.5, 2**53 + 1, float, ": the int"),
        ({"a": None}, {"a": (1,)}, Any, r"\['a'\]: the tuple"),
        ({"1": 0}, {1: 0}, Any, r" \(a key\): the int"),
        (Enemy(Kind.ORC, (1, 2)), Enemy(Kind.ORC, [1, 2]), Enemy, r"\.at: the list"),
        (None, create_damaged_hero(), Hero | None, r"\.health \(no field\)"),
        ({"a"}, {Kind.ORC}, set[str], ": the set"),
    ],
)
def test_save_names_one_invalid_item_in_a_large_list(valid_item, invalid_item, annotation, message):
    with pytest.raises(SnapshotError, match=rf"value\[2000\]{message}"):
        round_trip([valid_item] * 2000 + [invalid_item], list[annotation])


@pytest.mark.parametrize(
    ("value", "annotation", "message"),
    [
        (
            {"at": (1, 2)},
            None,
            r"value\['at'\]: the tuple .* list .* as dict\[str, tuple\[int, int\]\]",
        ),
        (
            [[0]] * 40 + [{1}],
            None,
            r"value\[40\]: the set .* field of type set\[int\], and annotate value in",
        ),
        ({1: "a"}, None, r"value \(a key\): the int 1 would load as the str '1'"),
        (Kind.ORC, Any, "the Kind .* would load as the str 'orc'"),
        ([Boss(Kind.ORC, (1, 2))], list[Enemy], r"value\[0\]: the Boss .* as the Enemy"),
        (Enemy(Kind.ORC, [1, 2]), Enemy, r"value\.at: the list"),
        (pygame.Vector2(1, 2), None, "the Vector2 .* as the list"),
        (
            [create_damaged_hero()] * 40,
            list[Hero],
            r"\[0\]\.health \(no field\): the int 7 .* make it a field",
        ),
        ((1,), "Unimported", "annotation of value in Holder.on_enter cannot be used: .*Unimported"),
        (Cell(1, 2), Cell | list[int], "cannot be used: Type unions may not contain"),
        (OrderedDict(a=1), dict, "the OrderedDict"),
        (2**53 + 1, float, "the int 9007199254740993 would load as the float"),
        ("3", int, "does not match the annotation of value in Holder.on_enter"),
        ({"on_done": [print]}, None, r"value\['on_done'\]\[0\]: JSON cannot hold this builtin"),
        (defaultdict(lambda: 100), defaultdict[str, int], "default_factory.*setdefault"),
        (
            create_modified_hero(lambda hero: setattr(hero.bag, "coins", 3)),
            Hero,
            r"\.bag \(no field\).*plain values",
        ),
        (
            create_modified_hero(lambda hero: hero.path.append(1)),
            Hero,
            r"\.path \(no field\).*make it a field",
        ),
        (
            create_modified_hero(lambda hero: hero.seen.update({(1, 2): 3})),
            Hero,
            r"\.seen \(no field\)",
        ),
        (
            create_modified_hero(lambda hero: setattr(hero, "pets", [Bag()])),
            Hero,
            r"\.pets \(no field\)",
        ),
        ("\ud800", None, "JSON cannot hold this str"),
        (cycle, None, "it contains itself"),
    ],
)
def test_save_raises_and_writes_nothing_if_a_value_would_change(
    tmp_path, value, annotation, message
):
    stack = SceneStack()
    stack.push(create_holder_class(annotation), value)
    with pytest.raises(SnapshotError, match=message) as caught:
        snapshot.save(stack, tmp_path / "save.json")
    assert str(caught.value).startswith("cannot save Holder's parameter value")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "value",
    [
        {"at": (1, 2)},
        {(0, 0): "wall"},
        [{1}, set()],
        Counter("ab"),
        deque([(1, "a")]),
        defaultdict(list),
        defaultdict(set, {1: {2}}),
        {1: Kind.ORC, 2: None},
    ],
)
def test_save_error_suggests_an_annotation_that_works(value):
    with pytest.raises(SnapshotError) as caught:
        round_trip(value)
    suggested_annotation = eval(re.search(r"on_enter as (.*)", str(caught.value))[1])
    assert round_trip(value, suggested_annotation) == value


@pytest.mark.parametrize(
    "value", [{1, "a", (2,), (3, 4, 5)}, {1: 1, "a": 2}, defaultdict(lambda: 5)]
)
def test_save_error_suggests_no_annotation_if_none_works(value):
    with pytest.raises(SnapshotError) as caught:
        round_trip(value)
    assert "annotate" not in str(caught.value)


def test_load_restores_the_factories_of_nested_defaultdicts():
    value = defaultdict(lambda: defaultdict(int))
    value["a"]["b"] += 1
    stack = SceneStack()
    stack.push(create_holder_class(defaultdict[str, defaultdict[str, int]]), value)
    snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    assert (stack.top.value["a"], stack.top.value["x"]["y"]) == ({"b": 1}, 0)


def test_save_error_for_a_state_names_scene_field_and_annotation():
    stack = SceneStack()
    stack.push(create_holder_class(None))
    stack.top.value = {"seen": {1}}
    message = (
        r"Holder's state\['seen'\].* annotate the parameter of Holder.load_state .* set\[int\]"
    )
    with pytest.raises(SnapshotError, match=message):
        snapshot.to_data(stack)


def test_load_restores_a_value_within_the_nesting_limit():
    assert round_trip(deep := json.loads("[" * 90 + '"[[[[[[[[[[[[\\""' + "]" * 90)) == deep


def test_save_raises_for_a_value_over_the_nesting_limit():
    with pytest.raises(SnapshotError, match="nested over the limit of 100"):
        round_trip(json.loads("[[]," * 120 + "0" + "]" * 120))


def test_load_restores_positional_variadic_and_keyword_parameters():
    class Variadic(Scene):
        def on_enter(self, a, /, b: Kind, *rest: Cell, c=object, **more: tuple[int]):
            self.arguments = a, b, rest, c, more

    stack = SceneStack()
    stack.push(Variadic, 1, Kind.ORC, Cell(1, 2), rest=(3,))
    arguments = stack.top.arguments
    snapshot.from_data(stack, json.loads(json.dumps(snapshot.to_data(stack))))
    assert repr(stack.top.arguments) == repr(arguments)
