"""The codecs for pygame. Imported only after a pygame object has been found."""

import zlib
from collections.abc import Iterable
from itertools import chain, compress
from typing import Any

import pygame

from scenestack._state.adapters import Edge, Phase
from scenestack._state.codec import (
    Codec,
    Compressed,
    Parts,
    PixelCache,
    StateCodec,
    UnsaveableError,
    ValueCodec,
    check_packed_size,
    pack_bytes,
    unpack_bytes,
)
from scenestack._state.type_table import get_qualified_name
from scenestack.hosts._pygame_types import GROUPS_ATTRIBUTE, VALUE_CLASSES

_MAX_FONT_SIZE = 2_000
_FONT_STYLES = ("bold", "italic", "underline", "strikethrough", "align")
_FONT_SAMPLE = "The quick brown fox, 0123456789"
_SCANCODE_COUNT = 512

_Surface = pygame.Surface


def _get_pixels(surface: Any) -> Any:
    """Return the pixels without the padding of each row."""
    width, height = _Surface.get_size(surface)
    row_size, pitch = width * _Surface.get_bytesize(surface), _Surface.get_pitch(surface)
    if not (width and height):
        return b""
    if row_size == pitch:
        return _Surface.get_buffer(surface)
    view = memoryview(_Surface.get_buffer(surface))
    return b"".join(view[start : start + row_size] for start in range(0, height * pitch, pitch))


def _set_pixels(surface: Any, pixels: bytes) -> None:
    row_size = _Surface.get_width(surface) * _Surface.get_bytesize(surface)
    if pixels and (padding := _Surface.get_pitch(surface) - row_size):
        rows = (pixels[start : start + row_size] for start in range(0, len(pixels), row_size))
        pixels = bytes(padding).join(rows)
    if pixels:
        _Surface.get_buffer(surface).write(pixels)


