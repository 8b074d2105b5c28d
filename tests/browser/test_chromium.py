"""The package in Pyodide, in a real browser."""

import json
import shutil
import subprocess
import textwrap
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import ROOT, run_python, skip_unless_installed

TEST_DIRECTORY = Path(__file__).parent
BUILD_DIRECTORY = ROOT / "build/browser"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = [
    skip_unless_installed("node"),
    pytest.mark.skipif(CHROMIUM is None, reason="needs the program chromium"),
    pytest.mark.skipif(
        not (
            (BUILD_DIRECTORY / "installer").exists()
            and (TEST_DIRECTORY / "node_modules/playwright-core").exists()
        ),
        reason="needs the downloads of tests/browser/prepare",
    ),
]

GAME_SOURCE = """
import asyncio, sys
from scenestack import Scene, SceneStack
from scenestack.driver import Driver

class Level(Scene):
    reentrant = True

    def on_enter(self, text=""):
        self.text = text

stack = SceneStack(family=Level)
"""
SAVING_GAME_SOURCE = GAME_SOURCE + "from scenestack.snapshot import Slots\nslots = Slots('game')\n"


class QuietRequestHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Page:
    def __init__(self, browser, site):
        self.browser, self.site = browser, site

    def call_method(self, *command):
        """Call a method of Playwright's page or keyboard. The page must log no error."""
        print(json.dumps(command), file=self.browser.stdin, flush=True)
        response = json.loads(self.browser.stdout.readline())
        assert not response["errors"], "\n".join(response["errors"])
        return response.get("value")

    def wait_for_caption(self, text):
        self.call_method("waitForSelector", f"p:has-text('{text}')")

    def get_pixel_color(self, x, y):
        script = f"""{{
            const context = new OffscreenCanvas(1, 1).getContext("2d");
            context.drawImage(document.querySelector("canvas"), -{x}, -{y});
            [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        }}"""
        return self.call_method("evaluate", script)

    def start_python(self, *wheels):
        """Reload the page, and start a Pyodide with the wheels of the distributions `wheels`."""
        self.call_method("reload")
        script = f"""(async () => {{
            const {{ loadPyodide }} = await import("./pyodide/pyodide.mjs");
            window.pyodide = await loadPyodide();
            await pyodide.loadPackage({json.dumps([self.find_wheel(name) for name in wheels])});
        }})()"""
        self.call_method("evaluate", script)

    def find_wheel(self, name):
        (path,) = self.site.glob(f"*/{name}-*.whl")
        return path.relative_to(self.site).as_posix()

    def run_code(self, source):
        """Run `source` in Pyodide, and return the value of its last expression."""
        source = json.dumps(textwrap.dedent(source))
        return self.call_method(
            "evaluate", f"pyodide.runPythonAsync({source}).then(x => x?.toJs?.() ?? x)"
        )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The built example, brought up to date with the source."""
    site = tmp_path_factory.mktemp("browser") / "site"
    shutil.copytree(BUILD_DIRECTORY, site, ignore=shutil.ignore_patterns("scenestack-*"))
    shutil.copytree(ROOT / "examples/browser", site, dirs_exist_ok=True)
    process = run_python("-m", "hatchling", "build", "-t", "wheel", "-d", site / "wheels", cwd=ROOT)
    assert process.returncode == 0, process.stderr
    wheels = [f"wheels/{wheel.name}" for wheel in (site / "wheels").iterdir()]
    (site / "wheels.json").write_text(json.dumps(wheels))
    (site / "blank.html").write_text('<!doctype html><link rel="icon" href="data:,">')
    return site


@pytest.fixture
def open_page(site):
    """Return a function that opens a page of `site` in a browser with empty storage."""
    with ExitStack() as exit_stack:
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietRequestHandler, directory=site))
        exit_stack.enter_context(server)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        exit_stack.callback(server.shutdown)

        def open_page(name="blank.html"):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            command = ["node", TEST_DIRECTORY / "control_page.mjs", CHROMIUM, url]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
            return Page(exit_stack.enter_context(subprocess.Popen(command, **pipes)), site)

        yield open_page


def start_saving_game(page):
    page.start_python("scenestack", "python_statemachine", "msgspec", "platformdirs")
    page.run_code(SAVING_GAME_SOURCE)


def test_example_continues_saved_game_after_reload(open_page, tmp_path):
    page = open_page("index.html")
    page.wait_for_caption("N: new game")
    assert page.get_pixel_color(5, 5) == [25, 25, 112]
    page.call_method("press", "n")
    page.wait_for_caption("0 of 4")
    page.call_method("down", "ArrowRight")
    page.wait_for_caption("4 of 4")
    page.call_method("up", "ArrowRight")
    page.call_method("press", "Escape")
    page.wait_for_caption("continue with 4 of 4")

    page.call_method("reload")
    page.wait_for_caption("continue with 4 of 4")
    page.call_method("press", "c")
    page.wait_for_caption("4 of 4 Arrows")
    page.call_method("screenshot", {"path": str(tmp_path / "continued.png")})
    assert page.get_pixel_color(60, 220) == page.get_pixel_color(160, 220) == [0, 100, 0]


def test_async_change_runs_with_only_statemachine_installed(open_page):
    page = open_page()
    page.start_python("scenestack", "python_statemachine")
    page.run_code(GAME_SOURCE)
    program = """
    from importlib.util import find_spec
    events = [name for name in ("msgspec", "platformdirs", "pydot") if find_spec(name)]

    class Menu(Scene):
        async def before_exit(self):
            await asyncio.to_thread(events.append, "saved")

        def handle(self, event):
            self.stack.go(Cave)

    class Cave(Level):
        async def before_enter(self):
            await self.sleep(0.05)

    async with Driver(SceneStack()) as driver:
        driver.start(Menu)
        driver.send("start")
        while driver.stack.busy:
            driver.advance(1 / 60)
            await asyncio.sleep(0)
        events += [driver.stack.dump(), (await driver.stack.back()).ok]
    [sys.platform, *events, len(driver.stack)]
    """
    assert page.run_code(program) == ["emscripten", "saved", "Cave=active", True, "saved", 0]


def test_micropip_installs_wheel_and_dependencies_from_index(open_page, site):
    """Pyodide's bundled msgspec and platformdirs are below the lower bounds."""
    for wheel in site.glob("wheels/*.whl"):
        project_directory = site / "simple" / wheel.name.split("-")[0].replace("_", "-")
        project_directory.mkdir(parents=True)
        link = f'<a href="/wheels/{wheel.name}">{wheel.name}</a>'
        (project_directory / "index.html").write_text(link)
    page = open_page()
    # The npm package lacks the file of the bundled pyparsing, which micropip would prefer.
    page.start_python("micropip", "pyparsing")
    page.run_code(f"""
    import js, micropip
    micropip.set_index_urls(js.location.origin + "/simple")
    await micropip.install(js.location.origin + "/{page.find_wheel("scenestack")}")
    """)
    page.run_code(SAVING_GAME_SOURCE)
    program = """
    import scenestack.diagrams
    stack.push(Level)
    slots.save(stack, "one")
    slots.latest().name
    """
    assert page.run_code(program) == "one"


