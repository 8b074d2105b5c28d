import textwrap

import pytest

from scenestack import flow
from scenestack.flow._edges import build_edges

from flow_support import format_edges

PROGRAM_PREFIX = """
import enum, functools, random
from typing import NamedTuple
class B(Scene): pass
class C(Scene): scene_id = "c"
class Ui(SceneStack): pass
class Ids(enum.Enum): C = "c"
class Item(NamedTuple):
    label: str
    scene: type
class Link:
    def __init__(self, label, to): self.to = to
def open_shop(scene, which=B): scene.stack.push(which)
PAGES = {"b": B, "c": C}
class A(Scene):
    ITEMS = [("b", B), ("c", "c"), ("quit", None)]
    follows = B
    def open(self, scene): self.stack.push(scene)
    def handle(self, event):
"""
GO_TO_BOTH = "A go B, A go c"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("self.stack.go(B)", "A go B"),
        ("self.stack.replace('c'); self.stack.reset(B())", "A replace c, A reset B"),
        ("stack = self.stack; stack.ask(C.scene_id)", "A ask c"),
        ("go = self.stack.go; go(B)", "A go B"),
        ("Ui.instance().push(B)", "A push B"),
        ("self.context.stack.push(B)", "A push B"),
        ("self.open(B); self.open(scene=C)", "A push B, A push c"),
        ("open_shop(self); open_shop(self, C)", "A push B, A push c"),
        ("self.button = lambda: self.stack.go(B)", "A go B"),
        ("def clicked(): self.stack.go(B)", "A go B"),
        ("self.button = functools.partial(self.stack.go, B)", "A go B"),
        ("self.button = functools.partial(self.open, B)", "A push B"),
        ("self.stack.go(B if event else C)", GO_TO_BOTH),
        ("self.stack.go(self.follows)", "A go B"),
        ("self.stack.go(type(self))", "A go A"),
        ("self.stack.go(self.ITEMS[event][1])", GO_TO_BOTH),
        ("label, scene = self.ITEMS[event]; self.stack.go(scene)", GO_TO_BOTH),
        ("for i, (_, scene) in enumerate(self.ITEMS): self.stack.go(scene)", GO_TO_BOTH),
        ("[lambda s=s: self.stack.go(s) for _, s in PAGES.items()]", GO_TO_BOTH),
        ("self.stack.go(PAGES.get(event))", GO_TO_BOTH),
        ("self.stack.go(PAGES['b'])", "A go B"),
        ("self.stack.go(random.choice([B, C]))", GO_TO_BOTH),
        ("self.stack.go([Item('b', B), Item('c', scene=C)][event].scene)", GO_TO_BOTH),
        ("for link in (Link('b', B), Link('c', C)): self.stack.go(link.to)", GO_TO_BOTH),
        ("self.stack.go([{'label': 'b', 'to': B}][event]['to'])", "A go B"),
        ("self.stack.pop_to(B); self.stack.clear()", "A return B, A end end"),
        ("self.stack.go(Ids.C.value)", "A go c"),
        ("self.stack.go('C'.lower())", "A go unknown"),
        ("def show(to=B): self.stack.go(to)\n        show(C)", "A go B, A go unknown"),
        ("self.stack.go(event.scene)", "A go unknown"),
        ("self.stack.go(f'level{event}')", "A go unknown"),
        ("self.stack.go(*event)", "A go unknown"),
        ("self.button = self.open", "A push unknown"),
        ("PAGES[event] = event; self.stack.go(PAGES[event])", f"{GO_TO_BOTH}, A go unknown"),
        ("self.items.pop(); event.replace('c', ''); self.file.close(); event.go('c')", ""),
        ("stack = []; stack.pop(); stack.clear()", ""),
        ("self.stack.start_over(B)", "A reset B"),
        ("self.stack.root.go(B)", "A go B"),
        ("self.stack.get(B), self.share(load, B), self.context.get(B)", ""),
        ("self.call_later(1, lambda: self.stack.go(B), key='limit')", "A go B"),
    ],
)
def test_build_edges_resolves_each_request_form(write_program, body, expected):
    source = PROGRAM_PREFIX.replace("    def open(self, scene): self.stack.push(scene)\n", "")
    if "self.open" in body:
        source = PROGRAM_PREFIX
    actual = {
        edge
        for edge in format_edges(write_program(source + f"        {body}\n"))
        if edge.startswith("A ")
    }
    assert actual == set(filter(None, expected.split(", ")))


