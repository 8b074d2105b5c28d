"""Codecs, which turn the state that is not in an object's attributes into parts, and back."""

import zlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterable, Sequence
from compression import zstd
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from scenestack._state.adapters import Edge, Phase

type Parts = Sequence[Any]

_MAX_HEX_BYTES = 64


class UnsaveableError(Exception):
    """A value cannot be saved. The message continues its path: `is a lambda; use a method`."""


class Codec:
    """This base class is for an object whose state is all in its attributes.

    `create` and `fill` get their parts from a file. They may raise any exception for invalid parts,
    but must not use time or memory out of proportion to them.
    """

    creation_part_count: int | None = 0
    """How many leading parts `create` needs, or `None` for all. Only the others can be cyclic."""
    phase: Phase | None = None
    """When `fill` runs, or `None` if `create` uses all the parts."""
    is_mutable = True
    """Whether a copy can be told from the original by changing one of them."""
    is_asset = False
    """Whether instances are images, sounds or the like, of which a copy is as good."""
    is_handle = False
    """Whether an instance that `on_enter` made is left for `on_enter` to make again."""
    needs_complete_parts = False
    """Whether `create` looks inside its parts, so that they must have been filled."""
    copies_parts = False
    """Whether each instance takes memory in proportion to its long strings and bytes."""
    has_weak_parts = False
    """Whether the parts are back references, which are kept only if the graph holds them anyway."""
    supports_subclasses = True
    type_name: str | None = None
    """If set, an instance of any subclass is stored as one of the class with this name."""
    omitted_attributes: frozenset[str] = frozenset()
    """The attributes that `create` and `fill` derive from the parts."""
    get_checksum: Callable[[Any], int] | None = None
    """For state that a `GraphRecord` does not hold, such as pixels."""

    def encode(self, instance: Any) -> Parts:
        """Return the parts of `instance`, or raise `UnsaveableError`."""
        return ()

    def create(self, cls: Any, parts: Parts) -> Any:
        """Return a new instance of `cls`, without calling a constructor that the game defines."""
        return object.__new__(cls)

    def fill(self, instance: Any, parts: Parts) -> None:
        """Replace the state of `instance`. This may be repeated."""

    def fill_all(self, pairs: list[tuple[Any, Parts]]) -> None:
        """Call `fill` for each instance and its parts."""
        for instance, parts in pairs:
            self.fill(instance, parts)

    def can_fill(self, instance: Any, parts: Parts) -> bool:
        """Return whether the existing `instance` can take the place of a new one."""
        return self.creation_part_count == 0

    def get_keys(self, parts: Parts) -> Parts:
        """Return the parts that `create` or `fill` hashes."""
        return ()

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        """Return each part after its path segment."""
        return (("", part) for part in parts)

    def get_outline_edges(self, attributes: list[Edge], parts: Parts | None) -> list[Edge]:
        """Return the `attributes` and the `parts` that drawing does not change, with segments."""
        return [*attributes, *(() if parts is None else self.label_parts(parts))]


class ValueCodec(Codec):
    """For an immutable value: `create(cls, *encode(value))` is equal to it."""

    creation_part_count: int | None = None
    is_mutable = False
    copies_parts = True

    def __init__(
        self,
        encode: Callable[[Any], Parts],
        create: Callable[..., object],
        **options: object,
    ) -> None:
        """`options` override the class attributes of `Codec`."""
        self._encode = encode
        self._create = create
        vars(self).update({"supports_subclasses": False, **options})

    def encode(self, instance: Any) -> Parts:
        return self._encode(instance)

    def create(self, cls: Any, parts: Parts) -> Any:
        return self._create(cls, *parts)


class StateCodec(Codec):
    """For a mutable value of `base` that holds no other object, such as a vector."""

    phase: Phase | None = Phase.ATTRIBUTES
    copies_parts = True

    def __init__(
        self, base: Any, get_state: Callable[[Any], Parts], set_state: Callable[[Any, Any], object]
    ) -> None:
        self._base = base
        self._get_state = get_state
        self._set_state = set_state

    def encode(self, instance: Any) -> Parts:
        return self._get_state(instance)

    def create(self, cls: Any, parts: Parts) -> Any:
        return self._base.__new__(cls)

    def fill(self, instance: Any, parts: Parts) -> None:
        self._set_state(instance, parts)


class Compressed(NamedTuple):
    """`size` bytes, as Zstandard data in Base64. Equal ones are stored once."""

    size: int
    text: str


type Packed = Compressed | str
"""Bytes as one part: a few in hexadecimal, or more of them compressed."""


def pack_bytes(data: Any) -> Packed:
    """Return the bytes of the contiguous buffer `data` as a part."""
    with memoryview(data) as view:
        if view.nbytes <= _MAX_HEX_BYTES:
            return view.hex()
        return Compressed(view.nbytes, b2a_base64(zstd.compress(view), newline=False).decode())


def check_packed_size(packed: Packed, expected_size: int) -> None:
    """Raise unless `packed` has `expected_size` bytes. Call this before allocating that many."""
    size = packed.size if type(packed) is Compressed else len(bytes.fromhex(packed))  # type: ignore[arg-type]
    if size != expected_size:
        raise ValueError(f"expected {expected_size} bytes, got {size}")


def unpack_bytes(packed: Packed) -> bytes:
    if type(packed) is not Compressed:
        return bytes.fromhex(packed)  # type: ignore[arg-type]
    decompressor = zstd.ZstdDecompressor()
    data = decompressor.decompress(a2b_base64(packed.text, strict_mode=True), packed.size + 1)
    if len(data) != packed.size or not decompressor.eof:
        raise ValueError(f"the compressed data does not have the declared {packed.size} bytes")
    return data


def create_compressed(cls: type, size: object, text: object) -> Compressed:
    if type(size) is not int or size < 0 or type(text) is not str:
        raise ValueError("expected a size and a string")
    return Compressed(size, text)


class PixelCache:
    """The packed pixels of each live image, so that unchanged ones are not compressed again."""

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[Any, tuple[int, Packed]] = WeakKeyDictionary()

    def pack(self, image: object, pixels: Any) -> Packed:
        checksum, entry = zlib.crc32(pixels), self._entries.get(image)
        if entry is None or entry[0] != checksum:
            entry = self._entries[image] = checksum, pack_bytes(pixels)
        return entry[1]

    def unpack(self, image: object, packed: Packed) -> bytes:
        """Return the pixels that `image` is about to get."""
        pixels = unpack_bytes(packed)
        self._entries[image] = zlib.crc32(pixels), packed
        return pixels

    def is_current(self, image: object, packed: Packed, get_pixels: Callable[[Any], Any]) -> bool:
        """Return whether `image` still has the pixels that it got from `packed`."""
        entry = self._entries.get(image)
        return bool(entry and entry[1] is packed and entry[0] == zlib.crc32(get_pixels(image)))
