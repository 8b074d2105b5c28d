"""`scenestack dev` against jurigged, IPython's autoreload and restarting the game.

    python benchmarks/reloading.py [SCRIPT FILE]...

Each SCRIPT is a pygame game to time, and FILE its module with the `draw` of the first scene. The
game's directory is copied before it is edited. With no arguments, a generated game is timed.
"""

import contextlib
import importlib
import io
import os
import queue
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from measure import (
    count_allocated_blocks,
    format_duration,
    format_target,
    print_row,
    print_table_header,
)

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from edit_table import EDITS, evaluate_probe, write_files

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
SAVE_COUNT = 15
RESTART_COUNT = 5
RELOAD_COUNT = 500
WATCHED_FILE_COUNT = 500

# The table of edits. Each function prepares a tool, and returns its function for saved paths.


def start_scenestack():
    from scenestack.dev._project import Project

    return Project().reload_files


def start_jurigged():
    import jurigged

    watcher = jurigged.watch(f"{os.getcwd()}/*.py", logger=lambda event: None, autostart=False)
    return lambda paths: [watcher.refresh(path) for path in paths if path.endswith(".py")]


def start_ipython():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    for cell in ("%load_ext autoreload", "%autoreload 2", "import game"):
        shell.run_cell(cell)
    return lambda paths: shell.run_cell("pass")


TOOLS = {"scenestack": start_scenestack, "jurigged": start_jurigged, "IPython": start_ipython}


def is_edit_applied(tool_name, edit):
    write_files(".", edit.source, is_edited=False)
    sys.path.insert(0, os.getcwd())
    reload_paths, namespace = TOOLS[tool_name](), {}
    exec(f"import game\nfrom game import *\n{edit.setup}", namespace)
    evaluate_probe(edit, namespace)
    if tool_name == "IPython":
        reload_paths([])  # It notes a module's source in the cell after the import.
    paths = write_files(os.getcwd(), edit.source, is_edited=True)
    for path in paths:  # so that the edit is newer than the cached bytecode
        os.utime(path, (time.time() + 2,) * 2)
    importlib.invalidate_caches()
    with contextlib.suppress(Exception):
        reload_paths(paths)
    exec("from game import *", namespace)  # A tool may rebind the game's names.
    return evaluate_probe(edit, namespace) == edit.expected


def compare_edits():
    print_table_header("Edits that take effect", "edit", *TOOLS)
    totals = dict.fromkeys(TOOLS, 0)
    for index, edit in enumerate(EDITS):
        cells = []
        for tool_name in TOOLS:
            with tempfile.TemporaryDirectory() as directory:
                command = [
                    sys.executable,
                    os.path.abspath(__file__),
                    "--edit",
                    tool_name,
                    str(index),
                ]
                environment = {**os.environ, "IPYTHONDIR": directory}
                output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
            cells.append("yes" if (is_applied := output.endswith("True\n")) else "no")
            totals[tool_name] += is_applied
        print_row(edit.title, *cells)
    print_row(f"**of {len(EDITS)}**", *totals.values())


# From a save to the first frame with the new code


def generate_game(directory):
    """Write a game of 30 modules with 200 lines each, and return its script and first scene."""
    methods = "".join(f"    def move{i}(self, dt):\n        return dt * {i}\n" for i in range(100))
    for index in range(30):
        Path(directory, f"actor{index}.py").write_text(f"class Actor:\n{methods}")
    script = Path(directory, "game.py")
    script.write_text("import level, scenestack.hosts.pygame as host\nhost.run(level.Level)\n")
    Path(directory, "level.py").write_text(
        "".join(f"import actor{index}\n" for index in range(30))
        + f"import scenestack\nclass Level(scenestack.Scene):\n{methods}"
        + "    def draw(self, screen):\n        screen.fill('blue')\n"
    )
    return script, script.with_name("level.py")


