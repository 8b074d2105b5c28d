"""Scene tasks and the event loop that runs them."""

import asyncio
import time

import pytest

from harness import EnterTaskScene, ExitTaskScene, parametrize_loop_modes
from support import (
    A,
    B,
    C,
    inject_hook_action,
    make_raising_action,
    push_scenes,
    run_code,
)


@pytest.mark.parametrize("scene", [B, ExitTaskScene])
@parametrize_loop_modes
async def test_task_can_await_pop_of_its_own_scene(loop_driver, stack, scene):
    async def make_request():
        await stack.pop()

    push_scenes(stack, A, scene)
    task = stack.top.create_task(make_request())
    await loop_driver.run()
    assert (stack.dump(), task.done()) == ("A=active", True)


@parametrize_loop_modes
async def test_go_from_task_of_covered_scene_is_refused_as_stale(loop_driver, stack):
    async def request_go():
        return stack.go(C).reason

    push_scenes(stack, A)
    task = stack.top.create_task(request_go())
    stack.push(B)
    await loop_driver.run()
    assert task.result() == "stale:A"


@parametrize_loop_modes
async def test_failed_task_is_logged_with_traceback(loop_driver, stack, caplog):
    async def raise_error():
        raise KeyError("line 3")

    push_scenes(stack, A)
    stack.top.create_task(raise_error())
    await loop_driver.run()
    assert [(record.getMessage(), type(record.exc_info[1])) for record in caplog.records] == [
        ("a task of A failed", KeyError)
    ]


def test_update_runs_loop_iterations_until_budget_ends(stack, monkeypatch):
    async def yield_forever():
        while True:
            iterations.append(1)
            await asyncio.sleep(0)

    iterations = []
    monkeypatch.setattr(
        "scenestack._core.asynchronous.tasks.perf_counter", lambda: len(iterations) * 0.0007
    )
    push_scenes(stack, A)
    stack.top.create_task(yield_forever())
    stack.update(0)
    assert len(iterations) == 5
    stack.settle()
    stack.shutdown()


def test_task_created_before_event_loop_runs_in_it(stack):
    async def sleep_then_act():
        await stack.top.sleep(1)
        stack.push(B)

    async def main():
        deadline = time.monotonic() + 5
        while B not in stack and time.monotonic() < deadline:
            stack.update(0.5)
            await asyncio.sleep(0)

    push_scenes(stack, A)
    stack.top.create_task(sleep_then_act())
    asyncio.run(main())
    assert stack.ids == ["A", "B"]
    stack.settle()


@parametrize_loop_modes
async def test_hook_error_for_request_of_task_propagates_to_loop(loop_driver, stack):
    async def make_request():
        stack.push(B)

    push_scenes(stack, A)
    inject_hook_action(stack, "B", "enter", make_raising_action(KeyError()))
    stack.top.create_task(make_request())
    with pytest.raises(KeyError):
        await loop_driver.run()


@parametrize_loop_modes
async def test_queued_request_of_task_is_dropped_when_its_scene_exits(loop_driver, stack):
    async def request_go():
        stack.go(C)

    push_scenes(stack, A)
    stack.top.create_task(request_go())
    stack.go(EnterTaskScene)
    await loop_driver.run()
    assert stack.ids == ["EnterTaskScene"]


@parametrize_loop_modes
async def test_exit_task_can_await_task_that_it_creates(loop_driver, stack):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(
        stack, "ExitTaskScene", "save", lambda scene: scene.create_task(scene.sleep(0.1))
    )
    stack.pop()
    await loop_driver.run()
    assert len(stack) == 0


@parametrize_loop_modes
async def test_asyncio_task_created_by_enter_task_keeps_running(loop_driver, stack):
    async def connect():
        readers.append(asyncio.create_task(message.wait()))

    readers, message = [], asyncio.Event()
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: connect())
    stack.push(EnterTaskScene)
    await loop_driver.run()
    message.set()
    await loop_driver.step()
    assert readers[0].done()


PROGRAM_PREAMBLE = """
    import asyncio, gc, os, threading
    from scenestack import Scene, SceneStack

    def get_resource_usage():
        loops = [obj for obj in gc.get_objects() if isinstance(obj, asyncio.BaseEventLoop)]
        return len(loops), threading.active_count(), os.dup(0)

    class TaskScene(Scene):
        async def before_enter(self):
            await self.sleep(1)

        def on_enter(self):
            self.create_task(self.sleep(1))

    loops, threads, descriptor = get_resource_usage()
    os.close(descriptor)
"""


def test_program_without_tasks_creates_no_loop_thread_or_descriptor():
    program = """
    with SceneStack() as stack:
        stack.push(Scene), stack.top.call_later(0, int), stack.update(1), stack.settle()
    print(get_resource_usage() == (0, threads, descriptor))
    """
    assert run_code(PROGRAM_PREAMBLE + program, input="") == "True\n"


def test_stacks_share_one_event_loop_that_closes_without_warnings():
    program = """
    stacks = [SceneStack() for _ in range(200)]
    for stack in stacks:
        stack.push(TaskScene), stack.update(0)
    for stack in stacks[:100]:
        stack.update(1)
    added_count = 0 if os.name == "nt" else 3  # on Windows, sockets are not file descriptors
    print(get_resource_usage() == (1, threads, descriptor + added_count))
    """
    assert run_code(PROGRAM_PREAMBLE + program, input="") == "True\n"
