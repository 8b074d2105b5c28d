"""Import time, and memory over many changes."""

import compileall
import subprocess
import sys

import scenestack
from scenestack import Scene, SceneStack

from measure import (
    count_allocated_blocks,
    format_target,
    print_comparison,
    print_comparison_header,
    print_row,
    print_table_header,
)


def create_import_timer(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return lambda call_count: (
        call_count * float(subprocess.check_output([sys.executable, "-c", code]))
    )


class Level(Scene):
    reentrant = True
    keep_instance = False

    def on_enter(self, data): ...


class Other(Scene):
    pass


def main():
    print_comparison_header("Import")
    compileall.compile_dir(scenestack.__path__[0], quiet=1)  # as an install does
    package_timer, library_timer = (
        create_import_timer("scenestack"),
        create_import_timer("statemachine"),
    )
    print_comparison(
        "`import scenestack`", package_timer, "`import statemachine`", library_timer, at_most=1.25
    )

    print_table_header("Memory", "work", "allocated blocks", "target")
    stack, block_counts = SceneStack(), []
    for change_count in (20_000, 180_000):
        for _ in range(change_count // 4):
            stack.go(Level, [0])
            stack.push(Scene())
            stack.replace(Other)
            stack.pop()
        block_counts.append(count_allocated_blocks())
    summary = f"{block_counts[0]:,} after 20,000; {block_counts[1]:,} after 200,000"
    print_row(
        "200,000 changes", summary, format_target("flat", block_counts[1] - block_counts[0] < 100)
    )


if __name__ == "__main__":
    main()