LOADING = """
from scenestack import snapshot
SAVES = snapshot.Slots("game")
class Map(Scene): pass
class A(Scene):
    def handle(self, event): {load}
run(A)
"""
parametrize_loads = pytest.mark.parametrize(
    "load",
    [
        "snapshot.load(self.stack, 'a.json', fallback=Map)",
        "snapshot.Slots('game').load(self.stack, 'a', fallback='Map')",
        "SAVES.load(event.scenes, 'a', fallback=Map)",
        "self.context.saves.load(self.stack, 'a', fallback=Map)",
    ],
)


@parametrize_loads
def test_build_edges_links_load_to_its_fallback(write_program, load):
    assert format_edges(write_program(LOADING.format(load=load))) == {
        "start push A",
        "A load a saved game",
        "a saved game load Map",
    }


@parametrize_loads
def test_check_treats_load_fallback_as_reachable(write_program, load):
    assert flow.check(write_program(LOADING.format(load=load))) == []


def test_build_edges_ignores_asset_loads(write_program):
    source = """
    import pygame
    class A(Scene):
        def on_enter(self):
            pygame.image.load("a.png", "png")
            self.context.maps.load("caves", self.size)
    """
    assert format_edges(write_program(source)) == set()


LEVELS = """
class Level(Scene):
    def handle(self, event):
        self.stack.push(Pause)
class Pause(Scene):
    def handle(self, event):
        self.close()
""" + "".join(f"class L{n}(Level): pass\n" for n in range(21))


def get_edge_ids(target):
    return [(a.id, request, b.id) for a, request, b in build_edges(flow.read(target))]


@pytest.mark.parametrize(
    "extra_source", ["", "class Own(Level):\n  def update(self, dt): self.stack.push(Pause)"]
)
def test_build_edges_merges_route_inherited_by_whole_family(write_program, extra_source):
    assert get_edge_ids(write_program(LEVELS + extra_source)) == [
        ("any Level", "push", "Pause"),
        ("Pause", "return", "any Level"),
    ]


def test_build_edges_lists_scenes_excluded_from_family_route(write_program):
    source = LEVELS + "class Film(Level):\n  def handle(self, event): pass"
    family = build_edges(flow.read(write_program(source)))[0].source
    assert len(family.scenes) == 21
    assert [scene.id for scene in family.excluded] == ["Film"]


def test_build_edges_does_not_merge_route_that_most_scenes_lack(write_program):
    source = LEVELS.replace("(Level): pass", "(Level): handle = None", 19)
    source = source.replace("handle = None", "\n  def handle(self, event): pass")
    assert format_edges(write_program(source)) == {
        "L19 push Pause",
        "L20 push Pause",
        "Pause return L19",
        "Pause return L20",
    }


def test_read_inherits_only_routes_that_scene_calls(write_program):
    source = """
    class Page(Scene):
        def handle(self, event): self.stack.go(self.following)
        def home(self): self.stack.reset(One)
    class One(Page):
        def __init__(self): self.following = Two
    class Two(Page):
        following = One
        def handle(self, event): super().handle(event), self.home()
    class Three(Page):
        def handle(self, event): pass
    """
    assert format_edges(write_program(source)) == {"One go Two", "Two go One", "Two reset One"}


@pytest.mark.parametrize(
    "line",
    [
        "from pack.shop import Shop as To",
        "from pack import Shop as To",
        "from pack import shop; To = shop.Shop",
        "import pack.shop; To = pack.shop.Shop",
        "import pack.shop as module; To = module.Shop",
        "from pack.shop import *; To = Shop",
    ],
)
def test_read_resolves_class_through_each_import_form(write_program, line):
    shop = "import scenestack as ss\nclass Shop(ss.Scene[int]): pass"
    source = f"{line}\nclass A(Scene):\n    def update(self, dt): self.stack.push(To)"
    target = write_program(source, pack__INIT="from .shop import Shop", pack__shop=shop)
    assert format_edges(target) == format_edges(".") == format_edges("game") == {"A push Shop"}


