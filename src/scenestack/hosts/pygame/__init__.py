"""Runs a stack on pygame-ce or classic pygame. Scenes get pygame's events and its screen."""

from scenestack.hosts._common import create_missing_engine_error

try:
    import pygame  # noqa: F401
except ModuleNotFoundError:
    raise create_missing_engine_error("pygame") from None

from scenestack.hosts.pygame._host import Host
from scenestack.hosts.pygame._inputs import PygameInputs
from scenestack.hosts.pygame._loop import run, run_async
from scenestack.hosts.pygame._widgets import use_widgets

__all__ = ["Host", "PygameInputs", "run", "run_async", "use_widgets"]
