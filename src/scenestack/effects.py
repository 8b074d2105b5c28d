"""Visual effects for scene changes. An effect arranges two images, so it works on every host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

__all__ = ["CrossFade", "Effect", "Fade", "Layer", "Slide"]


class Layer(NamedTuple):
    """The last frame before the change (`old`) or the live one (`new`), placed on the window."""

    picture: Literal["old", "new"]
    x: float = 0.0
    """To the right, in window widths."""
    y: float = 0.0
    """Downwards, in window heights."""
    opacity: float = 1.0
    brightness: float = 1.0


class Effect(Protocol):
    """An animation that lasts `seconds`. It may also have a `hold` attribute, as `Fade` does."""

    @property
    def seconds(self) -> float: ...

    def layers(self, progress: float, returning: bool, /) -> Sequence[Layer]:
        """Return the layers to draw over black, lowest first, for `progress` from 0 to 1.

        `returning` is true for `pop`, `back` and the like.
        """


@dataclass(frozen=True)
class _TimedEffect:
    seconds: float = 0.3
    hold: bool = field(default=False, kw_only=True)
    """Whether the revealed scene gets no `update`, after its first, until the effect ends."""

    def __post_init__(self) -> None:
        if not 0 <= self.seconds < math.inf:
            raise ValueError(
                f"{type(self).__name__}(): seconds must be finite and at least 0, "
                f"got {self.seconds!r}"
            )


class Fade(_TimedEffect):
    """The old image fades to black, and the new one from it."""

    def layers(self, progress: float, returning: bool) -> Sequence[Layer]:
        return [Layer("old" if progress < 0.5 else "new", brightness=abs(1 - 2 * progress))]


class CrossFade(_TimedEffect):
    """The old image dissolves into the new one."""

    def layers(self, progress: float, returning: bool) -> Sequence[Layer]:
        return [Layer("new"), Layer("old", opacity=1 - progress)]


_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}


@dataclass(frozen=True)
class Slide(_TimedEffect):
    """The new image pushes the old one out in `direction`, and the other way on return."""

    direction: Literal["left", "right", "up", "down"] = "left"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction not in _DIRECTIONS:
            raise ValueError(
                f"Slide(): direction must be one of {', '.join(_DIRECTIONS)}, "
                f"got {self.direction!r}"
            )

    def layers(self, progress: float, returning: bool) -> Sequence[Layer]:
        x, y = (-component if returning else component for component in _DIRECTIONS[self.direction])
        offset = progress * progress * (3 - 2 * progress)
        return [
            Layer("new", x * (offset - 1), y * (offset - 1)),
            Layer("old", x * offset, y * offset),
        ]
