import textwrap

import pytest

PREAMBLE = "from scenestack import Scene, SceneStack; from scenestack.hosts.pygame import run\n"


@pytest.fixture
def write_program(tmp_path, monkeypatch):
    """Return a function that writes `game.py` and `other_files` in the working directory.

    `source` starts at line 2 of `game.py`. In a file's name, `__` is a path separator and `INIT` is
    `__init__`.
    """
    monkeypatch.chdir(tmp_path)

    def write_files(source, **other_files):
        (tmp_path / "game.py").write_text(PREAMBLE + textwrap.dedent(source).lstrip("\n"), "utf-8")
        for name, text in other_files.items():
            path = tmp_path / f"{name.replace('__', '/').replace('INIT', '__init__')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text), "utf-8")
        return "game.py"

    return write_files
