"""The actions that `explore` applies to a `Game`, and paths of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

_WAIT_FRAME_COUNTS = (1, 1, 2, 10, 60, 300)
_HOLD_FRAME_COUNTS = (1, 2, 5, 10, 10, 20, 30, 60, 120)
_ACTION_COST = 2
"""The cost of an action apart from its frames, in frames."""


class Action(NamedTuple):
    method: str
    """The name of a method of `Game`."""
    key: Any = None
    """A key of `events` for `press`, or an index into `starts` for `jump_to`."""
    frames: int = 0

    @property
    def cost(self) -> int:
        """An estimate of the work, in frames. A measured time would not be reproducible."""
        return _ACTION_COST + self.frames


FORK = Action("fork")
QUIT = Action("quit")
FINISH_TASK = Action("finish_task")
FAIL_TASK = Action("fail_task")
FINISH_EFFECT = Action("finish_effect")
NEXT_FRAME = Action("advance", frames=1)


@dataclass(frozen=True, slots=True, eq=False)
class ActionPath:
    """The actions from the start of the game to a state. Paths share their prefixes."""

    parent: ActionPath | None = None
    last_actions: Sequence[Action] = ()
    cost: int = 0

    def extend(self, actions: Sequence[Action]) -> ActionPath:
        return ActionPath(self, actions, self.cost + sum(action.cost for action in actions))

    def iter_prefixes(self) -> Iterator[ActionPath]:
        """Yield this path, then each of its prefixes, longest first."""
        path: ActionPath | None = self
        while path is not None:
            yield path
            path = path.parent

    def list_actions(self) -> list[Action]:
        paths = reversed(list(self.iter_prefixes()))
        return [action for path in paths for action in path.last_actions]


def generate_random_steps(
    rng: Random, keys: Sequence[Any], *, with_forks: bool = False
) -> Iterator[list[Action]]:
    """Yield steps without end. A step is one press or wait, and the actions that follow it."""
    # Probabilities that differ between walks reach deeper than uniform ones.
    key_weights = [rng.choice((0.2, 1, 1, 4)) for _ in keys]
    hold_probability, repeat_probability = rng.choice((0.1, 0.5, 0.8)), rng.choice((0.1, 0.5))
    key = rng.choice(keys)
    while True:
        if rng.random() >= repeat_probability:
            (key,) = rng.choices(keys, key_weights)
        hold_frames = rng.choice(_HOLD_FRAME_COUNTS) if rng.random() < hold_probability else 0
        press = Action("press", key, hold_frames)
        wait = Action("advance", frames=rng.choice(_WAIT_FRAME_COUNTS))
        step = rng.choices((press, wait, Action("background", frames=1)), (88, 9, 3))
        # These are skipped unless a change is pending, or an effect is playing.
        if rng.random() < 0.7:
            step += rng.choices((FINISH_TASK, FAIL_TASK), (5, 1))
        if rng.random() < 0.7:
            step.append(FINISH_EFFECT)
        if rng.random() < 0.6:
            step.append(NEXT_FRAME)
            if with_forks and rng.random() < 0.1:
                step.append(FORK)
        yield step
