"""Classifies fields by how they change, and combines them into the features that are searched.

The product of all fields has too many values to search: each step of a non-player character would
make every position new. So each feature is searched separately, and its values add up with those
of the others, as in width-based planning.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from scenestack.testing._actions import Action
from scenestack.testing._fields import Field, FieldReader, Observation

_AUTONOMOUS_SHARE = 0.3
"""A field is autonomous if it changes in more than this share of the waits without input."""
_CONCLUSIVE_WAIT_COUNT = 4
_MONOTONIC_SHARE = 0.1
"""A number is monotonic if it changes in one direction less than this share as often."""
_MIN_FACT_DURATION = 30
"""The mean number of steps for which a fact keeps a value."""
_MAX_FACT_VALUES = 32
_MAX_COUNTER_VALUES = 12
_MAX_DISCRETE_VALUES = 100
_MAX_POSITION_VALUES = 1_000
_MIN_TRIAL_COUNT = 4
_MIN_RESPONSE_RATE = 0.15
_UNSTEERABLE_IMPORTANCE = 0.2

type Facts = frozenset[tuple[Field, Hashable]]


@dataclass(slots=True)
class _FieldStatistics:
    wait_count: int = 0
    wait_change_count: int = 0
    increase_count: int = 0
    decrease_count: int = 0
    held_step_count: int = 0
    """The steps that began with a value other than the initial one."""
    reversal_count: int = 0
    """Those of them in which the value changed."""
    values: set[Hashable] = field(default_factory=set)
    is_number: bool = False
    is_point: bool = False

    @property
    def is_autonomous(self) -> bool:
        """Whether it changes without input, as a clock or a non-player character does."""
        return self.wait_change_count > _AUTONOMOUS_SHARE * self.wait_count

    @property
    def is_coordinate(self) -> bool:
        """Whether it is a point, or a number that is not a counter or a timestamp."""
        counts = self.increase_count, self.decrease_count
        return self.is_point or (self.is_number and min(counts) > _MONOTONIC_SHARE * max(counts))

    @property
    def is_fact(self) -> bool:
        """Whether it changes rarely, as an inventory, a quest flag or a room number does."""
        return (
            self.reversal_count * _MIN_FACT_DURATION <= self.held_step_count
            and len(self.values) < _MAX_FACT_VALUES
            and not (self.is_point or self.is_autonomous)
        )


class Feature:
    """A function of the state, whose values the search tries to cover.

    Attributes:
        max_value_count: How many values are archived.
        importance: How likely a new value is to lead to new scenes, from 0 to 1.
    """

    def __init__(self, fields: Sequence[Field], max_value_count: int, importance: float) -> None:
        self.fields = fields
        self.max_value_count = max_value_count
        self.importance = importance

    def get_value(self, observation: Observation) -> Hashable:
        return tuple(map(observation.values.get, self.fields))


class Position(Feature):
    """The coordinates of one object. It learns how each action moves them."""

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__(fields, _MAX_POSITION_VALUES, _UNSTEERABLE_IMPORTANCE)
        self.cell_size = 1.0
        self.is_steerable = False
        self._trial_counts: Counter[Action] = Counter()
        self._offset_counts: defaultdict[Action, Counter[Any]] = defaultdict(Counter)
        self._moves: dict[Action, Any] | None = None

    def get_value(self, observation: Observation) -> Hashable:
        numbers: list[float] = []
        for value in map(observation.values.get, self.fields):
            if type(value) is tuple:
                numbers += value
            else:
                numbers.append(value if isinstance(value, int | float) else 0)
        return tuple([number // self.cell_size for number in numbers])

    def _has_distinct_moves(self) -> bool:
        """Return whether different actions move the object by different, predictable offsets."""
        usual_offsets = {
            offset
            for counts in self._offset_counts.values()
            for offset, count in counts.most_common(1)
            if count >= max(2, counts.total() / 2)
        }
        return len(usual_offsets) > 1

    def double_cell_size(self) -> None:
        self.cell_size *= 2
        self._trial_counts.clear()
        self._offset_counts.clear()
        self._moves = None

    def record_move(self, action: Action, start: Any, end: Any) -> None:
        self._trial_counts[action] += 1
        trial_count = self._trial_counts[action]
        if start != end and len(offsets := self._offset_counts[action]) < _MAX_DISCRETE_VALUES:
            offsets[tuple([b - a for a, b in zip(start, end, strict=False)])] += 1
        if trial_count <= _MIN_TRIAL_COUNT or trial_count % 8 == 0:
            self._moves = None
            self.is_steerable = self._has_distinct_moves()
            self.importance = 1 if self.is_steerable else _UNSTEERABLE_IMPORTANCE

    def get_moves(self, presses: Iterable[Action]) -> dict[Action, Any]:
        """Return, for each key, the first of `presses` that moves the object, and its usual offset.

        The offset is `None` for a press that has not been tried enough.
        """
        if self._moves is None:
            rates = {
                press: self._offset_counts[press].total() / max(1, self._trial_counts[press])
                for press in presses
            }
            min_rate = max(rates.values()) / 4
            by_key: dict[Hashable, tuple[Action, Any]] = {}
            for press, rate in rates.items():
                if rate > min_rate:
                    ((offset, _),) = self._offset_counts[press].most_common(1)
                    by_key.setdefault(press.key, (press, offset))
                elif self._trial_counts[press] < _MIN_TRIAL_COUNT:
                    by_key.setdefault(press.key, (press, None))
            self._moves = dict(by_key.values())
        return self._moves


class FeatureModel:
    """Learns from observed steps which features and facts each set of scenes has."""

    def __init__(self, reader: FieldReader) -> None:
        self._reader = reader
        self._statistics: defaultdict[Field, _FieldStatistics] = defaultdict(_FieldStatistics)
        self._changing_fields: defaultdict[str, dict[Field, None]] = defaultdict(dict)
        """The fields that have changed while the scenes stayed the same, by those scenes."""
        self._features: dict[str, dict[Hashable, Feature]] = {}
        self._controls: dict[str, Feature] = {}
        self._press_counts: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
        """By scenes and key of the event."""
        self._response_counts: defaultdict[str, dict[Field, Counter[Hashable]]] = defaultdict(dict)
        """By scenes, field and key of the event: the presses that changed the field at once."""
        self._stale_scenes: set[str] = set()
        self._last_facts: tuple[Observation | None, Facts] = None, frozenset()
        self.step_counts: Counter[str] = Counter()
        """By scenes."""

    def record_step(self, before: Observation, after: Observation) -> None:
        is_same_scenes = before.scenes == after.scenes
        self.step_counts[after.scenes] += 1
        if self.step_counts[after.scenes].bit_count() <= 2:  # at growing intervals
            self._stale_scenes.add(after.scenes)
        changing_fields = self._changing_fields[after.scenes]
        for key, value in after.values.items():
            if not is_same_scenes and key not in before.values:
                continue
            statistics = self._statistics[key]
            old_value = before.values.get(key, key.initial_value)
            is_held = old_value != key.initial_value
            statistics.held_step_count += is_held
            if value == old_value:
                continue
            is_growing_set = type(value) is type(old_value) is frozenset and value > old_value
            statistics.reversal_count += is_held and not is_growing_set
            if len(statistics.values) < _MAX_FACT_VALUES and not is_growing_set:
                statistics.values.add(value)
            statistics.is_point |= type(value) is tuple
            if type(value) in (int, float) and type(old_value) in (int, float):
                statistics.is_number = True
                statistics.increase_count += is_same_scenes and value > old_value
                statistics.decrease_count += is_same_scenes and value < old_value
            if is_same_scenes and key not in changing_fields:
                changing_fields[key] = None
                self._stale_scenes.add(after.scenes)

    def record_wait(self, before: Observation, after: Observation) -> None:
        """Record that the game went from `before` to `after` long after the last input."""
        if before.scenes != after.scenes:
            return
        self._stale_scenes.add(after.scenes)
        for key, value in after.values.items():
            statistics = self._statistics[key]
            statistics.wait_count += 1
            statistics.wait_change_count += value != before.values.get(key, key.initial_value)
            is_numeric = statistics.is_number or statistics.is_point
            is_conclusive = statistics.wait_change_count >= max(
                _CONCLUSIVE_WAIT_COUNT, 2 * _AUTONOMOUS_SHARE * statistics.wait_count
            )
            if is_numeric and is_conclusive:
                self._reader.ignore_field(key)

    def record_response(self, before: Observation, trial: Action, after: Observation) -> bool:
        """Record the state `after` the first frames of `trial`. Return if the controls changed."""
        if trial.method != "press" or before.scenes != after.scenes:
            return trial.method == "press"
        self._press_counts[after.scenes][trial.key] += 1
        response_counts = self._response_counts[after.scenes]
        for key, value in after.values.items():
            if value != before.values.get(key, key.initial_value):
                response_counts.setdefault(key, Counter())[trial.key] += 1
        return self.get_controls(before) != self.get_controls(after)

    def get_controls(self, observation: Observation) -> Hashable:
        """Return the values that some keys change at once, such as a menu's page and cursor."""
        self.get_features(observation.scenes)
        return self._controls[observation.scenes].get_value(observation)

    def is_controlled_change(self, before: Observation, after: Observation) -> bool:
        """Return whether the observations differ in the scenes or in a non-autonomous field."""
        return before.scenes != after.scenes or any(
            value != before.values.get(key, key.initial_value)
            and not self._statistics[key].is_autonomous
            for key, value in after.values.items()
        )

    def get_facts(self, observation: Observation) -> Facts:
        """Return the facts that differ from their initial values."""
        if self._last_facts[0] is not observation:
            facts = frozenset(
                (key, value)
                for key, value in observation.values.items()
                if value != key.initial_value and self._statistics[key].is_fact
            )
            self._last_facts = observation, facts
        return self._last_facts[1]

    def measure_progress(self, facts: Facts) -> int | None:
        """Return how many irreversible changes `facts` hold; `None` if one is no longer a fact."""
        progress = 0
        for key, value in facts:
            statistics = self._statistics[key]
            if not statistics.is_fact:
                return None
            if not (statistics.reversal_count or statistics.is_number):
                is_set = isinstance(value, frozenset) and isinstance(key.initial_value, frozenset)
                progress += len(value ^ key.initial_value) if is_set else 1  # type: ignore[operator]
        return progress

    def get_features(self, scenes: str) -> Iterable[Feature]:
        if scenes in self._stale_scenes or scenes not in self._features:
            self._stale_scenes.discard(scenes)
            known = self._features.get(scenes, {})
            self._controls[scenes] = Feature(self._find_controls(scenes), 0, 0)
            self._features[scenes] = {
                (key := (type(feature), feature.importance, *feature.fields)): known.get(
                    key, feature
                )
                for feature in self._create_features(self._changing_fields[scenes])
            }
        return self._features[scenes].values()

    def _find_controls(self, scenes: str) -> list[Field]:
        controls = []
        for key, counts in self._response_counts[scenes].items():
            statistics = self._statistics[key]
            rates = [counts[x] / count for x, count in self._press_counts[scenes].items()]
            is_counter = statistics.is_number and not statistics.is_coordinate
            if max(rates) > max(_MIN_RESPONSE_RATE, 3 * median(rates)) and not is_counter:
                controls.append(key)
        # The parts of a selected object would make each selection a different state.
        return [key for key in controls if key.parent not in controls]

    def _create_features(self, fields: Iterable[Field]) -> list[Feature]:
        # The feature with no fields gives the scenes a state to return to.
        features = [Feature((), 1, importance=0.25)]
        coordinates: defaultdict[Field | None, list[Field]] = defaultdict(list)
        joint_fields = []
        for key in fields:
            statistics = self._statistics[key]
            if not (statistics.is_number or statistics.is_point):
                importance = 0.05 if statistics.is_autonomous else 0.3
                features.append(Feature([key], _MAX_DISCRETE_VALUES, importance))
                joint_fields += [] if statistics.is_autonomous else [key]
            elif statistics.is_autonomous:
                continue
            elif statistics.is_coordinate:
                coordinates[key if statistics.is_point else key.parent].append(key)
                joint_fields.append(key)
            else:
                features.append(Feature([key], _MAX_COUNTER_VALUES, importance=0.1))
        if len(joint_fields) > 1:
            features.append(Feature(joint_fields, _MAX_DISCRETE_VALUES, importance=0.005))
        return [*features, *map(Position, coordinates.values())]
