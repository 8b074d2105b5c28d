"""The time limit and the progress line of `explore`, on a stepped clock."""

import io
from types import SimpleNamespace

import pytest

from scenestack import Scene
from scenestack.testing import explore

from global_game import create_stack_factory


class SteppedClock(io.StringIO):
    """Its length is the time in tenths of a second. A restore leaves a library's state alone."""

    def advance(self, seconds):
        self.write("." * round(seconds * 10))

    def get_seconds(self):
        return self.tell() / 10


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Fragile(Scene):
    event_count = 0

    def handle(self, event):
        self.event_count += 1
        assert self.event_count < 12


@pytest.fixture
def clock(monkeypatch):
    clock = SteppedClock()
    time = SimpleNamespace(perf_counter=clock.get_seconds)
    monkeypatch.setattr("scenestack.testing._progress.time", time)
    return clock


def explore_with_slow_start(clock, seconds):
    def make_stack():
        clock.advance(0.5)
        return create_stack_factory(Fragile)()

    return explore(make_stack, events="ab", seconds=seconds), make_stack


def test_explore_stops_shrinking_at_deadline(clock):
    report, _ = explore_with_slow_start(clock, seconds=3)
    assert (type(report.failure.error), report.seconds) == (AssertionError, 3)


def test_explore_prints_reproducing_test_if_deadline_interrupts_shrinking(clock, play_scenes):
    report, make_stack = explore_with_slow_start(clock, seconds=3)
    exec(report.failure.test, namespace := {"make_stack": make_stack})
    with pytest.raises(AssertionError, match="12 < 12"):
        namespace["test_found_by_explore"](play_scenes)


def test_explore_stops_between_frames_of_one_action(clock):
    class Slow(Scene):
        def update(self, dt):
            clock.advance(0.1)

    report = explore(create_stack_factory(Slow), events="a", seconds=2)
    assert (report.failure, report.seconds) == (None, 2)


def test_explore_shows_progress_on_terminal(clock, monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    explore_with_slow_start(clock, seconds=4)
    first_line, *_, last_line, erased_line, _ = terminal.getvalue().split("\r")
    assert first_line.startswith("explore: 0 of 4 s, 1 of 1 scenes, 1 walks")
    assert last_line.startswith("explore: 4 of 4 s, shrinking AssertionError")
    assert erased_line.isspace()


def test_explore_prints_nothing_without_terminal(clock, capsys):
    explore_with_slow_start(clock, seconds=4)
    assert capsys.readouterr() == ("", "")
