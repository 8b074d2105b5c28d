"""What the tasks of a change can await, and how scene time advances meanwhile."""

import asyncio
import inspect
import time
from concurrent.futures import Future

import pytest

from scenestack import Veto
from scenestack._core.asynchronous import change
from scenestack.driver import Driver

from harness import (
    EnterTaskScene,
    ExitTaskScene,
    SecondExitTaskScene,
    collect_final_reasons,
    parametrize_loop_modes,
)
from support import A, B, inject_hook_action, make_raising_action, pop_hook_trace, push_scenes


def prepare_lock(scene, seconds):
    async def hold_lock():
        async with lock:
            await scene.sleep(seconds)

    lock = asyncio.Lock()
    scene.create_task(hold_lock())
    return lock.acquire


def prepare_queue(scene, seconds):
    async def process_item():
        await queue.get()
        await scene.sleep(seconds)
        queue.task_done()

    queue = asyncio.Queue()
    queue.put_nowait(1)
    scene.create_task(process_item())
    return queue.join


def prepare_timer(scene, seconds):
    def wait():
        scene.call_later(seconds, event.set)
        return event.wait()

    event = asyncio.Event()
    return wait


parametrize_primitives = pytest.mark.parametrize(
    "prepare", [prepare_lock, prepare_queue, prepare_timer]
)


@parametrize_primitives
@parametrize_loop_modes
async def test_exit_task_can_await_primitive_that_its_scene_releases(loop_driver, stack, prepare):
    push_scenes(stack, ExitTaskScene)
    wait = prepare(stack.top, 20)
    await loop_driver.step()
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: wait())
    reasons = collect_final_reasons(stack.pop())
    await loop_driver.run()
    assert reasons == ["exit"]


@parametrize_primitives
@parametrize_loop_modes
async def test_exit_task_of_shutdown_can_await_primitive_that_its_scene_releases(
    loop_driver, stack, prepare
):
    push_scenes(stack, ExitTaskScene)
    wait = prepare(stack.top, 0.03)
    await loop_driver.step(0)
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: wait())
    assert (await loop_driver.close()).ok
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.save-done ExitTaskScene.exit"


def start_ticking(scene):
    async def tick_forever():
        while True:
            await scene.sleep(0.5)
            ticks.append(1)

    ticks = []
    scene.create_task(tick_forever())
    scene.call_later(0.5, lambda: ticks.append("timer"))
    return ticks


@pytest.mark.parametrize("scene_class", [A, ExitTaskScene])
@parametrize_loop_modes
async def test_scene_time_does_not_advance_during_enter_task(loop_driver, stack, scene_class):
    async def load(scene):
        await scene.sleep(30)
        raise OSError

    push_scenes(stack, scene_class)
    ticks = start_ticking(stack.top)
    await loop_driver.step(0)
    inject_hook_action(stack, "EnterTaskScene", "load", load)
    reasons = collect_final_reasons(stack.go(EnterTaskScene))
    await loop_driver.run()
    assert (reasons, ticks) == (["failed:EnterTaskScene"], [])


def test_exit_task_advances_only_sleeps_of_its_scene(stack):
    push_scenes(stack, ExitTaskScene, SecondExitTaskScene)
    lower_ticks, upper_ticks = map(start_ticking, stack)
    inject_hook_action(stack, "SecondExitTaskScene", "save", lambda scene: scene.sleep(2))
    stack.clear()
    for _ in range(3):
        stack.update(0.5)
    assert (lower_ticks, upper_ticks) == ([], [1, 1, 1])
    stack.settle()


def test_timer_started_by_failed_exit_task_continues(stack):
    async def save(scene):
        scene.call_later(3, lambda: stack.context.append("fired"))
        await scene.sleep(1)
        raise OSError

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", save)
    stack.pop()
    stack.update(1)
    stack.update(1)
    assert (stack.busy, "fired" in stack.context) == (False, False)
    stack.update(1)
    assert "fired" in stack.context


@parametrize_loop_modes
async def test_sleep_during_shutdown_takes_real_time(loop_driver, stack):
    async def upload(scene):
        for _ in range(3):
            attempt_times.append(time.monotonic())
            await scene.sleep(0.04)

    attempt_times = []
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", upload)
    await loop_driver.close()
    assert attempt_times[2] - attempt_times[0] >= 0.075


def test_sleep_in_enter_task_ends_in_real_time_if_dt_is_zero(stack):
    inject_hook_action(stack, "EnterTaskScene", "load", lambda scene: scene.sleep(0.02))
    stack.push(EnterTaskScene)
    deadline = time.monotonic() + 5
    while stack.busy and time.monotonic() < deadline:
        stack.update(0)
    assert stack.ids == ["EnterTaskScene"]


def test_game_quit_skips_sleeps_of_exit_task(play_scenes):
    game = play_scenes(ExitTaskScene, context=[])
    inject_hook_action(game.stack, "ExitTaskScene", "save", lambda scene: scene.sleep(1e6))
    game.quit()
    assert "save-done" in pop_hook_trace(game.stack)


@pytest.fixture
def short_stall_timeout(monkeypatch):
    monkeypatch.setattr(change, "STALL_TIMEOUT_SECONDS", 0.05)


