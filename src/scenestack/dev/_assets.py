"""Watching the image and data files that the game reads."""

import builtins
import io
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import wraps
from types import ModuleType
from typing import Any

from scenestack.dev._images import replace_image
from scenestack.dev._program import Program
from scenestack.dev._watcher import FileWatcher

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tga", ".webp")
_DATA_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".csv", ".txt", ".ini", ".xml", ".tmx")


class AssetTracker:
    """Wraps `open` and `pygame.image.load`. A data file counts only if an import reads it."""

    def __init__(self, program: Program) -> None:
        self._watcher = FileWatcher()
        self._program = program
        self._image_contents: dict[str, bytes] = {}
        """By path, what the live images were made from."""
        self._written_paths: set[str] = set()
        self._open = io.open
        self._cleanups = ExitStack()
        # An audit hook would see `open` too, but it slows every call of `id`, and so checkpoints.
        for module in (builtins, io):
            self._wrap_function(module, "open", self._record_open)
        program.call_after_import("pygame", self._wrap_pygame)

    def close(self) -> None:
        self._cleanups.close()

    def poll_changes(self) -> set[str]:
        """Return the files that were saved, except those that the game writes itself."""
        paths = self._watcher.poll_changes() - self._written_paths
        return {path for path in paths if not self._has_loaded_contents(path)}

    def _has_loaded_contents(self, path: str) -> bool:
        with suppress(OSError):
            return self._image_contents.get(path) == self._read_bytes(path)
        return True  # It has gone again.

    def patch_images(self, paths: Iterable[str]) -> dict[str, list[object]]:
        """Give the new pixels to each live image that has the old pixels of one of `paths`.

        Returns:
            The changed images, which may be none, for each image file whose contents differ.

        Raises:
            Exception: The engine cannot decode one of the files.
        """
        result = {}
        for path in sorted(self._image_contents.keys() & paths):
            old, new = self._image_contents[path], self._read_bytes(path)
            if old == new:
                continue
            # The images of two equal files cannot be told apart.
            is_unique = list(self._image_contents.values()).count(old) == 1
            result[path] = replace_image(path, old, new) if is_unique else []
            self._image_contents[path] = new
        return result

    def _wrap_pygame(self, pygame: ModuleType) -> None:
        self._wrap_function(pygame.image, "load", self._record_open)

    def _wrap_function(self, module: ModuleType, name: str, record: Callable[..., None]) -> None:
        function = getattr(module, name)

        @wraps(function)
        def record_and_call(*args: Any, **kwargs: Any) -> Any:
            with suppress(OSError, TypeError, ValueError):  # `function` reports a bad argument
                record(*args, **kwargs)
            return function(*args, **kwargs)

        setattr(module, name, record_and_call)
        self._cleanups.callback(setattr, module, name, function)

    def _record_open(self, file: Any, mode: str = "r", *_: object, **__: object) -> None:
        path = os.path.abspath(os.fsdecode(file))
        is_image = path.lower().endswith(_IMAGE_SUFFIXES)
        if not (is_image or path.lower().endswith(_DATA_SUFFIXES)):
            return
        if mode.strip("bt") in ("w", "a", "x", "r+", "w+", "a+"):
            self._written_paths.add(path)
        elif self._program.is_game_path(path):
            if self._program.tracer.add_call((path, "")) or is_image:
                self._watcher.add_path(path)
            if is_image and path not in self._image_contents:
                self._image_contents[path] = self._read_bytes(path)

    def _read_bytes(self, path: str) -> bytes:
        with self._open(path, "rb") as file:
            return file.read()
