"""Tracks which scenes have had an `update`, so that none is drawn before its first one."""

from typing import Any

from scenestack._core import (
    PAUSED,
    Receiver,
    StackNode,
    get_draw_receivers,
    get_update_receivers,
    run_as_frame_call,
)

_MINIMAL_DT = 1e-6
"""Seconds. Not 0, since games divide by `dt`."""


class UpdateTracker:
    def __init__(self, root: StackNode) -> None:
        self.updated_receivers: list[Receiver] = []
        """The receivers of the last update."""
        self.is_steady = False
        """Whether the same scenes have been active since the last update."""
        self._root = root
        self._updated_unit: object = None
        """The result of `get_running_unit` at the last update."""
        self._unblocked_receivers: list[Receiver] = []
        """The receivers of the last update that no effect blocked. They are not new at its end."""
        self._was_restored = False

    def record_update(self) -> None:
        """Record that the current receivers are about to be updated."""
        self._updated_unit = self._root.get_running_unit()
        self.updated_receivers = get_update_receivers(self._root)
        self.is_steady = not self._was_restored
        if not self._root.are_updates_blocked:
            self._unblocked_receivers = self.updated_receivers

    def record_restore(self) -> None:
        """Record a load or a recovery, after which paused scenes have had no update either."""
        self._was_restored, self._updated_unit = True, None

    def invalidate(self) -> None:
        """Record that the receivers may have changed since the last update."""
        self.is_steady = False

    def needs_full_update(self) -> bool:
        """Return whether the main stack runs other scenes than at the last update."""
        return self._root.get_running_unit() not in (None, self._updated_unit)

    def has_new_scenes(self) -> bool:
        """Return whether a scene, active or paused, has had no update since it entered."""
        return self._was_restored or bool(self._find_new_receivers())

    def prepare_partial_update(self) -> list[Receiver]:
        """Update restored paused scenes, and return the receivers that the caller must update."""
        new_receivers = self._find_new_receivers()
        self.updated_receivers = get_update_receivers(self._root)
        if self._was_restored:
            self._was_restored = False
            self._update_paused_scenes()
        return new_receivers

    def capture_state(self) -> tuple[Any, ...]:
        receivers = self.updated_receivers, self._unblocked_receivers
        return *receivers, self._updated_unit, self._was_restored

    def restore_state(self, state: tuple[Any, ...]) -> None:
        self.updated_receivers, self._unblocked_receivers = state[:2]
        self._updated_unit, self._was_restored = state[2:]
        self.is_steady = False

    def clear(self) -> None:
        """Drop all references to scenes."""
        self._updated_unit, self.updated_receivers, self._unblocked_receivers = None, [], []

    def _find_new_receivers(self) -> list[Receiver]:
        if (receivers := get_update_receivers(self._root)) is self.updated_receivers:
            return []
        updated = {caller for caller, _ in (*self.updated_receivers, *self._unblocked_receivers)}
        return [
            (caller, receiver)
            for caller, receiver in receivers
            if caller is not None and caller not in updated
        ]

    def _update_paused_scenes(self) -> None:
        """Give visible paused scenes a minimal `update`, and cancel the requests that it makes."""
        callbacks = self._root.tree.callbacks
        paused_receivers = [
            (caller, receiver)
            for caller, receiver in get_draw_receivers(self._root)
            if caller and caller.state is PAUSED
        ]

        def update_receiver(receiver: Any) -> None:
            start_index = len(callbacks.request_cancellers)
            receiver.update(_MINIMAL_DT)
            callbacks.cancel_requests_from(start_index)

        def update_all() -> None:
            for caller, receiver in paused_receivers:
                callbacks.run_callback(caller, update_receiver, receiver)

        run_as_frame_call(self._root, update_all)
