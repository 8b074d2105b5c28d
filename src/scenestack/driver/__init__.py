"""The engine-independent part of a host: timing, input routing, effects, focus and shutdown."""

from scenestack.driver._driver import Driver, Options
from scenestack.driver._inputs import Inputs, Role
from scenestack.driver._renderer import Painter

__all__ = ["Driver", "Inputs", "Options", "Painter", "Role"]
