"""`explore`: plays a game with generated input until something fails."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pkgutil import resolve_name
from random import Random
from typing import Any, Unpack

from scenestack._core import SceneReference, SceneStack, get_scene_id
from scenestack.driver import Inputs, Options
from scenestack.testing._actions import QUIT, Action, generate_random_steps
from scenestack.testing._game import Start
from scenestack.testing._navigator import Navigator
from scenestack.testing._program import ActionFailed, FailingWalk, Program
from scenestack.testing._progress import DeadlineReached, Progress
from scenestack.testing._report import Report, create_failure
from scenestack.testing._search import FORKING_WALK_SHARE, Search
from scenestack.testing._shrinking import Shrinker

_SEED_COUNT = 1 << 16
_SEPARATE_GAME_SHARE = 0.03
"""The share of the cost that goes to other seeds and to quitting, which need a game each."""
_INITIAL_SEPARATE_BUDGET = 1_000
_RANDOM_STEP_COST = 20
_HOST_INPUTS = {
    "pygame": "scenestack.hosts.pygame:PygameInputs",
    "scenestack.hosts.pyglet": "scenestack.hosts.pyglet:PygletInputs",
}
"""By the prefix of the module that defines the host's events."""

logger = logging.getLogger("scenestack")


def explore(
    make_stack: Callable[[], SceneStack[Any]],
    *,
    events: Sequence[Any] | Mapping[str, Any],
    invariants: Iterable[Callable[[SceneStack[Any]], object]] = (),
    scenes: Iterable[SceneReference] = (),
    starts: Iterable[Start] = (),
    inputs: Inputs | None = None,
    target: Any = None,
    seed: int = 0,
    walks: int = 100,
    length: int = 100,
    seconds: float = 60,
    returns: bool = True,
    check_continue: bool = True,
    write_files: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Play a game with generated input until it fails, and shrink the failure to a test.

    The game's globals and class attributes are reset for each start, and on return.

    Args:
        make_stack: Returns a new stack with its first scene pushed.
        events: The events that a player can send: a sequence, or a mapping by name.
        invariants: As for `Game`.
        scenes: Scenes to list in `Report.unreached` if no walk enters them, besides the family.
        starts: Other first scenes, or snapshots.
        inputs: As for `Game`. By default, those of the host that `events` belong to.
        target: As for `Game`.
        seed: The same seed gives the same walks.
        walks: The maximum number of walks.
        length: The maximum number of new presses and waits in a walk.
        seconds: The time limit, which includes shrinking.
        returns: If false, each walk begins at a start, not at a state that was reached before.
        check_continue: Whether to compare the game with a copy that was saved and loaded.
        write_files: As for `Game`.
        **options: As for `Driver`.

    Returns:
        A `Report`, which is true if nothing failed.

    Raises:
        ValueError: `events` is empty, or `make_stack` returned an empty stack.
    """
    events_by_key = events if isinstance(events, Mapping) else dict(enumerate(events))
    if not events_by_key:
        raise ValueError(f"explore(): events must list what a player can send, got {events!r}")
    expected_ids = {get_scene_id("explore", scene) for scene in scenes}
    game_options = {
        "inputs": inputs or _find_host_inputs(events_by_key.values()),
        "invariants": list(invariants),
        "target": target,
        "write_files": write_files,
        **options,
    }
    progress = Progress(seconds)
    program = Program(make_stack, events_by_key, [*starts], game_options, progress.check_deadline)
    explorer = _Explorer(program, Random(seed), check_continue)
    progress.get_status = explorer.format_status
    logger.addFilter(_reject_record)  # walks provoke refusals and failed tasks on purpose
    with ExitStack() as cleanup, suppress(DeadlineReached):
        cleanup.callback(logger.removeFilter, _reject_record)
        cleanup.callback(progress.erase_line)
        cleanup.callback(explorer.close)
        explorer.run(walks, length, returns)
    return Report(
        None if explorer.shrinker is None else create_failure(program, explorer.shrinker.shortest),
        tuple(sorted((expected_ids | program.family_ids) - program.taken.visited)),
        explorer.walk_count,
        program.action_count,
        progress.elapsed_seconds,
        program.taken,
    )


class _Explorer:
    """Plays walks until one fails, and shrinks it. `DeadlineReached` may interrupt any call."""

    def __init__(self, program: Program, rng: Random, checks_continue: bool) -> None:
        self.walk_count = 0
        self.shrinker: Shrinker | None = None
        self._program, self._rng, self._checks_continue = program, rng, checks_continue
        self._navigator = Navigator(program, rng.randrange(_SEED_COUNT))
        self._search = Search(self._navigator, rng, checks_continue)
        self._separate_cost = 0

    def run(self, max_walk_count: int, length: int, returns: bool) -> None:
        while self.shrinker is None and self.walk_count < max_walk_count:
            self.walk_count += 1
            if returns:
                self._play_search_walk(length)
            else:
                self._play_random_walk(length)
        if self.shrinker is not None:
            self._navigator.close()
            self.shrinker.shrink(self._rng)

    def close(self) -> None:
        self._navigator.close()
        self._program.game_globals.reset()

    def format_status(self) -> str:
        if self.shrinker is not None:
            walk = self.shrinker.shortest
            return f"shrinking {type(walk.error).__name__}, {len(walk.actions):,} actions"
        program = self._program
        reached_ids = program.taken.visited
        return (
            f"{len(reached_ids)} of {len(reached_ids | program.family_ids)} scenes, "
            f"{self.walk_count:,} walks, {program.action_count:,} actions"
        )

    def _play_search_walk(self, length: int) -> None:
        navigator = self._navigator
        if self.walk_count % 2 == 0 and self._can_afford(_RANDOM_STEP_COST * length):
            with self._playing_separately():
                self._play_random_walk(length)
            return
        try:
            self._search.play_walk(length)
        except ActionFailed as failure:
            self._confirm_failure(
                FailingWalk(navigator.seed, navigator.list_actions(), failure.error)
            )
            return
        if navigator.is_running and self._can_afford(navigator.commit_path().cost):
            with self._playing_separately():
                self._play_from_start(navigator.seed, [*navigator.list_actions(), QUIT])

    def _confirm_failure(self, walk: FailingWalk) -> None:
        """Report `walk`, unless it fails only after a restore, which must have been inexact."""
        self.shrinker = Shrinker(self._program, walk)  # in case the deadline comes first
        if self._navigator.has_restored:
            self._navigator.close()
            self._play_from_start(walk.seed, walk.actions)
            if self.shrinker is None:
                self._navigator.disable_checkpoints()

    def _play_random_walk(self, length: int) -> None:
        rng = self._rng
        start_actions = rng.choice(self._navigator.list_start_paths()).list_actions()
        with_forks = self._checks_continue and rng.random() < FORKING_WALK_SHARE
        steps = generate_random_steps(rng, list(self._program.events), with_forks=with_forks)
        actions = chain(start_actions, chain.from_iterable(islice(steps, length)), [QUIT])
        self._play_from_start(rng.randrange(_SEED_COUNT), actions)

    def _play_from_start(self, seed: int, actions: Iterable[Action]) -> None:
        walk = self._program.play(seed, actions)
        self.shrinker = walk and Shrinker(self._program, walk)

    def _can_afford(self, cost: int) -> bool:
        """Return whether a separate game of `cost` is within the budget."""
        budget = _INITIAL_SEPARATE_BUDGET + _SEPARATE_GAME_SHARE * self._program.cost
        return self._separate_cost + cost <= budget

    @contextmanager
    def _playing_separately(self) -> Iterator[None]:
        """Keep the navigator's game intact while a block plays another, and count the cost."""
        initial_cost = self._program.cost
        with self._program.game_globals.preserve():
            yield
        self._separate_cost += self._program.cost - initial_cost


def _find_host_inputs(events: Iterable[Any]) -> Inputs | None:
    """Return the input rules of the host of `events`. Without them, no key would be held."""
    for event in events:
        for module_prefix, class_name in _HOST_INPUTS.items():
            if type(event).__module__.startswith(module_prefix):
                inputs: Inputs = resolve_name(class_name)()
                return inputs
    return None


def _reject_record(record: logging.LogRecord) -> bool:
    return False
