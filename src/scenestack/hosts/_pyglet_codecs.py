"""The codecs for pyglet. It imports nothing of pyglet: an instance's own module has been imported.

Sprites and labels are built again from the private attributes that `_pyglet_types` lists.
"""

import sys
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from scenestack._state.adapters import Edge, Phase
from scenestack._state.codec import (
    Codec,
    Parts,
    UnsaveableError,
    ValueCodec,
    check_packed_size,
    pack_bytes,
    unpack_bytes,
)

_MAX_FONT_SIZE = 2_000
_MAX_DPI = 1_000


class _DrawableCodec(Codec):
    """The parts are the position in its batch's drawing order, then the values of `field_names`."""

    phase = Phase.ENGINE
    copies_parts = True
    field_names: tuple[str, ...]

    def fill_all(self, pairs: list[tuple[Any, Parts]]) -> None:
        pairs.sort(key=lambda pair: pair[1][0])
        for instance, _ in reversed(pairs):
            self._delete(instance)
        super().fill_all(pairs)

    def _delete(self, instance: Any) -> None:
        """Free what an earlier `fill` allocated."""
        raise NotImplementedError

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return zip((f".{x.lstrip('_')}" for x in self.field_names), parts[1:], strict=False)


class _SpriteCodec(_DrawableCodec):
    field_names = (
        "_texture", "_animation", "_x", "_y", "_z", "_blend_src", "_blend_dest", "_batch",
        "_user_group", "_subpixel", "_program", "_rotation", "_scale", "_scale_x", "_scale_y",
        "_rgba", "_visible", "_frame_index", "_paused",
    )  # fmt: skip
    omitted_attributes = frozenset({"_event_stack"})

    def encode(self, instance: Any) -> Parts:
        if getattr(instance, "_event_stack", ()):
            raise UnsaveableError("has pyglet event handlers; override on_animation_end instead")
        values = [*attrgetter(*self.field_names)(instance)]
        if instance._program is sys.modules["pyglet.sprite"].get_default_shader():
            values[self.field_names.index("_program")] = None
        return [0 if instance._vertex_list is None else instance._vertex_list.start, *values]

    def fill(self, instance: Any, parts: Parts) -> None:
        base = sys.modules["pyglet.sprite"].Sprite
        _, texture, animation, *arguments = parts[:12]
        vars(instance).update(zip(self.field_names[11:], parts[12:], strict=True))
        if texture is None:  # it had been deleted
            vars(instance).update(zip(self.field_names, parts[1:12], strict=False))
            return
        vars(instance)["_animation"] = None
        base.__init__(instance, texture, *arguments)
        instance._animation = animation
        if animation is not None and not instance._paused:
            instance._next_dt = animation.frames[instance._frame_index].duration
            if instance._next_dt:
                sys.modules["pyglet.clock"].schedule_once(instance._animate, instance._next_dt)

    def _delete(self, instance: Any) -> None:
        if vars(instance).get("_vertex_list") is not None:
            sys.modules["pyglet.sprite"].Sprite.delete(instance)


class _LabelCodec(_DrawableCodec):
    """After `field_names` come the batch, whether it was deleted, and each style and its value."""

    field_names = (
        "text", "_x", "_y", "_z", "_width", "_height", "_anchor_x", "_anchor_y", "_rotation",
        "_multiline", "_dpi", "_user_group", "_content_valign", "_visible",
    )  # fmt: skip
    omitted_attributes = frozenset({"_event_stack"})

    def create(self, cls: Any, parts: Parts) -> Any:
        instance = object.__new__(cls)
        vars(instance).update(_boxes=[], _vertex_lists=[])  # for `__del__`, if the load fails
        return instance

    def encode(self, instance: Any) -> Parts:
        starts = [vertex_list.start for vertex_list in instance._vertex_lists]
        return [
            min(starts, default=0),
            *attrgetter(*self.field_names)(instance),
            None if instance._own_batch else instance._batch,
            bool(instance.text) and instance._visible and not instance._boxes,
            *(x for pair in instance.document.styles.items() for x in pair),
        ]

    def fill(self, instance: Any, parts: Parts) -> None:
        base = sys.modules["pyglet.text"].Label
        _, *arguments, group, vertical_alignment, is_visible, batch, is_deleted = parts[:17]
        styles = dict(zip(map(str.__str__, parts[17::2]), parts[18::2], strict=True))
        if (styles.get("font_size") or 0) > _MAX_FONT_SIZE or (arguments[-1] or 0) > _MAX_DPI:
            raise ValueError(f"the font size is over {_MAX_FONT_SIZE}, or dpi over {_MAX_DPI}")
        vars(instance).pop("_own_batch", None)
        base.__init__(instance, *arguments, batch=batch, group=group)
        instance.begin_update()
        instance.document.styles.update(styles)
        instance._content_valign = vertical_alignment
        instance.end_update()
        if not is_visible:
            base.visible.fset(instance, False)
        if is_deleted:
            base.delete(instance)

    def _delete(self, instance: Any) -> None:
        sys.modules["pyglet.text"].Label.delete(instance)


