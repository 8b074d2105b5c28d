"""Comparing a replay with its recording."""

import logging
from collections.abc import Sequence
from itertools import starmap, zip_longest

from scenestack._core import StackNode
from scenestack.replay._digests import RANDOM_DIGEST_NAME, compute_digests
from scenestack.replay._format import Line

_MAX_NAMED_FIELDS = 3

logger = logging.getLogger("scenestack")


class Diverged(Exception):
    """A replay did not do what the recording did.

    Attributes:
        tick: The tick at which the difference was found.
        recorded: What the recording has there.
        replayed: What the replay has there.
        fields: For a difference in state, the paths of the attributes or fields that differ.
    """

    fields: Sequence[str] = ()

    def __init__(self, tick: int, recorded: str, replayed: str) -> None:
        super().__init__(tick, recorded, replayed)
        self.tick, self.recorded, self.replayed = tick, recorded, replayed

    def __str__(self) -> str:
        return f"at tick {self.tick} the recording has {self.recorded}, the replay {self.replayed}"


class _StateDiverged(Diverged):
    """The steps are the same, but a state is not."""

    def __init__(
        self, start_tick: int, tick: int, fields_by_state: dict[str, list[str]], scene_ids: str
    ) -> None:
        super().__init__(tick, "one state", "another")
        self.args = start_tick, tick, fields_by_state, scene_ids
        self.fields = [field for fields in fields_by_state.values() for field in fields]

    def __str__(self) -> str:
        start_tick, tick, fields_by_state, scene_ids = self.args
        subject = " and ".join(starmap(_format_state, fields_by_state.items()))
        hint = "; does draw take any?" if subject == RANDOM_DIGEST_NAME else ""
        span = f"between ticks {start_tick} and {tick}" if start_tick < tick else f"at tick {tick}"
        return f"{span}, in {scene_ids}, the replay differs in {subject}{hint}"


def _format_state(name: str, fields: list[str]) -> str:
    if name == RANDOM_DIGEST_NAME:
        return name
    omitted_count = len(fields) - _MAX_NAMED_FIELDS
    named = fields[:_MAX_NAMED_FIELDS] + [f"{omitted_count} more"] * (omitted_count > 0)
    return f"the state of {name}" + (f" ({', '.join(named)})" if named else "")


class Comparison:
    """Raises the first difference if `is_strict`, or else logs it."""

    def __init__(self, root: StackNode, is_strict: bool) -> None:
        self.steps: list[str] = []
        """Those that the replay has made since the last `compare_steps`."""
        self.compared_names: set[str] = set()
        self.last_matching_tick = 0
        self.first_difference: Diverged | None = None
        self._root = root
        self._is_strict = is_strict

    def report_difference(self, difference: Diverged) -> None:
        if self._is_strict:
            raise difference
        if self.first_difference is None:
            self.first_difference = difference
            logger.warning("%s", difference)

    def compare_steps(self, tick: int, recorded: list[str], is_truncated: bool = False) -> None:
        """Compare and clear `steps`. If `is_truncated`, the recording may lack the last ones."""
        steps, self.steps = self.steps[: len(recorded) if is_truncated else None], []
        for recorded_step, step in zip_longest(recorded, steps, fillvalue="no step"):
            if recorded_step != step:
                self.report_difference(Diverged(tick, recorded_step, step))

    def compare_digests(self, tick: int, line: Line) -> None:
        if (recorded := line.digests) is None or self.first_difference is not None:
            return
        digests = compute_digests(self._root, includes_fields=False)
        if digests is None or digests.checksums == recorded:
            self.last_matching_tick = tick
            self.compared_names.update(name for name, digest in recorded.items() if digest)
            return
        digests, packed = compute_digests(self._root, includes_fields=True) or digests, line.fields
        fields_by_state = {
            name: [name + path for path in digests.find_differing_fields(name, packed[name])]
            if packed and name in packed
            else []
            for name in {**recorded, **digests.checksums}
            if digests.checksums.get(name) != recorded.get(name)
        }
        scene_ids = ", ".join(x.id for x in self._root.entries.activations) or "no scene"
        self.report_difference(
            _StateDiverged(self.last_matching_tick, tick, fields_by_state, scene_ids)
        )

    def format_summary(self) -> str:
        if states := ", ".join(sorted(self.compared_names - {RANDOM_DIGEST_NAME})):
            return f"the steps, the random numbers, and the state of {states}"
        if self.compared_names:
            return "the steps and the random numbers, but no state, as no save_state gave one"
        return "the steps, but no state, as the recording has no digests"
