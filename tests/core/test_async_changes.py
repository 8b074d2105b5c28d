"""Asynchronous changes: the order of their tasks, failure, cancellation and progress."""

import asyncio
import threading
from concurrent.futures import Future

import pytest

from scenestack import Progress, Refused, Scene, SceneStack, Veto

from harness import (
    EnterTaskScene,
    ExitTaskScene,
    SecondExitTaskScene,
    collect_final_reasons,
    parametrize_loop_modes,
)
from support import (
    A,
    B,
    C,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


def block_task(stack, scene_id, hook):
    """Make the task of `hook` wait for the returned future."""
    future = Future()
    inject_hook_action(stack, scene_id, hook, lambda _: future)
    return future


@parametrize_loop_modes
async def test_reset_runs_tasks_in_order_before_any_step(loop_driver, stack):
    push_scenes(stack, ExitTaskScene, A, SecondExitTaskScene)
    result = stack.reset(EnterTaskScene, 3)
    reasons = collect_final_reasons(result)
    assert (result.ok, result.pending, stack.busy, pop_hook_trace(stack)) == (True, True, True, "")
    assert [step.action for step in stack.pending_steps] == ["exit", "exit", "exit", "enter"]
    await loop_driver.run()
    assert pop_hook_trace(stack) == (
        "SecondExitTaskScene.save ExitTaskScene.save EnterTaskScene.load(3) "
        "SecondExitTaskScene.exit A.exit ExitTaskScene.exit EnterTaskScene.enter(3)"
    )
    assert (reasons, collect_final_reasons(result)) == (["enter"], ["enter"])
    assert (stack.busy, stack.pending_steps) == (False, ())


@parametrize_loop_modes
async def test_go_with_failing_exit_task_keeps_scene_and_can_be_retried(loop_driver, stack, caplog):
    push_scenes(stack, ExitTaskScene)
    stack.top.data = "progress"
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError("disk full")))
    results = []
    stack.go(EnterTaskScene).then(results.append)
    await loop_driver.run()
    assert [(result.reason, str(result.error)) for result in results] == [
        ("failed:ExitTaskScene", "disk full")
    ]
    assert (stack.dump(), stack.top.data, pop_hook_trace(stack)) == (
        "ExitTaskScene=active",
        "progress",
        "ExitTaskScene.save",
    )
    (record,) = caplog.records
    assert (record.levelname, record.exc_info[1]) == ("WARNING", results[0].error)
    stack.go(EnterTaskScene)
    await loop_driver.run()
    assert (stack.ids, stack.top.enter_count) == (["EnterTaskScene"], 1)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Veto("no map"), "vetoed:no map"),
        (asyncio.CancelledError(), "cancelled"),
        (TimeoutError(), "failed:EnterTaskScene"),
    ],
)
@parametrize_loop_modes
async def test_failed_enter_task_releases_owned_resources(loop_driver, stack, error, reason):
    def load(scene):
        scene.own(lambda: stack.context.append("released"))
        raise error

    push_scenes(stack, A)
    inject_hook_action(stack, "EnterTaskScene", "load", load)
    reasons = collect_final_reasons(stack.push(EnterTaskScene))
    await loop_driver.run()
    assert (reasons, pop_hook_trace(stack), stack.log) == (
        [reason],
        "EnterTaskScene.load released",
        ["A:enter"],
    )


@parametrize_loop_modes
async def test_failed_restart_keeps_attributes_of_running_scene(loop_driver, stack):
    stack.push(EnterTaskScene, "forest")
    await loop_driver.run()
    inject_hook_action(stack, "EnterTaskScene", "load", make_raising_action(OSError()))
    stack.go(EnterTaskScene, "cave")
    await loop_driver.run()
    assert stack.top.loaded == ("forest",)
    assert stack.go(stack.top, "cave").reason == "duplicate:EnterTaskScene"


