"""Shrinks a failing walk. Each candidate is played from the start, as the printed test will be."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise
from random import Random
from typing import Any

from scenestack.testing._actions import (
    FINISH_EFFECT,
    FORK,
    NEXT_FRAME,
    QUIT,
    Action,
    generate_random_steps,
)
from scenestack.testing._program import FailingWalk, Program

_SHORT_LENGTH = 10
"""A walk of this many actions needs no alternative."""
_MAX_THOROUGH_LENGTH = 25
"""The candidates that grow quadratically in number are tried only up to this length."""
_MAX_ALTERNATIVES_COST = 50_000
_MAX_COST = 400_000
"""Limits on the sum of `Action.cost`. A time limit would not be reproducible."""


class Shrinker:
    """Looks for shorter walks that raise the same type of exception as `walk`.

    Attributes:
        shortest: The best result so far, which stays valid if `shrink` is interrupted.
    """

    def __init__(self, program: Program, walk: FailingWalk) -> None:
        self.shortest = self._current = walk
        self._program = program
        self._keys = list(program.events)
        self._cost_limit = 0

    def shrink(self, rng: Random) -> None:
        self._cost_limit = self._program.total_cost + _MAX_COST
        self._shrink_walk(self.shortest)
        # Shrinking can end in a local minimum, so short random walks look for another route.
        self._cost_limit = self._program.total_cost + _MAX_ALTERNATIVES_COST
        while self._program.total_cost < self._cost_limit:
            length = len(self.shortest.actions)
            if not _SHORT_LENGTH < length <= _MAX_THOROUGH_LENGTH:
                break
            steps = islice(generate_random_steps(rng, self._keys), 2 * length)
            if walk := self._play([*chain.from_iterable(steps), QUIT]):
                self._shrink_walk(walk)

    def _shrink_walk(self, walk: FailingWalk) -> None:
        self._current = walk
        self._try_actions(_remove_earlier_forks(walk.actions))
        self._try_actions(
            [action for action in self._current.actions if action.method != "advance"]
        )
        self._try_actions(_merge_waits(self._current.actions))
        size = len(self._current.actions) // 2
        while size:
            index = 0
            while index < len(actions := self._current.actions):
                if not self._try_actions(actions[:index] + actions[index + size :]):
                    index += size
            size //= 2
        while self._program.total_cost < self._cost_limit and any(
            map(self._try_actions, _generate_candidates(self._current.actions, self._keys))
        ):
            pass

    def _try_actions(self, actions: list[Action]) -> bool:
        """Return whether `actions` fail, and if so continue from them."""
        if self._program.total_cost >= self._cost_limit or (walk := self._play(actions)) is None:
            return False
        self._current = walk
        if len(walk.actions) <= len(self.shortest.actions):
            self.shortest = walk
        return True

    def _play(self, actions: list[Action]) -> FailingWalk | None:
        walk = self._program.play(self.shortest.seed, actions)
        return walk if walk and type(walk.error) is type(self.shortest.error) else None


def _remove_earlier_forks(actions: list[Action]) -> list[Action]:
    last_index = max((index for index, x in enumerate(actions) if x == FORK), default=0)
    return [x for index, x in enumerate(actions) if x != FORK or index == last_index]


def _merge_waits(actions: list[Action]) -> list[Action]:
    merged: list[Action] = []
    for action in actions:
        if merged and action.method == merged[-1].method == "advance":
            merged[-1] = action._replace(frames=merged[-1].frames + action.frames)
        else:
            merged.append(action)
    return merged


def _generate_candidates(actions: list[Action], keys: list[Any]) -> Iterator[list[Action]]:
    """Yield variants of `actions` that are shorter, or have fewer frames."""
    length = len(actions)
    for size in range(min(length - 1, 40 if length <= 40 else 3), 0, -1):
        yield from (actions[:index] + actions[index + size :] for index in range(length - size + 1))
    for index, action in enumerate(actions):
        for frames in (0, 1, action.frames // 2):
            if frames < action.frames:
                yield [*actions[:index], action._replace(frames=frames), *actions[index + 1 :]]
    for index, (action, wait) in enumerate(pairwise(actions)):  # a longer press replaces a wait
        if action.method == "press" and (wait.frames or wait == FINISH_EFFECT):
            longer_press = action._replace(frames=action.frames + (wait.frames or 60))
            yield [*actions[:index], longer_press, *actions[index + 2 :]]
    if length > _MAX_THOROUGH_LENGTH:
        return
    for index in range(length - 1):  # the state may be corrupt before the action that raises
        yield from ([*actions[:index], last_action] for last_action in (NEXT_FRAME, QUIT))
    # Two actions that are apart may cancel each other, or one press may replace several actions.
    for first in range(length):
        for second in range(first + 2, length):
            yield actions[:first] + actions[first + 1 : second] + actions[second + 1 :]
            for key in keys if second - first <= 4 else ():
                yield [*actions[:first], Action("press", key), *actions[second:]]
