"""The rows for pygame in the table of types. Imported only after a pygame object has been found."""

from itertools import islice
from typing import Any

import pygame

from scenestack._state.adapters import Adapter, Edge, Phase, ValueAdapter, are_identical
from scenestack._state.type_table import (
    CONSTANT,
    Category,
    TypeInfo,
    create_row,
    get_qualified_name,
)

GROUPS_ATTRIBUTE = "_Sprite__g"
_MAX_RECORDED_GROUPS = 16


class _SurfaceAdapter(Adapter):
    """Restores the alpha and the colour key, but not the pixels."""

    def read(self, instances: list[Any]) -> list[Any]:
        try:
            alphas = map(pygame.Surface.get_alpha, instances)
            return list(zip(alphas, map(pygame.Surface.get_colorkey, instances), strict=True))
        except pygame.error:  # the surface of a display that has been closed
            if len(instances) == 1:
                return [None]
            return [self.read([surface])[0] for surface in instances]

    def write(self, instances: list[Any], states: list[Any]) -> None:
        if (current_states := self.read(instances)) == states:
            return
        for surface, current, state in zip(instances, current_states, states, strict=True):
            if current and state:
                if current[0] != state[0]:
                    pygame.Surface.set_alpha(surface, state[0])
                if current[1] != state[1]:
                    pygame.Surface.set_colorkey(surface, state[1])


class _SpriteAdapter(Adapter):
    """Restores a sprite's references to its groups, which the traversal does not follow.

    A sprite refers to every group that it was added to, so a game that builds a temporary group in
    each frame accumulates thousands. Only the oldest are recorded here; `_GroupAdapter` adds each
    group that the game itself refers to.
    """

    phase = Phase.ENGINE

    def read(self, instances: list[Any]) -> list[Any]:
        return [
            tuple(islice(getattr(sprite, GROUPS_ATTRIBUTE, ()), _MAX_RECORDED_GROUPS))
            for sprite in instances
        ]

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for sprite, groups in zip(instances, states, strict=True):
            current_groups = getattr(sprite, GROUPS_ATTRIBUTE, ())
            if not are_identical(current_groups, groups):
                self._set_groups(sprite, current_groups, groups)

    def _set_groups(self, sprite: Any, current_groups: Any, groups: tuple[Any, ...]) -> None:
        # A recorded group already has the right members. These calls change only the others.
        if len(groups) < _MAX_RECORDED_GROUPS:
            for group in islice(current_groups, _MAX_RECORDED_GROUPS):
                if group not in groups and group.has_internal(sprite):
                    group.remove_internal(sprite)
        current_groups.clear()
        for group in groups:
            if not group.has_internal(sprite):
                group.add_internal(sprite)
            pygame.sprite.Sprite.add_internal(sprite, group)

    def get_edges(self, states: list[Any], index: int) -> list[Edge]:
        return []


class _GroupAdapter(Adapter):
    """Makes each member refer to the group. The members themselves are in its attributes."""

    def finish(self, instances: list[Any], states: list[Any]) -> None:
        for group in instances:
            for sprite in getattr(group, "spritedict", ()):
                if group not in getattr(sprite, GROUPS_ATTRIBUTE, (group,)):
                    pygame.sprite.Sprite.add_internal(sprite, group)

    def get_edges(self, states: list[Any], index: int) -> list[Edge]:
        return []


def _create_value_row(cls: Any) -> TypeInfo:
    adapter = ValueAdapter(tuple, cls.update)
    return TypeInfo(Category.ENGINE_VALUE, is_mutable=True, adapter=adapter)


VALUE_CLASSES = [
    cls
    for name in ("Vector2", "Vector3", "Rect", "FRect", "Color")
    if (cls := getattr(pygame, name, None))  # classic pygame has no `FRect`
]

ROWS = {
    **{get_qualified_name(cls): _create_value_row(cls) for cls in VALUE_CLASSES},
    get_qualified_name(pygame.Surface): create_row(_SurfaceAdapter()),
    "pygame.sprite.Sprite": create_row(
        _SpriteAdapter(), has_attributes=True, leaf_attributes=[GROUPS_ATTRIBUTE]
    ),
    "pygame.sprite.AbstractGroup": create_row(_GroupAdapter(), has_attributes=True),
    **dict.fromkeys(
        [
            "pygame.event.Event",
            "pygame.font.Font",
            "pygame.freetype.Font",
            "pygame.joystick.Joystick",
            "pygame.mask.Mask",
            "pygame.mixer.Channel",
            "pygame.mixer.Sound",
            "pygame.time.Clock",
            "pygame.window.Window",
        ],
        CONSTANT,
    ),
}
