"""`shutdown`, `aclose` and the end of a `with` block."""

import asyncio
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import Future

import pytest

from scenestack import SceneStack, Veto

from harness import (
    EnterTaskScene,
    ExitTaskScene,
    SecondExitTaskScene,
    collect_final_reasons,
    parametrize_loop_modes,
)
from support import A, B, inject_hook_action, make_raising_action, pop_hook_trace, push_scenes


@parametrize_loop_modes
async def test_shutdown_ignores_vetoes_suspension_and_requests(loop_driver, stack):
    push_scenes(stack, ExitTaskScene, A, SecondExitTaskScene)
    stack.add_validator(make_raising_action(Veto("no")))
    inject_hook_action(stack, "SecondExitTaskScene", "save", make_raising_action(Veto("no")))
    inject_hook_action(stack, "ExitTaskScene", "save", lambda scene: scene.sleep(0.01))
    inject_hook_action(stack, "A", "exit", lambda _: stack.push(B))
    stack.suspend()
    pop_hook_trace(stack)
    queued_reasons = collect_final_reasons(stack.push(B))
    assert (await loop_driver.close()).ok
    assert (
        pop_hook_trace(stack)
        == "SecondExitTaskScene.save ExitTaskScene.save ExitTaskScene.save-done "
        "SecondExitTaskScene.exit A.exit ExitTaskScene.exit"
    )
    assert (queued_reasons, len(stack), stack.suspended) == (["cancelled"], 0, False)
    assert (await loop_driver.close()).ok


@parametrize_loop_modes
async def test_shutdown_during_exit_task_finishes_it_and_runs_the_others(loop_driver, stack):
    push_scenes(stack, SecondExitTaskScene, ExitTaskScene)
    future = Future()
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: future)
    reasons = collect_final_reasons(stack.go(EnterTaskScene))
    await loop_driver.step()
    stack.top.create_task(asyncio.to_thread(future.set_result, None))
    assert (await loop_driver.close()).ok
    assert (
        pop_hook_trace(stack)
        == "ExitTaskScene.save ExitTaskScene.save-done SecondExitTaskScene.save "
        "ExitTaskScene.exit SecondExitTaskScene.exit"
    )
    assert reasons == ["cancelled"]


@parametrize_loop_modes
async def test_shutdown_cancels_enter_task(loop_driver, stack):
    def load(scene):
        scene.own(lambda: stack.context.append("released"))
        return Future()

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "EnterTaskScene", "load", load)
    stack.go(EnterTaskScene)
    await loop_driver.step()
    await loop_driver.close()
    assert (
        pop_hook_trace(stack)
        == "ExitTaskScene.save EnterTaskScene.load released ExitTaskScene.exit"
    )


@parametrize_loop_modes
async def test_shutdown_with_failing_exit_task_fails_but_exits_all_scenes(loop_driver, stack):
    push_scenes(stack, ExitTaskScene, SecondExitTaskScene)
    inject_hook_action(
        stack, "SecondExitTaskScene", "save", make_raising_action(OSError("disk full"))
    )
    result = await loop_driver.close()
    assert (result.reason, str(result.error)) == ("failed:SecondExitTaskScene", "disk full")
    assert (
        pop_hook_trace(stack)
        == "SecondExitTaskScene.save ExitTaskScene.save SecondExitTaskScene.exit ExitTaskScene.exit"
    )
    assert stack.push(A).ok
    assert (await loop_driver.close()).ok


@parametrize_loop_modes
async def test_shutdown_with_raising_hook_exits_all_scenes(loop_driver, stack):
    push_scenes(stack, ExitTaskScene, A)
    inject_hook_action(stack, "A", "exit", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        await loop_driver.close()
    assert pop_hook_trace(stack) == "ExitTaskScene.save A.exit ExitTaskScene.exit"


@parametrize_loop_modes
async def test_shutdown_waits_for_cleanup_of_cancelled_tasks(loop_driver, stack):
    async def play_music():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(stack.context.append, "faded")

    push_scenes(stack, A)
    stack.top.create_task(play_music())
    await loop_driver.step()
    await loop_driver.close()
    assert pop_hook_trace(stack) == "A.exit faded"


def exit_with_block(stack, error):
    with stack:
        if error:
            raise error


def exit_finally_block(stack, error):
    inject_hook_action(stack, "ExitTaskScene", "handle", make_raising_action(error))
    try:
        stack.handle("x")
    finally:
        pop_hook_trace(stack)
        stack.shutdown()


def exit_async_with_block(stack, error):
    async def main():
        try:
            async with stack:
                if error:
                    raise error
        except BaseException as raised:
            return raised

    raise asyncio.run(main())


@pytest.mark.parametrize("exit_block", [exit_with_block, exit_async_with_block])
def test_with_block_raises_error_of_failed_exit_task(stack, exit_block):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        exit_block(stack, None)
    assert len(stack) == 0


@pytest.mark.parametrize("exit_block", [exit_with_block, exit_finally_block, exit_async_with_block])
@pytest.mark.parametrize(
    ("error", "runs_exit_task"),
    [
        (ValueError, False),
        (KeyboardInterrupt, True),
        (SystemExit, True),
        (asyncio.CancelledError, True),
    ],
)
def test_shutdown_skips_exit_task_after_error_but_not_interrupt(
    stack, exit_block, error, runs_exit_task
):
    push_scenes(stack, ExitTaskScene)
    with pytest.raises(error):
        exit_block(stack, error)
    assert (
        pop_hook_trace(stack)
        == ("ExitTaskScene.save " if runs_exit_task else "") + "ExitTaskScene.exit"
    )


@pytest.mark.parametrize("method_name", ["pop", "shutdown"])
def test_update_that_requests_exit_and_raises_skips_exit_task(stack, method_name):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(
        stack, "ExitTaskScene", "update", lambda _: (getattr(stack, method_name)(), 1 / 0)
    )
    with pytest.raises(ZeroDivisionError), stack:
        stack.update(0)
    assert pop_hook_trace(stack) == "ExitTaskScene.update ExitTaskScene.exit"


def test_with_block_raises_failure_of_shutdown_called_by_scene(stack):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "handle", lambda _: stack.shutdown())
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError()))
    with pytest.raises(OSError), stack:
        stack.handle("quit")
        assert (
            pop_hook_trace(stack)
            == "ExitTaskScene.handle(quit) ExitTaskScene.save ExitTaskScene.exit"
        )


