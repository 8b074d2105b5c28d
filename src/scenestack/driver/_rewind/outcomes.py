"""The results of reads, writes and `record_value`, which a re-simulation must get again."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import RLock, get_ident
from typing import Any

from scenestack import _disk as disk
from scenestack._core import StackNode

logger = logging.getLogger("scenestack")


@dataclass(slots=True, eq=False)
class Outcome:
    key: Hashable
    value: Any = None
    error: Exception | None = None

    def get_value(self) -> Any:
        if self.error is not None:
            raise copy(self.error)
        return deepcopy(self.value)


class TentativeWrites:
    """The writes of an update that follows a rewind. They are dropped if it rewinds again.

    While a rewind key is held, each frame runs one update of the past. An autosave that is due in
    it has been made already.
    """

    def __init__(self) -> None:
        self.paths: set[Path] = set()
        """The files and their directories. A read of one applies the writes."""
        self._lock = RLock()
        self._writes: list[Callable[[], None]] = []
        self._is_applied: bool | None = None

    def add_write(self, write: Callable[[], None]) -> None:
        """Any thread may call this, even after `resolve`."""
        with self._lock:
            if self._is_applied is None:
                self._writes.append(write)
            elif self._is_applied:
                write()

    def resolve(self, is_applied: bool) -> None:
        with self._lock:
            writes, self._writes = self._writes, []
            if self._is_applied is None:
                self._is_applied = is_applied
            for write in writes if is_applied else ():
                try:
                    write()
                except OSError as error:
                    logger.warning("a write in the update after a rewind failed: %s", error)


class OutcomeLog(disk.Tracker):
    """Matches calls by key and order, not by tick, since threads make some of them."""

    def __init__(self, root: StackNode, store_outcome: Callable[[Outcome], None]) -> None:
        self.is_in_operation = False
        """Calls between two operations, as from `draw`, are neither logged nor repeated."""
        self.is_resimulating = False
        self.tentative_writes: TentativeWrites | None = None
        self._callbacks = root.tree.callbacks
        self._store_outcome = store_outcome
        self._expected: defaultdict[Hashable, deque[Outcome]] = defaultdict(deque)

    def set_expected(self, outcomes: Iterable[Outcome]) -> None:
        """Have the next calls get `outcomes`."""
        self._expected = defaultdict(deque)
        for outcome in outcomes:
            self._expected[outcome.key].append(outcome)

    def get_expected(self) -> list[Outcome]:
        """Return the outcomes that no call has taken yet."""
        return [outcome for outcomes in self._expected.values() for outcome in outcomes.copy()]

    def track_value[T](self, key: Hashable, function: Callable[[], T]) -> T:
        """Return the next expected value for `key`, or else `function()`."""
        if not self._is_logged:
            return function()
        if (outcome := self._take_expected(key)) is not None:
            return outcome.get_value()  # type: ignore[no-any-return]
        try:
            value = function()
        except Exception as error:
            self._store_outcome(Outcome(key, error=copy(error)))
            raise
        self._store_outcome(Outcome(key, deepcopy(value)))
        return value

    def track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        if self.tentative_writes is not None and path in self.tentative_writes.paths:
            self.tentative_writes.resolve(is_applied=True)
        return self.track_value((operation, path), read_data)

    def track_write(self, path: Path, write: Callable[[], None]) -> Callable[[], None]:
        if self._is_logged and (expected := self._take_expected(("write", path))) is not None:
            return expected.get_value
        if self.blocks_writes():
            return lambda: None
        if not self._is_logged:
            return write
        self._store_outcome(outcome := Outcome(("write", path)))

        if self.tentative_writes is not None and self._is_on_stack_thread:
            self.tentative_writes.paths.update((path, path.parent))
            return partial(self.tentative_writes.add_write, write)

        def write_and_log() -> None:
            try:
                write()
            except OSError as error:
                outcome.error = copy(error)
                raise

        return write_and_log

    def blocks_writes(self) -> bool:
        return self.is_resimulating and self._is_on_stack_thread

    @property
    def _is_logged(self) -> bool:
        return self.is_in_operation or not self._is_on_stack_thread

    @property
    def _is_on_stack_thread(self) -> bool:
        return get_ident() == self._callbacks.thread_id

    def _take_expected(self, key: Hashable) -> Outcome | None:
        is_live = self._is_on_stack_thread and not self.is_resimulating
        if is_live or not (outcomes := self._expected.get(key)):
            return None
        self._store_outcome(outcome := outcomes.popleft())
        return outcome
