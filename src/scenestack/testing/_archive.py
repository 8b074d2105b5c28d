"""The states that `explore` has reached, each with the cheapest known path to it.

A *region* is a set of scenes, alone or with the facts that held there. For each feature it has a
graph, whose *cells* are the feature's values and whose edges are the actions that were tried.
"""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from math import sqrt
from operator import add
from random import Random
from typing import Any

from scenestack.testing._actions import Action, ActionPath
from scenestack.testing._features import Facts, Feature, FeatureModel, Position
from scenestack.testing._fields import Observation

_TAP_FRAMES = 2
_HOLD_FRAMES = 16
WAIT = Action("advance", frames=60)
_MIN_MAP_SIZE = 20
_NEW_REGION_TRIAL_COUNT = 15
_HALF_WEIGHT_TRIAL_COUNT = 200
_MAX_CELL_COUNT = 100_000
_MAX_REGION_COUNT = 1_000
_PROGRESS_WEIGHT = 4.0
"""The factor by which each irreversible change, such as a collected key, favours a region."""
_FACT_REGIONS_WEIGHT = 0.15
"""The weight of all regions with facts together, relative to one region without."""
_MIN_FACT_IMPORTANCE = 0.25
"""Less important features are not searched again for each set of facts."""
_NO_FACTS: Facts = frozenset()


class Priority(IntEnum):
    """How promising the untried actions of a cell are."""

    BOUNDARY = 0
    """A move to an unknown cell next to an obstacle. Most exits are in walls."""
    DISCOVERY = 1
    """For a position, a move to an unknown cell. For another feature, any tap or a wait."""
    INTERACTION = 2
    """A tap of a key that does not move the position."""
    REMAINDER = 3
    EXHAUSTED = 4


_PRIORITY_WEIGHTS = (1.0, 0.25, 0.03, 0.002, 0.001)


@dataclass(slots=True, eq=False)
class Cell:
    value: Any
    path: ActionPath
    successors: dict[Action, Hashable] = field(default_factory=dict)
    """The value after each action, the last time that it was tried."""


class Trials:
    """The actions that are tried systematically in each cell."""

    def __init__(self, keys: Sequence[Any]) -> None:
        self.taps = [Action("press", key, _TAP_FRAMES) for key in keys]
        self.presses = [*self.taps, *(Action("press", key, _HOLD_FRAMES) for key in keys)]
        self.all = [*self.presses, WAIT]