class _SurfaceCodec(Codec):
    """The display's surface has no parts. Any other has a source, a layout, and its settings.

    The source is the packed pixels, with the layout `(width, height, depth, *masks)`; or the
    parent of a subsurface, with its rectangle.
    """

    creation_part_count = 2
    phase = Phase.ATTRIBUTES
    is_asset = copies_parts = True

    def __init__(self) -> None:
        self._cache = PixelCache()

    def get_checksum(self, instance: Any) -> int:
        try:
            is_display = instance is pygame.display.get_surface()
            return 0 if is_display else zlib.crc32(_get_pixels(instance))
        except pygame.error:  # the surface of a display that has been closed
            return 0

    def encode(self, instance: Any) -> Parts:
        if instance is pygame.display.get_surface():
            return ()
        try:
            size, depth = _Surface.get_size(instance), _Surface.get_bitsize(instance)
        except pygame.error:
            raise UnsaveableError("is the surface of a closed display; delete it") from None
        source: object = _Surface.get_parent(instance)
        if source is None:
            source = self._cache.pack(instance, _get_pixels(instance))
            layout = (*size, depth, *(mask & 0xFFFFFFFF for mask in _Surface.get_masks(instance)))
        else:
            layout = (*_Surface.get_offset(instance), *size)
        palette = _Surface.get_palette(instance) if depth == 8 else None
        color_key = _Surface.get_colorkey(instance)
        return [
            source,
            layout,
            _Surface.get_alpha(instance),
            bool(_Surface.get_flags(instance) & pygame.SRCALPHA),
            color_key and tuple(color_key),
            tuple(_Surface.get_clip(instance)),
            palette and pack_bytes(bytes(chain.from_iterable(tuple(x)[:3] for x in palette))),
        ]

    def create(self, cls: Any, parts: Parts) -> Any:
        if not parts:
            if (surface := pygame.display.get_surface()) is None:
                raise ValueError("it is the display's surface, and no window is open")
            return surface
        source, layout = parts[:2]
        if isinstance(source, _Surface):
            return _Surface.subsurface(source, layout)
        width, height, depth, *masks = map(int.__index__, layout)
        if depth not in (8, 12, 15, 16, 24, 32) or min(width, height) < 0:
            raise ValueError(f"there is no surface of {width} by {height} by {depth} bits")
        check_packed_size(source, width * height * ((depth + 7) // 8))
        surface, flags = _Surface.__new__(cls), pygame.SRCALPHA if masks[3] else 0
        _Surface.__init__(surface, (width, height), flags, depth, *([masks] if depth > 8 else []))
        return surface

    def fill(self, instance: Any, parts: Parts) -> None:
        if not parts:
            return
        source, _, alpha, is_blended, color_key, clip, palette = parts
        if not (
            isinstance(source, _Surface) or self._cache.is_current(instance, source, _get_pixels)
        ):
            _set_pixels(instance, self._cache.unpack(instance, source))
        if palette is not None:
            data = unpack_bytes(palette)[: 3 * 256]
            _Surface.set_palette(instance, [*zip(data[::3], data[1::3], data[2::3], strict=True)])
        _Surface.set_colorkey(instance, color_key)
        if (_Surface.get_alpha(instance), _is_blended(instance)) != (alpha, is_blended):
            _Surface.set_alpha(instance, alpha)
            if _is_blended(instance) and not is_blended:
                _Surface.set_alpha(instance, None)
        _Surface.set_clip(instance, clip)

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return [(".get_parent()", x) for x in parts[:1] if type(x) not in (Compressed, str)]


def _is_blended(surface: Any) -> bool:
    return bool(_Surface.get_flags(surface) & pygame.SRCALPHA)


def _get_mask_bytes(mask: Any) -> bytes:
    """Return one byte for each bit. The mask's own buffer differs between platforms."""
    if not all(size := mask.get_size()):
        return b""
    surface = pygame.mask.Mask.to_surface(mask, _Surface(size, 0, 32), None, None, (1, 1, 1))
    return pygame.image.tobytes(surface, "RGB")[::3]


class _MaskCodec(Codec):
    creation_part_count = None
    phase = Phase.ATTRIBUTES
    is_asset = copies_parts = True

    def get_checksum(self, instance: Any) -> int:
        return zlib.crc32(_get_mask_bytes(instance))

    def encode(self, instance: Any) -> Parts:
        return [instance.get_size(), pack_bytes(_get_mask_bytes(instance))]

    def create(self, cls: Any, parts: Parts) -> Any:
        width, height = map(int.__index__, parts[0])
        check_packed_size(parts[1], width * height)
        mask = pygame.mask.Mask.__new__(cls)
        pygame.mask.Mask.__init__(mask, (width, height))
        return mask

    def fill(self, instance: Any, parts: Parts) -> None:
        if data := unpack_bytes(parts[1]):
            surface = pygame.image.frombytes(data, parts[0], "P")
            surface.set_colorkey(0)
            pygame.mask.Mask.clear(instance)
            pygame.mask.Mask.draw(instance, pygame.mask.from_surface(surface), (0, 0))


class _SpriteCodec(Codec):
    """The parts are the sprite's groups. Each group has its members in its attributes."""

    phase = Phase.REHASHING
    has_weak_parts = True
    omitted_attributes = frozenset({GROUPS_ATTRIBUTE})

    def encode(self, instance: Any) -> Parts:
        return [*getattr(instance, GROUPS_ATTRIBUTE, ())]

    def fill(self, instance: Any, parts: Parts) -> None:
        if not all(isinstance(group, pygame.sprite.AbstractGroup) for group in parts):
            raise ValueError("a sprite can belong only to groups")
        is_set = not hasattr(pygame, "IS_CE")  # classic pygame keeps the groups in a set
        groups = set(parts) if is_set else dict.fromkeys(parts, 0)
        object.__setattr__(instance, GROUPS_ATTRIBUTE, groups)

    def get_keys(self, parts: Parts) -> Parts:
        return parts


class _GroupCodec(Codec):
    """`draw` notes in a group the rectangles that it has drawn to."""

    def get_outline_edges(self, attributes: list[Edge], parts: Parts | None) -> list[Edge]:
        sprites = dict(attributes).get(".spritedict", ())
        return [
            *(
                edge
                for edge in attributes
                if edge[0] not in (".spritedict", ".lostsprites", "._use_update")
            ),
            *((f".sprites()[{index}]", sprite) for index, sprite in enumerate(sprites)),  # type: ignore[arg-type,var-annotated]
        ]


def _encode_font(font: Any) -> Parts:
    """A font does not tell its file, so only the default font and the system's can be found."""
    styles = tuple(getattr(font, name) for name in _FONT_STYLES)
    for family in (None, font.name):
        parts: list[Any] = [family, font.style_name, font.point_size, font.get_linesize(), styles]
        try:
            copy = _create_font(pygame.font.Font, *parts)
        except ValueError:
            continue
        if (copy.name, copy.metrics(_FONT_SAMPLE)) == (font.name, font.metrics(_FONT_SAMPLE)):
            return parts
    raise UnsaveableError(
        f"is the font {font.name!r}, which was loaded from a file in play; load it in on_enter or "
        "into a module global, or list the attribute in transient_attributes"
    )


def _create_font(
    cls: Any, family: str | None, style: str, size: int, line_size: int, styles: Parts
) -> Any:
    if not 0 < size <= _MAX_FONT_SIZE:
        raise ValueError(f"the size of a font must be from 1 to {_MAX_FONT_SIZE}, got {size}")
    is_bold, is_italic = "Bold" in style, "Italic" in style or "Oblique" in style
    # A computer that lacks the font gets the default one, as from `SysFont`.
    font = cls(family and pygame.font.match_font(str.__str__(family), is_bold, is_italic), size)
    font.point_size = size
    for name, value in zip(_FONT_STYLES, styles, strict=True):
        if getattr(font, name) != value:
            setattr(font, name, value)
    if font.get_linesize() != line_size:
        font.set_linesize(line_size)
    return font


def _encode_sound(sound: Any) -> Parts:
    return [pygame.mixer.get_init(), sound.get_volume(), pack_bytes(sound.get_raw())]


def _create_sound(cls: Any, mixer_format: Parts, volume: float, samples: Any) -> Any:
    if pygame.mixer.get_init() != mixer_format:
        raise ValueError(
            f"its samples need pygame.mixer.init{mixer_format}, and the mixer has "
            f"{pygame.mixer.get_init()}"
        )
    sound = cls(buffer=unpack_bytes(samples))
    sound.set_volume(volume)
    return sound


def _create_key_states(cls: Any, *scancodes: int) -> Any:
    return cls(map(set(scancodes).__contains__, range(_SCANCODE_COUNT)))


def _create_event(cls: Any, event_type: int, attributes: dict[str, object]) -> Any:
    return pygame.event.Event(event_type, attributes)


_KEY_STATES_NAME = get_qualified_name(pygame.key.ScancodeWrapper)

CODECS: dict[str, Codec] = {
    **{
        get_qualified_name(cls): StateCodec(cls, tuple, lambda x, y, cls=cls: cls.update(x, *y))  # type: ignore[misc]
        for cls in VALUE_CLASSES
    },
    get_qualified_name(_Surface): _SurfaceCodec(),
    "pygame.mask.Mask": _MaskCodec(),
    "pygame.sprite.Sprite": _SpriteCodec(),
    "pygame.sprite.AbstractGroup": _GroupCodec(),
    "pygame.font.Font": ValueCodec(_encode_font, _create_font, is_asset=True, is_handle=True),
    "pygame.mixer.Sound": ValueCodec(_encode_sound, _create_sound, is_asset=True, is_handle=True),
    "pygame.time.Clock": ValueCodec(lambda _: (), lambda cls: cls(), is_asset=True),
    get_qualified_name(pygame.event.EventType): ValueCodec(
        lambda event: [event.type, event.dict], _create_event
    ),
    _KEY_STATES_NAME: ValueCodec(
        lambda states: [*compress(range(_SCANCODE_COUNT), tuple.__iter__(states))],
        _create_key_states,
        type_name=_KEY_STATES_NAME,
    ),
}
