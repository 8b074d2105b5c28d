"""Measures the scenes that `explore` reaches, and its time to find injected faults.

Pass `depth`, `omissions` or `demo` to run only that part.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from scenestack.testing import explore

from measure import format_target, print_row, print_table_header

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from fault_injection import DEMO, FAULTS, copy_demo_with_fault, explore_demo
from tile_world import EVENTS, OMISSIONS, ROOM_COUNT, KeyInputs, create_world

SEEDS = range(100, 110)
"""Each seed generates a different map. `explore` was tuned on others."""


def explore_world(seed, omission=None, **options):
    make_stack = create_world(seed, omission)
    return explore(
        make_stack, events=EVENTS, inputs=KeyInputs(), seed=seed, walks=10**6, seconds=30, **options
    )


def measure_depth():
    print_table_header(
        "Exploring the tile world for 30 s",
        "search",
        "every scene",
        "median scenes",
        "false failures",
    )
    for name, seeds, returns in ("explore", SEEDS, True), ("plain walks", SEEDS[:3], False):
        reports = [explore_world(seed, returns=returns) for seed in seeds]
        reached = [ROOM_COUNT + 1 - len(report.unreached) for report in reports]
        complete_count, failure_count = (
            reached.count(ROOM_COUNT + 1),
            sum(not report for report in reports),
        )
        spread = f"{median(reached):g} ({min(reached)} to {max(reached)})"
        print_row(name, f"{complete_count} of {len(seeds)}", spread, str(failure_count))


def measure_omissions():
    print_table_header(
        "Omissions from the tile world's saves", "omission", "seeds", "median", "target"
    )
    for omission in OMISSIONS:
        reports = [explore_world(seed, omission) for seed in SEEDS]
        found = [report for report in reports if not report and report.seconds <= 30]
        median_time = f"{median(report.seconds for report in reports):.1f} s"
        print_row(
            omission,
            f"{len(found)} of 10",
            median_time,
            format_target("9 seeds in 30 s", len(found) >= 9),
        )


def measure_demo():
    print_table_header(
        "Exploring the demo",
        "fault",
        "seeds that find it",
        "slowest",
        "actions once shrunk",
        "target",
    )
    with tempfile.TemporaryDirectory() as directory:
        for name, change in FAULTS.items():
            copy, _ = copy_demo_with_fault(directory, *change)
            reports = [explore_demo(copy, seed=seed, walks=10**6, seconds=30) for seed in range(10)]
            found = [report for report in reports if not report and report.seconds <= 30]
            sizes = [len(report.failure.actions) for report in found]
            slowest = f"{max(report.seconds for report in found):.1f} s"
            target = format_target(
                "9 seeds in 30 s, 10 actions", len(found) >= 9 and max(sizes) <= 10
            )
            print_row(name, f"{len(found)} of 10", slowest, f"{min(sizes)} to {max(sizes)}", target)
    clean = explore_demo(DEMO, walks=10**6, seconds=30)
    speed = f"{clean.actions / clean.seconds:,.0f} actions a second"
    print_row(
        "none",
        "0 of 1" if clean else "1 of 1",
        f"30 s at {speed}",
        "",
        format_target("no failure", bool(clean)),
    )


if __name__ == "__main__":
    for part in (measure_depth, measure_omissions, measure_demo):
        if part.__name__.removeprefix("measure_") in sys.argv[1:] or not sys.argv[1:]:
            part()
