import re

import pydot
import pytest

from scenestack import SceneStack
from scenestack.cli import main
from scenestack.diagrams import lifecycle_graph, render, stack_graph

from flow_support import get_svg_texts
from support import ROOT, SPECIAL_CHARACTER_IDS, run_python, skip_unless_installed


def get_labels_by_name(graph):
    nodes = graph.get_nodes() + [n for part in graph.get_subgraphs() for n in part.get_nodes()]
    return {node.get_name(): node.get("label").strip('"') for node in nodes if node.get("label")}


def get_labelled_edges(graph):
    names = get_labels_by_name(graph)
    return {
        (
            names.get(edge.get_source()),
            (edge.get("label") or "").strip('" '),
            names[edge.get_destination()],
        )
        for edge in graph.get_edges()
    }


def test_lifecycle_graph_has_every_transition():
    graph = lifecycle_graph()
    assert isinstance(graph, pydot.Dot)
    assert get_labelled_edges(graph) == {
        (None, "", "idle"),
        ("idle", "enter", "active"),
        ("active", "pause", "paused"),
        ("paused", "resume", "active"),
        ("active", "exit", "exited"),
        ("paused", "exit", "exited"),
    }


def test_lifecycle_graph_highlights_marked_state():
    marked = [node for node in lifecycle_graph("paused").get_nodes() if node.get("penwidth")]
    assert [node.get("label") for node in marked] == ['"paused"']


def test_lifecycle_graph_raises_for_unknown_mark():
    with pytest.raises(ValueError, match=r"mark must be one of .*, got 'asleep'"):
        lifecycle_graph("asleep")


def test_stack_graph_labels_empty_stack():
    assert list(get_labels_by_name(stack_graph(SceneStack())).values()) == ["empty"]


def test_stack_graph_shows_states_and_history():
    stack = SceneStack()
    stack.push("title"), stack.go("menu"), stack.go("game"), stack.push("pause")
    assert get_labelled_edges(stack_graph(stack)) == {
        ("pause\\n(active)", "pop", "game\\n(paused)"),
        ("game\\n(paused)", "back", "menu"),
        ("menu", "back", "title"),
    }


def test_stack_graph_truncates_large_stack_with_counts():
    stack = SceneStack()
    for index in range(100):
        stack.push(f"level {index}")
    for index in range(100):
        stack.go(f"page {index}")
    assert {"… 70 more below", "… 94 earlier"} <= set(
        get_labels_by_name(stack_graph(stack)).values()
    )


@pytest.fixture
def special_character_graph():
    stack = SceneStack()
    for id in [*SPECIAL_CHARACTER_IDS, "nul\0\nline"]:
        stack.push(id)
    return stack_graph(stack)


@skip_unless_installed("dot")
def test_render_svg_escapes_ids(special_character_graph):
    assert {*SPECIAL_CHARACTER_IDS, "nul\\x00\\nline"} <= set(
        get_svg_texts(render(special_character_graph, "svg"))
    )


def test_render_mermaid_escapes_ids(special_character_graph):
    labels = re.findall(r'n\d+\("(.*)<br>', render(special_character_graph, "mermaid").decode())
    assert all(re.fullmatch(r"([^\W_]| |#\d+;)+", text) for text in labels)
    decoded = {re.sub(r"#(\d+);", lambda match: chr(int(match[1])), text) for text in labels}
    assert set(SPECIAL_CHARACTER_IDS) <= decoded


@pytest.mark.parametrize(
    ("name", "format"), [("lifecycle.dot", "dot"), ("lifecycle.mmd", "mermaid")]
)
def test_diagram_lifecycle_matches_committed_source(name, format):
    printed = run_python("-m", "scenestack", "diagram", "lifecycle", "--format", format).stdout
    assert printed == (ROOT / "diagrams" / name).read_text("utf-8"), "run diagrams/generate.py"


@skip_unless_installed("dot")
def test_lifecycle_graph_matches_committed_svg():
    committed = get_svg_texts((ROOT / "diagrams/lifecycle.svg").read_bytes())
    assert sorted(committed) == sorted(get_svg_texts(render(lifecycle_graph(), "svg")))


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("a.dot", b"digraph"),
        ("a b.MMD", b"flowchart"),
        pytest.param("a.svg", b"<?xml", marks=skip_unless_installed("dot")),
        pytest.param("图.png", b"\x89PNG", marks=skip_unless_installed("dot")),
    ],
)
def test_diagram_command_infers_format_from_suffix(tmp_path, name, prefix):
    assert main(["diagram", "lifecycle", "-o", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(prefix)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.svg", "format='svg' requires Graphviz, but dot is not on PATH; install it"),
        ("a.txt", "cannot infer a format from path 'a.txt'"),
        ("missing/a.dot", "cannot write"),
    ],
)
def test_diagram_command_prints_one_error_line_on_failure(
    tmp_path, monkeypatch, capsys, name, message
):
    monkeypatch.setenv("PATH", "")
    assert main(["diagram", "lifecycle", "-o", str(tmp_path / name)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_render_mermaid_keeps_backslash_n_literal():
    stack = SceneStack()
    stack.push("maps\\new")
    assert "maps#92;#8288;new" in render(stack_graph(stack), "mermaid").decode()
