from itertools import count

import pytest

from scenestack.driver._rewind import history


@pytest.fixture(autouse=True)
def fix_checkpoint_duration(monkeypatch):
    """Make each checkpoint take 1 ms, so that their spacing does not depend on the machine."""
    monkeypatch.setattr(history, "perf_counter", count(step=0.001).__next__)
