"""A callback that raises has its requests cancelled, and a crashed stack writes no file."""

import asyncio
import sys

import pytest

from scenestack import SceneStack, Veto, snapshot

from harness import ExitTaskScene, collect_final_reasons, parametrize_loop_modes
from support import A, B, C, inject_hook_action, make_raising_action, pop_hook_trace, push_scenes


def cause_crash(stack, hook="update"):
    inject_hook_action(stack, stack.top.scene_id, hook, make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        getattr(stack, hook)(0)


def test_update_that_raises_cancels_its_requests(stack, save_path):
    reasons = []
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "pause", lambda _: snapshot.save(stack, save_path))
    inject_hook_action(
        stack,
        "A",
        "update",
        lambda _: (reasons.append(collect_final_reasons(stack.push(B))), 1 / 0),
    )
    with pytest.raises(ZeroDivisionError):
        stack.update(0)
    assert (stack.dump(), reasons, save_path.exists()) == ("A=active", [["cancelled"]], False)


def test_crash_keeps_requests_of_other_callbacks_but_skips_writes(stack, save_path, caplog):
    push_scenes(stack, A)
    stack.top.call_later(0, lambda: stack.push(B))
    stack.top.call_later(0, lambda: (stack.push(C), 1 / 0))
    inject_hook_action(stack, "A", "pause", lambda _: snapshot.save(stack, save_path))
    inject_hook_action(stack, "A", "update", make_raising_action(KeyError()))
    with pytest.raises(ExceptionGroup):
        stack.update(1)
    assert (stack.ids, save_path.exists()) == (["A", "B"], False)
    assert f"{save_path} was not written, because of ZeroDivisionError" in caplog.text


def test_validator_that_vetoes_keeps_its_own_request(stack):
    @stack.add_validator
    def veto_and_push(step):
        if isinstance(step.scene, B):
            stack.push(C)
            raise Veto("locked")

    assert (stack.push(B).reason, stack.ids) == ("vetoed:locked", ["C"])


@pytest.mark.parametrize("method_name", ["go", "push"])
def test_recovery_skips_saves_made_in_hooks(stack, save_path, method_name):
    push_scenes(stack, C, A)
    for scene, hook in (("C", "resume"), ("A", "resume"), ("A", "enter")):
        inject_hook_action(stack, scene, hook, lambda _: snapshot.save(stack, save_path))
    inject_hook_action(stack, "B", "enter", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        getattr(stack, method_name)(B)
    assert (stack.ids, save_path.exists()) == (["C", "A"], False)


@pytest.mark.parametrize("hook", ["update", "handle", "draw"])
def test_shutdown_after_crash_skips_exit_task_and_fails(stack, hook):
    push_scenes(stack, ExitTaskScene)
    cause_crash(stack, hook)
    stack.draw(0)
    stack.suspend()
    assert stack.shutdown().reason == "cancelled"
    assert "save" not in pop_hook_trace(stack)


def test_shutdown_after_crash_succeeds_without_exit_tasks(stack):
    push_scenes(stack, A)
    cause_crash(stack)
    assert stack.shutdown().ok


@pytest.mark.parametrize(
    "clear_crash",
    [
        lambda stack: stack.update(0),
        lambda stack: stack.handle(0),
        lambda stack: stack.push(A),
        lambda stack: stack.shutdown(force_save=True),
    ],
)
def test_shutdown_runs_exit_task_if_crash_is_cleared_or_save_is_forced(stack, clear_crash):
    push_scenes(stack, ExitTaskScene)
    cause_crash(stack)
    clear_crash(stack)
    assert stack.shutdown().ok
    assert "ExitTaskScene.save" in pop_hook_trace(stack)


def test_forced_save_and_save_outside_hooks_are_written_after_crash(stack, save_path, tmp_path):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(
        stack, "ExitTaskScene", "save", lambda _: snapshot.save_async(stack, save_path)
    )
    cause_crash(stack)
    snapshot.save(stack, tmp_path / "report.json")
    stack.shutdown(force_save=True)
    assert save_path.read_bytes() == (tmp_path / "report.json").read_bytes()


@parametrize_loop_modes
async def test_pending_hook_error_counts_as_crash(loop_driver, stack, save_path):
    async def push_and_save():
        stack.push(B)
        await snapshot.save_async(stack, save_path)

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "pause", make_raising_action(KeyError()))
    stack.top.create_task(push_and_save())
    with pytest.raises(KeyError):
        await loop_driver.run()
    await loop_driver.close()
    assert ("ExitTaskScene.save" in stack.context, save_path.exists()) == (False, False)


def test_shutdown_while_handling_exception_runs_exit_task(stack):
    push_scenes(stack, ExitTaskScene)
    try:
        raise EOFError
    except EOFError:
        assert stack.shutdown().ok
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.exit"


@pytest.mark.parametrize("calls_shutdown", [False, True])
def test_sys_exit_in_update_still_runs_exit_task(calls_shutdown):
    stack = SceneStack(context=[])
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(
        stack,
        "ExitTaskScene",
        "update",
        lambda _: (calls_shutdown and stack.shutdown(), sys.exit()),
    )
    with pytest.raises(SystemExit):
        stack.update(0)
    assert (len(stack) == 0) is calls_shutdown
    stack.shutdown()
    assert pop_hook_trace(stack) == "ExitTaskScene.update ExitTaskScene.save ExitTaskScene.exit"


async def yield_to_event_loop():
    for _ in range(10):
        await asyncio.sleep(0)


def test_exit_task_does_not_start_while_error_propagates(stack):
    async def main():
        async with stack:
            try:
                stack.push(A)
            finally:
                await yield_to_event_loop()

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "pause", make_raising_action(KeyError()))
    inject_hook_action(stack, "A", "enter", lambda _: stack.clear())
    with pytest.raises(KeyError):
        asyncio.run(main())
    assert "ExitTaskScene.save" not in pop_hook_trace(stack)


def test_update_that_raises_pending_error_does_not_clear_crash(stack):
    async def open_menu():
        stack.push(A)

    async def main():
        await stack.top.create_task(open_menu())
        with pytest.raises(KeyError):
            stack.update(0)
        await stack.aclose()

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "pause", make_raising_action(KeyError()))
    asyncio.run(main())
    assert "ExitTaskScene.save" not in pop_hook_trace(stack)


def test_load_with_raising_hook_skips_save_made_in_on_enter(stack, save_path):
    push_scenes(stack, A, B)
    data = snapshot.to_data(stack)
    inject_hook_action(stack, "A", "enter", lambda _: snapshot.save(stack, save_path))
    inject_hook_action(stack, "A", "pause", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        snapshot.from_data(stack, data)
    assert (stack.ids, save_path.exists()) == (["A", "B"], False)
