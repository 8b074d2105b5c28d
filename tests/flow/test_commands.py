import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scenestack import flow
from scenestack.cli import main

GAME = """
raise SystemExit("never run")
import an_engine_that_is_not_installed
class Ui(Scene): pass
class Tür(Ui):
    scene_id = "商店"
    reentrant = True
    async def before_enter(self, n: int = 1): pass
    def on_enter(self, n: int = 1): pass
class Lost(Ui): pass
run(Tür)
"""
WARNING = (
    "game.py:10: warning: no route reaches Lost; add a push or a go to it, or remove it\n"
    "1 route checked, 0 not followed\n"
)


def test_tree_prints_families_and_scenes(write_program, capsys):
    assert main(["tree", write_program(GAME)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Scene",
        "└── Ui  [family]                                             game.py:4",
        "    ├── Tür(n: int = 1)  [id '商店', reentrant, before_enter]  game.py:5",
        "    └── Lost                                                 game.py:10",
    ]


def test_tree_json_prints_scene_fields(write_program, capsys):
    write_program(GAME)
    main(["tree", "--json", "game"])
    (family,) = json.loads(capsys.readouterr().out)
    assert family["scenes"][0] == {
        "class": "Tür",
        "id": "商店",
        "family": False,
        "parameters": ["n: int = 1"],
        "flags": {"reentrant": True},
        "tasks": ["before_enter"],
        "file": "game.py",
        "line": 5,
        "scenes": [],
    }


def test_check_prints_warning_and_returns_0(write_program, capsys):
    assert (main(["check", write_program(GAME)]), capsys.readouterr().out) == (0, WARNING)


def test_check_strict_returns_1_for_warning(write_program):
    assert main(["check", "--strict", write_program(GAME)]) == 1


def test_check_returns_1_for_error(write_program):
    assert main(["check", write_program(GAME + "run(Lots)")]) == 1


@pytest.mark.parametrize(
    ("encoding", "first_line", "newline"),
    [("utf-8-sig", "", "\r\n"), ("gb18030", "# coding: gb18030", "\n"), ("utf-8", "", "\r")],
)
def test_check_honors_source_encoding_and_newlines(
    write_program, capsys, encoding, first_line, newline
):
    text = Path(write_program(GAME)).read_text("utf-8")
    Path("game.py").write_text(f"{first_line}\n{text}", encoding, newline=newline)
    main(["check", "game.py"])
    assert capsys.readouterr().out == WARNING.replace("10", "11")


def test_check_skips_virtual_environments_and_hidden_directories(write_program, capsys):
    write_program(GAME, env__lib__broken="def (")
    Path("env/pyvenv.cfg").touch()
    Path(".git").mkdir(), Path(".git/hook.py").write_text("def (")
    assert (main(["check", "."]), capsys.readouterr().out) == (0, WARNING)


def test_tree_finds_module_without_importing_its_package(write_program, capsys):
    write_program(
        "",
        pack__INIT="raise SystemExit",
        pack__shop="import scenestack\nclass A(scenestack.Scene): 0",
    )
    assert main(["tree", "pack.shop"]) == 0
    assert f"pack{os.sep}shop.py:2" in capsys.readouterr().out


@pytest.mark.parametrize("command", [["check"], ["tree"], ["diagram", "flow"]])
@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (b"\ndef (", "game.py", "game.py:2: syntax error"),
        (b"x = '\xff'", "game.py", "game.py:1: syntax error"),
        (b"x = \0", "game.py", "null bytes"),
        (b"x = " + b"-" * 100_000 + b"1", "game.py", "game.py:1:"),
        (b"", "missing/game.py", "missing/game.py: no such file, directory or module"),
        (b"", "no.such.module", "no such file, directory or module"),
        (b"class Scene: pass\nclass A(Scene): pass", ".", ".: no scenes found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_command_prints_one_error_line_for_unreadable_target(
    write_program, capsys, command, source, target, message
):
    Path("game.py").write_bytes(source)
    assert main([*command, target]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_tree_omits_default_flags(write_program):
    source = """
    class Chat(Scene):
        pauses_below = blocks_input = in_snapshots = False
    class Plain(Scene):
        pauses_below = blocks_input = in_snapshots = True
    class Console(Scene):
        blocks_input = True
    run(Plain, layers=[Console])
    """
    rows = flow.tree(write_program(source)).splitlines()[1:]
    assert [row[4:].rpartition("game.py")[0].rstrip() for row in rows] == [
        "Chat  [not pauses_below, not blocks_input, not in_snapshots]",
        "Plain",
        "Console  [blocks_input]",
    ]


DYNAMIC_ROUTE = """
class Level(Scene):
    def handle(self, event):
        self.stack.go(f"level{event}")
        self.close()
class One(Level): pass
class Two(Level): pass
run(One)
"""


def test_check_prints_route_counts(write_program, capsys):
    assert main(["check", "--strict", write_program(DYNAMIC_ROUTE)]) == 0
    assert capsys.readouterr().out == "2 routes checked, 1 not followed (--unfollowed lists them)\n"


def test_check_unfollowed_lists_unresolved_routes(write_program, capsys):
    main(["check", "--unfollowed", write_program(DYNAMIC_ROUTE)])
    assert capsys.readouterr().out.splitlines() == [
        "game.py:4: note: cannot resolve the scene passed to go()",
        "2 routes checked, 1 not followed",
    ]


@pytest.mark.parametrize(("command", "status"), [("check", 1), ("tree", 2)])
def test_syntax_error_returns_1_from_check_and_2_from_tree(write_program, command, status):
    write_program(GAME, old="print 'hello'")
    assert main([command, "."]) == status


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe in another way")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", ["check game.py", "tree game.py", "diagram flow game.py"])
def test_command_returns_141_silently_on_closed_pipe(write_program, command, unbuffered):
    write_program(GAME)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        process = subprocess.run(
            [sys.executable, "-m", "scenestack", *command.split()],
            stdout=pipe,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": unbuffered},
            timeout=60,
        )
    assert (process.returncode, process.stderr) == (141, b"")


def test_read_distinguishes_class_from_module_on_case_insensitive_file_system(
    write_program, monkeypatch, tmp_path
):
    def make_case_insensitive(function):
        def call_with_folded_path(path, *args, **kwargs):
            relative_path = str(path).removeprefix(str(tmp_path))
            folded = (
                path if relative_path == str(path) else Path(f"{tmp_path}{relative_path.lower()}")
            )
            return function(folded, *args, **kwargs)

        return call_with_folded_path

    write_program(
        "from scenes import Title\nrun(Title)",
        scenes__INIT="from .title import Title",
        scenes__title="from scenestack import Scene\nclass Title(Scene): pass",
    )
    for function in ("stat", "listdir"):
        monkeypatch.setattr(os, function, make_case_insensitive(getattr(os, function)))
    for method in ("is_file", "read_bytes"):
        monkeypatch.setattr(Path, method, make_case_insensitive(getattr(Path, method)))
    assert (tmp_path / "scenes/Title.py").is_file()
    assert [Path(scene.where.file).name for scene in flow.read("game.py").scenes] == ["title.py"]
