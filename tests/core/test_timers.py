"""`call_later` and `sleep`."""

from harness import parametrize_loop_modes
from support import A, B, ReentrantScene, pop_hook_trace, push_scenes


@parametrize_loop_modes
async def test_timers_and_sleeps_count_only_active_time(loop_driver, stack):
    async def sleep_then_act():
        await scene.sleep(2)
        events.append("slept")

    events = []
    push_scenes(stack, A)
    scene = stack.top
    scene.create_task(sleep_then_act())
    scene.call_later(1.5, lambda: events.append("second"))
    scene.call_later(1.2, lambda: events.append("first"))
    scene.call_later(1.3, lambda: events.append("cancelled")).cancel()
    await loop_driver.step(1)
    stack.push(B)
    await loop_driver.step(100)
    stack.pop()
    assert events == []
    await loop_driver.step(1)
    assert events == ["first", "second", "slept"]


@parametrize_loop_modes
async def test_exit_cancels_timers_and_tasks(loop_driver, stack):
    async def sleep_then_act():
        await stack.top.sleep(1)
        stack.context.append("slept")

    push_scenes(stack, ReentrantScene)
    started_task = stack.top.create_task(sleep_then_act())
    await loop_driver.step(0)
    unstarted_task = stack.top.create_task(sleep_then_act())
    stack.top.call_later(1, lambda: stack.context.append("timer"))
    stack.go(ReentrantScene)
    await loop_driver.step(5)
    assert (pop_hook_trace(stack), started_task.cancelled(), unstarted_task.cancelled()) == (
        "ReentrantScene.exit ReentrantScene.enter",
        True,
        True,
    )


def test_timer_that_reschedules_itself_fires_once_per_update(stack):
    def tick():
        ticks.append(1)
        stack.top.call_later(0, tick)

    ticks = []
    push_scenes(stack, A)
    stack.update(0)
    stack.top.call_later(0, tick)
    stack.update(0)
    stack.update(0)
    assert len(ticks) == 2


def test_cancelled_timers_are_removed_from_heap(stack):
    push_scenes(stack, A)
    for _ in range(10_000):
        stack.top.call_later(1e9, print).cancel()
    assert len(stack.top._scenestack_activation.scope.timers.heap) < 50
