"""A checkpoint that a driver can restore at any time between two of its operations."""

from typing import Any

from scenestack._core import (
    Result,
    SceneStack,
    complete_change,
    get_root_node,
    get_running_loop,
    overrides_hook,
)
from scenestack.driver._scheduling import TASK_TIMEOUT_SECONDS
from scenestack.snapshot import SnapshotError, create_checkpoint, restore_checkpoint
from scenestack.snapshot._checkpoints import (
    find_entering_scenes,
    find_restore_error,
    has_tasks_to_cancel,
)


class DriverCheckpoint:
    """A checkpoint of `stack`.

    Raises:
        SnapshotError: As for `create_checkpoint`.
    """

    def __init__(self, stack: SceneStack[Any]) -> None:
        self._stack = stack
        self._tree = get_root_node(stack).tree
        self._checkpoint = create_checkpoint(stack)
        self._size = stack.size

    def find_restore_error(self) -> BaseException | None:
        """Return the reason why `restore` could not be exact now, if there is one."""
        if get_running_loop() is not None and (
            self._tree.get_changes()
            or has_tasks_to_cancel(self._checkpoint)
            or any(
                overrides_hook(x, "before_enter") for x in find_entering_scenes(self._checkpoint)
            )
        ):
            return SnapshotError(
                "cannot wait for an asynchronous change or a task inside a running event loop; "
                "use run, not run_async"
            )
        return find_restore_error(self._checkpoint)

    def finish_exit_tasks(self) -> None:
        """Cancel the pending changes, and wait for a save that one of them has begun."""
        self._stack.wake()
        for change in self._tree.get_changes():
            if not change.request.is_forced:
                change.abandon()
        for change in self._tree.get_changes():
            if change.timing.saving_activation is not None:
                complete_change(self._tree, change, TASK_TIMEOUT_SECONDS)

    def restore(self) -> None:
        """Cancel the pending changes, restore the checkpoint, and wait for its enter tasks.

        Raises:
            Exception: A scene did not enter again, or the restore was not exact.
        """
        self.finish_exit_tasks()
        self._complete_changes(cancels=True)
        if self._size is not None and self._size != self._stack.size:
            self._stack.resize(self._size)
        results: list[Result] = []
        restore_checkpoint(self._stack, self._checkpoint).then(results.append)
        self._complete_changes(cancels=False)
        if not results[0].ok:
            reason = results[0].reason
            raise results[0].error or SnapshotError(f"cannot restore the checkpoint: {reason}")

    def _complete_changes(self, cancels: bool) -> None:
        while changes := self._tree.get_changes():
            for change in changes:  # A substack's change may have to wait for its parent's.
                if cancels and not change.request.is_forced:
                    change.abandon()
                complete_change(self._tree, change, TASK_TIMEOUT_SECONDS)
            if self._tree.get_changes() == changes:
                request = next(iter(changes)).request
                raise SnapshotError(f"cannot restore the checkpoint: {request} is still pending")
