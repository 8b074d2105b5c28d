"""Values and annotations that need more than msgspec: frozendict, type aliases, lazy imports."""

import builtins
import functools
import sys
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, NewType, NotRequired, TypedDict

import msgspec
import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.snapshot import SnapshotError
from scenestack.snapshot._checksum import compute_value_checksum, normalize_value

frozendict = getattr(builtins, "frozendict", None)
requires_python_315 = pytest.mark.skipif(frozendict is None, reason="requires Python 3.15")


def push_scene(state, annotation):
    class Level(Scene):
        def save_state(self):
            return self.state

        def load_state(self, state: annotation):
            self.state = state

    stack = SceneStack()
    stack.push(Level)
    stack.top.state = state
    return stack


def round_trip(state, annotation):
    stack = push_scene(state, annotation)
    assert snapshot.from_bytes(stack, snapshot.to_bytes(stack)).ok
    return stack.top.state


@requires_python_315
@pytest.mark.parametrize("is_frozendict_first", [False, True])
def test_load_keeps_a_list_shared_between_a_frozendict_and_a_field(is_frozendict_first):
    items, order = ["key"], slice(None, None, -1 if is_frozendict_first else 1)
    state = ([items], frozendict(bag=items, other=[]))[order]
    annotation = tuple[(list[list[str]], frozendict[str, list[str]])[order]]
    (loaded_items,), mapping = round_trip(state, annotation)[order]
    assert (type(mapping), mapping) == (frozendict, {"bag": ["key"], "other": []})
    assert mapping["bag"] is loaded_items


@requires_python_315
def test_save_refuses_a_value_that_changes_type_inside_a_frozendict():
    with pytest.raises(SnapshotError, match=r"state\['at'\]: the Point .* as the tuple"):
        round_trip(frozendict(at=Point(1, 2)), frozendict[str, tuple[int, int]])


@requires_python_315
def test_save_names_the_unencodable_part_of_a_frozendict():
    with pytest.raises(SnapshotError, match=r"state\['callback'\]: JSON cannot hold"):
        round_trip(frozendict(callback=print), frozendict)


@requires_python_315
def test_state_checksum_ignores_the_order_of_a_set_inside_a_frozendict():
    def compute_checksum(*members):
        return compute_value_checksum(frozendict({(0, 0): set(members)}))

    assert list({0, 8}) != list({8, 0})
    assert compute_checksum(0, 8) == compute_checksum(8, 0) != compute_checksum(0, 9)


@requires_python_315
def test_normalize_value_converts_a_frozendict_and_its_values():
    assert repr(normalize_value(frozendict(at=(1, 2)))) == "{'at': [1, 2]}"


class Point(NamedTuple):
    x: int
    y: int


type Tree = dict[str, int | Tree]
type Json = bool | int | str | list[Json] | dict[str, Json] | None
type Nested[T] = list[T | Nested[T]]
type Even = list[Odd]
type Odd = tuple[Even, ...]
type Grid = dict[tuple[int, int], bytes | Grid]
type Names = list[str]
type ListOf[T] = list[T]
type AutoTree = defaultdict[str, AutoTree]
type Quest = Goal | list[Quest]
Score = NewType("Score", int)


@dataclass(frozen=True, slots=True)
class Skills:
    tree: Tree
    at: Point = field(default_factory=lambda: Point(0, 0))
    size: int = field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "size", len(self.tree))


@dataclass
class Goal:
    next: Quest | None = None


@dataclass
class Box[T]:
    content: T


class Leaf(msgspec.Struct, tag=True, rename="camel"):
    skill_tree: Tree


class Branch(msgspec.Struct, tag=True):
    children: list[Leaf | Branch] = []


class Pair(NamedTuple):
    tree: Tree
    count: int = 0


class Options(TypedDict):
    tree: Tree
    extra: NotRequired[Tree]


TREE = {"a": 1, "b": {"c": {"d": 2}, "e": {}}}


