"""Saving a stack with its scenes' states, and loading it again."""

__lazy_modules__ = ["scenestack._state.save_plans"]

import os
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import msgspec

from scenestack._core import (
    Result,
    SceneReference,
    SceneSource,
    SceneStack,
    get_running_restore,
    submit_request,
)
from scenestack._state.save_plans import RegisteredCodec, register_codec
from scenestack.snapshot import _operations
from scenestack.snapshot._capture import capture_snapshot
from scenestack.snapshot._checkpoints import Checkpoint, create_checkpoint, restore_checkpoint
from scenestack.snapshot._files import SaveFile
from scenestack.snapshot._format import SnapshotError, decode_snapshot, encode_snapshot
from scenestack.snapshot._operations import get_stack_root
from scenestack.snapshot._restore import LoadRequest
from scenestack.snapshot._slots import Slot, Slots

__all__ = [
    "Checkpoint",
    "Slot",
    "Slots",
    "SnapshotError",
    "create_checkpoint",
    "delete",
    "exists",
    "from_bytes",
    "from_data",
    "is_loading",
    "load",
    "read_file",
    "register_type",
    "restore_checkpoint",
    "save",
    "save_async",
    "to_bytes",
    "to_data",
    "write_file",
]

_PathLike = str | os.PathLike[str]


def save(stack: SceneStack[Any], path: _PathLike) -> None:
    """Write a snapshot atomically: the file holds either the old save or the new one.

    Args:
        stack: The main stack, or any stack attached to it.
        path: The file to write.

    Raises:
        SnapshotError: A value cannot be saved, or the file cannot be written.
    """
    _operations.save_stack(get_stack_root("save", stack), SaveFile(path))


def save_async(stack: SceneStack[Any], path: _PathLike) -> Coroutine[Any, Any, None]:
    """Capture a snapshot now, and start to write it in the background.

    Args:
        stack: The main stack, or any stack attached to it.
        path: The file to write.

    Returns:
        A coroutine that finishes when the file is written, and raises any error of the write.

    Raises:
        SnapshotError: A value cannot be saved.
    """
    return _operations.save_stack_async(get_stack_root("save_async", stack), SaveFile(path))


def load(
    stack: SceneStack[Any],
    path: _PathLike,
    *,
    scenes: Iterable[SceneSource] = (),
    fallback: SceneReference | None = None,
) -> Result:
    """Replace the contents of the stack with a saved snapshot, as one request.

    Args:
        stack: The main stack, or any stack attached to it.
        path: The file to read.
        scenes: Classes and instances that the stack could not find by their ids.
        fallback: The scene to enter, with the saved context, if a saved scene is unknown.

    Returns:
        The `Result` of the request.

    Raises:
        SnapshotError: The snapshot cannot be read, or does not match the program.
    """
    root, file = get_stack_root("load", stack), SaveFile(path)
    return _operations.load_stack(
        root, file, lambda: decode_snapshot(file.read()), scenes, fallback
    )


def register_type[T](cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]) -> None:
    """Let saves hold the instances of another library's class. Call it before any save or load.

    Args:
        cls: The class. Its subclasses must be registered too.
        encode: Takes an instance, and returns a value that can be saved.
        decode: Takes such a value, which comes from a file, and returns a new instance.

    Raises:
        TypeError: `cls` is not a class or is a builtin one, or a function is not callable.
    """
    if not isinstance(cls, type) or cls.__module__ == "builtins":
        raise TypeError(f"register_type(): cls must be a class that is not builtin, got {cls!r}")
    for name, function in (("encode", encode), ("decode", decode)):
        if not callable(function):
            raise TypeError(f"register_type(): {name} must be callable, got {function!r}")
    register_codec(cls, RegisteredCodec(encode, decode))


def is_loading(stack: SceneStack[Any]) -> bool:
    """Return whether a load or a recovery of `stack` is running the calling hook or enter task."""
    return get_running_restore(get_stack_root("is_loading", stack).tree) is not None


def exists(path: _PathLike) -> bool:
    """Return whether `path` is a file. Unlike `os.path.exists`, a replay gets the same result."""
    return SaveFile(path).exists()


def delete(path: _PathLike) -> None:
    """Remove the save at `path` and its backups, if they exist."""
    _operations.delete_file(SaveFile(path))


def write_file(path: _PathLike, data: bytes) -> None:
    """Write `data` to `path` atomically and durably.

    Raises:
        SnapshotError: The file cannot be written, or `data` is over 1 GiB.
    """
    _operations.write_file(SaveFile(path), data)


def read_file(path: _PathLike) -> bytes:
    """Return all the bytes of the file at `path`. A recording stores them for the replay.

    Raises:
        SnapshotError: The file cannot be read, or is over 1 GiB.
    """
    try:
        return SaveFile(path).read_all()
    except SnapshotError as error:
        error.args = (f"cannot read {os.fspath(path)}: {error}",)
        raise


def to_bytes(stack: SceneStack[Any]) -> bytes:
    """Return the bytes that `save` would write for `stack`.

    Raises:
        SnapshotError: A value cannot be saved.
    """
    return encode_snapshot(capture_snapshot(get_stack_root("to_bytes", stack)))


def from_bytes(
    stack: SceneStack[Any],
    data: bytes,
    *,
    scenes: Iterable[SceneSource] = (),
    fallback: SceneReference | None = None,
) -> Result:
    """Load a snapshot from bytes, as `load` does from a file.

    Args:
        stack: The main stack, or any stack attached to it.
        data: A result of `to_bytes`.
        scenes: Classes and instances that the stack could not find by their ids.
        fallback: The scene to enter, with the saved context, if a saved scene is unknown.

    Returns:
        The `Result` of the request.

    Raises:
        SnapshotError: The snapshot cannot be read, or does not match the program.
    """
    root = get_stack_root("from_bytes", stack)
    return submit_request(root, LoadRequest(root, decode_snapshot(data), scenes, fallback))


def to_data(stack: SceneStack[Any]) -> dict[str, Any]:
    """Return a snapshot of `stack` as plain JSON values, to embed in the game's own save file.

    Raises:
        SnapshotError: A value cannot be saved.
    """
    return msgspec.json.decode(to_bytes(stack), type=dict[str, Any])


def from_data(
    stack: SceneStack[Any],
    data: object,
    *,
    scenes: Iterable[SceneSource] = (),
    fallback: SceneReference | None = None,
) -> Result:
    """Load a snapshot from plain JSON values, as `load` does from a file.

    Args:
        stack: The main stack, or any stack attached to it.
        data: A result of `to_data`.
        scenes: Classes and instances that the stack could not find by their ids.
        fallback: The scene to enter, with the saved context, if a saved scene is unknown.

    Returns:
        The `Result` of the request.

    Raises:
        SnapshotError: The snapshot cannot be read, or does not match the program.
    """
    get_stack_root("from_data", stack)
    try:
        encoded = msgspec.json.encode(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise SnapshotError(f"from_data(): data must be a result of to_data: {error}") from None
    return from_bytes(stack, encoded, scenes=scenes, fallback=fallback)
