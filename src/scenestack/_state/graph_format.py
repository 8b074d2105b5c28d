"""The values, names and limits of a stored object graph. The reference docs specify them."""

MAX_OBJECTS = 2_000_000
MAX_TABLES = 20_000
MAX_DECOMPRESSED_BYTES = 512 * 1024 * 1024
MAX_INLINE_TEXT_LENGTH = 200
MAX_INLINE_TUPLE_LENGTH = 8

REFERENCE_PREFIX = "@"
CONSTANT_TYPE = "constant"
"""The type of a table whose rows are paths from a module or from the context."""
EXTERNAL_TYPE = "external"
"""The type of a table whose rows describe objects that the caller provides, such as scenes."""

type Scalar = bool | int | float | str | None
type Value = Scalar | tuple[Scalar, ...]
"""A scalar, a short tuple of scalars, or an object's name, which starts with `REFERENCE_PREFIX`."""
type Path = tuple[str, ...]
"""The name of a root, then one segment for each reference: `("assets", ".IMAGES", "['hero']")`."""


class GraphError(Exception):
    """A graph cannot be encoded or decoded."""


def check_object_count(count: int) -> None:
    if count > MAX_OBJECTS:
        raise GraphError(f"it has {count:,} objects, and the limit is {MAX_OBJECTS:,}")


def check_table_count(count: int) -> None:
    if count > MAX_TABLES:
        raise GraphError(
            f"it has {count:,} combinations of class and attribute names, and the limit is "
            f"{MAX_TABLES:,}"
        )


def check_decompressed_size(size: int) -> None:
    if size > MAX_DECOMPRESSED_BYTES:
        raise GraphError(
            f"its pixels, sounds, arrays and bytes take {size >> 20:,} MiB, "
            f"and the limit is {MAX_DECOMPRESSED_BYTES >> 20} MiB"
        )
