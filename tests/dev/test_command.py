"""`scenestack dev` in a process of its own."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from scenestack.cli import main

from edit_table import write_files
from support import run_code, run_python, wait_until

ENGINE_STARTS = {
    "pygame": "from scenestack.hosts.pygame import run",
    "pyglet": "from scenestack.hosts.pyglet import run",
    "arcade": """\
import arcade
from scenestack import SceneStack
from scenestack.hosts.pyglet import attach
def run(scene, size):
    window, stack = arcade.Window(*size), SceneStack()
    stack.push(scene)
    with attach(stack, window):
        arcade.run()""",
}
GAME = """\
from scenestack import Scene
{start}
MESSAGE = {message}
class Level(Scene):
    def on_enter(self):
        self.ticks = self.checked_ticks = 0
        self.message = {entered}
    def update(self, dt):
        self.ticks += 1
        {update}
        self.checked_ticks += 1
        if self.message != MESSAGE:
            self.message = MESSAGE
            print(MESSAGE, self.ticks - self.checked_ticks, flush=True)
    async def before_exit(self):
        print("saved", flush=True)
if __name__ == "__main__":
    run(Level, size={size})
"""
DEFAULT_PARTS = {"message": '«"old"¦"new"»', "entered": None, "update": "pass", "size": (320, 200)}
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


class DevProcess:
    def __init__(self, directory, source, arguments, env):
        self.directory, self.source, self.output = directory, source, directory / "output"
        write_files(directory, source, is_edited=False)
        with self.output.open("w") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "scenestack", "dev", *arguments],
                cwd=directory,
                env=env,
                stdout=file,
                stderr=file,
            )

    def wait_for_text(self, text):
        try:
            wait_until(lambda: text in self.output.read_text(), timeout=30)
        except AssertionError:
            pytest.fail(f"no {text!r} in {self.output.read_text()}")

    def save_edit(self):
        write_files(self.directory, self.source, is_edited=True)


@pytest.fixture
def start_game(tmp_path, request):
    def start_process(engine="pygame", arguments=("game.py",), suffix="", **parts):
        env = None if engine == "pygame" else request.getfixturevalue("desktop")
        source = GAME.format(start=ENGINE_STARTS[engine], **DEFAULT_PARTS | parts) + suffix
        game = DevProcess(tmp_path, source, arguments, env)
        cleanups.enter_context(game.process)
        cleanups.callback(game.process.kill)
        return game

    with ExitStack() as cleanups:
        yield start_process


@pytest.mark.parametrize("engine", ENGINE_STARTS)
def test_fix_of_main_script_resumes_game_without_restart(start_game, engine):
    game = start_game(engine, update="«1 / (self.ticks - 20)¦pass»")
    game.wait_for_text("ZeroDivisionError")
    game.save_edit()
    game.wait_for_text("new 0")
    assert "restarting" not in game.output.read_text()


def test_edit_applies_to_package_run_as_module(start_game):
    suffix = "# file: app/__init__.py\npass\n# file: app/__main__.py\nimport game\n"
    game = start_game(arguments=["-m", "app"], suffix=suffix + "game.run(game.Level)\n")
    game.wait_for_text("old 0")
    game.save_edit()
    game.wait_for_text("new 0")
    assert game.process.poll() is None


def test_edit_of_line_that_runs_game_is_reported_and_not_run(start_game):
    game = start_game(size="«(320, 200)¦(640, 400)»")
    game.wait_for_text("old 0")
    game.save_edit()
    game.wait_for_text("new 0")
    assert "game.py, line 18 starts the game" in game.output.read_text()


@pytest.mark.parametrize(
    ("engine", "parts", "error"),
    [
        ("pygame", {"message": '«(¦"new"»'}, "SyntaxError"),
        ("pygame", {"entered": "«1 / 0¦None»"}, "ZeroDivisionError"),
        ("pyglet", {"entered": "«1 / 0¦None»"}, "ZeroDivisionError"),
        ("arcade", {"entered": "«1 / 0¦None»"}, "ZeroDivisionError"),
    ],
)
def test_fix_of_startup_error_restarts_program(start_game, engine, parts, error):
    game = start_game(engine, **parts)
    game.wait_for_text(error)
    game.save_edit()
    game.wait_for_text("new 0")
    assert "restarting the program" in game.output.read_text()


def test_creating_missing_module_applies_edit_that_imports_it(start_game, tmp_path):
    game = start_game(message='«"old"¦__import__("texts").MESSAGE»')
    game.wait_for_text("old 0")
    game.save_edit()
    game.wait_for_text("ModuleNotFoundError")
    (tmp_path / "texts.py").write_text("MESSAGE = 'new'")
    game.wait_for_text("new 0")
    assert "restarting" not in game.output.read_text()


def test_fix_of_error_outside_scenes_restarts_program(start_game):
    update = "«import pyglet; pyglet.clock.schedule_once(lambda dt: 1 / 0, 0)¦pass»"
    game = start_game("pyglet", update=update)
    game.wait_for_text("ZeroDivisionError")
    game.save_edit()
    game.wait_for_text("new 0")
    assert "saved" not in game.output.read_text()


def test_error_after_game_has_quit_ends_program(start_game):
    game = start_game(update="self.stack.clear()", suffix="    1 / 0\n")
    assert game.process.wait(20) == 1
    assert "ZeroDivisionError" in game.output.read_text()


@needs_signals
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, -2), (signal.SIGTERM, 0)])
def test_signal_runs_exit_task_as_without_dev(start_game, number, status):
    game = start_game()
    game.wait_for_text("old 0")
    game.process.send_signal(number)
    assert game.process.wait(20) == status
    assert "saved" in game.output.read_text()


@needs_signals
@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_on_error_screen_saves_nothing(start_game, engine, number):
    game = start_game(engine, update="1 / (self.ticks - 20)")
    game.wait_for_text("ZeroDivisionError")
    game.process.send_signal(number)
    assert game.process.wait(20) != 0
    assert "saved" not in game.output.read_text()


@pytest.mark.parametrize(
    "arguments",
    [["app/main.py", "-m", "--help", "--", "x"], ["-m", "app.main", "-x"], ["-m", "app"]],
)
def test_program_sees_what_python_gives_it(tmp_path, arguments):
    report = (
        '"""Doc."""\nimport gc, sys\n'
        "print(__name__, __doc__, __file__, __package__, __spec__ and __spec__.name, sys.argv)\n"
        "print(sys.path[0], vars(sys.modules['__main__']) is globals(), gc.isenabled())\n"
        "sys.exit(3)\n"
    )
    source = f"# file: app/main.py\n{report}# file: app/__main__.py\n{report}"
    write_files(tmp_path, source, is_edited=False)
    expected = run_python(*arguments, cwd=tmp_path)
    actual = run_python("-m", "scenestack", "dev", *arguments, cwd=tmp_path)
    assert (actual.returncode, actual.stdout, actual.stderr) == (3, expected.stdout, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "pass a script"),
        (["missing.py"], "there is no file"),
        (["-m", "missing.main"], "there is no module named 'missing'"),
        (["-m", ".main"], "requires an absolute module name"),
    ],
)
def test_missing_target_is_one_line_error(arguments, message, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert main(["dev", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_game_without_dev_imports_none_of_it():
    source = """
        import sys, scenestack.cli, scenestack.hosts.pygame
        print([name for name in sys.modules if name.startswith("scenestack.dev")])
    """
    assert run_code(source) == "[]\n"
