import sys

import pytest

from scenestack.dev._session import Session

from dev_support import EditedGame


@pytest.fixture
def session(tmp_path, monkeypatch):
    """A `Session` whose modules are in the working directory, and are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    session = Session()
    yield session
    session.close()
    for name, module in sys.modules.copy().items():
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def project(session):
    return session.project


@pytest.fixture
def import_game(project, tmp_path):
    """A function that imports a source in the notation of `edit_table`, before its edit."""
    return lambda source: EditedGame(project, tmp_path, source)