@pytest.mark.parametrize(
    "start",
    [
        "run(A)",
        "from scenestack.hosts import pyglet; pyglet.run('A')",
        "with SceneStack() as s: s.push(A)",
        "def make(): return SceneStack[int]()\ndef main(): make().go(A)",
        "class App:\n  def __init__(self): self.scenes = SceneStack()\n"
        "  def go(self): self.scenes.push(A)",
    ],
)
def test_read_detects_start_route(write_program, start):
    (edge,) = format_edges(write_program(f"class A(Scene): pass\n{start}"))
    assert edge in ("start push A", "start go A")


@pytest.mark.parametrize(
    "earlier",
    [
        "def pause(): stack.push(B)",
        "def pause(): stack.push(B)\nbutton = Button(pause)",
        "button = Button(lambda: stack.push(B))",
        "button = Button(functools.partial(stack.push, B))",
    ],
)
def test_read_does_not_treat_earlier_callback_as_start(write_program, earlier):
    scenes = "import functools\nclass A(Scene): pass\nclass B(Scene): pass\nstack = SceneStack()"
    source = f"{scenes}\n{earlier}\ndef main(): stack.push(A)\nmain()"
    assert format_edges(write_program(source)) == {"start push A", "outside the scenes push B"}


def test_read_resolves_dataclass_field_to_default_and_unknown(write_program):
    source = """
    @dataclass
    class A(Scene):
        then: str = "A"
        def handle(self, event): self.stack.go(self.then)
    """
    assert format_edges(write_program(source)) == {"A go A", "A go unknown"}


def test_read_prefers_field_argument_to_default(write_program):
    source = """
    class Link:
        to: str = "nowhere"
    class A(Scene):
        def handle(self, event): self.stack.go(Link(to="A").to)
    """
    assert format_edges(write_program(source)) == {"A go A"}


def test_read_treats_list_mutated_by_other_module_as_unknown(write_program):
    source = """
    import shop
    class A(Scene):
        queue = []
        def handle(self, event): self.stack.go(self.queue.pop())
    """
    assert format_edges(write_program(source, shop="def f(a): a.queue.append(1)")) == {
        "A go unknown"
    }


@pytest.mark.parametrize("attribute", ["first", "queue[0]", "part.first", "choose()"])
def test_read_treats_context_data_as_unknown(write_program, attribute):
    source = f"""
    class Part:
        first = "unset"
    class App(Part):
        def __init__(self): self.queue, self.part = ["unset"], Part()
        def choose(self): return self.first
    class A(Scene[App]):
        def handle(self, event): self.stack.go(self.context.{attribute})
    """
    assert (format_edges(write_program(source)), flow.check("game.py")) == ({"A go unknown"}, [])


def test_build_edges_links_returns_to_possible_destinations(write_program):
    source = """
    class Game(Scene):
        def handle(self, event): self.stack.push(Menu)
    class Menu(Scene):
        def handle(self, event): self.stack.go(Page), self.stack.back()
    class Page(Scene):
        def handle(self, event): self.stack.replace(Other), self.close()
    class Other(Scene):
        def handle(self, event): self.stack.back()
    """
    returns = {edge for edge in format_edges(write_program(source)) if "return" in edge}
    assert returns == {"Menu return Game", "Page return Game", "Other return Menu"}


def test_read_terminates_on_recursive_definitions(write_program):
    chain = " + ".join(["1"] * 800)
    source = f"""
    x = y; y = x; big = {chain}
    class A(Scene):
        def handle(self, event): self.again(A), self.stack.go(x)
        def again(self, scene): self.again([scene]), self.stack.push(self.pick())
        def pick(self): return self.pick()
    class Loop(Loop): pass
    """
    assert format_edges(write_program(textwrap.dedent(source))) == {
        "A go unknown",
        "A push unknown",
    }


def test_read_returns_unknown_beyond_evaluation_limits(write_program):
    values = [f"v{n + 1} = v{n} if v{n} else list(v{n}) or v{n}" for n in range(60)]
    helpers = [f"def h{n + 1}(s, to): h{n}(s, to), h{n}(s, to), h{n}(s, to)" for n in range(30)]
    scene = "class A(Scene):\n  def update(self, dt): h30(self, A), self.stack.go(v60[0])"
    lines = ["v0 = list(v0)", *values, "def h0(s, to): s.stack.push(to)", *helpers, scene]
    assert {"A go unknown", "A push unknown"} <= format_edges(write_program("\n".join(lines)))
