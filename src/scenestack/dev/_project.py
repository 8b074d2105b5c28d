"""`Project`: the game's files, watched and reloaded together."""

import os
from collections.abc import Collection
from time import perf_counter, sleep

from scenestack.dev._assets import AssetTracker
from scenestack.dev._program import Program
from scenestack.dev._reloader import Reloader, ReloadResult
from scenestack.dev._watcher import SETTLE_SECONDS


class Project:
    """Create it before the game is imported."""

    def __init__(self) -> None:
        self.program = Program()
        self._assets = AssetTracker(self.program)
        self._reloader = Reloader(self.program)
        self._patched_images: dict[str, list[object]] = {}
        """By path, since the last reload that succeeded."""

    def close(self) -> None:
        self._assets.close()
        self.program.close()

    def poll_changes(self) -> set[str]:
        """Return the paths of the files that have been saved since the last call."""
        watcher = self.program.watcher
        was_settling, paths = bool(watcher.unsettled_paths), watcher.poll_changes()
        if watcher.unsettled_paths and not was_settling:
            # Compiling fills the time in which the files must stay unchanged.
            settled_time = perf_counter() + SETTLE_SECONDS
            self._reloader.compile_files(watcher.unsettled_paths)
            sleep(max(0, settled_time - perf_counter()))
            paths = watcher.poll_changes()
        return paths | self._assets.poll_changes()

    def reload_files(self, paths: Collection[str]) -> ReloadResult:
        """Apply the files at `paths`, or raise what their code or their decoder raised."""
        self._patched_images |= self._assets.patch_images(paths)
        result = self._reloader.reload_files(paths, self._patched_images)
        patched_images, self._patched_images = self._patched_images, {}
        for path in sorted(set(result.paths) - self.program.paths):
            if not patched_images.get(path) and not self.program.is_read_by_import(path):
                name = os.path.basename(path)
                result.unapplied_edits.append(f"{name} applies when the game next loads it.")
        return result._replace(has_patched_images=any(patched_images.values()))
