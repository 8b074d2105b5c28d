import signal

import pytest


@pytest.fixture
def default_sigint_handler():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def extend_frame_budget(request, monkeypatch):
    """Raise the time budget in tests that need one frame to run all ready tasks."""
    node = request.node
    loop_mode = getattr(node, "callspec", None) and node.callspec.params.get("loop_mode")
    if loop_mode in ("frames", "settle") or node.path.stem.endswith("_model"):
        monkeypatch.setattr("scenestack._core.frames.FRAME_BUDGET_SECONDS", 0.2)
