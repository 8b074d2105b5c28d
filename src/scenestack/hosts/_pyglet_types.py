"""The rows for pyglet in the table of types. It imports nothing of pyglet that needs a display.

pyglet has no public way to undo `delete`, so the adapters use the private attributes listed here.
"""

from collections.abc import Iterable
from heapq import heappush
from operator import attrgetter
from typing import Any

from scenestack._state.adapters import Adapter, Edge, Phase, exhaust
from scenestack._state.packages import get_package_name
from scenestack._state.type_table import CONSTANT, create_row

_SPRITE_BINDINGS = ("_batch", "_group", "_program")
"""A change to one of these needs a new vertex list."""
_SPRITE_FIELDS = (
    *_SPRITE_BINDINGS, "_texture", "_user_group", "_blend_src", "_blend_dest", "_subpixel",
    "_x", "_y", "_z", "_rotation", "_scale", "_scale_x", "_scale_y", "_rgba", "_visible",
    "_animation", "_frame_index", "_paused",
)  # fmt: skip
_LABEL_FIELDS = (
    "_batch", "_own_batch", "_user_group", "_program", "_x", "_y", "_z", "_rotation", "_width",
    "_height", "_anchor_x", "_anchor_y", "_content_valign", "_multiline", "_wrap_lines", "_dpi",
    "_visible", "_document",
)  # fmt: skip
_LABEL_LAYOUT_ATTRIBUTES = (
    "_vertex_lists", "_boxes", "_lines", "_ascent", "_descent", "_line_count", "_anchor_left",
    "_anchor_bottom", "_content_width", "_content_height", "_update_enabled", "group_cache",
    "background_decoration_group", "foreground_decoration_group",
)  # fmt: skip


class _BatchAdapter(Adapter):
    """A batch draws its members until they are deleted, so newer ones must be found."""

    phase = None
    tracks_new_instances = True

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return []


class _DrawableAdapter(Adapter):
    """Each state is a tuple of the values of `field_names`, then any further state."""

    phase = Phase.ENGINE
    field_names: tuple[str, ...]

    def _set_state(self, drawable: Any, current: tuple[Any, ...], state: tuple[Any, ...]) -> None:
        raise NotImplementedError

    def _set_fields(self, drawable: Any, state: tuple[Any, ...]) -> None:
        exhaust(map(drawable.__setattr__, self.field_names, state))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for drawable, current, state in zip(instances, self.read(instances), states, strict=True):
            if current != state:
                self._set_state(drawable, current, state)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        names = (*(f".{name}" for name in self.field_names), ".text", ".styles", ".is_deleted")
        return zip(names, states[index], strict=False)


class _SpriteAdapter(_DrawableAdapter):
    field_names = _SPRITE_FIELDS

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(attrgetter(*_SPRITE_FIELDS), instances))

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return (batch for batch, *_ in states)

    def _set_state(self, drawable: Any, current: tuple[Any, ...], state: tuple[Any, ...]) -> None:
        from pyglet import clock

        sprite, binding_count = drawable, len(_SPRITE_BINDINGS)
        if sprite._animation:
            clock.unschedule(sprite._animate)
        # A vertex list is kept where possible, since its position decides the order of drawing.
        if sprite._vertex_list is not None and current[:binding_count] != state[:binding_count]:
            sprite._vertex_list.delete()
            sprite._vertex_list = None
        self._set_fields(sprite, state)
        if sprite._texture is None:  # it had been deleted
            return
        if sprite._vertex_list is None:
            sprite._create_vertex_list()
        else:
            sprite._vertex_list.tex_coords[:] = sprite._texture.tex_coords
            sprite._vertex_list.colors[:] = sprite._rgba * 4
            sprite._vertex_list.translate[:] = (sprite._x, sprite._y, sprite._z) * 4
            sprite._vertex_list.rotation[:] = (sprite._rotation,) * 4
            scale = sprite._scale * sprite._scale_x, sprite._scale * sprite._scale_y
            sprite._vertex_list.scale[:] = scale * 4
            sprite._update_position()
        if sprite._animation and not sprite._paused:
            sprite._next_dt = sprite._animation.frames[sprite._frame_index].duration
            if sprite._next_dt:
                clock.schedule_once(sprite._animate, sprite._next_dt)

    def discard(self, instances: Iterable[Any]) -> None:
        from pyglet.sprite import Sprite

        for sprite in instances:
            if sprite._vertex_list is not None:
                Sprite.delete(sprite)