@parametrize_loop_modes
async def test_task_hooks_accept_any_awaitable_or_future(loop_driver, stack):
    class FutureScene(Scene):
        def before_enter(self):
            return asyncio.gather(asyncio.sleep(0), asyncio.to_thread(int))

        def before_exit(self):
            future = Future()
            threading.Thread(target=future.set_result, args=[None]).start()
            return future

    for request in (lambda: stack.push(FutureScene), stack.pop):
        request()
        await loop_driver.run()
    assert stack.log == ["FutureScene:enter", "FutureScene:exit"]


@parametrize_loop_modes
async def test_task_hook_returning_non_awaitable_fails_the_change(loop_driver, stack):
    class NonAwaitableScene(Scene):
        def before_enter(self):
            return 3

    results = []
    stack.push(NonAwaitableScene).then(results.append)
    await loop_driver.run()
    assert "NonAwaitableScene.before_enter returned 3, which cannot be awaited" in str(
        results[0].error
    )


@parametrize_loop_modes
async def test_on_enter_error_after_enter_task_propagates_to_loop(loop_driver, stack):
    push_scenes(stack, A)
    inject_hook_action(stack, "EnterTaskScene", "enter", make_raising_action(KeyError()))
    reasons = collect_final_reasons(stack.push(EnterTaskScene))
    with pytest.raises(KeyError):
        await loop_driver.run()
    assert (reasons, stack.dump(), stack.busy) == (["failed:EnterTaskScene"], "A=active", False)


@parametrize_loop_modes
async def test_pending_change_allows_only_draw_and_refuses_requests(loop_driver, stack):
    push_scenes(stack, A)
    future = block_task(stack, "EnterTaskScene", "load")
    stack.push(EnterTaskScene)
    await loop_driver.step()
    stack.update(1)
    stack.handle(1)
    stack.draw(1)
    assert pop_hook_trace(stack) == "EnterTaskScene.load A.draw"
    assert stack.pop().reason == "busy"
    future.set_result(None)
    await loop_driver.run()
    assert stack.ids == ["A", "EnterTaskScene"]


@parametrize_loop_modes
async def test_requests_from_hooks_and_tasks_queue_behind_pending_change(loop_driver, stack):
    async def push_from_task():
        await stack.push(C)

    push_scenes(stack, A)
    future = block_task(stack, "EnterTaskScene", "load")
    stack.push(EnterTaskScene)
    inject_hook_action(stack, "A", "resize", lambda _: stack.push(B))
    stack.resize(1)
    stack.top.create_task(push_from_task())
    await loop_driver.step()
    future.set_result(None)
    await loop_driver.run()
    assert stack.ids == ["A", "EnterTaskScene", "B", "C"]


@parametrize_loop_modes
async def test_cancel_interrupts_enter_task(loop_driver, stack):
    push_scenes(stack, A)
    future = block_task(stack, "EnterTaskScene", "load")
    reasons = collect_final_reasons(stack.push(EnterTaskScene))
    await loop_driver.step()
    assert stack.cancel() and stack.cancel()
    await loop_driver.run()
    assert (reasons, future.cancelled(), pop_hook_trace(stack)) == (
        ["cancelled"],
        True,
        "EnterTaskScene.load",
    )
    assert stack.cancel() is False


@parametrize_loop_modes
async def test_cancel_lets_exit_task_finish_and_skips_enter_task(loop_driver, stack):
    push_scenes(stack, ExitTaskScene)
    future = block_task(stack, "ExitTaskScene", "save")
    reasons = collect_final_reasons(stack.go(EnterTaskScene))
    await loop_driver.step()
    stack.cancel()
    await loop_driver.step()
    assert stack.go(EnterTaskScene).reason == "busy"
    future.set_result(None)
    await loop_driver.run()
    assert (reasons, pop_hook_trace(stack)) == (
        ["cancelled"],
        "ExitTaskScene.save ExitTaskScene.save-done",
    )


