"""The search: which state `explore` returns to, and which actions it tries from there."""

from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator
from itertools import islice
from random import Random

from scenestack.testing._actions import (
    FAIL_TASK,
    FINISH_EFFECT,
    FINISH_TASK,
    FORK,
    Action,
    ActionPath,
    generate_random_steps,
)
from scenestack.testing._archive import WAIT, Archive, Cell, FeatureGraph, Priority, Region
from scenestack.testing._detours import Detours
from scenestack.testing._features import Facts, FeatureModel
from scenestack.testing._fields import FieldReader, Observation
from scenestack.testing._fork import declares_saved_state
from scenestack.testing._navigator import Navigator

_SETTLE_FRAMES = 2
_SHORT_WAIT = Action("advance", frames=3)
_LONG_WAIT = Action("advance", frames=300)
_MAX_SETTLE_COUNT = 20
_SETTLED_RANDOM_STEP_SHARE = 0.2
_SCANNED_FIELDS_PER_STEP = 40
"""The mean cost of scans."""
_LEARNING_STEP_COUNT = 12
"""Each of the first steps in a set of scenes is followed by a scan."""
_MAX_REGION_TRIAL_COUNT = 60
"""After this many, the next return may be to another region."""
_MAX_ROUTE_LENGTH = 10
"""A cell that is further away is reached by returning to it."""
_RETURN_COST = 3
"""In steps."""
_POLICY_NOISE = 0.1
_MAX_DETOUR_LENGTH = 120
_MIN_CHECKPOINT_WEIGHT = 0.05
"""The search is unlikely to return soon to a region of lower weight."""
_MAX_FACT_CHANGE_COUNT = 10_000
_MIN_FORKED_STEP_COUNT = 10
_MAX_FORKED_STEP_COUNT = 40
_LONG_WAIT_SHARE = 0.2
_MAX_RANDOM_STEP_COUNT = 50
FORKING_WALK_SHARE = 0.2
"""The share of random walks that fork at random moments."""
_FORK_SHARE = 0.5
"""Forks may cost this much, relative to all other play."""
_RANDOM_SHARE = 0.1
"""The share of the cost that goes to random walks while there are actions left to try."""

type Steps = Iterator[None]
"""A generator that yields after each step, so that the caller can end a walk between any two."""


