"""The scheduling policy inside one operation of a driver that can rewind."""

from scenestack._core import PlannedStep, SchedulingPolicy, StackNode
from scenestack.driver._rewind.history import Operation
from scenestack.driver._scheduling import MAX_PASSES, RepeatablePolicy, get_step_path


class LoggingPolicy(RepeatablePolicy):
    """Logs the decisions of the driver's own policy, or repeats those of an earlier operation."""

    _operation: Operation
    _original: Operation | None
    _driver_policy: SchedulingPolicy
    _pass_count: int

    def __init__(self, root: StackNode) -> None:
        super().__init__(root)
        self._tasks = root.tree.tasks

    def install(self, operation: Operation, original: Operation | None) -> None:
        """Decide for `operation`, which repeats `original` if that is given."""
        self._operation, self._original, self._pass_count = operation, original, 0
        self._driver_policy, self._tasks.policy = self._tasks.policy, self
        self.skips_sleeps = original is not None or self._driver_policy.skips_sleeps

    def uninstall(self) -> None:
        if self._tasks.policy is self:  # or else the driver has been detached
            self._tasks.policy = self._driver_policy

    def is_pass_skipped(self, is_over_budget: bool) -> bool:
        self._pass_count = count = self._pass_count + 1
        if self._original is None:
            is_skipped = self._driver_policy.should_stop_passes(is_over_budget)
        else:
            is_skipped = count in self._original.skipped_passes or count > MAX_PASSES
        if is_skipped:
            self._operation.skipped_passes += (count,)
        return is_skipped

    def should_count_sleeps(self, step: PlannedStep, is_saving: bool) -> bool:
        if self._original is None:
            is_counted = self._driver_policy.should_count_sleeps(step, is_saving)
        else:
            is_counted = get_step_path(step) in self._original.saving_scenes
        if is_counted:
            self._operation.saving_scenes += (get_step_path(step),)
        return is_counted

    def handle_task_error(self, error: Exception) -> None:
        self._driver_policy.handle_task_error(error)
