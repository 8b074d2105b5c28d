"""The cost per frame of asynchronous changes and their tasks."""

import asyncio
import gc
import logging
import math
import os
import statistics
import threading
import time
from concurrent.futures import Future

from scenestack import Scene, SceneStack

from measure import create_timer, format_duration, format_target, print_row, print_table_header

FRAME_SECONDS = 1 / 60


class WaitingScene(Scene):
    def before_enter(self, create_awaitable):
        return create_awaitable()


async def yield_repeatedly():
    for _ in range(100):
        await asyncio.sleep(0)


async def time_hundred_tasks():
    start = time.perf_counter()
    await asyncio.gather(*(yield_repeatedly() for _ in range(100)))
    return time.perf_counter() - start


def measure_waiting_frame():
    release = threading.Event()
    with SceneStack() as stack:
        stack.push(WaitingScene, lambda: asyncio.to_thread(release.wait))
        timer = create_timer("stack.update(0.0)", stack=stack)
        seconds = statistics.median(timer(1_000) / 1_000 for _ in range(21))
        release.set()
    summary = f"{format_duration(seconds)}, {seconds / FRAME_SECONDS:.2%} of a 60 Hz frame"
    print_row(
        "`update` while a load waits on a thread",
        summary,
        format_target("2%", seconds <= 0.02 * FRAME_SECONDS),
    )


def measure_busy_frames():
    frame_times, frame_counts, frame_limits = [], [], []
    for _ in range(21):
        frame_limits.append(1.5 * math.ceil(asyncio.run(time_hundred_tasks()) / 0.003) + 1)
        stack, start_index = SceneStack(), len(frame_times)
        stack.push(WaitingScene, time_hundred_tasks)
        while stack.busy:
            start = time.perf_counter()
            stack.update(FRAME_SECONDS)
            frame_times.append(time.perf_counter() - start)
        frame_counts.append(len(frame_times) - start_index)
    percentile_95 = statistics.quantiles(frame_times, n=20)[-1]
    count, limit = statistics.median(frame_counts), statistics.median(frame_limits)
    label = "100 tasks of 100 `sleep(0)`"
    print_row(
        f"{label}: 95th percentile frame",
        format_duration(percentile_95),
        format_target("4 ms", percentile_95 <= 0.004),
    )
    print_row(
        f"{label}: frames",
        count,
        format_target(f"{limit:g}, from plain asyncio's time", count <= limit),
    )


def count_resources():
    gc.collect()
    loop_count = sum(isinstance(obj, asyncio.BaseEventLoop) for obj in gc.get_objects())
    return loop_count, threading.active_count(), len(os.listdir("/dev/fd"))


def measure_many_stacks():
    stacks, resource_counts = [], []
    for count in (1, 999):
        for _ in range(count):
            stacks.append(SceneStack())
            stacks[-1].push(WaitingScene, Future)
            stacks[-1].update(0)
        resource_counts.append(count_resources())
    summary = "loops, threads, descriptors: {} with one, {} with 1,000".format(*resource_counts)
    print_row(
        "1,000 stacks with a pending change",
        summary,
        format_target(
            "one loop, no growth",
            resource_counts[0] == resource_counts[1] and resource_counts[1][0] == 1,
        ),
    )
    for stack in stacks:
        stack.shutdown()


def main():
    logging.disable(logging.WARNING)  # shutdown logs each cancelled change
    print_table_header("Asynchronous changes", "work", "measured", "target")
    measure_waiting_frame()
    measure_busy_frames()
    measure_many_stacks()


if __name__ == "__main__":
    main()
