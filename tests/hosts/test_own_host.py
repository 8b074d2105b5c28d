import os
import select
import subprocess
import sys

import pytest

from run_page import iter_code_blocks
from support import ROOT, run_python


def test_curses_example_runs_in_terminal():
    terminal, child_terminal = pytest.importorskip("pty").openpty()
    command = [sys.executable, ROOT / "examples/curses_host.py"]
    env = {**os.environ, "TERM": "xterm", "LINES": "24", "COLUMNS": "80"}
    game = subprocess.Popen(command, stdin=child_terminal, stdout=child_terminal, env=env)

    def type_and_wait_for(keys, expected_text):
        os.write(terminal, keys)
        output = b""
        while expected_text not in output:
            assert select.select([terminal], [], [], 10)[0], output
            output += os.read(terminal, 4096)

    try:
        type_and_wait_for(b"", b"Press Enter")
        type_and_wait_for(b"\n", b"@")
        type_and_wait_for(b"\x1bOC", b".@")
        type_and_wait_for(b"p", b"Paused")
        type_and_wait_for(b"\x1bOR", b"Cave  paused")
        type_and_wait_for(b"p", b"active")
        os.write(terminal, b"q")
        assert game.wait(10) == 0
    finally:
        game.kill()
        game.wait()
        os.close(terminal)
        os.close(child_terminal)


def test_tk_recipe_runs_and_saves(desktop):
    pytest.importorskip("tkinter")
    recipe = "".join(source for _, _, source in iter_code_blocks(ROOT / "docs/own-host.md"))
    game = """
import tkinter

class Level(Scene):
    def draw(self, canvas):
        canvas.after_idle(root.tk.call, root.protocol("WM_DELETE_WINDOW"))

    async def before_exit(self):
        print("saved")

root = tkinter.Tk()
play_in_tk(root, tkinter.Canvas(root), Level)
"""
    process = run_python("-c", recipe + game, env=desktop)
    assert (process.stdout, process.stderr) == ("saved\n", "")