class GameProcess:
    def __init__(self, command, script):
        self._process = subprocess.Popen(
            [sys.executable, *command, script.name],
            cwd=script.parent,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def _read_lines(self):
        with self._process.stdout as output:
            for line in output:
                self._lines.put(line)

    def wait_for_version(self, version):
        deadline = time.monotonic() + 60
        while self._lines.get(timeout=max(0, deadline - time.monotonic())) != f"frame {version}\n":
            pass

    def close(self):
        self._process.kill()
        self._process.wait()


def measure_latencies(script, scene_file):
    """Return the median seconds for `scenestack dev`, jurigged and a restart."""
    source = scene_file.read_text()

    def save_version(version):
        statement = rf'\g<0>\1    print("frame {version}", flush=True)\n'
        scene_file.write_text(re.sub(r"(?m)^( +)def draw\(self.*\n", statement, source))
        return time.perf_counter()

    def time_saves(command):
        save_version(0)
        with contextlib.closing(GameProcess(command, script)) as game:
            game.wait_for_version(0)
            for version in range(1, SAVE_COUNT + 1):
                time.sleep(random.uniform(0.3, 0.4))
                start = save_version(version)
                game.wait_for_version(version)
                yield time.perf_counter() - start

    def time_restarts():
        for version in range(100, 100 + RESTART_COUNT):
            time.sleep(1)  # Cached bytecode has a timestamp in whole seconds.
            start = save_version(version)
            with contextlib.closing(GameProcess([], script)) as game:
                game.wait_for_version(version)
                yield time.perf_counter() - start

    runs = time_saves(["-m", "scenestack", "dev"]), time_saves(["-m", "jurigged"]), time_restarts()
    return [statistics.median(run) for run in runs]


def compare_latencies(paths):
    title = "From a save to the first frame with the new code"
    print_table_header(
        title, "game", "scenestack", "target", "jurigged", "target", "restart", "target"
    )
    for script, scene_file in (
        zip(paths[::2], paths[1::2], strict=True) if paths else [(None, None)]
    ):
        with tempfile.TemporaryDirectory() as directory:
            if script is None:
                files = generate_game(directory)
            else:
                shutil.copytree(script.parent, directory, dirs_exist_ok=True)
                files = [
                    Path(directory, x.relative_to(script.parent)) for x in (script, scene_file)
                ]
            seconds, *others = measure_latencies(*files)
        cells = [format_duration(seconds), format_target("at most 150 ms", seconds <= 0.15)]
        for other, factor in zip(others, (2, 8), strict=True):
            cells.append(f"{format_duration(other)} ({other / seconds:.1f}x)")
            cells.append(format_target(f"{factor}x faster", other / seconds >= factor))
        print_row("generated" if script is None else script.parent.name, *cells)


# Costs in a long session


def measure_watching(directory):
    from scenestack.dev._watcher import FileWatcher

    watcher, frame_count = FileWatcher(), 3600
    for index in range(WATCHED_FILE_COUNT):
        (path := Path(directory, f"watched{index}.py")).touch()
        watcher.add_path(str(path))
    start = time.process_time()
    for frame_index in range(frame_count):
        watcher.poll_changes(frame_index / 60)
    share = (time.process_time() - start) / (frame_count / 60)
    label = f"watching {WATCHED_FILE_COUNT} files"
    print_row(label, f"{share:.2%} of a core", format_target("at most 1%", share <= 0.01))


def measure_reloads(directory):
    from scenestack import SceneStack, snapshot
    from scenestack.dev._project import Project

    _, scene_file = generate_game(directory)
    source = scene_file.read_text()
    sys.path.insert(0, directory)
    project, stack = Project(), SceneStack()
    stack.push(importlib.import_module("level").Level)
    _checkpoint = snapshot.create_checkpoint(stack)  # It must learn of every reload.
    seconds, block_counts = [], []
    for index in range(RELOAD_COUNT):
        members = f"    speed = SPEED\n    def jump(self): return {index}\n"
        scene_file.write_text(f"SPEED = {index}\n{source}{members}")
        start = time.process_time()
        project.reload_files([str(scene_file)])
        seconds.append(time.process_time() - start)
        if index in (49, RELOAD_COUNT - 1):
            block_counts.append(count_allocated_blocks())
    project.close()
    first, last = statistics.median(seconds[:50]), statistics.median(seconds[-50:])
    growth = block_counts[1] / block_counts[0] - 1
    print_row(
        f"the last 50 of {RELOAD_COUNT} reloads, against the first 50",
        f"{format_duration(last)}, against {format_duration(first)}",
        format_target("at most 1.1x", last <= 1.1 * first),
    )
    print_row(
        "growth of allocated blocks", f"{growth:.2%}", format_target("under 1%", growth < 0.01)
    )


def main(arguments):
    if arguments[:1] == ["--edit"]:
        with contextlib.redirect_stderr(io.StringIO()):
            print(is_edit_applied(arguments[1], EDITS[int(arguments[2])]))
        return
    compare_edits()
    compare_latencies([Path(argument).resolve() for argument in arguments])
    print_table_header("A long session", "work", "result", "target")
    for measure in (measure_watching, measure_reloads):
        with tempfile.TemporaryDirectory() as directory:
            measure(directory)


if __name__ == "__main__":
    main(sys.argv[1:])
