"""Returns a running game to an earlier state: by checkpoint, and by replay where that fails."""

import gc
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from scenestack import snapshot
from scenestack._core import SceneActivation, StackNode
from scenestack.snapshot._checkpoints import Checkpoint, get_record
from scenestack.testing._actions import FORK, Action, ActionPath
from scenestack.testing._program import ExploredGame, Files, Program

_MAX_OBJECT_COUNT = 1_000_000
"""In all checkpoints together."""
_MIN_OBJECT_COUNT = 1_000
"""What a smaller checkpoint is counted as."""
_MAX_ACTIVATION_COUNT = 24
"""Each keeps alive what its `on_enter` made, such as images, whose size is not known."""
_MIN_CHECKPOINT_INTERVAL = 150
_OBJECTS_PER_FRAME = 40
"""Recording this many objects is assumed to cost as much as one frame."""
_COLLECTION_TIME_SHARE = 0.03


class _StoredCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    files: Files
    activations: tuple[SceneActivation, ...]
    object_count: int


class Navigator:
    """Plays one game with `seed`, and keeps checkpoints of it in bounded memory.

    Attributes:
        has_restored: Whether the game has been restored from a checkpoint since it started.
    """

    def __init__(self, program: Program, seed: int) -> None:
        self.program, self.seed = program, seed
        self.has_restored = False
        self._game: ExploredGame | None = None
        self._start_path = self._path = self._origin = ActionPath()
        """The empty path, the last committed one, and the one that was last returned to."""
        self._committed_count = 0
        """How many of the game's `applied_actions`, which begin at `_origin`, are in `_path`."""
        self._checkpoints: dict[ActionPath, _StoredCheckpoint] = {}
        """Least recently used first."""
        self._base: tuple[ActionPath, _StoredCheckpoint] | None = None
        """The last checkpoint on the current path."""
        self._uses_checkpoints = True
        self._next_collection_time = 0.0

    @property
    def game(self) -> ExploredGame:
        assert self._game is not None
        return self._game

    @property
    def root(self) -> StackNode:
        return self.game.root

    @property
    def is_running(self) -> bool:
        return self._game is not None and self._game.is_running

    def list_start_paths(self) -> list[ActionPath]:
        jumps = (Action("jump_to", index) for index in range(len(self.program.starts)))
        return [self._start_path, *(self._start_path.extend([jump]) for jump in jumps)]

    def list_actions(self) -> list[Action]:
        """Return the actions that lead from the start to the current state."""
        return [*self._origin.list_actions(), *self.game.applied_actions]

    def apply(self, action: Action) -> bool:
        return self.game.apply(action)

    def apply_all(self, actions: Iterable[Action]) -> None:
        for action in actions:
            self.apply(action)

    def close_fork(self) -> None:
        self.game.close_fork()

    def commit_path(self) -> ActionPath:
        """Return the path to the current state. It has no forks, which change nothing."""
        applied_actions = self.game.applied_actions
        if actions := [x for x in applied_actions[self._committed_count :] if x != FORK]:
            self._path = self._path.extend(actions)
        self._committed_count = len(applied_actions)
        return self._path

    def offer_checkpoint(self) -> None:
        """Take a checkpoint at the committed path, unless a replay to it would be cheaper."""
        if not (self._uses_checkpoints and self.is_running):
            return
        activations = tuple(self.root.entries.activations)
        if self._base is not None:
            path, base = self._base
            interval = max(_MIN_CHECKPOINT_INTERVAL, base.object_count / _OBJECTS_PER_FRAME)
            if base.activations == activations and self._path.cost - path.cost < interval:
                return
        try:
            checkpoint = snapshot.create_checkpoint(self.game.stack)
        except snapshot.SnapshotError:
            return
        object_count = sum(map(len, get_record(checkpoint).instances.values()))
        stored = self._checkpoints[self._path] = _StoredCheckpoint(
            checkpoint, self.game.get_files(), activations, max(object_count, _MIN_OBJECT_COUNT)
        )
        self._base = self._path, stored
        self._evict_checkpoints()

    def return_to(self, path: ActionPath) -> None:
        """Restore the last checkpoint on `path`, or start again, and replay the rest of `path`."""
        self.program.check_deadline()
        self._collect_garbage()
        initial_cost = self.program.cost
        prefixes = list(path.iter_prefixes())
        index = next((i for i, x in enumerate(prefixes) if self._restore_checkpoint(x)), None)
        if index is None:
            self.close()
            self._game, index = self.program.start_game(self.seed), len(prefixes) - 1
        self._origin = self._path = prefixes[index]
        self.game.applied_actions.clear()
        self.offer_checkpoint()
        for prefix in reversed(prefixes[:index]):
            self.apply_all(prefix.last_actions)
            self._path = prefix
        self._committed_count = len(self.game.applied_actions)
        self.offer_checkpoint()
        # The walks must not depend on the checkpoints, which vary with the imported modules.
        self.program.cost = initial_cost

    def disable_checkpoints(self) -> None:
        self._uses_checkpoints = False
        self.close()

    def close(self) -> None:
        """End the game. Its checkpoints cannot be restored into another."""
        game, self._game, self._base, self.has_restored = self._game, None, None, False
        self._checkpoints.clear()
        if game is not None:
            game.discard()

    def _restore_checkpoint(self, path: ActionPath) -> bool:
        """Return whether `path` has a checkpoint that could be restored."""
        if (stored := self._checkpoints.pop(path, None)) is None:
            return False
        game = self.game
        game.close_fork()
        try:
            game.set_files(stored.files)
            game.cancel_changes()
            results = [snapshot.restore_checkpoint(game.stack, stored.checkpoint)]
            results[0].then(results.append)
            game.stack.settle()
        except Exception, SystemExit:  # the game is now in no state that a player could reach
            self.close()
            return False
        if not (results[-1].ok and game.is_running):
            return False
        game.set_files(stored.files)
        self._checkpoints[path], self._base, self.has_restored = stored, (path, stored), True
        return True

    def _evict_checkpoints(self) -> None:
        """Delete the least recently used checkpoints until the others are within the limits."""
        checkpoints = self._checkpoints
        paths = [path for path in checkpoints if path is not self._start_path]
        groups = Counter(checkpoints[path].activations for path in paths)
        if len(groups) > _MAX_ACTIVATION_COUNT:
            # A group saves more replay the larger it is, and the fewer others have its scenes.
            scene_ids = {group: tuple(activation.id for activation in group) for group in groups}
            scene_counts = Counter(scene_ids.values())
            del groups[checkpoints[self._path].activations]
            evicted = min(groups, key=lambda x: groups[x] / scene_counts[scene_ids[x]] ** 2)
            for path in paths:
                if checkpoints[path].activations == evicted:
                    del checkpoints[path]
        object_count = sum(stored.object_count for stored in checkpoints.values())
        for path in paths[:-1]:
            if object_count <= _MAX_OBJECT_COUNT:
                break
            if path in checkpoints:
                object_count -= checkpoints.pop(path).object_count

    def _collect_garbage(self) -> None:
        """Free the cycles of exited scenes. The collector counts objects, and not their images."""
        if (start_time := time.perf_counter()) >= self._next_collection_time:
            gc.collect()
            duration = time.perf_counter() - start_time
            self._next_collection_time = start_time + duration / _COLLECTION_TIME_SHARE
