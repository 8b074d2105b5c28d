"""`run` and `run_async`: they open a window and run the frame loop."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any, Unpack

import pygame

from scenestack._core import SceneStack, get_running_loop
from scenestack.hosts._common import (
    SUSPENDED_POLL_SECONDS,
    RunOptions,
    SceneSpec,
    get_frame_interval,
    parse_run_arguments,
    replay_headless,
)
from scenestack.hosts.pygame._host import Host
from scenestack.hosts.pygame._inputs import PygameInputs
from scenestack.hosts.pygame._window import WindowSettings


def run(
    start: SceneSpec | SceneStack[Any],
    /,
    *,
    size: tuple[int, int] | None = None,
    title: str | None = None,
    resizable: bool = False,
    fullscreen: bool = False,
    scaled: bool = False,
    vsync: bool = False,
    flags: int = 0,
    fps: float | None = 60,
    window: bool = True,
    **options: Unpack[RunOptions],
) -> None:
    """Open a window and run the game until the stack is empty or the window is closed.

    Args:
        start: The first scene (a class, an instance or an id), or a stack that has one.
        size: The window's width and height in pixels.
        title: The window's title.
        resizable: Whether the player can resize the window.
        fullscreen: Whether to fill the screen. The display's mode does not change.
        scaled: Whether to scale a screen of fixed `size` to the window.
        vsync: Whether to synchronise frames with the display.
        flags: Further flags for `pygame.display.set_mode`.
        fps: The frame rate limit, or `None` for no limit.
        window: False to play `replay` headless, at full speed.
        **options: `stack`, or `family`, `context` and `loading` for a new one; `record` or
            `replay`; and the keyword arguments of `Driver`.

    Raises:
        NoDisplay: No display is available.
        RuntimeError: An asyncio event loop is running. Use `run_async`.
    """
    if get_running_loop() is not None:
        raise RuntimeError("run() would block the running event loop; use `await run_async(...)`")
    interval = get_frame_interval(fps)
    stack, first_scene, host_options = parse_run_arguments(start, options)
    settings = WindowSettings(size, title, resizable, fullscreen, scaled, vsync, flags)
    with settings.open_window(is_visible=window):
        if not window:
            replay_headless(stack, first_scene, PygameInputs(), host_options)
            return
        with Host(stack, **host_options) as host:
            for delay in _run_frames(host, first_scene, interval):
                if delay:
                    time.sleep(delay)


async def run_async(
    start: SceneSpec | SceneStack[Any],
    /,
    *,
    size: tuple[int, int] | None = None,
    title: str | None = None,
    resizable: bool = False,
    fullscreen: bool = False,
    scaled: bool = False,
    vsync: bool = False,
    flags: int = 0,
    fps: float | None = 60,
    **options: Unpack[RunOptions],
) -> None:
    """Like `run`, but other asyncio tasks run between frames. It takes no `window` or `replay`."""
    interval = get_frame_interval(fps)
    stack, first_scene, host_options = parse_run_arguments(start, options)
    if (replay := host_options.get("replay")) is not None:
        raise ValueError(
            f"run_async() cannot replay, as it does not own the event loop; use run() for {replay=}"
        )
    with WindowSettings(size, title, resizable, fullscreen, scaled, vsync, flags).open_window():
        async with Host(stack, **host_options) as host:
            for delay in _run_frames(host, first_scene, interval):
                await asyncio.sleep(delay)


def _run_frames(host: Host, first_scene: SceneSpec | None, interval: float) -> Iterator[float]:
    """Run the game, yielding after each frame the seconds until the next."""
    driver = host.driver
    if first_scene is not None:
        driver.start(first_scene)
    next_frame_time = time.perf_counter()
    while True:
        host.advance()
        if not driver.running:
            return
        if driver.wants_draw:
            host.draw()
            pygame.display.flip()
        now = time.perf_counter()
        next_frame_time += SUSPENDED_POLL_SECONDS if driver.stack.suspended else interval
        if next_frame_time < now:
            next_frame_time = now
        yield next_frame_time - now
