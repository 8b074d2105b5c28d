"""Selects and advances effects. Progress counts updates, so a headless run has the same timing."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from scenestack._core import ENTER, EXIT, PlannedStep, Result, StackNode, set_effect_state
from scenestack.effects import Effect, Layer

_EPSILON = 1e-9


@dataclass
class ActiveEffect:
    effect: Effect
    is_returning: bool
    elapsed_seconds: float | None = None
    """`None` until the revealed scene has had its first update."""

    @property
    def is_in_first_half(self) -> bool:
        return (self.elapsed_seconds or 0.0) < self.effect.seconds / 2 - _EPSILON

    @property
    def blocks_updates(self) -> bool:
        return self.elapsed_seconds is not None and getattr(self.effect, "hold", False)

    def get_layers(self, seconds_since_update: float) -> Sequence[Layer]:
        progress = 0.0
        if self.elapsed_seconds is not None:
            progress = (self.elapsed_seconds + seconds_since_update) / self.effect.seconds
        return self.effect.layers(min(progress, 1.0), self.is_returning)


class EffectPlayer:
    def __init__(self, root: StackNode, default_effect: Effect | None) -> None:
        if default_effect is not None:
            _validate_effect(default_effect, "effect")
        self.active_effect: ActiveEffect | None = None
        self.can_block = True
        """Whether effects may block presses and updates. In recordings of format 1 they do not."""
        self.blocks_presses = False
        """Whether an effect hides the main stack, so that only layers receive presses."""
        self._root = root
        self._default_effect = default_effect
        self._top = root.entries.top
        self._is_enabled = False

    def enable(self) -> None:
        """Allow effects. Before the first update there is no frame for one to start from."""
        self._is_enabled = True

    def select_effect(self, result: Result, steps: Sequence[PlannedStep]) -> None:
        """Start the effect of a change: the entering scene's or, on return, the exiting one's."""
        if self._top is not self._root.entries.top:
            self._top = self._root.entries.top
            previous, self.active_effect = self.active_effect, None
            is_interruption = previous is not None and previous.elapsed_seconds is not None
            if result.ok and self._is_enabled and not is_interruption:
                self.active_effect = self._create_active_effect(result, steps)
        self._publish_state()

    def advance_effect(self, active: ActiveEffect, dt: float) -> None:
        """Add `dt` to `active`, the effect at the start of an update, unless that replaced it."""
        if active is self.active_effect:
            elapsed = 0.0 if active.elapsed_seconds is None else active.elapsed_seconds + dt
            active.elapsed_seconds = elapsed
            if elapsed >= active.effect.seconds - _EPSILON:
                self.active_effect = None
        self._publish_state()

    def stop_effect(self) -> None:
        self.active_effect = None
        self._publish_state()

    def capture_state(self) -> tuple[ActiveEffect | None, bool]:
        return copy(self.active_effect), self._is_enabled

    def restore_state(self, state: tuple[ActiveEffect | None, bool]) -> None:
        self.active_effect, self._is_enabled = copy(state[0]), state[1]
        self._top = self._root.entries.top
        self._publish_state()

    def _create_active_effect(
        self, result: Result, steps: Sequence[PlannedStep]
    ) -> ActiveEffect | None:
        scenes = [
            step.activation.scene
            for step in steps
            if step.node is self._root and step.action in (ENTER, EXIT)
        ]
        if not scenes:
            return None
        is_returning = result.reason == EXIT
        scene = scenes[0 if is_returning else -1]
        effect = getattr(scene, "scene_effect", None if scene.is_overlay else self._default_effect)
        if effect is None:
            return None
        _validate_effect(effect, f"{scene.scene_id}.scene_effect")
        return ActiveEffect(effect, is_returning) if effect.seconds else None

    def _publish_state(self) -> None:
        blocking = self.active_effect if self.can_block else None
        self.blocks_presses = blocking is not None and blocking.is_in_first_half
        blocks_updates = blocking is not None and blocking.blocks_updates
        set_effect_state(self._root, self.active_effect is not None, blocks_updates)


def _validate_effect(effect: Any, name: str) -> None:
    if isinstance(effect, type) or not (hasattr(effect, "layers") and hasattr(effect, "seconds")):
        raise TypeError(f"{name} must be an effect such as Fade(0.3), or None, got {effect!r}")
