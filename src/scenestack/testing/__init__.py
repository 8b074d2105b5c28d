"""Headless testing of scenes: a game on a virtual clock, and a search for failures."""

from scenestack.testing._explore import explore
from scenestack.testing._fork import ContinueDiffers
from scenestack.testing._game import Game
from scenestack.testing._report import Failure, Report

__all__ = ["ContinueDiffers", "Failure", "Game", "Report", "explore"]
