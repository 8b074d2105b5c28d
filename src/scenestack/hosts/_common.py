"""The arguments that every host accepts, and the creation of a driver from them."""

import os
import traceback
from typing import Any

from scenestack._core import Scene, SceneStack
from scenestack.driver import Driver, Inputs, Options

type SceneSpec = type[Scene[Any]] | Scene[Any] | str

DEFAULT_SIZE = 960, 540
DEFAULT_TITLE = "scenestack"
OFF_WINDOW = -10_000, -10_000
"""A pointer position at which there is no widget."""
SUSPENDED_POLL_SECONDS = 0.05
"""The interval between polls of the window's events while the stack is suspended."""


class NoDisplay(SystemExit):
    """No display is available for a window. If uncaught, it prints one line and exits with 1."""


class HostOptions(Options, total=False):
    record: str | os.PathLike[str] | None
    replay: str | os.PathLike[str] | None
    replay_until: int | None


class RunOptions(HostOptions, total=False):
    stack: SceneStack[Any]
    family: type[Scene[Any]] | None
    context: Any
    loading: type[Scene[Any]] | Scene[Any] | None


def create_missing_engine_error(engine: str) -> ImportError:
    return ImportError(
        f"scenestack.hosts.{engine} requires {engine}: install the extra, scenestack[{engine}]",
        name=engine,
    )


def parse_run_arguments(
    start: SceneSpec | SceneStack[Any], options: RunOptions
) -> tuple[SceneStack[Any], SceneSpec | None, HostOptions]:
    """Split the arguments of `run` into its stack, its first scene and the host's options."""
    host_options: Any = dict(options)
    stack_options = {
        name: host_options.pop(name) for name in ("family", "context", "loading") if name in options
    }
    stack, first_scene = (
        (start, None) if isinstance(start, SceneStack) else (host_options.pop("stack", None), start)
    )
    if stack is None:
        stack = SceneStack(**stack_options)
    elif stack_options:
        raise TypeError(
            f"run(): got a stack and {', '.join(stack_options)}; pass those to SceneStack() instead"
        )
    elif first_scene is None and stack.top is None and not stack.busy:
        raise ValueError("run(): the stack is empty; push a scene, or use run(Scene, stack=stack)")
    for name in host_options.keys() - HostOptions.__optional_keys__:
        raise TypeError(f"run() got an unexpected keyword argument {name!r}")
    return stack, first_scene, host_options


def create_driver(stack: SceneStack[Any], inputs: Inputs, options: HostOptions) -> Driver:
    """Return a `Recorder` or a `Player` if `options` has `record` or `replay`, else a `Driver`."""
    _reject_worker_import()
    driver_options: Any = dict(options)
    record, replay = driver_options.pop("record", None), driver_options.pop("replay", None)
    replay_until = driver_options.pop("replay_until", None)
    if replay_until is not None and replay is None:
        raise ValueError(f"{replay_until=} requires replay=<path>, got replay=None")
    if record is None and replay is None:
        return Driver(stack, inputs, **driver_options)
    if record is not None and replay is not None:
        raise ValueError(f"pass record or replay, not both; got {record=}, {replay=}")
    from scenestack.replay import Recorder  # Most games never need to import msgspec.

    if record is not None:
        return Recorder(stack, record, inputs, **driver_options)
    from scenestack.replay._window import WindowPlayer

    return WindowPlayer(stack, replay, inputs, replay_until, **driver_options)


create_window_driver = create_driver
"""What a `Host` calls. `scenestack dev` replaces it, to wrap the driver."""


def _reject_worker_import() -> None:
    """Raise if `multiprocessing` is importing the main script, which would start a second game."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__mp_main__":
            raise RuntimeError(
                "the game was started while multiprocessing was importing "
                f"{frame.f_code.co_filename} for a worker; "
                'start it under if __name__ == "__main__":'
            )


def replay_headless(
    stack: SceneStack[Any], first_scene: SceneSpec | None, inputs: Inputs, options: HostOptions
) -> None:
    """Play the recording `options["replay"]` at full speed, for `run(..., window=False)`."""
    if options.get("replay") is None:
        raise ValueError("run(): window=False requires replay=<path>, got replay=None")
    if (replay_until := options.get("replay_until")) is not None:
        raise ValueError(f"run(): {replay_until=} hands over to live input, so it needs a window")
    player: Any = create_driver(stack, inputs, options)
    player.keeps_checkpoints = False  # Nothing can seek.
    with player:
        if first_scene is not None:
            player.start(first_scene)
        player.play()


def validate_size(size: Any) -> None:
    try:
        is_valid = size is None or (len(size) == 2 and min(size) >= 0)
    except TypeError:
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"run(): size must be a width and a height in pixels, as in (960, 540), got {size!r}"
        )


def get_frame_interval(fps: float | None) -> float:
    """Return the seconds between frames at `fps`, or 0 if it is `None`."""
    if fps is not None and not fps > 0:
        raise ValueError(f"run(): fps must be a positive number, or None for no limit, got {fps!r}")
    return 0.0 if fps is None else 1 / fps