class Search:
    def __init__(self, navigator: Navigator, rng: Random, checks_continue: bool) -> None:
        self._navigator = navigator
        self._rng = rng
        self._checks_continue = checks_continue
        self._keys = list(navigator.program.events)
        self._reader = FieldReader(navigator.program.game_globals)
        self._model = FeatureModel(self._reader)
        self._archive = Archive(self._model, self._keys)
        self._observation = Observation("", {})
        self._discovering_regions: list[Region] = []
        """The regions in which the last step found a new cell."""
        self._last_action: Action | None = None
        self._has_responded = False
        """Whether the last trial changed the controls at once."""
        self._random_cost = 0
        self._probe_counts: Counter[str] = Counter()
        self._detours: defaultdict[str, Detours] = defaultdict(Detours)
        self._settle_durations: defaultdict[str, Counter[int]] = defaultdict(Counter)
        """By scenes: how often the effects of a trial have lasted each number of frames."""
        self._fork_step_count: int | None = None
        """The steps since `_start_fork`, or `None` if its fork has ended."""
        self._fork_counts: Counter[str] = Counter()
        """By scenes."""
        self._fact_change_counts: Counter[tuple[str, Facts]] = Counter()
        self._unchecked_changes: deque[tuple[ActionPath, Facts]] = deque(maxlen=100)
        """The states to fork in because a fact has just changed, each with the new facts."""
        self._unfinished_steps: Steps | None = None

    def play_walk(self, length: int) -> None:
        """Play up to `length` steps. If the last walk ended in mid-search, this one resumes it."""
        steps, self._unfinished_steps = self._unfinished_steps or self._plan_walk(), None
        is_finished = sum(1 for _ in islice(steps, length)) < length
        self._unfinished_steps = None if is_finished else steps

    def _plan_walk(self) -> Steps:
        while (region := self._archive.choose_region(self._rng)) is None:
            for path in self._navigator.list_start_paths():
                self._return_to(path)
                self._play_step([])
        if self._unchecked_changes and self._is_fork_affordable():
            yield from self._check_fact_change(*self._unchecked_changes.popleft())
        elif (
            region.priority is Priority.EXHAUSTED
            or self._random_cost < _RANDOM_SHARE * self._navigator.program.cost
        ):
            cells = [cell for graph in region.graphs.values() for cell in graph.cells.values()]
            self._return_to(self._rng.choice(cells).path)
            yield from self._play_random_steps(self._rng.randint(1, _MAX_RANDOM_STEP_COUNT))
        else:
            yield from self._search_region(region)

    def _search_region(self, region: Region) -> Steps:
        """Try the untried actions of `region`, until it is much less promising than at first."""
        min_weight, is_inside = region.weight / 4, False
        max_trial_count = region.trial_count + _MAX_REGION_TRIAL_COUNT
        # Going on from the current state saves a return, so only a return ends a good search.
        while region.weight >= min_weight:
            graphs = [x for x in region.graphs.values() if x.priority is not Priority.EXHAUSTED]
            weights = [graph.weight**2 for graph in graphs]
            if not any(weights):
                return
            (graph,) = self._rng.choices(graphs, weights)
            priority = graph.priority
            cell = self._get_current_cell(region, graph) if is_inside else None
            if cell is None or not graph.find_route(cell, priority, _MAX_ROUTE_LENGTH):
                if region.trial_count > max_trial_count:
                    return
                if (cell := graph.choose_cell(self._rng, priority)) is None:
                    continue
                self._return_to(cell.path)
                region.trial_count += _RETURN_COST
                graph.record_trial(has_grown=False)
                if region.facts and region not in self._archive.get_regions(self._observation):
                    self._archive.remove_region(region)  # other fields have become facts since
                    return
            is_inside = yield from self._search_graph(region, graph, cell, priority)
            if self._observation.scenes != region.scenes:
                yield from self._play_detour(region)

    def _search_graph(
        self, region: Region, graph: FeatureGraph, start: Cell, priority: Priority
    ) -> Generator[None, None, bool]:
        """Walk from `start` to nearby untried actions. Return False if a route was wrong."""
        cell: Cell | None = start
        step_count = route_step_count = 0
        min_weight = graph.weight / 4
        while (
            cell is not None and graph.weight >= min_weight and step_count < _MAX_REGION_TRIAL_COUNT
        ):
            step_count += 1
            if graph.list_untried_actions(cell, Priority.BOUNDARY):
                priority = Priority.BOUNDARY
            if actions := graph.list_untried_actions(cell, priority):
                # A straight line soon reaches a boundary, which is where the exits are.
                action = self._last_action
                action = action if action and action in actions else self._rng.choice(actions)
                route_step_count = 0
            elif route := graph.find_route(cell, priority, _MAX_ROUTE_LENGTH):
                action, route_step_count = route[0], route_step_count + 1
            else:
                break
            cell_count = len(graph.cells)
            region.trial_count += 1
            cell.successors[action] = None  # even if the game is not in the state that `cell` had
            yield from self._play_trial(action)
            graph.record_trial(len(graph.cells) > cell_count)
            previous_cell, cell = cell, self._get_current_cell(region, graph)
            # Something that the feature does not show, such as a menu, may be in the way.
            if route_step_count > (0 if cell is previous_cell else _MAX_ROUTE_LENGTH):
                return False
        return True

    def _play_detour(self, origin: Region) -> Steps:
        """Play through the scenes that have interrupted `origin`, unless they are a map."""
        scenes = self._observation.scenes
        detours = self._detours[scenes]
        if (policy := detours.begin_attempt(self._rng)) is None:
            return
        steps: list[tuple[Observation, Action]] = []
        while self._observation.scenes == scenes:
            is_over = len(steps) == _MAX_DETOUR_LENGTH or not self._navigator.is_running
            if is_over or (not detours.discovery_count and self._is_on_map()):
                return
            before, initial_cost = self._observation, self._navigator.program.cost
            action = policy.actions.get(self._model.get_controls(before))
            if action is None or self._rng.random() < _POLICY_NOISE:
                action = self._choose_detour_action()
            yield from self._play_trial(action)
            policy.cost += self._navigator.program.cost - initial_cost
            steps.append((before, action if self._has_responded else WAIT))
        if self._observation.scenes == origin.scenes:
            last_actions = {self._model.get_controls(before): action for before, action in steps}
            detours.record_return(policy, last_actions, origin in self._discovering_regions)

    def _is_on_map(self) -> bool:
        graphs = self._archive.get_regions(self._observation)[0].graphs.values()
        return any(graph.is_map for graph in graphs)

    def _choose_detour_action(self) -> Action:
        """Return an action that is untried, or that has changed a feature at its current value."""
        region = self._archive.get_regions(self._observation)[0]
        actions = []
        for graph in region.graphs.values():
            if cell := self._get_current_cell(region, graph):
                actions += graph.list_untried_actions(cell, Priority.DISCOVERY)
                actions += (x for x, value in cell.successors.items() if value != cell.value)
        is_random = not actions or self._rng.random() < 0.2
        return self._rng.choice(self._archive.trials.all if is_random else actions)

    def _play_random_steps(self, step_count: int) -> Steps:
        with_forks = (
            self._can_fork()
            and self._is_fork_affordable()
            and self._rng.random() < FORKING_WALK_SHARE
        )
        steps = generate_random_steps(self._rng, self._keys, with_forks=with_forks)
        for actions in islice(steps, step_count):
            if not self._navigator.is_running:
                return
            self._random_cost += sum(action.cost for action in actions)
            self._play_step(actions)
            yield

    def _play_trial(self, action: Action) -> Steps:
        """Play `action`, and then the probe or the fork that is due."""
        self._last_action = action
        scenes = self._observation.scenes
        self._play_step([action], is_trial=True)
        yield
        if not self._navigator.is_running:
            return
        is_probe_due = 2 ** self._probe_counts[scenes] < self._model.step_counts[scenes]
        if is_probe_due and scenes == self._observation.scenes:
            self._probe_counts[scenes] += 1
            self._probe_autonomous_fields()
        if self._fork_step_count is not None or not self._discovering_regions:
            return
        if self._can_fork() and self._is_fork_affordable():
            scenes = self._observation.scenes
            if self._rng.random() * self._fork_counts[scenes] < 1:
                self._fork_counts[scenes] += 1
                self._start_fork()

    def _can_fork(self) -> bool:
        return self._checks_continue and declares_saved_state(self._navigator.root)

    def _is_fork_affordable(self) -> bool:
        program = self._navigator.program
        return program.fork_cost <= _FORK_SHARE * program.cost

    def _probe_autonomous_fields(self) -> None:
        self._play_step([WAIT._replace(frames=30)])
        before = self._observation
        self._play_step([WAIT._replace(frames=45)], scans=True)
        self._model.record_wait(before, self._observation)

    def _start_fork(self) -> None:
        """Fork, so that the next steps are played in both games."""
        if self._navigator.apply(FORK):
            self._fork_step_count = 0
            if self._rng.random() < _LONG_WAIT_SHARE:  # for a timer that the save omits
                self._play_step([_LONG_WAIT])

    def _check_fact_change(self, path: ActionPath, new_facts: Facts) -> Steps:
        """Fork where `new_facts` began, and repeat the action: a save should know it was done."""
        # A field is first seen to change at a scan, which may be several steps later.
        start, *steps = reversed(list(islice(path.iter_prefixes(), self._get_scan_interval() + 1)))
        self._return_to(start)
        action = WAIT
        for step in steps:
            if new_facts <= self._observation.values.items():
                break
            action = step.last_actions[0]
            self._navigator.apply_all(step.last_actions)
            self._observation = self._observe(scans=False)
        self._start_fork()
        for _ in range(_MIN_FORKED_STEP_COUNT):
            if self._fork_step_count is not None and self._navigator.is_running:
                self._play_step([action, FINISH_TASK, FINISH_EFFECT, _SHORT_WAIT])
                yield
                action = self._choose_detour_action()

    def _age_fork(self) -> None:
        if self._fork_step_count is not None:
            self._fork_step_count += 1
            is_over_budget = not self._is_fork_affordable()
            max_count = _MIN_FORKED_STEP_COUNT if is_over_budget else _MAX_FORKED_STEP_COUNT
            if self._fork_step_count > max_count:
                self._navigator.close_fork()
                self._fork_step_count = None

    def _play_step(
        self, actions: list[Action], *, is_trial: bool = False, scans: bool = False
    ) -> None:
        """Apply `actions`, and archive the resulting state."""
        before, trial = self._observation, actions[0] if is_trial else None
        old_facts = self._model.get_facts(before)
        self._navigator.apply_all(actions)
        step_count = self._model.step_counts[before.scenes]
        scans = (
            scans
            or step_count < _LEARNING_STEP_COUNT
            or step_count % self._get_scan_interval() == 0
        )
        is_settled = is_trial or self._rng.random() < _SETTLED_RANDOM_STEP_SHARE
        after = self._settle(trial, scans) if is_settled else self._observe(scans)
        self._observation = after
        self._age_fork()
        path = self._navigator.commit_path() if self._navigator.is_running else None
        self._model.record_step(before, after)
        self._discovering_regions = self._archive.add_step(before, trial, after, path, is_settled)
        if any(
            not x.facts and x.weight > _MIN_CHECKPOINT_WEIGHT for x in self._discovering_regions
        ):
            self._navigator.offer_checkpoint()
        if path is not None and actions and self._can_fork():
            self._queue_fact_change(self._model.get_facts(after) - old_facts, path)

    def _queue_fact_change(self, new_facts: Facts, path: ActionPath) -> None:
        key = self._observation.scenes, new_facts
        if new_facts and len(self._fact_change_counts) < _MAX_FACT_CHANGE_COUNT:
            self._fact_change_counts[key] += 1
            if self._fact_change_counts[key].bit_count() == 1:  # at growing intervals
                self._unchecked_changes.append((path, new_facts))

    def _settle(self, trial: Action | None, scans: bool) -> Observation:
        """Advance until the effects of the last action have ended, as a walk to the next tile."""
        apply = self._navigator.apply
        apply(FAIL_TASK if self._rng.random() < 0.1 else FINISH_TASK)
        apply(FINISH_EFFECT)
        observation, frames, frame_count = self._observation, 1, 0
        durations = self._settle_durations[observation.scenes]
        for index in range(_MAX_SETTLE_COUNT):
            apply(Action("advance", frames=frames))
            previous, observation = observation, self._observe(scans and index == 0)
            if index == 0 and trial is not None:
                self._has_responded = self._model.record_response(previous, trial, observation)
            if not self._model.is_controlled_change(previous, observation):
                if index > 1:
                    durations[frame_count] += 1
                return observation
            frame_count += frames
            frames = _SETTLE_FRAMES + index // 4
            if index == 1 and durations:  # skip to where it usually ends
                frames = max(frames, durations.most_common(1)[0][0] - frame_count)
        self._model.record_wait(previous, observation)
        return observation

    def _get_scan_interval(self) -> int:
        """Return the number of steps between scans."""
        return 1 + self._reader.last_scan_size // _SCANNED_FIELDS_PER_STEP

    def _observe(self, scans: bool) -> Observation:
        return self._reader.observe(self._navigator.root, scans=scans)

    def _return_to(self, path: ActionPath) -> None:
        self._navigator.return_to(path)
        self._fork_step_count = None
        self._observation, self._last_action = self._observe(scans=False), None

    def _get_current_cell(self, region: Region, graph: FeatureGraph) -> Cell | None:
        """Return the cell of the game's state, if that is in `region`."""
        observation = self._observation
        if not self._navigator.is_running or region not in self._archive.get_regions(observation):
            return None
        return graph.cells.get(graph.feature.get_value(observation))
