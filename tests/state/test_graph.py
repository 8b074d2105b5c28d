import array
import functools
import gc
import importlib
import itertools
import random
import sys
import textwrap
import threading
import weakref
from collections import Counter, OrderedDict, UserDict, deque, namedtuple
from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType, SimpleNamespace

import msgspec
import pytest

from scenestack._state.contents import Bindings
from scenestack._state.graph import GraphRecord
from scenestack._state.packages import get_game_packages

from support import run_code


class Node:
    def __init__(self, value=0, link=None):
        self.value, self.link = value, link

    def get_value(self):
        return self.value


def record_graph(root, **options):
    return GraphRecord([("root", root)], get_game_packages([Node]), **options)


def has_materialised_dict(instance):
    return dict in map(type, gc.get_referents(instance))


@pytest.fixture
def import_game(tmp_path, monkeypatch):
    """Write source files, import `sample_game`, and return it with a function that records it."""

    def import_files(**sources):
        for name, source in sources.items():
            path = tmp_path.joinpath(*name.split("__")).with_suffix(".py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(source))
        game = importlib.import_module("sample_game")
        packages = get_game_packages([game.Level])
        roots = [item for item in packages.get_modules().items() if item[0].startswith("sample")]
        return game, GraphRecord(roots, packages)

    monkeypatch.syspath_prepend(tmp_path)
    yield import_files
    for name in [name for name in sys.modules if name.startswith("sample_")]:
        del sys.modules[name]


def test_restore_handles_a_depth_beyond_the_recursion_limit():
    tail = head = Node()
    for _ in range(3000):
        head = Node(link=[(head,)])
    record = record_graph(head)
    tail.value = 1
    record.restore()
    assert tail.value == 0
    assert record.find_path(tail) == "root" + ".link[0][0]" * 3000


@pytest.mark.parametrize(
    "wrap",
    [
        lambda node: node.get_value,
        lambda node: functools.partial(print, end=node),
        lambda node: lambda: node,
        lambda node: lambda argument=node: None,
        lambda node: [node].append,
        lambda node: frozenset([node]),
        lambda node: frozendict(key=node),  # noqa: F821
        lambda node: MappingProxyType({"key": node}),
        lambda node: namedtuple("Pair", "first second")(node, 1),
        lambda node: {node: 1},
        lambda node: UserDict(key=node),
        lambda node: weakref.WeakSet([node]),
    ],
)
def test_restore_reaches_an_object_through_a_wrapper(wrap):
    node = Node()
    record = record_graph(wrap(node))
    node.value = 1
    record.restore()
    assert node.value == 0


@pytest.mark.parametrize(
    ("create", "mutate"),
    [
        (lambda: bytearray(b"ab"), lambda value: value.extend(b"c")),
        (lambda: array.array("f", [1, 2]), lambda value: value.append(3)),
        (lambda: array.array("i", [1, 2]), lambda value: value.reverse()),
        (lambda: deque([1, 2], maxlen=2), lambda value: value.append(3)),
        (lambda: Counter("aab"), lambda value: value.update("abc")),
        (lambda: OrderedDict(a=1, b=2), lambda value: value.move_to_end("a")),
        (lambda: SimpleNamespace(a=1), lambda value: setattr(value, "b", 2)),
    ],
)
def test_restore_undoes_a_change_to_a_standard_container(create, mutate):
    value = create()
    record = record_graph(value)
    mutate(value)
    record.restore()
    assert repr(value) == repr(create())


def test_restore_repeats_the_numbers_of_a_random_generator():
    rng = random.Random(1)
    record = record_graph([rng, random.SystemRandom()])
    expected = rng.gauss(), rng.random()
    record.restore()
    assert (rng.gauss(), rng.random()) == expected


def test_restore_rebinds_a_closure_variable():
    count = 0

    def increment():
        nonlocal count
        count += 1

    record = record_graph(increment)
    increment()
    record.restore()
    assert count == 0


def test_restore_resets_the_attributes_of_a_function():
    def first(): ...

    def second(): ...

    first.calls = []
    record = record_graph([first, second])
    first.calls.append(1)
    second.call_count = 1
    record.restore()
    assert (vars(first), vars(second)) == ({"calls": []}, {})


@pytest.mark.parametrize("container_class", [set, dict.fromkeys, OrderedDict.fromkeys])
def test_restore_fills_a_container_whose_key_hashes_an_attribute_in_a_cycle(container_class):
    class Tile:
        def __hash__(self):
            return hash(self.properties["position"])

    tile = Tile()
    tile.properties = {"position": (1, 2)}
    neighbours = tile.neighbours = container_class([tile])
    record = record_graph(neighbours)
    neighbours.clear()
    tile.properties.clear()
    del tile.properties
    record.restore()
    assert tile in tile.neighbours


def test_restore_keeps_the_iteration_order_of_a_set_that_only_grew():
    numbers = set(iter([3, 40, 77, 100, 17, 9]))
    expected = list(numbers)
    record = record_graph(numbers)
    numbers.update(range(200))
    record.restore()
    assert list(numbers) == expected


def test_restore_sets_frozen_records_and_structs():
    @dataclass(frozen=True)
    class Frozen:
        x: int
        y: int

    class Struct(msgspec.Struct, frozen=True):
        x: int

    frozen, struct = Frozen(1, 2), Struct(1)
    record = record_graph([frozen, struct])
    object.__setattr__(frozen, "x", 5)
    msgspec.structs.force_setattr(struct, "x", 5)
    record.restore()
    assert (frozen, struct) == (Frozen(1, 2), Struct(1))


def test_record_and_restore_run_no_attribute_hook():
    calls = []

    class Hooked(list):
        def __init__(self):
            vars(self)["value"] = 1

        def __getattr__(self, name):
            calls.append(name)

        def __setattr__(self, name, value):
            calls.append(name)

        def __iter__(self):
            calls.append("__iter__")

    class Cached:
        def __init__(self):
            self.first = self.second = 1

        def reset(self):
            self.area = 0

        @functools.cached_property
        def area(self):
            calls.append("area")

    instances = [Hooked(), Cached()]
    record = record_graph(instances, excluded=[calls])
    vars(instances[0])["value"] = 2
    record.restore()
    assert (calls, instances[0].value) == ([], 1)


def test_record_and_restore_do_not_materialise_instance_dicts():
    @dataclass
    class Point:
        x: int = 0
        y: int = 0

    instances = [Node(1), Node(2), Point(), Point(1)]
    record = record_graph(instances)
    instances[0].value = 5
    record.restore()
    Bindings(instances[0]).restore()
    assert not any(map(has_materialised_dict, instances))


def test_restore_tells_a_class_default_from_an_equal_attribute_with_another_name():
    class Enemy:
        is_dead = False

        def __init__(self):
            self.x = self.y = 0

        def kill(self):
            self.is_dead = True

    dead, stunned = Enemy(), Enemy()
    dead.kill()
    stunned.is_stunned = False
    record = record_graph([dead, stunned])
    stunned.is_stunned = True
    stunned.kill()
    record.restore()
    assert vars(stunned) == {"x": 0, "y": 0, "is_stunned": False}


@pytest.mark.parametrize("slots", [None, ("value", "connection", "cache")])
def test_restore_leaves_the_transient_attributes_of_a_class_and_its_bases(slots):
    base = type("Base", (), {"transient_attributes": ("connection",), "__slots__": ()})
    namespace = {"transient_attributes": ("cache",)} | ({"__slots__": slots} if slots else {})
    client = type("Client", (base,), namespace)()
    client.value, client.connection = 1, (connection := [])
    record = record_graph(client)
    client.value, client.cache = 2, "new"
    connection.append("sent")
    record.restore()
    assert (client.value, client.connection, client.cache) == (1, ["sent"], "new")


def test_record_rejects_a_string_as_transient_attributes():
    class Client:
        transient_attributes = "connection"

    with pytest.raises(TypeError, match=r"Client\.transient_attributes must be a tuple"):
        record_graph(Client())


def test_restore_leaves_the_attributes_of_a_library_base_class():
    class Worker(threading.Thread):
        def __init__(self):
            super().__init__(name="first")
            self.progress = 0

    worker = Worker()
    record = record_graph(worker)
    worker.name, worker.progress = "second", 1
    record.restore()
    assert (worker.name, worker.progress, record.unrecorded_classes) == ("second", 0, [Worker])


def test_restore_uses_the_methods_of_a_library_dict_subclass():
    sorted_dict = pytest.importorskip("sortedcontainers").SortedDict(b=1)
    record = record_graph(sorted_dict)
    sorted_dict["a"] = 2
    record.restore()
    assert list(sorted_dict.items()) == [("b", 1)]


def test_unrecorded_classes_lists_only_library_objects_that_hold_state():
    import datetime
    import logging
    import pathlib
    import re

    class Direction(Enum):
        LEFT = 1

    values = [datetime.date.min, pathlib.Path(), re.compile(""), logging.getLogger(), len, sys]
    record = record_graph([*values, Direction.LEFT, list[int], int | None, itertools.count()])
    assert record.unrecorded_classes == [itertools.count]


def test_restore_covers_globals_class_attributes_and_default_arguments(import_game):
    game, record = import_game(
        sample_game="""
        from sample_entities import enemies

        transient_attributes = ("frame_count",)
        score = frame_count = 0

        class Level:
            count = 0

            def __init__(self, seen=[]):
                global score, frame_count, added
                score = frame_count = added = Level.count = Level.added = 1
                seen.append(self)
                enemies.alive.append(self)
        """,
        sample_entities__enemies="alive = []",
    )
    game.Level()
    record.restore()
    assert (game.score, game.frame_count, game.Level.count, game.enemies.alive) == (0, 1, 0, [])
    assert game.Level.__init__.__defaults__ == ([],)
    assert not hasattr(game, "added")
    assert not hasattr(game.Level, "added")


def test_restore_does_not_undo_an_import(import_game):
    game, record = import_game(
        sample_game="import sample_levels.first\nclass Level: ...",
        sample_levels__first="",
        sample_levels__second="name = 'second'",
    )
    importlib.import_module("sample_levels.second")
    record.restore()
    assert game.sample_levels.second.name == "second"


def test_record_does_not_resolve_a_lazy_import(import_game):
    import_game(sample_game="lazy import sample_missing\nclass Level: ...")[1].restore()
    assert "sample_missing" not in sys.modules


@pytest.mark.parametrize("name", ["random", "pytest", "scenestack", "scenestack.clock", "builtins"])
def test_get_game_packages_leaves_out_libraries(name):
    assert name not in get_game_packages([Node, dict])


def test_find_path_names_attributes_indexes_keys_and_closure_variables():
    target = Node()
    record = record_graph(Node(link={"enemies": [0, Node(lambda: target)]}))
    assert record.find_path(target) == "root.link['enemies'][1].value.<closure>.target"
    assert record.find_path(Node()) is None


def test_dropping_a_record_frees_its_objects_without_the_collector(gc_disabled):
    root = Node(link=Node())
    reference = weakref.ref(root.link)
    record = record_graph(root)
    record.restore()
    record.find_path(root)
    root.link = None
    del record
    assert reference() is None


def test_importing_scenestack_does_not_import_the_engine():
    source = "import sys, scenestack; print('scenestack._state.adapters' in sys.modules)"
    assert run_code(source).strip() == "False"