class FeatureGraph:
    """The cells of one feature in one region."""

    def __init__(self, feature: Feature, trials: Trials) -> None:
        self.feature = feature
        self.cells: dict[Hashable, Cell] = {}
        self._discovery_rate = 0.5
        """A moving average of the new cells for each step that was spent on this graph."""
        self._trials = trials
        self._frontiers: list[list[Cell]] = [[] for _ in Priority]
        """The cells by priority. A cell is demoted only when it is chosen."""
        self._obstacles: set[Hashable] = set()
        self._boundary: set[Hashable] = set()
        """The values next to an obstacle."""
        self._cell_size = feature.cell_size if isinstance(feature, Position) else 1.0

    @property
    def priority(self) -> Priority:
        """An upper bound on the priority of the cells."""
        return next((x for x in Priority if self._frontiers[x]), Priority.EXHAUSTED)

    @property
    def is_map(self) -> bool:
        """Whether this is the position of something that the player moves around a large area."""
        return (
            isinstance(self.feature, Position)
            and len(self.cells) >= _MIN_MAP_SIZE
            and self.feature.is_steerable
        )

    @property
    def weight(self) -> float:
        """The expected benefit of a step. Large graphs count more: they lead to other scenes."""
        priority = self.priority
        weight = _PRIORITY_WEIGHTS[priority]
        if priority <= Priority.DISCOVERY:
            weight *= self._discovery_rate * sqrt(min(1.0, len(self.cells) / _MIN_MAP_SIZE))
        if priority <= Priority.INTERACTION:
            # A position with few values is a cursor, and a key does something else at each.
            weight = max(
                weight, _PRIORITY_WEIGHTS[Priority.INTERACTION], 0.5 / (2 + len(self.cells))
            )
        return weight * self.feature.importance

    def record_trial(self, has_grown: bool) -> None:
        self._discovery_rate += (has_grown - self._discovery_rate) / min(len(self.cells) + 1, 20)

    def add_state(self, value: Hashable, path: ActionPath) -> bool:
        """Archive `path` if it is the first or the cheapest to `value`. Return if it is first."""
        if isinstance(self.feature, Position) and self._cell_size != self.feature.cell_size:
            self._merge_cells(self.feature.cell_size)
        if (cell := self.cells.get(value)) is not None:
            cell.path = path if path.cost < cell.path.cost else cell.path
            return False
        if len(self.cells) >= self.feature.max_value_count:
            return False
        cell = self.cells[value] = Cell(value, path)
        self._frontiers[Priority.DISCOVERY].append(cell)
        if value in self._boundary:
            self._frontiers[Priority.BOUNDARY].append(cell)
        return True

    def add_edge(self, cell: Cell, action: Action, end: Hashable) -> None:
        """Record that `action` led from `cell` to the value `end`; `None` in other scenes."""
        cell.successors[action] = end
        feature = self.feature
        if end not in (None, cell.value) or not (
            isinstance(feature, Position) and feature.is_steerable
        ):
            return
        moves = feature.get_moves(self._trials.presses)
        if (obstacle := _add_offset(cell.value, moves.get(action))) is not None:
            neighbors = [_add_offset(obstacle, offset) for offset in moves.values() if offset]
            diagonals = Counter(
                _add_offset(x, offset) for x in neighbors for offset in moves.values()
            )
            self._boundary.update(
                neighbors, (x for x, count in diagonals.items() if x and count > 1)
            )
            if end is not None:  # a battle may have interrupted a move that is possible
                self._obstacles.add(obstacle)
            self._frontiers[Priority.BOUNDARY].append(cell)

    def list_untried_actions(self, cell: Cell, priority: Priority) -> list[Action]:
        actions = self._trials.all if priority is Priority.REMAINDER else []
        if isinstance(self.feature, Position):
            moves = self.feature.get_moves(self._trials.presses)
            if priority <= Priority.DISCOVERY:
                targets = {move: _add_offset(cell.value, offset) for move, offset in moves.items()}
                actions = [move for move in moves if targets[move] not in self.cells]
                if priority is Priority.BOUNDARY:
                    actions = [
                        move
                        for move in actions
                        if targets[move] in self._boundary and targets[move] not in self._obstacles
                    ]
            elif priority is Priority.INTERACTION:
                actions = [tap for tap in self._trials.taps if tap not in moves]
        elif priority is Priority.DISCOVERY:
            actions = [*self._trials.taps, WAIT]
        return [action for action in actions if action not in cell.successors]

    def choose_cell(self, rng: Random, priority: Priority) -> Cell | None:
        """Return a cell with untried actions of `priority`, usually a recent one, or `None`."""
        frontier = self._frontiers[priority]
        while frontier:
            index = int(len(frontier) * rng.random() ** 0.25)
            if priority is Priority.EXHAUSTED or self.list_untried_actions(
                frontier[index], priority
            ):
                return frontier[index]
            cell = frontier.pop(index)
            if priority is not Priority.BOUNDARY:  # which lists cells of the others again
                self._frontiers[priority + 1].append(cell)
        return None

    def find_route(self, start: Cell, priority: Priority, max_length: int) -> list[Action]:
        """Return the shortest known route from `start` to an untried action, or `[]`."""
        moves = {}
        if isinstance(self.feature, Position):
            moves = self.feature.get_moves(self._trials.presses)
        pending: deque[tuple[Cell, list[Action]]] = deque([(start, [])])
        visited = {start}
        while pending:
            cell, route = pending.popleft()
            if actions := self.list_untried_actions(cell, priority):
                return [*route, actions[0]]
            if len(route) < max_length:
                predicted = {
                    move: _add_offset(cell.value, offset) for move, offset in moves.items()
                }
                for action, value in (predicted | cell.successors).items():
                    if (successor := self.cells.get(value)) and successor not in visited:
                        visited.add(successor)
                        pending.append((successor, [*route, action]))
        return []

    def _merge_cells(self, cell_size: float) -> None:
        cells, ratio = list(self.cells.values()), cell_size / self._cell_size
        self.cells, self._frontiers, self._cell_size = {}, [[] for _ in Priority], cell_size
        self._obstacles, self._boundary = set(), set()
        for cell in cells:
            self.add_state(tuple([number // ratio for number in cell.value]), cell.path)


@dataclass(slots=True, eq=False)
class Region:
    scenes: str
    facts: Facts
    graphs: dict[Feature, FeatureGraph] = field(default_factory=dict)
    trial_count: int = 0
    """The steps that the search has spent on this region. A return counts as several."""

    @property
    def priority(self) -> Priority:
        return min((graph.priority for graph in self.graphs.values()), default=Priority.EXHAUSTED)

    @property
    def weight(self) -> float:
        """The expected benefit of a step. It is high until the features are known."""
        if self.trial_count < _NEW_REGION_TRIAL_COUNT:
            return min(0.5, 2 * _PRIORITY_WEIGHTS[self.priority])
        return max((graph.weight for graph in self.graphs.values()), default=0)


class Archive:
    def __init__(self, model: FeatureModel, keys: Sequence[Any]) -> None:
        self.trials = Trials(keys)
        self._model = model
        self._regions: dict[tuple[str, Facts], Region] = {}

    def get_regions(self, observation: Observation) -> list[Region]:
        """Return the region of the scenes alone, then that with the facts if there are any."""
        regions = []
        for facts in dict.fromkeys((_NO_FACTS, self._model.get_facts(observation))):
            key = observation.scenes, facts
            if key not in self._regions:
                self._regions[key] = Region(*key)
            regions.append(self._regions[key])
        return regions

    def add_step(
        self,
        before: Observation,
        action: Action | None,
        after: Observation,
        path: ActionPath | None,
        is_settled: bool,
    ) -> list[Region]:
        """Record that `action` led from `before` to `after`, which is at the end of `path`.

        `action` is `None` for a step that is not one of the trials, and `path` is `None` if the
        game has ended. Unless `is_settled`, an object may be between two tiles, so positions are
        not archived.

        Returns:
            The regions in which `after` is a new cell.
        """
        features = self._model.get_features(after.scenes)
        values = {feature: feature.get_value(after) for feature in features}
        if action is not None:
            self._add_edges(before, action, values)
        if path is None:
            return []
        discovering_regions = []
        for region in self.get_regions(after):
            searched = [
                x for x in values if not region.facts or x.importance >= _MIN_FACT_IMPORTANCE
            ]
            if list(region.graphs) != searched:
                region.graphs = {
                    feature: region.graphs.get(feature) or FeatureGraph(feature, self.trials)
                    for feature in searched
                }
            graphs = [
                x
                for x in region.graphs.values()
                if is_settled or (len(x.feature.fields) < 2 and not isinstance(x.feature, Position))
            ]
            if sum(graph.add_state(values[graph.feature], path) for graph in graphs):
                discovering_regions.append(region)
            for feature, graph in region.graphs.items():
                is_full = len(graph.cells) >= feature.max_value_count
                if is_full and isinstance(feature, Position):
                    feature.double_cell_size()
                    values[feature] = feature.get_value(after)
        return discovering_regions

    def choose_region(self, rng: Random) -> Region | None:
        """Return a region at random, favouring untried actions, few steps and much progress."""
        self._evict_regions()
        scene_weights, fact_weights = {}, {}
        max_fact_weight = 0.0
        for key, region in list(self._regions.items()):
            weight = (region.weight / (1 + region.trial_count / _HALF_WEIGHT_TRIAL_COUNT)) ** 2
            progress = self._model.measure_progress(region.facts)
            if progress is None or not region.graphs:
                del self._regions[key]
            elif region.facts:
                fact_weights[region] = weight * _PROGRESS_WEIGHT ** min(progress, 100)
                max_fact_weight = max(max_fact_weight, weight)
            else:
                scene_weights[region] = weight
        total_fact_weight = _FACT_REGIONS_WEIGHT**2 * max_fact_weight
        scale = total_fact_weight / (sum(fact_weights.values()) or 1)
        weights = scene_weights | {region: x * scale for region, x in fact_weights.items()}
        return rng.choices(list(weights), list(weights.values()))[0] if weights else None

    def remove_region(self, region: Region) -> None:
        self._regions.pop((region.scenes, region.facts), None)

    def _add_edges(
        self, before: Observation, action: Action, end_values: dict[Feature, Hashable]
    ) -> None:
        regions = self.get_regions(before)
        for feature in self._model.get_features(before.scenes):
            start, end = feature.get_value(before), end_values.get(feature)
            if isinstance(feature, Position) and end is not None:
                feature.record_move(action, start, end)
            for region in regions:
                if (graph := region.graphs.get(feature)) and (cell := graph.cells.get(start)):
                    graph.add_edge(cell, action, end)

    def _evict_regions(self) -> None:
        """Delete the oldest regions, those with facts first, until the archive is within bounds."""
        cell_counts = {
            key: sum(len(graph.cells) for graph in region.graphs.values())
            for key, region in self._regions.items()
        }
        cell_count = sum(cell_counts.values())
        for key in sorted(self._regions, key=lambda key: not key[1]):
            if cell_count <= _MAX_CELL_COUNT and len(self._regions) <= _MAX_REGION_COUNT:
                break
            cell_count -= cell_counts[key]
            del self._regions[key]


def _add_offset(value: Any, offset: Any) -> Hashable:
    return None if offset is None else tuple(map(add, value, offset, strict=False))
