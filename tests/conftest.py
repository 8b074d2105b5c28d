import gc
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from itertools import count

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from scenestack import SceneStack
from scenestack._core.asynchronous import tasks

from game_modules import GameModules
from support import INJECTED_ACTIONS, get_headless_environment, wait_until

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_directory_numbers = count()


def pytest_runtest_setup(item):
    if (
        re.search(r"arcade|docs_page_examples_run.(pyglet|widgets)", item.name)
        and find_spec("arcade") is None
    ):
        pytest.skip("needs arcade: pip install --no-deps arcade==3.3.3")


@pytest.fixture(autouse=True)
def user_data_directory(tmp_path_factory):
    """Redirect the user data directory to a new one, for the test and its subprocesses."""
    directory = tmp_path_factory.getbasetemp() / f"user-data-{next(_directory_numbers)}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(directory))
        patch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(directory))
        if sys.platform == "darwin":
            patch.setenv("HOME", str(directory))
        if not platformdirs.user_data_path().is_relative_to(directory):
            pytest.exit("the tests could reach your own saves here; upgrade platformdirs")
        yield directory


@pytest.fixture(autouse=True)
def fix_frame_budget():
    """Make a frame's task budget last 60 event loop iterations, regardless of real time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "perf_counter", count(step=tasks.FRAME_BUDGET_SECONDS / 60).__next__)
        yield


@pytest.fixture(autouse=True)
def clear_injected_actions():
    INJECTED_ACTIONS.clear()


@pytest.fixture(autouse=True)
def clear_pygame_menu_fonts():
    """pygame-menu caches its fonts, which are invalid after any test's `pygame.quit`."""
    if "pygame_menu" in sys.modules:
        sys.modules["pygame_menu"].font._cache.clear()


@pytest.fixture
def stack():
    """A stack whose context is the list to which `TracedScene` appends its hook calls."""
    return SceneStack(context=[])


@pytest.fixture
def save_path(tmp_path):
    return tmp_path / "save.json"


@pytest.fixture
def games(tmp_path, monkeypatch):
    """Writes and imports the package `game`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (modules := GameModules(tmp_path))
    modules.unload()


@pytest.fixture
def gc_disabled():
    """Disable the cyclic garbage collector, so that only reference counting frees objects."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="session")
def desktop(tmp_path_factory):
    """The environment of a real X display with a window manager."""
    if sys.platform != "linux":
        pytest.skip("needs Linux, where windows can open on a display of their own")
    missing = [
        name for name in ("Xvfb", "openbox", "xdotool", "wmctrl") if shutil.which(name) is None
    ]
    if missing:
        pytest.skip(f"needs the program {', '.join(missing)}")
    discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-noreset",
        "-nolisten",
        "tcp",
        "-screen",
        "0",
        "1280x800x24",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        env = {**get_headless_environment(), "DISPLAY": f":{int(server.stdout.readline())}"}
        ready_file = tmp_path_factory.mktemp("desktop") / "ready"
        with subprocess.Popen(
            ["openbox", "--startup", f"touch {ready_file}"], env=env, **discard_output
        ) as window_manager:
            wait_until(ready_file.exists)
            yield env
            window_manager.kill()
        server.terminate()