@parametrize_loop_modes
async def test_task_can_await_aclose(loop_driver, stack):
    async def shut_down():
        await stack.aclose()

    push_scenes(stack, ExitTaskScene)
    stack.top.create_task(shut_down())
    await loop_driver.run()
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.exit"


@parametrize_loop_modes
async def test_task_can_call_shutdown(loop_driver, stack):
    async def shut_down():
        stack.shutdown()

    push_scenes(stack, ExitTaskScene)
    stack.top.create_task(shut_down())
    await loop_driver.run()
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.exit"


def test_crash_skips_exit_task_of_owned_stack(stack, caplog):
    push_scenes(stack, A)
    stack.top.own(SceneStack(context=stack.context)).push(ExitTaskScene)
    with pytest.raises(ValueError):
        exit_with_block(stack, ValueError("bug"))
    assert pop_hook_trace(stack) == "ExitTaskScene.enter ExitTaskScene.exit A.exit"
    assert caplog.messages == [
        "shutdown during ValueError('bug'): the exit task of ExitTaskScene was not run"
    ]


def test_crash_in_child_task_skips_exit_task(stack):
    async def run_frame():
        stack.update(0)

    async def main():
        async with stack:
            await asyncio.gather(run_frame())

    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "update", lambda _: (stack.pop(), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(main())
    assert pop_hook_trace(stack) == "ExitTaskScene.update ExitTaskScene.exit"


def test_shutdown_while_handling_exception_runs_exit_task():
    def call_while_handling_error(action):
        try:
            raise EOFError
        except EOFError:
            return action()

    def does_exit_task_run(shut_down):
        stack = SceneStack(context=[])
        stack.push(ExitTaskScene)
        shut_down(stack)
        return "ExitTaskScene.save" in pop_hook_trace(stack)

    def shut_down_from_scene(stack):
        inject_hook_action(
            stack, "ExitTaskScene", "update", lambda _: call_while_handling_error(stack.shutdown)
        )
        stack.update(0)

    assert call_while_handling_error(lambda: does_exit_task_run(SceneStack.shutdown))
    assert does_exit_task_run(shut_down_from_scene)
    assert does_exit_task_run(lambda stack: call_while_handling_error(stack.shutdown))


@pytest.mark.parametrize("exit_block", [exit_with_block, exit_async_with_block])
def test_with_block_groups_exit_task_error_and_hook_error(stack, exit_block):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError()))
    inject_hook_action(stack, "ExitTaskScene", "exit", make_raising_action(KeyError()))
    with pytest.raises(ExceptionGroup) as exc_info:
        exit_block(stack, None)
    assert [type(error) for error in exc_info.value.exceptions] == [OSError, KeyError]


GAME_SOURCE = """
    import asyncio, signal, sys, time
    from scenestack import Scene, SceneStack

    signal.signal(signal.SIGINT, signal.default_int_handler)

    class Level(Scene):
        async def before_exit(self):
            print("saving", flush=True)
            {write}
            print("saved", flush=True)

        def on_exit(self):
            print("exit", flush=True)

    def pop_in_frame_loop():
        with SceneStack() as stack:
            stack.push(Level), stack.pop()
            while True:
                stack.update(0)

    def exit_with_block():
        with SceneStack() as stack:
            stack.push(Level)

    async def await_pop():
        async with SceneStack() as stack:
            stack.push(Level)
            await stack.pop()
            await asyncio.sleep(60)

    async def exit_async_with_block():
        async with SceneStack() as stack:
            stack.push(Level)

    try:
        {main}
    except KeyboardInterrupt:
        print("interrupted")
"""
MAIN_CALLS = [
    "pop_in_frame_loop()",
    "exit_with_block()",
    "asyncio.run(await_pop())",
    "asyncio.run(exit_async_with_block())",
]


def start_game(write, main):
    source = textwrap.dedent(GAME_SOURCE).format(write=write, main=main)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-W", "error", "-c", source], text=True, **pipes)
    assert process.stdout.readline() == "saving\n"
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("main", MAIN_CALLS)
@pytest.mark.parametrize("write", ["await asyncio.to_thread(input)", "input()"])
def test_sigint_during_exit_task_lets_it_finish(write, main):
    with start_game(write, main) as process:
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate("go\n", timeout=20)
    assert stdout == "saved\nexit\ninterrupted\n"
    assert stderr in ("", "pop() was refused: cancelled\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("main", MAIN_CALLS)
def test_repeated_sigint_aborts_blocked_exit_task(main):
    with start_game("await asyncio.Event().wait()", main) as process:
        for _ in range(100):
            process.send_signal(signal.SIGINT)
            try:
                process.wait(0.3)
                break
            except subprocess.TimeoutExpired:
                continue
        process.kill()
        assert process.stdout.read() == "exit\ninterrupted\n"
