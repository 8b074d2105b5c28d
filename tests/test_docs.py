import ast
import multiprocessing
import re

import pytest

import scenestack

from support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE = ROOT / "src"
MAIN_GUARD = 'if __name__ == "__main__":'
# The start methods that import the main script again.
START_METHODS = [name for name in multiprocessing.get_all_start_methods() if name != "fork"]
EXPECTED_OUTPUT_ENDINGS = {
    "tour.py": "go level 2    vetoed:that level is locked\nwrote lifecycle.dot\n",
    "save_and_retry.py": "| Level=active\nsaved | Menu=active\nthe file holds 12 coins\n",
    "progress_bar.py": "loaded 5 parts\n",
    "callback_save.py": "pending: True\nstored {'coins': 12}\nleft the level\n",
    "curses_host.py": "this example needs a terminal\n",
    "dialogue.py": "  You: yes\nSmith: Here is your shield.\n",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_page_examples_run(page, tmp_path, request):
    env = request.getfixturevalue("desktop") if page.name in ("pyglet.md", "widgets.md") else None
    process = run_python(ROOT / "tests/run_page.py", page, cwd=tmp_path, env=env)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_prints_expected_output(example, tmp_path):
    if example.name == "curses_host.py":
        pytest.importorskip("curses", reason="Python for Windows has no curses")
    process = run_python("-X", "dev", "-W", "error", example, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.endswith(EXPECTED_OUTPUT_ENDINGS[example.name])


def run_process_pool_example(directory, start_method, main_guard=MAIN_GUARD):
    """Run the example in slow-changes.md as a script that quits once its scene has entered."""
    page = (ROOT / "docs/slow-changes.md").read_text("utf-8")
    (source,) = (
        block
        for block in re.findall(r"^```py\n(.*?)^```$", page, re.M | re.S)
        if MAIN_GUARD in block
    )
    setup = f"""
import multiprocessing
multiprocessing.set_start_method({start_method!r}, force=True)
Level.update = lambda self, dt: self.stack.clear()
"""
    script = directory / "game.py"
    script.write_text(source.replace(MAIN_GUARD, setup + main_guard), "utf-8")
    return run_python(script, cwd=directory, timeout=60)


@pytest.mark.parametrize("start_method", START_METHODS)
def test_process_pool_example_loads_its_terrain(start_method, tmp_path):
    process = run_process_pool_example(tmp_path, start_method)
    assert (process.returncode, process.stdout) == (0, "262144 tiles\n"), process.stderr


@pytest.mark.parametrize("start_method", START_METHODS)
def test_run_without_main_guard_raises_in_worker_process(start_method, tmp_path):
    process = run_process_pool_example(tmp_path, start_method, main_guard="if True:")
    assert process.returncode == 1
    assert "RuntimeError: the game was started while multiprocessing" in process.stderr


def test_reference_lists_every_public_name():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*scenestack.__all__, *dir(scenestack.Scene), *dir(scenestack.SceneStack)]
    assert [
        name for name in names if name[0] != "_" and not re.search(rf"`[^`\n]*\b{name}\b", text)
    ] == []


def read_public_names():
    """Return the `__all__` of each module that has one, read without importing an engine."""
    return {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): (
            ast.literal_eval(node.value)
        )
        for path in sorted(SOURCE.glob("scenestack/**/*.py"))
        if not path.parent.name.startswith("_")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    }


def test_module_reference_lists_every_public_name_under_its_module():
    text = (ROOT / "docs/modules.md").read_text("utf-8")
    sections = dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", text, re.M | re.S))
    modules = read_public_names()
    del modules["scenestack"]
    missing = [
        f"{module}.{name}"
        for module, names in modules.items()
        for name in names
        if not re.search(rf"`{name}\b", sections.get(module.removeprefix("scenestack."), ""))
    ]
    assert "scenestack.snapshot" in modules
    assert missing == []
