"""Scheduling policies under which tasks and asynchronous changes can be repeated tick for tick."""

import random
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from scenestack._core import AsyncChange, PlannedStep, SchedulingPolicy, StackNode, complete_change

TASK_TIMEOUT_SECONDS = 600.0
"""How long to wait for the tasks of a change that had ended by this tick in the original run."""
MAX_PASSES = 100_000
"""The limit on the event loop's passes in one repeated update."""


class OperationType(Enum):
    """The categories of a driver's calls that a rewind repeats."""

    EVENT = auto()
    UPDATE = auto()
    """One tick. Its argument is `dt`."""
    INITIAL_UPDATE = auto()
    """The update of new scenes before they are drawn. It belongs to the previous tick."""
    OTHER = auto()


class RepeatablePolicy(SchedulingPolicy):
    """Holds each finished change until the driver completes it, between two updates."""

    def __init__(self, root: StackNode, skips_sleeps: bool = False) -> None:
        super().__init__(uses_virtual_time=True, skips_sleeps=skips_sleeps)
        self._root = root
        self._running_unit: object = None
        self._random_state: Any = None
        """The state of `random` before the first pass in which `_running_unit` ran."""

    def should_stop_passes(self, is_over_budget: bool) -> bool:
        if (unit := self._root.get_running_unit()) is not self._running_unit:
            self._running_unit, self._random_state = unit, random.getstate()
        return self.is_pass_skipped(is_over_budget)

    def is_pass_skipped(self, is_over_budget: bool) -> bool:
        """As `should_stop_passes`, for a subclass to record or repeat."""
        return is_over_budget

    def iter_due_changes(self) -> Iterator[StackNode]:
        """Yield each stack whose change the driver must complete before its next update."""
        tree = self._root.tree
        for change, node in tree.get_changes().items():
            if change.is_finished and not change.is_released and node.change is change:
                yield node

    def prepare_completion(self, change: AsyncChange) -> None:
        """Undo the `random` calls of a cancelled change, since their count depends on timing."""
        if change is self._running_unit:
            if change.is_abandoned:
                random.setstate(self._random_state)
            self._running_unit = None


def complete_stack_change(root: StackNode, path: str, timeout: float) -> bool:
    """Complete the change of the stack at `path`. Return false if it has none, or on `timeout`."""
    tree = root.tree
    change = next((x for x, node in tree.get_changes().items() if node.path == path), None)
    if change is None:
        return False
    if isinstance(tree.tasks.policy, RepeatablePolicy):
        tree.tasks.policy.prepare_completion(change)
    return complete_change(tree, change, timeout)


def get_step_path(step: PlannedStep) -> str:
    """Return the path of the scene of `step`, such as `Level/phases/Intro`."""
    return f"{step.node.path}/{step.activation.id}".lstrip("/")