class _ImageCodec(Codec):
    """The parts are the size, the anchor, a texture's filters, and the packed RGBA pixels."""

    creation_part_count = None
    is_mutable = supports_subclasses = False
    is_asset = copies_parts = True

    def __init__(self, type_name: str) -> None:
        self.type_name = type_name

    def encode(self, instance: Any) -> Parts:
        pixels = instance.get_image_data().get_bytes("RGBA", instance.width * 4)
        texture = getattr(instance, "owner", instance)
        has_filters = hasattr(texture, "min_filter")
        return [
            (instance.width, instance.height),
            (instance.anchor_x, instance.anchor_y),
            (texture.min_filter, texture.mag_filter) if has_filters else None,
            _get_corner_order(instance) if has_filters else None,
            pack_bytes(bytes(pixels)),
        ]

    def create(self, cls: Any, parts: Parts) -> Any:
        size, anchor, filters, corner_order, pixels = parts
        width, height = map(int.__index__, size)
        check_packed_size(pixels, abs(width) * height * 4 if width >= 0 else -1)
        module = sys.modules["pyglet.image"]
        image = module.ImageData(width, height, "RGBA", unpack_bytes(pixels))
        if filters is not None:
            texture = module.Texture.create(
                width, height, min_filter=filters[0], mag_filter=filters[1]
            )
            texture.blit_into(image, 0, 0, 0)
            image = texture
            if corner_order != (0, 1, 2, 3):
                image._set_tex_coords_order(*corner_order)
        image.anchor_x, image.anchor_y = anchor
        return image


def _get_corner_order(texture: Any) -> tuple[int, ...]:
    """A flipped or rotated texture has the same pixels, and its corners in another order."""
    return tuple(texture.tex_coords_order)


class _GroupCodec(Codec):
    creation_part_count = None
    supports_subclasses = False

    def encode(self, instance: Any) -> Parts:
        return [instance.order, instance.parent, instance.visible]

    def create(self, cls: Any, parts: Parts) -> Any:
        order, parent, is_visible = parts
        if parent is not None and not isinstance(parent, cls):
            raise ValueError("the parent of a group must be a group")
        group = cls(order, parent)
        group.visible = is_visible
        return group


def _create_animation(cls: Any, *values: Any) -> Any:
    frame_class = sys.modules["pyglet.image.animation"].AnimationFrame
    return cls([*map(frame_class, values[::2], values[1::2], strict=True)])


CODECS: dict[str, Codec] = {
    "pyglet.sprite.Sprite": _SpriteCodec(),
    "pyglet.text.Label": _LabelCodec(),
    "pyglet.graphics.Batch": ValueCodec(lambda _: (), lambda cls: cls(), is_asset=True),
    "pyglet.graphics.Group": _GroupCodec(),
    "pyglet.image.ImageData": _ImageCodec("pyglet.image.ImageData"),
    "pyglet.image.Texture": _ImageCodec("pyglet.image.Texture"),
    "pyglet.image.animation.Animation": ValueCodec(
        lambda animation: [x for frame in animation.frames for x in (frame.image, frame.duration)],
        _create_animation,
        is_asset=True,
    ),
}