def test_slots_keep_backups_and_deletions_after_reload(open_page):
    page = open_page()
    start_saving_game(page)
    page.run_code("""
    for name, text in [("Één", "old"), ("Één", "new"), ("gone", ""), ("two", "")]:
        stack.reset(Level, text)
        await slots.save_async(stack, name, picture=bytes(range(256)))
    slots.delete("gone")
    Slots("another game").save(stack, "other")
    """)
    start_saving_game(page)
    list_slots = "[[slot.name, len(slot.picture), slot.damaged] for slot in slots.list()]"
    assert page.run_code(list_slots) == [["two", 256, False], ["Één", 256, False]]
    assert page.run_code("slots.load(stack, 'Één'), None; stack.top.text") == "new"
    corrupt_and_load = """
    import js, logging
    logging.disable()
    js.localStorage.setItem("scenestack/game/saves/slot-%c3%89%c3%a9n.json", "invalid ✗")
    slots.load(stack, "Één")
    stack.top.text
    """
    assert page.run_code(corrupt_and_load) == "old"


def test_slots_load_saved_attributes_after_reload(open_page):
    cave_source = """
    import random

    class Bat: ...

    class Cave(Level):
        save_attributes = True
    """
    page = open_page()
    start_saving_game(page)
    page.run_code(cave_source)
    expected_number = page.run_code("""
    stack.push(Cave)
    stack.top.bat = Bat()
    stack.top.bat.target, stack.top.bat.data = stack.top.bat, bytes(1_000)
    slots.save(stack, "one")
    random.random()
    """)
    start_saving_game(page)
    page.run_code(cave_source)
    program = """
    slots.load(stack, "one")
    bat = stack.top.bat
    [bat.target is bat, bat.data == bytes(1_000), random.random()]
    """
    assert page.run_code(program) == [True, True, expected_number]


