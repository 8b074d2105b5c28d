"""The context that all scenes share: the player's progress and the paths of the save files."""

import asyncio
import logging
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from scenestack import Scene, snapshot

LEVELS = ("The Meadow", "The Marsh", "The Ridge")
AUTOSAVE = "Autosave"


@dataclass
class Progress:
    best: dict[int, float] = field(default_factory=dict)
    """The best time in seconds for each completed level, by level number."""
    brisk: bool = False
    """Whether the bats move at full speed."""
    show_time: bool = True

    def is_unlocked(self, level: int) -> bool:
        return level == 1 or level - 1 in self.best


class App:
    def __init__(self, directory: Path) -> None:
        self.saves = snapshot.Slots(folder=directory / "slots")
        self.progress_file = directory / "progress.json"
        self.legacy_save_file = directory / "run.json"
        """The snapshot of an unfinished level, as written by versions without save slots."""
        self.startup_error = ""
        """The message of an error that occurred before the window opened. `Title` shows it."""
        self.progress = self._read_progress()

    async def save_progress(self) -> None:
        data = msgspec.json.encode(self.progress)
        await asyncio.to_thread(snapshot.write_file, self.progress_file, data)

    def _read_progress(self) -> Progress:
        if not snapshot.exists(self.progress_file):
            return Progress()
        data = snapshot.read_file(self.progress_file)
        try:
            return msgspec.json.decode(data.decode("utf-8-sig"), type=Progress)
        except (ValueError, msgspec.DecodeError) as error:
            snapshot.write_file(backup_file := self.progress_file.with_suffix(".damaged"), data)
            logging.warning("%s cannot be read: %s", backup_file, error)
            self.startup_error = (
                f"Your progress could not be read. It is kept as {backup_file.name}."
            )
            return Progress()


class Screen(Scene[App]):
    """The base class of the game's scenes, and the `family` of its stack."""
