"""A fixed timestep. It reads no clock of its own: the caller passes the elapsed time."""

import math

__all__ = ["Clock"]

_MAX_FRAME_SECONDS = 0.1
"""The default limit on the time that one frame simulates."""
_MAX_JITTER_SECONDS = 0.005
"""The largest difference from the mean frame time that is not an outlier."""
_STEP_TOLERANCE = 0.1
"""The fraction of a step by which the clock may lead or lag to keep the step count constant."""
_EPSILON = 1e-9


class Clock:
    """Turns the time between frames into a number of equal steps.

    Args:
        rate: Steps per second. With `None`, each frame is one step of its own length, up to 0.1 s.
        max_steps: The limit per frame, by default 0.1 s of steps. Further time is dropped.

    Raises:
        ValueError: `rate` is not positive and finite, or `max_steps` is not a positive integer.
    """

    def __init__(self, rate: float | None = 60, max_steps: int | None = None) -> None:
        if rate is not None and not 0 < rate < math.inf:
            raise ValueError(f"rate must be a positive, finite number per second, got {rate!r}")
        if max_steps is not None and not (isinstance(max_steps, int) and max_steps > 0):
            raise ValueError(f"max_steps must be a positive integer, got {max_steps!r}")
        self.rate = rate
        self.max_steps = max_steps or max(2, math.ceil((rate or 1) * _MAX_FRAME_SECONDS))
        self.dt: float = 1 / (rate or 60)
        """The length of a step in seconds."""
        self.alpha = 1.0
        """The fraction of the next step that has elapsed, from 0 to 1."""
        self._steps_due = 0.0
        self._mean_frame_seconds = 0.0
        self._sample_count = 0
        self._outlier_count = 0
        self._smoothing_error = 0.0

    def advance(self, elapsed: float) -> int:
        """Add `elapsed` seconds, and return how many steps of `dt` to run."""
        if not 0 <= elapsed < math.inf:
            raise ValueError(f"advance(): elapsed must be finite and at least 0, got {elapsed!r}")
        if self.rate is None:
            self.dt = min(elapsed, _MAX_FRAME_SECONDS)
            return 1
        steps_due = self._steps_due + self._smooth_frame_time(elapsed) * self.rate
        # When the display matches `rate`, rounding errors would give frames of 0 and 2 steps.
        step_count = round(steps_per_frame := self._mean_frame_seconds * self.rate)
        is_synchronised = step_count and abs(steps_per_frame - step_count) < _STEP_TOLERANCE
        if not (
            is_synchronised and -_STEP_TOLERANCE <= steps_due - step_count < 1 + _STEP_TOLERANCE
        ):
            step_count = max(0, math.floor(steps_due + _EPSILON))
        self._steps_due = steps_due - step_count
        self.alpha = min(1.0, max(0.0, self._steps_due))
        return min(step_count, self.max_steps)

    def _smooth_frame_time(self, elapsed: float) -> float:
        """Return `elapsed` without measurement jitter. Later frames make up the difference."""
        if abs(elapsed - self._mean_frame_seconds) > _MAX_JITTER_SECONDS or not self._sample_count:
            self._outlier_count += 1
            if self._outlier_count > 2 or not self._sample_count:
                self._mean_frame_seconds, self._sample_count = elapsed, 1
            return elapsed
        self._outlier_count = 0
        self._sample_count = min(self._sample_count + 1, 120)
        self._mean_frame_seconds += (elapsed - self._mean_frame_seconds) / self._sample_count
        if self._sample_count < 8:
            return elapsed
        self._smoothing_error += elapsed - self._mean_frame_seconds
        correction = max(self._smoothing_error * 0.05, -self._mean_frame_seconds)
        self._smoothing_error -= correction
        return self._mean_frame_seconds + correction