def test_replay_reads_recorded_slots_without_restoring_them(open_page):
    page = open_page()
    start_saving_game(page)
    program = """
    import logging
    from scenestack.replay import Player, Recorder
    logging.disable()
    stack.push(Level)
    slots.save(stack, "one")
    async with Recorder(SceneStack(), "run.jsonl"):
        recorded = slots.latest().name
    slots.delete("one")
    async with Player(SceneStack(), "run.jsonl"):
        replayed = slots.latest().name
    [recorded, replayed, len(slots.list())]
    """
    assert page.run_code(program) == ["one", "one", 0]


def test_save_over_storage_quota_keeps_scene_and_previous_save(open_page):
    page = open_page()
    start_saving_game(page)
    program = """
    import logging, random
    logging.disable()

    class Huge(Level):
        async def before_exit(self):
            await slots.save_async(self.stack, "one", picture=random.randbytes(5_000_000))

    stack.push(Level, "old")
    slots.save(stack, "one")
    stack.replace(Huge)
    result = await stack.replace(Level)
    [str(result.error).split(": ")[-1], stack.dump(), slots.latest().picture is None]
    """
    assert page.run_code(program) == ["the browser's storage is full", "Huge=active", True]


def test_save_without_local_storage_uses_memory_and_warns_once(open_page):
    page = open_page()
    start_saving_game(page)
    denying_descriptor = "{ get() { throw new DOMException('denied', 'SecurityError') } }"
    page.call_method(
        "evaluate", f"void Object.defineProperty(window, 'localStorage', {denying_descriptor})"
    )
    program = """
    import io, logging
    logging.basicConfig(stream=(log := io.StringIO()))
    stack.push(Level)
    await slots.save_async(stack, "one")
    [slots.latest().name, log.getvalue().count("lost when the page closes")]
    """
    assert page.run_code(program) == ["one", 1]


def test_slots_in_documented_indexeddb_directory_persist_after_reload(open_page):
    text = (ROOT / "docs/platforms.md").read_text("utf-8")
    mount_script = "(async () => {" + text.split("```js\n")[1].split("```")[0] + "})()"
    page = open_page()
    start_saving_game(page)
    page.call_method("evaluate", mount_script)
    page.run_code("""
    import random
    stack.push(Level)
    Slots(folder="/saves").save(stack, "large", picture=random.randbytes(6_000_000))
    """)
    page.call_method(
        "waitForFunction", "!pyodide.FS.lookupPath('/saves').node.mount.idbPersistState"
    )
    start_saving_game(page)
    page.call_method("evaluate", mount_script)
    assert page.run_code("len(Slots(folder='/saves').latest().picture)") == 6_000_000