@parametrize_loop_modes
async def test_request_after_cancel_runs_when_enter_task_has_ended(loop_driver, stack):
    push_scenes(stack, A)
    block_task(stack, "EnterTaskScene", "load")
    stack.push(EnterTaskScene)
    await loop_driver.step()
    stack.cancel()
    stack.go(B)
    await loop_driver.run()
    assert stack.ids == ["B"]


@parametrize_loop_modes
async def test_cancel_before_first_task_runs_no_task(loop_driver, stack):
    reasons = collect_final_reasons(stack.push(EnterTaskScene))
    stack.cancel()
    assert (reasons, stack.busy) == (["cancelled"], False)
    await loop_driver.run()
    assert pop_hook_trace(stack) == ""


@parametrize_loop_modes
async def test_progress_reflects_only_the_running_task(loop_driver, stack):
    push_scenes(stack, A)
    future = Future()
    inject_hook_action(
        stack,
        "EnterTaskScene",
        "load",
        lambda scene: (scene.report_progress(1.5, "maps"), future)[1],
    )
    stack.push(EnterTaskScene)
    await loop_driver.step()
    stack.top.report_progress(0.2)
    assert (stack.progress.fraction, stack.progress.text) == (1.0, "maps")
    future.set_result(None)
    await loop_driver.run()
    assert stack.progress == Progress(0.0, "")


def test_loading_scene_receives_only_frame_calls():
    stack = SceneStack(context=[], loading=C)
    push_scenes(stack, A)
    block_task(stack, "EnterTaskScene", "load")
    stack.push(EnterTaskScene)
    inject_hook_action(stack, "C", "update", lambda _: stack.context.append(stack.push(B).reason))
    stack.update(0)
    stack.draw(0)
    stack.resize(1)
    inject_hook_action(stack, "C", "handle", lambda _: stack.cancel())
    assert stack.handle("esc")
    stack.update(0)
    stack.draw(0)
    assert pop_hook_trace(stack) == (
        "EnterTaskScene.load C.update busy A.draw C.draw A.resize(1) C.handle(esc) A.update A.draw"
    )


@parametrize_loop_modes
async def test_exit_task_that_sleeps_asks_or_awaits_idle_does_not_deadlock(loop_driver, stack):
    async def save(scene):
        await scene.sleep(0.5)
        with pytest.raises(Refused, match="busy"):
            await stack.ask(B)
        with pytest.raises(RuntimeError, match="would deadlock"):
            await stack.idle()

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", save)
    reasons = collect_final_reasons(stack.pop())
    await loop_driver.run()
    assert reasons == ["exit"]


def test_sleep_in_enter_task_counts_update_time(stack):
    inject_hook_action(stack, "EnterTaskScene", "load", lambda scene: scene.sleep(1))
    stack.push(EnterTaskScene)
    for _ in range(59):
        stack.update(1 / 60)
    assert stack.busy
    stack.update(1 / 60)
    assert stack.ids == ["EnterTaskScene"]


@parametrize_loop_modes
async def test_suspend_during_enter_task_defers_enter_until_wake(loop_driver, stack):
    push_scenes(stack, A)
    stack.push(EnterTaskScene)
    stack.suspend()
    stack.suspend()
    await loop_driver.run()
    assert (pop_hook_trace(stack), stack.busy, stack.suspended) == (
        "A.pause EnterTaskScene.load",
        True,
        True,
    )
    stack.wake()
    stack.wake()
    assert pop_hook_trace(stack) == "A.resume A.pause EnterTaskScene.enter"


def test_suspend_skips_validators_and_defers_requests(stack):
    push_scenes(stack, A)
    stack.add_validator(
        lambda step: step.scene.scene_id == "B" and make_raising_action(Veto("no"))()
    )
    stack.add_validator(lambda step: stack.context.append("validated"))
    assert stack.suspend().reason == "pause"
    reasons = collect_final_reasons(stack.push(B))
    stack.update(0)
    assert (pop_hook_trace(stack), reasons) == ("A.pause", [])
    stack.wake()
    assert (pop_hook_trace(stack), reasons) == ("A.resume validated", ["vetoed:no"])


