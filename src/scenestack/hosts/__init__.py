"""Hosts run a stack on an engine: `scenestack.hosts.pygame` and `scenestack.hosts.pyglet`."""

from scenestack.hosts._common import NoDisplay

__all__ = ["NoDisplay"]
