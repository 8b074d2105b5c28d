"""Moving a game in time, through its driver's rewinder."""

from scenestack._core import (
    ENTER,
    REMOVED_CLASSES,
    Request,
    Result,
    get_root_node,
    plan_restart,
    submit_request,
)
from scenestack.driver import Driver

_DEFAULT_RATE = 60


class TimelineError(Exception):
    """A move was refused, and nothing has changed. The message completes a sentence."""


class Timeline:
    def __init__(self, driver: Driver) -> None:
        assert driver.rewinder is not None
        self._driver, self._rewinder = driver, driver.rewinder
        self.tick_seconds = 1 / (driver.clock.rate or _DEFAULT_RATE)

    @property
    def has_future(self) -> bool:
        """Whether there are ticks that `step_back` has undone, for `step_forward` to repeat."""
        return self._rewinder.has_future

    def find_problem(self) -> str | None:
        """Return why the game cannot go back to its last tick, if it cannot."""
        history = self._rewinder.history
        if history.find_target(history.tick, requires_playable=True) is not None:
            return None
        return str(history.checkpoint_error or "there is no checkpoint to return to")

    def stop_recording(self) -> None:
        self._rewinder.history.stop_recording()

    def step_back(self, seconds: float) -> None:
        """Go back by `seconds`, and by at least one tick."""
        self._require_success(self._rewinder.step_back(max(1, round(seconds / self.tick_seconds))))

    def step_forward(self) -> None:
        """Repeat the next tick that was undone, or else run a new one."""
        if not self._rewinder.step_forward():
            self._driver.advance(self.tick_seconds)

    def retry_failed_call(self) -> None:
        """Return to the tick before the exception, and make the call that raised it again."""
        self._require_success(self._rewinder.retry_failed_operation())

    def restore_checkpoint(self) -> None:
        """Return to the last checkpoint. No `update` runs, so code that still fails cannot."""
        history = self._rewinder.history
        tick = history.segments[-1].start_tick if history.segments else 0
        target = history.find_target(tick, requires_playable=False)
        self._require_success(self._rewinder.rewind_to(target))

    def restart_scene(self) -> None:
        """Replace the top scene with a new instance, which gets the same arguments."""
        self.stop_recording()
        self._rewinder.resume()
        root = get_root_node(self._driver.stack)
        if (top := root.entries.top) is None:
            raise TimelineError("the stack is empty")
        id, source, args, kwargs, _ = top.destination
        is_removed = isinstance(source, type) and source in REMOVED_CLASSES
        # The parameters are bound again, since an edit may have changed their defaults.
        destination = root.registry.resolve_destination(
            "restart", id if is_removed else source, args, kwargs, top.destination
        )
        root.registry.evict_instance(top.scene)
        try:
            request = Request("restart", plan_restart, ENTER, destination)
            self._require_success(submit_request(root, request))
        finally:
            if root.entries.top is top and not self._driver.stack.busy:
                root.registry.cache_instance(top.scene)

    def restart_scene_from_checkpoint(self) -> None:
        """As `restart_scene`, where the scene's exit task must not save a half-updated state."""
        self.restore_checkpoint()
        self.restart_scene()

    def _require_success(self, result: Result) -> None:
        if not result.ok and not result.pending:
            raise TimelineError(result.error or f"the request was refused as {result.reason}")
