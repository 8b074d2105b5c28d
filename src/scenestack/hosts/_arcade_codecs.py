"""The codecs for arcade. Most of its classes keep all their state in attributes, and need none."""

import sys
from collections.abc import Iterable
from typing import Any

from scenestack._state.adapters import Edge, Phase, label_items
from scenestack._state.attributes import find_assigned_names
from scenestack._state.codec import (
    Codec,
    Parts,
    PixelCache,
    ValueCodec,
    check_packed_size,
    unpack_bytes,
)

_arcade: Any = sys.modules.get("arcade")

_MAX_HASH_CELLS = 5_000_000
_SPRITE_LIST_FIELDS = ("_visible", "_blend", "_color", "program", "properties")


class _SpriteCodec(Codec):
    """The parts are the sprite's lists. Each list adds itself to its sprites when it is filled."""

    phase = Phase.ATTRIBUTES
    has_weak_parts = True
    omitted_attributes = frozenset({"sprite_lists"})

    def encode(self, instance: Any) -> Parts:
        return [*instance.sprite_lists]

    def fill(self, instance: Any, parts: Parts) -> None:
        if not hasattr(instance, "sprite_lists"):
            instance.sprite_lists = []


class _SpriteListCodec(Codec):
    """The parts are the spatial hash's cell size, `_SPRITE_LIST_FIELDS`, and then the sprites."""

    phase = Phase.ENGINE

    def __init__(self) -> None:
        names = find_assigned_names([_arcade.SpriteList] if _arcade else [])
        self.omitted_attributes = frozenset(names)

    def encode(self, instance: Any) -> Parts:
        cell_size = instance.spatial_hash.cell_size if instance.spatial_hash is not None else None
        fields = (getattr(instance, name) for name in _SPRITE_LIST_FIELDS)
        return [cell_size, *fields, *instance.sprite_list]

    def create(self, cls: Any, parts: Parts) -> Any:
        instance = object.__new__(cls)
        _arcade.SpriteList.__init__(instance, capacity=1, lazy=True)
        return instance

    def fill(self, instance: Any, parts: Parts) -> None:
        base, cell_size = _arcade.SpriteList, parts[0]
        sprites = parts[1 + len(_SPRITE_LIST_FIELDS) :]
        if cell_size is not None:
            _check_cell_count(sprites, cell_size)
        base.disable_spatial_hashing(instance)
        base.clear(instance)
        vars(instance).update(zip(_SPRITE_LIST_FIELDS, parts[1:], strict=False))
        for sprite in sprites:
            base.append(instance, sprite)
        if cell_size is not None:
            base.enable_spatial_hashing(instance, cell_size)

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        fields = zip((f".{name}" for name in _SPRITE_LIST_FIELDS), parts[1:], strict=False)
        return [*fields, *label_items(parts[1 + len(_SPRITE_LIST_FIELDS) :])]


def _check_cell_count(sprites: Parts, cell_size: int) -> None:
    cell_count = sum(
        ((x.right - x.left) / cell_size + 2) * ((x.top - x.bottom) / cell_size + 2) for x in sprites
    )
    if cell_size < 1 or not cell_count <= _MAX_HASH_CELLS:
        raise ValueError(f"its spatial hash would have more than {_MAX_HASH_CELLS:,} cells")


class _ImageDataCodec(Codec):
    """The parts are the size, the hash by which an atlas knows the image, and the RGBA pixels."""

    creation_part_count = None
    is_mutable = supports_subclasses = False
    is_asset = copies_parts = True

    def __init__(self) -> None:
        self._cache = PixelCache()

    def encode(self, instance: Any) -> Parts:
        pixels = instance.image.convert("RGBA").tobytes()
        return [instance.image.size, instance.hash, self._cache.pack(instance, pixels)]

    def create(self, cls: Any, parts: Parts) -> Any:
        size, image_hash, packed = parts
        width, height = map(int.__index__, size)
        check_packed_size(packed, width * height * 4)
        image = sys.modules["PIL.Image"].frombytes("RGBA", size, unpack_bytes(packed))
        return cls(image, str.__str__(image_hash))


def _create_attribute_codec(*omitted_attributes: str, is_asset: bool = False) -> Codec:
    codec = Codec()
    codec.is_asset, codec.omitted_attributes = is_asset, frozenset(omitted_attributes)
    return codec


def _create_instance(cls: Any) -> Any:
    return cls()


class _HitBoxCodec(Codec):
    """A hit box caches its adjusted points whenever they are asked for."""

    def get_outline_edges(self, attributes: list[Edge], parts: Parts | None) -> list[Edge]:
        return [edge for edge in attributes if not edge[0].startswith("._adjusted")]


class _TextureCodec(Codec):
    """Its attributes are saved, except for the path of its file, which may name the player."""

    phase = Phase.ATTRIBUTES
    is_asset = True
    omitted_attributes = frozenset({"_file_path"})

    def fill(self, instance: Any, parts: Parts) -> None:
        instance._file_path = None


CODECS: dict[str, Codec] = {
    "arcade.sprite.base.BasicSprite": _SpriteCodec(),
    "arcade.sprite_list.sprite_list.SpriteList": _SpriteListCodec(),
    "arcade.texture.texture.Texture": _TextureCodec(),
    "arcade.texture.texture.ImageData": _ImageDataCodec(),
    "arcade.hitbox.base.HitBox": _HitBoxCodec(),
    "arcade.hitbox.base.HitBoxAlgorithm": _create_attribute_codec(is_asset=True),
    "arcade.sprite.animated.TextureAnimation": _create_attribute_codec(is_asset=True),
    "arcade.sprite.animated.TextureKeyframe": _create_attribute_codec(is_asset=True),
    "arcade.texture.manager.TextureCacheManager": ValueCodec(
        lambda _: (), _create_instance, is_asset=True
    ),
    "arcade.application.Window": ValueCodec(
        lambda _: (), lambda cls: _arcade.get_window(), is_asset=True
    ),
}