@pytest.mark.parametrize(
    ("state", "annotation"),
    [
        (TREE, Tree),
        (None, Tree | None),
        ([TREE], list[Tree]),
        (deque([TREE]), deque[Tree]),
        ({"a": [None, True, {"b": [1, "c"]}]}, Json),
        ([b"a", [b"b", [b"c"]]], Nested[bytes]),
        ([([()], [])], Even),
        ({(0, 1): {(2, 3): b"x"}}, Grid),
        (Skills(TREE, Point(1, 2)), Skills),
        ([Goal([Goal(), [Goal(Goal())]])], Quest),
        (Box(TREE), Box[Tree]),
        (Branch([Leaf(TREE), Branch()]), Leaf | Branch),
        (Pair(TREE, 2), Pair),
        ({"tree": TREE}, Options),
        (defaultdict(dict, a=TREE), defaultdict[str, Tree]),
        (defaultdict(list, a=["b"]), defaultdict[str, Names]),
        (defaultdict(list, a=[Point(1, 2)]), defaultdict[str, ListOf[Point]]),
        (defaultdict(int, a=1), defaultdict[str, Score]),
        (defaultdict(int, a=1), defaultdict[str, Annotated[int, "points"]]),
    ],
)
def test_load_restores_a_state_annotated_through_an_alias(state, annotation):
    assert repr(round_trip(state, annotation)) == repr(state)


def test_load_restores_the_factory_of_a_recursive_defaultdict():
    def create_tree():
        return defaultdict(create_tree)

    tree = create_tree()
    tree["a"]["b"] = create_tree()
    loaded = round_trip(tree, AutoTree)
    assert loaded == {"a": {"b": {}}}
    assert loaded["x"]["y"]["z"] == {}


def test_save_refuses_a_value_that_does_not_match_a_recursive_alias():
    with pytest.raises(SnapshotError, match=r"does not match the annotation .* got `str`"):
        round_trip({"a": {"b": "text"}}, Tree)


def test_load_gives_defaults_to_a_record_with_a_recursive_alias():
    stack = push_scene(Skills(TREE, Point(1, 2)), Skills)
    data = snapshot.to_data(stack)
    del data["levels"][0]["state"]["value"]["at"]
    snapshot.from_data(stack, data)
    assert stack.top.state == Skills(TREE)


LAZY_GAME = """
lazy import lazy_units
from dataclasses import dataclass

@dataclass
class Party:
    leader: lazy_units.Unit

class Battle(Scene):
    @decorate
    def on_enter(self, unit: lazy_units.Unit = None, *, turn: int = 1):
        self.unit = unit

class Camp(Scene):
    def save_state(self):
        return Party(None)

    def load_state(self, party: Party): ...
"""


def wrap_hook(hook):
    return functools.wraps(hook)(lambda *args, **kwargs: hook(*args, **kwargs))


@pytest.fixture(params=[lambda hook: hook, wrap_hook], ids=["plain", "wrapped"])
def lazy_game(request, tmp_path, monkeypatch):
    module = type(sys)("lazy_game")
    monkeypatch.setitem(sys.modules, "lazy_game", module)
    vars(module).update(Scene=Scene, decorate=request.param)
    exec(LAZY_GAME, vars(module))
    yield module
    sys.modules.pop("lazy_units", None)


@pytest.fixture
def lazy_units(tmp_path, monkeypatch):
    (tmp_path / "lazy_units.py").write_text("Unit = tuple[int, int]")
    monkeypatch.syspath_prepend(tmp_path)


@requires_python_315
def test_push_does_not_import_a_lazy_module_in_an_annotation(lazy_game, lazy_units):
    assert SceneStack().push(lazy_game.Battle, (1, 2)).ok
    assert "lazy_units" not in sys.modules


@requires_python_315
def test_save_uses_an_annotation_from_a_lazy_module(lazy_game, lazy_units):
    stack = SceneStack()
    stack.push(lazy_game.Battle, (1, 2))
    snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    assert stack.top.unit == (1, 2)


@requires_python_315
@pytest.mark.parametrize(("scene_name", "args"), [("Battle", [(1, 2)]), ("Camp", [])])
def test_save_raises_snapshot_error_if_a_lazy_module_is_absent(lazy_game, scene_name, args):
    stack = SceneStack()
    assert stack.push(getattr(lazy_game, scene_name), *args).ok
    with pytest.raises(SnapshotError, match=rf"{scene_name}\..*No module named 'lazy_units'"):
        snapshot.to_bytes(stack)
