"""The game under exploration: starts it, and applies actions to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from scenestack._core import SceneStack, StackNode, cancel_change, get_class_id
from scenestack._route_coverage import TakenRoutes
from scenestack.testing._actions import FAIL_TASK, FINISH_EFFECT, FINISH_TASK, Action
from scenestack.testing._game import Game, Start
from scenestack.testing._globals import GameGlobals

_MAX_RESULT_COUNT = 100
_START_COST = 50
"""In frames."""
_FORK_START_COST = 150
_FORK_ACTION_COST = 25
"""The cost of swapping the globals and of comparing the states, in frames."""

type Files = list[dict[Path, bytes | None]]
"""The contents of each in-memory disk."""


class FailingWalk(NamedTuple):
    seed: int
    actions: list[Action]
    error: Exception


class ActionFailed(Exception):
    """Wraps an `error` that the game raised, to tell it from an error of `explore` itself."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class Program:
    """The arguments of `explore` that define the game, and what its runs have covered.

    Args:
        make_stack: Returns a new stack.
        events: The events, by key.
        starts: Other first scenes or snapshots.
        game_options: The keywords for `Game`.
        check_deadline: Called before each start and action, and after each frame. It may raise.
    """

    def __init__(
        self,
        make_stack: Callable[[], SceneStack[Any]],
        events: Mapping[Any, Any],
        starts: Sequence[Start],
        game_options: dict[str, Any],
        check_deadline: Callable[[], None],
    ) -> None:
        self.make_stack, self.events, self.starts = make_stack, events, starts
        self.game_options = game_options
        self.check_deadline = check_deadline
        self.game_globals = GameGlobals(make_stack)
        self.taken = TakenRoutes()
        self.family_ids: set[str] = set()
        """The scenes that the stack knew at its first start."""
        self.action_count = 0
        self.cost = 0
        """The sum of `Action.cost` over the actions applied, except to return to a state."""
        self.fork_cost = 0
        """The cost of repeating them in forks."""

    @property
    def total_cost(self) -> int:
        return self.cost + self.fork_cost

    def start_game(self, seed: int) -> ExploredGame:
        """Reset the game's globals, and start it.

        Raises:
            ValueError: `make_stack` returned an empty stack.
        """
        self.check_deadline()
        self.game_globals.reset()
        self.cost += _START_COST
        game = ExploredGame(self, seed)
        if not game.driver.running:
            game.close()
            raise ValueError("explore(): the stack is empty; have make_stack push the first scene")
        self.taken.watch(game.stack)
        if not self.family_ids:
            loading = game.root.loading_scene
            self.family_ids = {
                get_class_id(cls)
                for cls in game.root.registry.get_classes()
                if not cls.__subclasses__() and cls not in (loading, type(loading))
            }
        return game

    def play(self, seed: int, actions: Iterable[Action]) -> FailingWalk | None:
        """Apply `actions` to a new game. If it fails, return the actions that were applied."""
        game = self.start_game(seed)
        try:
            for action in actions:
                if not game.is_running:
                    break
                game.apply(action)
        except ActionFailed as failure:
            return FailingWalk(seed, game.applied_actions, failure.error)
        finally:
            game.discard()
        return None


class ExploredGame(Game):
    """A `Game` that is played by `Action`."""

    def __init__(self, program: Program, seed: int) -> None:
        self._program = program
        self._has_exited = False
        self.applied_actions: list[Action] = []
        super().__init__(program.make_stack, seed=seed, **program.game_options)

    @property
    def root(self) -> StackNode:
        return self._root

    @property
    def is_running(self) -> bool:
        return self.driver.running and not self._has_exited

    def apply(self, action: Action) -> bool:
        """Apply `action` unless it would do nothing, and return whether it did something.

        Raises:
            ActionFailed: The game raised an exception.
        """
        if not self._is_applicable(action):
            return False
        program = self._program
        program.check_deadline()
        program.action_count += 1
        program.cost += action.cost
        program.fork_cost += 0 if self._fork is None else action.cost + _FORK_ACTION_COST
        self.applied_actions.append(action)
        del self.results[:-_MAX_RESULT_COUNT]
        try:
            match action.method:
                case "press":
                    self.press(program.events[action.key], action.frames)
                case "jump_to":
                    self.jump_to(program.starts[action.key])
                case "advance" | "background":
                    getattr(self, action.method)(action.frames)
                case "fork":
                    program.fork_cost += _FORK_START_COST
                    return self.fork()
                case _:
                    getattr(self, action.method)()
        except SystemExit:  # a game's own way to quit
            self._has_exited = True
        except Exception as error:
            raise ActionFailed(error) from None
        return True

    def close_fork(self) -> None:
        self._close_fork()

    def cancel_changes(self) -> None:
        """Abandon the pending asynchronous changes, during which a restore is refused."""
        for node in list(self._root.tree.get_changes().values()):
            cancel_change(node)
        self.stack.settle()

    def get_files(self) -> Files:
        return [dict(disk.files) for disk in self._disks]

    def set_files(self, files: Files) -> None:
        """Give the in-memory disks the contents `files`, and make this game's disks current."""
        self._activate_mounts()
        self._has_exited = False
        for disk, contents in zip(self._disks, files, strict=True):
            disk.files = dict(contents)

    def discard(self) -> None:
        """Close the game, and ignore what its scenes raise."""
        with suppress(Exception, SystemExit):
            self.close()

    def _is_applicable(self, action: Action) -> bool:
        if not self.is_running:
            return False
        if action in (FINISH_TASK, FAIL_TASK):
            return not all(change.is_released for change in self._root.tree.get_changes())
        return action != FINISH_EFFECT or self.driver.in_effect

    def _create_globals(self) -> GameGlobals:
        return self._program.game_globals

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._program.check_deadline()
