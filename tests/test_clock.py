import math
import random
from itertools import pairwise

import pytest

from scenestack.clock import Clock


def create_jittery_frame_times(hertz, count, seed=1):
    """Return `count` intervals of a display at `hertz`, with up to 1 ms of error per timestamp."""
    rng = random.Random(seed)
    timestamps = [frame / hertz + rng.uniform(-0.001, 0.001) for frame in range(count + 1)]
    return [later - earlier for earlier, later in pairwise(timestamps)]


def test_advance_returns_step_count_and_sets_alpha():
    clock = Clock(100)
    assert (clock.advance(0.025), clock.dt, clock.alpha) == (2, 0.01, pytest.approx(0.5))
    assert (clock.advance(0.005), clock.alpha) == (1, pytest.approx(0))
    assert clock.advance(0) == 0


def test_advance_does_not_drift_over_one_day():
    clock, frame_times = Clock(60), create_jittery_frame_times(11.3, 11_300)
    repeat_count = math.ceil(86_400 / sum(frame_times))
    steps = sum(clock.advance(elapsed) for _ in range(repeat_count) for elapsed in frame_times)
    assert steps + clock.alpha == pytest.approx(60 * repeat_count * math.fsum(frame_times), abs=0.5)


def test_advance_limits_step_count_to_max_steps():
    clock = Clock(60, max_steps=4)
    assert [clock.advance(elapsed) for elapsed in (600, 1 / 60, 1 / 60)] == [4, 1, 1]
    assert Clock(60).advance(600) == 6


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("hertz", [59.94, 60, 144])
def test_advance_smooths_jittery_frame_times(hertz, seed):
    clock, steps, positions = Clock(60), [], []
    for elapsed in create_jittery_frame_times(hertz, 3_000, seed):
        steps.append(clock.advance(elapsed))
        positions.append(sum(steps) + clock.alpha)
    relative_speeds = [
        (later - earlier) * hertz / 60 for earlier, later in pairwise(positions[60:])
    ]
    assert sum(abs(speed - 1) > 0.04 for speed in relative_speeds) <= 3
    assert all(abs(speed - 1) < 0.15 for speed in relative_speeds)
    if hertz != 144:  # A frame has two steps only when the accumulated time requires it.
        assert sum(count != 1 for count in steps[60:]) <= round(3_000 * (60 / hertz - 1))


def test_advance_without_rate_runs_one_step_of_limited_length():
    clock = Clock(None)
    assert (clock.advance(0.02), clock.dt, clock.alpha) == (1, 0.02, 1)
    assert (clock.advance(600), clock.dt) == (1, 0.1)


@pytest.mark.parametrize("invalid_value", [0, -1, math.inf, math.nan])
def test_clock_with_invalid_rate_raises_value_error(invalid_value):
    with pytest.raises(ValueError, match="rate must be a positive, finite"):
        Clock(invalid_value)


@pytest.mark.parametrize("invalid_value", [-1, math.inf, math.nan])
def test_advance_with_invalid_elapsed_raises_value_error(invalid_value):
    with pytest.raises(ValueError, match="elapsed must be"):
        Clock().advance(invalid_value)
