"""`scenestack check` on generated programs, start-up included."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scenestack

from measure import print_comparison, print_comparison_header

BASE = """from scenestack import Scene

class Screen(Scene):
    def open(self, scene, level):
        self.stack.push(scene, level)

    def home(self):
        self.stack.reset("S0", 0)
"""
SCENE = """
class S{n}(Screen):
    ITEMS = [("Next", "S{following}"), ("Other", "S{other}")]

    def on_enter(self, level, hard=False):
        self.level, self.time, self.enemies = level, 0.0, []
        self.buttons = [lambda s=s: self.stack.go(s, level) for _, s in self.ITEMS]

    def on_result(self, value):
        self.enemies.append(value)

    def handle(self, event):
        if event.kind == "escape":
            self.close(self.level)
        elif event.kind == "menu":
            self.open(far.S{far}, self.level + 1)
        elif event.kind == "home":
            self.home()

    def update(self, dt):
        self.time += dt
        for enemy in self.enemies:
            enemy.x += math.sin(self.time) * enemy.speed * dt
            if enemy.x > 960 or enemy.health <= 0:
                self.enemies.remove(enemy)

    def draw(self, target):
        target.fill((10, 20, min(255, int(self.time))))
        for index, enemy in enumerate(self.enemies):
            target.blit(enemy.image, (enemy.x, 40 * index))
"""


def generate_program(directory, file_count):
    """Write `file_count` modules of five scenes each to `directory`, and return the line count."""
    rng, scene_count = random.Random(file_count), 5 * file_count
    directory.mkdir()
    (directory / "base.py").write_text(BASE)
    (directory / "main.py").write_text(
        "from scenestack import SceneStack\nimport m0\nSceneStack().push(m0.S0, 0)\n"
    )
    for file_index in range(file_count):
        imported_index = (file_index + rng.randrange(1, file_count)) % file_count
        source = f"import math\nimport m{imported_index} as far\nfrom base import Screen\n"
        for scene_index in range(5 * file_index, 5 * file_index + 5):
            source += SCENE.format(
                n=scene_index,
                following=(scene_index + 1) % scene_count,
                other=rng.randrange(scene_count),
                far=5 * imported_index,
            )
        (directory / f"m{file_index}.py").write_text(source)
    return sum(len(path.read_text().splitlines()) for path in directory.iterdir())


def make_module_timer(*args):
    """Return a function that times one `python -m *args`, and scales it to `call_count` calls."""

    def time_calls(call_count):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", *map(str, args)], check=True, stdout=subprocess.DEVNULL
        )
        return call_count * (time.perf_counter() - start)

    return time_calls


def main():
    print_comparison_header("Checking a program")
    make_module_timer("compileall", "-q", *scenestack.__path__)(1)  # as an install does
    with tempfile.TemporaryDirectory() as root:
        small, large = Path(root, "small"), Path(root, "large")
        line_count, _ = generate_program(small, 100), generate_program(large, 1_000)
        check_small = make_module_timer("scenestack", "check", "--strict", small)
        label = f"`check`: 500 scenes, {line_count:,} lines"
        compile_small = make_module_timer("compileall", "-f", "-q", small)
        print_comparison(
            label, check_small, "`compileall -f -q`", compile_small, at_most=3, rounds=7
        )
        check_large = make_module_timer("scenestack", "check", "--strict", large)
        print_comparison(
            "`check`: 5,000 scenes", check_large, "500 scenes", check_small, at_most=12, rounds=3
        )


if __name__ == "__main__":
    main()
