"""Random object graphs are recorded, mutated at random, and restored."""

import functools
import random
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from scenestack._state.graph import GraphRecord
from scenestack._state.packages import get_game_packages

NAMES = ("a", "b", "c", "d")


class Plain:
    def __init__(self):
        self.a = self.b = None


class WithDefaults:
    a = None
    b = 0


class Slotted:
    __slots__ = NAMES


class SlotsAndDict(Slotted):
    pass


class HashedByAttribute:
    def __init__(self, key):
        self.key = key

    def __hash__(self):
        return hash(self.key)


@dataclass(eq=False)
class Record:
    a: object = None
    b: object = 0


class ListWithAttributes(list):
    pass


INSTANCE_CLASSES = (Plain, WithDefaults, Slotted, SlotsAndDict, Record, SimpleNamespace)
CONTAINER_CLASSES = (list, deque, dict, OrderedDict, defaultdict, set, ListWithAttributes)
HASHABLE_CLASSES = (int, str, Plain, Slotted, Record, HashedByAttribute)


def create_node(rng):
    cls = rng.choice((*INSTANCE_CLASSES, *CONTAINER_CLASSES, HashedByAttribute))
    return cls(rng.randrange(4)) if cls is HashedByAttribute else cls()


def choose_value(rng, nodes):
    node = rng.choice(nodes)
    return rng.choice(
        [node, node, None, 0, "x", (node, 1), functools.partial(print, node), lambda: node]
    )


def mutate_node(rng, node, nodes):
    value, should_remove = choose_value(rng, nodes), rng.random() < 0.3
    key = rng.choice([1, "k", *(node for node in nodes if type(node) in HASHABLE_CLASSES)])
    if isinstance(node, list | deque) and (type(node) is not ListWithAttributes or key == 1):
        node.pop() if should_remove and node else node.append(value)
    elif isinstance(node, dict):
        node.popitem() if should_remove and node else node.update({key: value})
    elif isinstance(node, set):
        node.discard(key) if should_remove else node.add(key)
    elif not should_remove:
        setattr(node, rng.choice(NAMES), value)
    elif not isinstance(node, Record):
        name = rng.choice(NAMES)
        setattr(node, name, None)
        delattr(node, name)


def build_graph(seed):
    rng = random.Random(seed)
    nodes = [create_node(rng) for _ in range(40)]
    for _ in range(120):
        mutate_node(rng, rng.choice(nodes), nodes)
    return rng, nodes


def describe_graph(nodes):
    """Describe each node's parts, with each node replaced by its index in `nodes`."""
    indexes = {id(node): index for index, node in enumerate(nodes)}

    def describe_value(value):
        if id(value) in indexes:
            return f"node {indexes[id(value)]}"
        if isinstance(value, tuple):
            return tuple(map(describe_value, value))
        if isinstance(value, functools.partial):
            return "partial", describe_value(value.args)
        return ("closure", describe_value(value())) if callable(value) else repr(value)

    def describe_node(node):
        attributes = dict(getattr(node, "__dict__", {}))
        if isinstance(node, Slotted):
            attributes.update({name: getattr(node, name) for name in NAMES if hasattr(node, name)})
        items = None
        if isinstance(node, dict):
            items = [describe_value((key, node[key])) for key in node]
        elif isinstance(node, set):
            items = sorted(describe_value(member) for member in node if member in node)
        elif isinstance(node, list | deque):
            items = list(map(describe_value, node))
        return {name: describe_value(value) for name, value in attributes.items()}, items

    return list(map(describe_node, nodes))


@pytest.mark.parametrize("seed", range(60))
def test_restore_returns_equal_contents_and_the_same_identities(seed):
    # The expected description comes from a second graph, since describing materialises the dicts.
    expected = describe_graph(build_graph(seed)[1])
    rng, nodes = build_graph(seed)
    record = GraphRecord([("nodes", nodes)], get_game_packages([Plain]))
    for _ in range(3):
        candidates = nodes + [create_node(rng) for _ in range(10)]
        for _ in range(150):
            mutate_node(rng, rng.choice(candidates), candidates)
        for node in candidates:
            if isinstance(node, HashedByAttribute):
                node.key += 1
        record.restore()
        assert describe_graph(nodes) == expected
