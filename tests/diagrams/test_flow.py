import re
from collections import Counter
from types import SimpleNamespace

import pytest

from scenestack import flow
from scenestack.demo import game, launch
from scenestack.diagrams import flow_graph, render
from scenestack.flow._edges import build_edges, count_taken_edges

from fault_injection import DEMO
from flow_support import get_svg_texts
from support import ROOT, SPECIAL_CHARACTER_IDS, skip_unless_installed


def get_node_labels(graph):
    return set(re.findall(r'^n\d+ \[label="(.*?)"[,\]]', graph.to_string(), re.M))


@pytest.fixture(scope="module")
def autoplay_routes(tmp_path_factory):
    stack = game.make_stack(tmp_path_factory.mktemp("saves"))
    taken = flow.TakenRoutes(stack)
    launch.play_through(stack)
    return taken


def test_build_edges_includes_every_autoplay_route(autoplay_routes):
    program = flow.read(DEMO)
    counts = count_taken_edges(program, build_edges(program), autoplay_routes)
    assert len(counts) > 15
    assert set(counts) <= set(build_edges(program))


def test_flow_graph_marks_no_scene_unvisited_after_autoplay(autoplay_routes):
    assert "never visited" not in flow_graph(flow.read(DEMO), taken=autoplay_routes).to_string()


@pytest.fixture
def played_graph(tmp_path):
    stack = game.make_stack(tmp_path)
    taken = flow.TakenRoutes(stack)
    stack.push("Title")
    for _ in range(2):
        stack.push("Confirm", "Sure?"), stack.pop()
    taken.stop(), stack.go("Levels")
    return flow_graph(flow.read(DEMO), taken=taken)


def test_flow_graph_marks_unvisited_scenes(played_graph):
    assert {"Title", "Confirm", "Levels\\n(never visited)"} <= get_node_labels(played_graph)


def test_flow_graph_labels_taken_routes_with_counts(played_graph):
    counts = [edge.get("label") for edge in played_graph.get_edges()]
    assert sorted(filter(None, counts)) == ['"1"', '"2"', '"2"']


@pytest.fixture(scope="module")
def large_program():
    return flow.read(ROOT / "tests/data/forty_scenes.py")


def test_flow_graph_includes_every_scene(large_program):
    assert len(get_node_labels(flow_graph(large_program)) - {"start", "end"}) == 40


def test_flow_graph_around_includes_only_adjacent_scenes(large_program):
    graph = flow_graph(large_program, around="Shop")
    assert get_node_labels(graph) == {"Shop", "Town", "Buy", "Sell"}


def test_flow_graph_around_unknown_scene_raises_with_suggestion(large_program):
    with pytest.raises(ValueError, match=r"around must be .* got 'shop'; did you mean 'Shop'"):
        flow_graph(large_program, around="shop")


GAME = """
from scenestack import Scene
from scenestack.hosts.pygame import run
class Level(Scene):
    def handle(self, event):
        self.stack.push(Chat)
        self.stack.remove(Chat)
        self.substack("intro").push(Banner)
class Town(Level): pass
class Cave(Level):
    def update(self, dt):
        self.stack.replace(Battle)
class Battle(Scene):
    def on_enter(self):
        self.substack("phases").push(Fight)
class Fight(Scene):
    def update(self, dt):
        self.stack.owner.stack.start_over(Town)
class Chat(Scene): pass
class Banner(Scene): pass
class Hud(Scene): pass
run(Town, layers=[Hud])
"""


@pytest.fixture
def game_program(tmp_path):
    (tmp_path / "game.py").write_text(GAME)
    return flow.read(tmp_path)


def get_cluster_paths(graph, path=()):
    """Map each node label of `graph` to `path` plus its clusters' labels, outermost first."""
    nodes = [node for node in graph.get_nodes() if re.fullmatch(r"n\d+", node.get_name())]
    paths = {node.get("label").strip('"'): path for node in nodes}
    for cluster in graph.get_subgraphs():
        paths |= get_cluster_paths(cluster, (*path, cluster.get("label").strip('"')))
    return paths


def test_flow_graph_clusters_scenes_by_family_owner_or_layer(game_program):
    assert get_cluster_paths(flow_graph(game_program)) == {
        "start": (),
        "Chat": (),
        "Town": ("Level",),
        "Cave": ("Level",),
        "any Level": ("Level",),
        "Banner": ("Level", "substack intro"),
        "Battle": ("Battle",),
        "Fight": ("Battle", "substack phases"),
        "Hud": ("layer Hud",),
    }


def test_flow_graph_around_includes_family_routes(game_program):
    labels = get_node_labels(flow_graph(game_program, around="Cave"))
    assert labels == {"Cave", "Battle", "any Level", "Chat", "Banner"}


def test_count_taken_edges_adds_counts_to_drawn_edges(game_program):
    played = {
        ("Town", "push", "Chat"): 2,
        ("Cave", "push", "Chat"): 3,
        ("Chat", "remove", "Cave"): 4,
        ("Town", "remove", "Town"): 7,
        ("Battle", "start_over", "Town"): 1,
    }
    edges = build_edges(game_program)
    counts = count_taken_edges(game_program, edges, SimpleNamespace(counts=Counter(played)))
    assert set(counts) <= set(edges)
    assert {(a.id, request, b.id): count for (a, request, b), count in counts.items()} == {
        ("any Level", "push", "Chat"): 5,
        ("Chat", "return", "any Level"): 4,
        ("Fight", "reset", "Town"): 1,
    }


@skip_unless_installed("dot")
def test_flow_graph_escapes_ids_in_svg(tmp_path):
    classes = (
        f"class S{n}(Scene): scene_id = {id!r}" for n, id in enumerate(SPECIAL_CHARACTER_IDS)
    )
    (tmp_path / "odd.py").write_text("\n".join(["from scenestack import Scene", *classes]), "utf-8")
    assert set(get_svg_texts(render(flow_graph(flow.read(tmp_path)), "svg"))) == set(
        SPECIAL_CHARACTER_IDS
    )


@pytest.mark.parametrize(("name", "format"), [("demo.dot", "dot"), ("demo.mmd", "mermaid")])
def test_flow_graph_matches_committed_demo_source(name, format):
    current = render(flow_graph(flow.read(DEMO)), format)
    assert current == (ROOT / "diagrams" / name).read_bytes(), "run diagrams/generate.py"


@skip_unless_installed("dot")
def test_flow_graph_matches_committed_demo_svg():
    def get_texts_and_edges(svg):
        return sorted(get_svg_texts(svg)), sorted(re.findall(rb"<title>(n\d+&#45;&gt;n\d+)<", svg))

    current = render(flow_graph(flow.read(DEMO)), "svg")
    assert get_texts_and_edges(current) == get_texts_and_edges(
        (ROOT / "diagrams/demo.svg").read_bytes()
    )
