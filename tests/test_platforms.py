"""Platform-specific behaviour. The tests in a real browser runtime are in tests/browser."""

import subprocess
import sys
import time

import pytest

from scenestack import Scene, SceneStack
from scenestack import _disk as disk
from scenestack.snapshot import Slots, SnapshotError

from support import run_code

windows_only = pytest.mark.skipif(
    sys.platform != "win32", reason="only Windows keeps an open file from being replaced"
)


class Level(Scene):
    reentrant = True

    def on_enter(self, number):
        pass


def save_level(slots, number):
    stack = SceneStack()
    stack.push(Level, number)
    slots.save(stack, "one", info={"number": number})


def open_in_subprocess(file):
    """Start a process that keeps `file` open until its standard input is closed."""
    program = "import sys; file = open(sys.argv[1]); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", program, file], **pipes)
    process.stdout.readline()
    return process


def test_slots_use_test_data_directory_in_subprocess_too(user_data_directory):
    program = "from scenestack.snapshot import Slots; print(ascii(str(Slots('game').folder)))"
    assert Slots("game").folder.is_relative_to(user_data_directory)
    assert run_code(program).strip() == ascii(str(Slots("game").folder))


@windows_only
@pytest.mark.parametrize("name", ["slot-one.json", "slot-one.json.bak"])
def test_save_retries_until_other_process_closes_file(name, monkeypatch):
    slots = Slots("game")
    save_level(slots, 1)
    save_level(slots, 2)
    with open_in_subprocess(slots.folder / name) as process:
        monkeypatch.setattr(disk.time, "sleep", lambda _: (process.stdin.close(), process.wait()))
        save_level(slots, 3)
        assert process.returncode == 0
    assert slots.latest().info == {"number": 3}


@windows_only
def test_save_to_locked_file_raises_and_keeps_old_save(monkeypatch):
    slots = Slots("game")
    save_level(slots, 1)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with (
        open_in_subprocess(slots.folder / "slot-one.json"),
        pytest.raises(SnapshotError, match="cannot save"),
    ):
        save_level(slots, 2)
    assert slots.latest().info == {"number": 1}
    assert not list(slots.folder.glob("*.tmp"))


PYGAME_GAME = """
    import asyncio, sys
    from scenestack import Scene
    from scenestack.effects import Fade
    from scenestack.hosts.pygame import run_async

    class Menu(Scene):
        def update(self, dt):
            self.stack.replace(Level)

    class Level(Scene):
        async def before_enter(self):
            await asyncio.sleep(0.01)

        def update(self, dt):
            self.stack.clear()

        async def before_exit(self):
            print("left")
"""


def test_run_async_imports_no_optional_dependency():
    block_imports = """
    import sys
    sys.modules.update(msgspec=None, platformdirs=None, pydot=None)
    if sys.version_info >= (3, 15):  # Pyodide's Python 3.14 imports every module eagerly
        sys.set_lazy_imports_filter(lambda importer, name, *_: "scenestack" not in importer)
    """
    run_game = """
    asyncio.run(run_async(Menu, effect=Fade(0.02), inspector=True))
    """
    assert run_code(block_imports + PYGAME_GAME + run_game) == "left\n"


def test_run_async_calls_no_function_that_browser_lacks():
    set_platform = """
    import asyncio, sys, pygame, statemachine
    sys.platform = "emscripten"
    """
    run_game = """
    import _signal, contextlib, signal, threading, time
    import pygame

    async def main():
        called_names = []
        unavailable = {
            signal: ["signal", "getsignal", "set_wakeup_fd"],
            _signal: ["signal", "getsignal"],
            threading.Thread: ["start"],
            time: ["sleep"],
            pygame.time: ["wait", "delay", "Clock", "set_timer"],
            pygame.event: ["wait"],
        }
        for owner, names in unavailable.items():
            for name in names:
                setattr(owner, name, lambda *_, name=name: called_names.append(name))
        await run_async(Menu, effect=Fade(0.02))
        print(called_names)

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(main())
    """
    assert run_code(set_platform + PYGAME_GAME + run_game) == "left\n[]\n"