def run_updates(stack, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        stack.update(0)


@pytest.mark.usefixtures("short_stall_timeout")
def test_stalled_task_is_logged_once_with_its_line(stack, caplog):
    async def wait_forever():
        lines.append(inspect.currentframe().f_lineno + 1)
        await asyncio.Event().wait()

    lines = []
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: wait_forever())
    stack.push(EnterTaskScene)
    run_updates(stack, 0.2)
    assert caplog.messages == [
        "push(EnterTaskScene) has reported no progress for 0.05 s: "
        f"EnterTaskScene.before_enter waits at {__file__}:{lines[0]}"
    ]
    stack.shutdown()


def test_task_that_reports_progress_is_not_logged(stack, caplog, monkeypatch):
    async def load(scene):
        for _ in range(8):
            now[0] += 0.009
            scene.report_progress(0.5)
            await asyncio.sleep(0.005)

    now = [0.0]
    monkeypatch.setattr(change, "monotonic", lambda: now[0])
    monkeypatch.setattr(change, "STALL_TIMEOUT_SECONDS", 0.01)
    inject_hook_action(stack, "EnterTaskScene", "load", load)
    stack.push(EnterTaskScene)
    stack.settle()
    assert (stack.ids, caplog.messages) == (["EnterTaskScene"], [])


@pytest.mark.usefixtures("short_stall_timeout")
@pytest.mark.parametrize("is_exiting", [False, True])
def test_second_close_aborts_exit_task_after_stall_timeout(stack, is_exiting):
    push_scenes(stack, SecondExitTaskScene, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: Future())
    start = time.monotonic()
    with Driver(stack) as driver:
        driver.keep_alive = lambda: True
        if is_exiting:
            stack.pop()
            driver.advance(0.02)
    assert time.monotonic() - start >= 0.05
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.exit SecondExitTaskScene.exit"


def test_sleep_after_failed_exit_task_counts_only_updates(stack):
    async def main():
        assert not await stack.pop()
        sleep_task = stack.top.create_task(stack.top.sleep(0))
        for _ in range(10):
            await asyncio.sleep(0)
        assert not sleep_task.done()

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError()))
    asyncio.run(main())


WAIT_FUNCTIONS = {
    "await": lambda task: task,
    "gather": asyncio.gather,
    "shield": asyncio.shield,
    "wait": lambda task: asyncio.wait([task]),
    "wait_for": lambda task: asyncio.wait_for(task, 60),
}


async def sleep_twice(scene, events, seconds=0.1):
    for _ in range(2):
        await scene.sleep(seconds)
        events.append("slept")


@pytest.mark.parametrize("wait_name", WAIT_FUNCTIONS)
@pytest.mark.parametrize("is_started", [False, True])
@parametrize_loop_modes
async def test_exit_task_can_await_sleeping_task(loop_driver, stack, is_started, wait_name):
    events = []
    push_scenes(stack, ExitTaskScene)
    task = stack.top.create_task(sleep_twice(stack.top, events))
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: WAIT_FUNCTIONS[wait_name](task))
    if is_started:
        await loop_driver.step()
    stack.pop()
    await loop_driver.run()
    assert (len(stack), events) == (0, ["slept", "slept"])


@parametrize_loop_modes
async def test_exit_task_of_shutdown_can_await_nested_sleeping_task(loop_driver, stack):
    async def await_inner_task():
        await scene.create_task(sleep_twice(scene, events, 0.01))

    events = []
    push_scenes(stack, ExitTaskScene)
    scene = stack.top
    task = scene.create_task(await_inner_task())
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: task)
    await loop_driver.step()
    assert ((await loop_driver.close()).ok, events) == (True, ["slept", "slept"])


@parametrize_loop_modes
async def test_enter_task_can_await_sleeping_task(loop_driver, stack):
    events = []
    inject_hook_action(
        stack, "EnterTaskScene", "load", lambda scene: scene.create_task(sleep_twice(scene, events))
    )
    stack.push(EnterTaskScene)
    await loop_driver.run()
    assert (stack.ids, events) == (["EnterTaskScene"], ["slept", "slept"])


@parametrize_loop_modes
async def test_sleep_keeps_its_duration_across_vetoed_change(loop_driver, stack):
    async def save(scene):
        wait_task = asyncio.ensure_future(asyncio.wait([awaited_task]))
        await scene.sleep(3)
        wait_task.cancel()
        raise Veto("no")

    async def run_frames(frame_count):
        for _ in range(frame_count):
            await loop_driver.step(1)

    push_scenes(stack, ExitTaskScene)
    awaited_task = stack.top.create_task(stack.top.sleep(10))
    other_task = stack.top.create_task(stack.top.sleep(10))
    inject_hook_action(stack, "ExitTaskScene", "save", save)
    await run_frames(2)
    stack.pop()
    await run_frames(3)
    assert not stack.busy
    await run_frames(4)
    assert not awaited_task.done() and not other_task.done()
    await run_frames(1)
    assert awaited_task.done() and other_task.done()


@pytest.mark.parametrize("method_name", ["pop", "ask", "idle"])
@parametrize_loop_modes
async def test_change_fails_if_it_and_a_task_await_each_other(loop_driver, stack, method_name):
    async def request_and_wait():
        if method_name == "ask":
            await stack.ask(B)
        else:
            result = stack.pop()
            reasons.append(collect_final_reasons(result))
            await (result if method_name == "pop" else stack.idle())

    reasons = []
    push_scenes(stack, A, ExitTaskScene)
    task = stack.top.create_task(request_and_wait())
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: task)
    await loop_driver.step()
    if method_name == "ask":
        reasons.append(collect_final_reasons(stack.clear()))
    await loop_driver.run()
    assert (reasons, stack.busy) == ([["failed:ExitTaskScene"]], False)
    assert "would deadlock" in str(task.exception())
