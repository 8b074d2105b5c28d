"""Time two workloads in alternating rounds, and print the results as Markdown tables."""

import gc
import statistics
import sys
import timeit

ROUNDS = 31
ROUND_SECONDS = 0.02


def create_timer(statement, **names):
    """Return a function from a call count to the seconds that `statement` takes in total.

    `statement` is a callable, or source code that runs inline with `names` as its globals.
    """
    # The garbage collector stays enabled, as in a game.
    return timeit.Timer(statement, "gc.enable()", globals={"gc": gc, **names}).timeit


def time_interleaved(subject_timer, baseline_timer, rounds=ROUNDS):
    """Alternate two timers. Return each one's median seconds per call, and the median ratio."""
    timers = [(timer, _calibrate_call_count(timer)) for timer in (subject_timer, baseline_timer)]
    times = [
        [timer(call_count) / call_count for timer, call_count in timers] for _ in range(rounds)
    ]
    subject_seconds, baseline_seconds = map(statistics.median, zip(*times, strict=True))
    return subject_seconds, baseline_seconds, statistics.median(a / b for a, b in times)


def _calibrate_call_count(timer):
    call_count = 1
    while (seconds := timer(call_count)) < ROUND_SECONDS / 4:
        call_count *= 4
    return max(1, round(call_count * ROUND_SECONDS / seconds))


def count_allocated_blocks():
    gc.collect()
    return sys.getallocatedblocks()


def format_duration(seconds):
    for unit, unit_seconds in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= unit_seconds * 0.9995:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return "0 ns"


def print_table_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_comparison_header(title):
    print_table_header(title, "work", "scenestack", "against", "its time", "ratio", "target")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def format_target(target, meets_target):
    return f"{target}: {'met' if meets_target else '**missed**'}"


def print_comparison(
    label,
    subject_timer,
    baseline_label,
    baseline_timer,
    *,
    at_most=None,
    faster=None,
    rounds=ROUNDS,
):
    subject_seconds, baseline_seconds, ratio = time_interleaved(
        subject_timer, baseline_timer, rounds
    )
    target = "none"
    if at_most is not None:
        target = format_target(f"at most {at_most:.3g}x", ratio <= at_most)
    elif faster is not None:
        target = format_target(f"{faster}x faster", 1 / ratio >= faster)
    ratio_text = f"{1 / ratio:.1f}x faster" if at_most is None and ratio < 1 else f"{ratio:.2f}x"
    print_row(
        label,
        format_duration(subject_seconds),
        baseline_label,
        format_duration(baseline_seconds),
        ratio_text,
        target,
    )
