"""`renamed_attributes`: the old and the new names of a class's attributes and parameters."""

from collections.abc import Collection
from typing import Any

from scenestack._state.graph_format import GraphError


def get_renames(owner: Any) -> dict[str, str | None]:
    """Return the `renamed_attributes` of a module, or of a class and its bases.

    Raises:
        GraphError: One of them is not a dict from old names to new names or `None`.
    """
    renames: dict[str, str | None] = {}
    for namespace in owner.__mro__[::-1] if isinstance(owner, type) else (owner,):
        own = vars(namespace).get("renamed_attributes", {})
        if not hasattr(own, "items") or not all(
            isinstance(old, str) and isinstance(new, str | None) for old, new in own.items()
        ):
            raise GraphError(
                f"{namespace.__name__}.renamed_attributes must map old names to new names or "
                f'None, such as {{"gold": "coins"}}, got {own!r}'
            )
        renames.update(own)
    return renames


def apply_renames(
    name: str, renames: dict[str, str | None], current_names: Collection[str]
) -> str | None:
    """Return what the saved `name` is called now, after any number of renames."""
    result: str | None = name
    for _ in renames:
        if result is not None and result not in current_names:
            result = renames.get(result, result)
    return result
