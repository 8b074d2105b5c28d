"""One interface to the three modes of running asynchronous changes: frames, asyncio and `settle`.

A test is an `async def` that awaits only `LoopDriver` methods. In "asyncio" mode it runs on an
event loop; the other two modes never suspend it, so it runs with no loop.
"""

import asyncio
import functools
import inspect
import time
from concurrent.futures import Future

import pytest

from scenestack import SceneStack
from scenestack.driver import Inputs

from support import INJECTED_ACTIONS, TracedScene


class LoopDriver:
    def __init__(self, mode):
        self.mode = mode
        self.stack = SceneStack(context=[])

    async def run(self):
        """Run until no change can make progress."""
        stack = self.stack
        if self.mode == "settle":
            stack.settle()
        elif self.mode == "asyncio":
            await stack.idle()
        else:
            deadline = time.monotonic() + 10
            await self.step()
            while stack.busy and not stack.suspended:
                assert time.monotonic() < deadline
                await self.step()
            await self.step()

    async def step(self, dt=0.01):
        """Run one frame and all ready tasks, without waiting for a change or tracing `update`."""
        for _ in range(20 if self.mode == "asyncio" else 0):
            await asyncio.sleep(0)
        trace_length = len(self.stack.context)
        self.stack.update(dt)
        self.stack.context[trace_length:] = [
            hook for hook in self.stack.context[trace_length:] if not hook.endswith(".update")
        ]
        for _ in range(20 if self.mode == "asyncio" else 0):
            await asyncio.sleep(0)

    async def close(self):
        return await self.stack.aclose() if self.mode == "asyncio" else self.stack.shutdown()


def parametrize_loop_modes(test):
    """Run `test(loop_driver, stack, ...)` once in each loop mode, then shut the stack down."""

    async def run_and_close(loop_mode, fixtures):
        loop_driver = LoopDriver(loop_mode)
        await test(loop_driver, loop_driver.stack, **fixtures)
        INJECTED_ACTIONS.clear()
        await loop_driver.close()

    @functools.wraps(test)
    def run_in_mode(loop_mode, **fixtures):
        if loop_mode == "asyncio":
            asyncio.run(asyncio.wait_for(run_and_close(loop_mode, fixtures), 20))
        else:
            with pytest.raises(StopIteration):
                run_and_close(loop_mode, fixtures).send(None)

    _, _, *other_parameters = inspect.signature(test).parameters.values()
    mode_parameter = inspect.Parameter("loop_mode", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    run_in_mode.__signature__ = inspect.Signature([mode_parameter, *other_parameters])
    return pytest.mark.parametrize("loop_mode", ["frames", "asyncio", "settle"])(run_in_mode)


def collect_final_reasons(result):
    """Return a list to which the reason of the final `result` is appended."""
    reasons = []
    result.then(lambda final: reasons.append(final.reason))
    return reasons


async def run_injected_task(scene, hook, *values):
    awaitable = scene.trace(hook, *values)
    if awaitable is not None:
        await (asyncio.wrap_future(awaitable) if isinstance(awaitable, Future) else awaitable)
        scene.trace(f"{hook}-done")


class ExitTaskScene(TracedScene):
    """Its `before_exit` awaits the value of the action injected for the hook "save"."""

    async def before_exit(self):
        await run_injected_task(self, "save")


class SecondExitTaskScene(ExitTaskScene):
    pass


class EnterTaskScene(TracedScene):
    """Its `before_enter` awaits the value of the action injected for the hook "load"."""

    reentrant = True

    async def before_enter(self, *args):
        self.loaded = args
        await run_injected_task(self, "load", *args)


class Keys(Inputs):
    """`+x` presses x, `-x` releases it, and `"x` is the text that it types."""

    def role(self, event):
        role = {"+": "press", "-": "release", '"': "text"}.get(str(event)[0])
        return role and (role, event[1:])

    def release_of(self, press, synthetic=True):
        return f"-{press[1:]}"
