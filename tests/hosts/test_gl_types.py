import json
from pathlib import Path

import pytest

from support import run_python


@pytest.mark.parametrize("engine", ["pyglet", "arcade"])
def test_restore_reproduces_the_pixels_before_and_after_each_change(desktop, engine):
    process = run_python(Path(__file__).with_name("gl_restore.py"), engine, env=desktop)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == [[], []]


@pytest.mark.parametrize("engine", ["pyglet", "arcade"])
def test_load_with_save_attributes_reproduces_the_pixels(desktop, engine):
    process = run_python(Path(__file__).with_name("gl_saves.py"), engine, env=desktop)
    assert (process.returncode, process.stderr) == (0, "")
    assert json.loads(process.stdout) == [6, []]