class _LabelAdapter(_DrawableAdapter):
    field_names = _LABEL_FIELDS

    def read(self, instances: list[Any]) -> list[Any]:
        get_fields = attrgetter(*_LABEL_FIELDS)
        return [
            (
                *get_fields(label),
                label.document.text,
                tuple(label.document.styles.items()),
                bool(label.document.text) and not label._boxes,
            )
            for label in instances
        ]

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return (batch for batch, is_own_batch, *_ in states if not is_own_batch)

    def _set_state(self, drawable: Any, current: tuple[Any, ...], state: tuple[Any, ...]) -> None:
        label, (text, styles, is_deleted) = drawable, state[len(_LABEL_FIELDS) :]
        label.begin_update()
        self._set_fields(label, state)
        label.document.text = text
        label.document.styles = dict(styles)
        label._initialize_groups()
        label.end_update()
        if is_deleted:
            self.discard([label])

    def discard(self, instances: Iterable[Any]) -> None:
        from pyglet.text import Label

        exhaust(map(Label.delete, instances))


class _ClockAdapter(Adapter):
    """Restores the game's scheduled functions, each with the delay that it had left.

    Each state lists `(function, args, kwargs, timing)`. The timing is `None` for a function that
    runs on every tick, or else its interval and its last and next times, relative to the present.
    """

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(self._read_schedule, instances))

    def _read_schedule(self, clock: Any) -> list[tuple[Any, ...]]:
        now = clock.time()
        schedule: list[tuple[Any, ...]] = [
            (item.func, item.args, item.kwargs, None)
            for item in filter(_is_game_item, clock._schedule_items)
        ]
        for item in filter(_is_game_item, clock._schedule_interval_items):
            timing = item.interval, item.last_ts - now, item.next_ts - now
            schedule.append((item.func, item.args, item.kwargs, timing))
        return schedule

    def write(self, instances: list[Any], states: list[Any]) -> None:
        from pyglet.clock import _ScheduledIntervalItem

        for clock, schedule in zip(instances, states, strict=True):
            for function, *_ in self._read_schedule(clock):
                clock.unschedule(function)
            items, now = clock._schedule_interval_items, clock.time()
            # `unschedule` leaves a placeholder until its time comes, and restores may be frequent.
            items[:] = sorted(item for item in items if not _is_placeholder(item))
            for function, args, kwargs, timing in schedule:
                if timing is None:
                    clock.schedule(function, *args, **kwargs)
                else:
                    interval, last_time, next_time = timing
                    times = now + last_time, now + next_time
                    heappush(
                        items, _ScheduledIntervalItem(function, interval, *times, args, kwargs)
                    )

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return (part for schedule in states for call in schedule for part in call[:3])

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return [(".<scheduled>", part) for part in self.get_parts([states[index]])]


def _get_module_name(item: Any) -> str:
    return str(getattr(getattr(item.func, "func", item.func), "__module__", ""))


def _is_game_item(item: Any) -> bool:
    return get_package_name(_get_module_name(item)) not in ("pyglet", "arcade", "scenestack")


def _is_placeholder(item: Any) -> bool:
    return _get_module_name(item) == "pyglet.clock"


ROWS = {
    "pyglet.clock.Clock": create_row(_ClockAdapter()),
    "pyglet.sprite.Sprite": create_row(
        _SpriteAdapter(),
        has_attributes=True,
        ignored_attributes=[*_SPRITE_FIELDS, "_vertex_list", "_next_dt"],
    ),
    "pyglet.text.Label": create_row(
        _LabelAdapter(),
        has_attributes=True,
        ignored_attributes=[*_LABEL_FIELDS, *_LABEL_LAYOUT_ATTRIBUTES],
    ),
    "pyglet.graphics.Batch": create_row(_BatchAdapter()),
    **dict.fromkeys(
        [
            "pyglet.graphics.Group",
            "pyglet.graphics.shader.ShaderProgram",
            "pyglet.image.AbstractImage",
            "pyglet.image.animation.Animation",
            "pyglet.media.codecs.base.Source",
            "pyglet.window.BaseWindow",
        ],
        CONSTANT,
    ),
}