def test_wake_on_empty_stack_succeeds(stack):
    assert stack.wake().ok and stack.suspend().ok and stack.wake().ok


def test_wake_does_not_resume_scene_paused_by_pause_top(stack):
    push_scenes(stack, A)
    stack.pause_top()
    stack.suspend()
    stack.wake()
    assert (pop_hook_trace(stack), stack.dump()) == ("A.pause", "A=paused")


def test_await_result_returns_final_result_without_frames(stack):
    async def main():
        inject_hook_action(stack, "EnterTaskScene", "load", lambda scene: scene.sleep(0.01))
        results = await asyncio.gather(
            *map(asyncio.ensure_future, [stack.push(EnterTaskScene)] * 2)
        )
        return [*results, await stack.push(A)]

    assert [(result.ok, result.pending) for result in asyncio.run(main())] == [(True, False)] * 3


@pytest.mark.parametrize("is_started", [False, True])
def test_await_result_works_for_change_requested_before_loop(stack, is_started):
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: asyncio.sleep(0.005))
    result = stack.push(EnterTaskScene)
    if is_started:
        stack.update(0)
    assert asyncio.run(asyncio.wait_for(result, 5)).ok


def test_change_completes_under_asyncio_without_frames(stack):
    async def main():
        completed = asyncio.Event()
        stack.push(EnterTaskScene).then(lambda _: completed.set())
        await completed.wait()

    asyncio.run(asyncio.wait_for(main(), 5))
    assert stack.ids == ["EnterTaskScene"]


def test_end_of_event_loop_cancels_pending_change(stack):
    async def main():
        inject_hook_action(stack, "EnterTaskScene", "load", lambda _: asyncio.Event().wait())
        return collect_final_reasons(stack.push(EnterTaskScene))

    assert asyncio.run(main()) == ["cancelled"]
    assert not stack.busy


def test_blocking_call_in_event_loop_names_async_equivalent(stack):
    async def main():
        stack.push(ExitTaskScene)
        stack.settle()
        with pytest.raises(RuntimeError, match=r"await stack\.aclose\(\)"):
            stack.shutdown()
        stack.pop()
        with pytest.raises(RuntimeError, match=r"await stack\.idle\(\)"):
            stack.settle()
        await stack.idle()

    asyncio.run(main())
    assert stack.log == ["ExitTaskScene:enter", "ExitTaskScene:exit"]


def test_settle_in_hook_raises_runtime_error(stack):
    inject_hook_action(stack, "A", "enter", lambda _: stack.settle())
    with pytest.raises(RuntimeError, match="inside a hook"):
        stack.push(A)


def test_enter_task_can_await_change_of_another_stack(stack):
    other_stack = SceneStack(context=stack.context)

    class Outer(TracedScene):
        async def before_enter(self):
            await other_stack.push(EnterTaskScene)

    stack.push(Outer)
    stack.settle()
    assert pop_hook_trace(stack) == "EnterTaskScene.load EnterTaskScene.enter Outer.enter"


def test_second_cancel_does_not_interrupt_cleanup(stack):
    async def load(scene):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            cleanup_started.set()
            await asyncio.sleep(0)
            scene.trace("cleaned")

    async def main():
        stack.push(EnterTaskScene)
        await started.wait()
        stack.cancel()
        await cleanup_started.wait()
        stack.cancel()
        await stack.idle()

    started = asyncio.Event()
    cleanup_started = asyncio.Event()
    inject_hook_action(stack, "EnterTaskScene", "load", load)
    asyncio.run(main())
    assert pop_hook_trace(stack) == "EnterTaskScene.load EnterTaskScene.cleaned"
