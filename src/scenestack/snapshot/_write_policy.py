"""Whether and when a write or a delete takes effect: the rules for crashes and failed changes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import get_ident
from typing import NamedTuple

from scenestack._core import (
    ALL_TREES,
    CURRENT_TASK_OWNER,
    DeferredEffects,
    StackNode,
    get_unfinished_restore,
)

logger = logging.getLogger("scenestack")


@dataclass
class _DeferredWrite:
    path: Path
    data: bytes | None
    """None for a delete."""
    run: Callable[[], object]

    def __call__(self) -> None:
        self.run()


class WriteContext(NamedTuple):
    """What decides whether and when a write or a delete by the running code takes effect."""

    crash: BaseException | None
    """If set, the write must be skipped."""
    effects: list[DeferredEffects]
    """The effects of each request that must succeed first."""
    written_paths: list[set[object]]
    """One set for each loss of state. The first write to a path after one sets the file aside."""


def get_write_context(saved_root: StackNode | None = None) -> WriteContext:
    """Return the context of the running code, which may belong to any stack, or to none."""
    owner, thread_id = CURRENT_TASK_OWNER.get(), get_ident()
    trees, effects = [], []
    for tree in ALL_TREES:
        callbacks = tree.callbacks
        if callbacks.callback_kind is not None and callbacks.thread_id == thread_id:
            trees.append(tree)
            effects += [callbacks.effects, callbacks.caller.effects if callbacks.caller else None]
        elif owner is not None and owner.runner is tree.tasks:
            trees.append(tree)
    if owner is not None and not owner.is_shared_load:
        # Nothing releases a new `DeferredEffects`, so its writes are dropped.
        effects.append(DeferredEffects() if owner.is_discarded else owner.activation.effects)
    # An exit task began before any crash, or was forced.
    ignores_crash = owner is not None and owner.is_part_of_exit_task
    crashes = [tree.callbacks.crash for tree in trees if not ignores_crash]
    if saved_root is not None:
        trees.append(saved_root.tree)
        if (load := get_unfinished_restore(saved_root)) is not None and not load.is_forced:
            effects.append(load.effects)
    written_path_sets = [tree.paths_written_since_loss for tree in trees]
    return WriteContext(
        next((crash for crash in crashes if crash is not None), None),
        [
            request_effects
            for request_effects in dict.fromkeys(effects)
            if request_effects is not None and not request_effects.is_released
        ],
        [paths for paths in written_path_sets if paths is not None],
    )


class WritePolicy:
    """The rules for one write to `path` by the running code. `root` is the stack that is saved."""

    def __init__(self, path: Path, root: StackNode | None = None) -> None:
        self._path = path
        self._context = get_write_context(root)

    def is_skipped(self) -> bool:
        """Return whether a crash forbids the write, and log that."""
        return _is_skipped(self._path, self._context)

    def must_set_aside(self) -> bool:
        """Return whether this is the first write to the path since a recovery lost a state."""
        unwritten_sets = [paths for paths in self._context.written_paths if self._path not in paths]
        for paths in unwritten_sets:
            paths.add(self._path)
        return bool(unwritten_sets)

    def schedule_write(self, data: bytes | None, write: Callable[[], object]) -> None:
        """Call `write`, which stores `data`, once each running request has succeeded."""
        unreleased = [effects for effects in self._context.effects if not effects.is_released]
        if not unreleased:
            write()
            return

        def retry_write() -> None:
            if not _is_skipped(self._path, get_write_context()):
                self.schedule_write(data, write)

        unreleased[0].callbacks.append(_DeferredWrite(self._path, data, retry_write))


def get_deferred_files() -> dict[Path, bytes | None]:
    """Return what the running code's change has written so far, or `None` for what it deleted."""
    return {
        callback.path: callback.data
        for effects in get_write_context().effects
        for callback in effects.callbacks
        if isinstance(callback, _DeferredWrite)
    }


def _is_skipped(path: Path, context: WriteContext) -> bool:
    if context.crash is not None:
        logger.warning("%s was not written, because of %r", path, context.crash)
    return context.crash is not None
