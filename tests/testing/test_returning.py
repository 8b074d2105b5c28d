"""How `explore` returns to a state: by checkpoint, and by replay where that is not possible."""

import gc
from itertools import count

import pytest

from scenestack import Scene, snapshot
from scenestack.testing import explore

from global_game import create_stack_factory

CODE = "dacbbd"
EXPECTED_ACTIONS = tuple(f"game.press('{key}')" for key in CODE)


class Safe(Scene):
    def on_enter(self):
        self.prefix = ""

    def handle(self, event):
        self.prefix = self.prefix + event if CODE.startswith(self.prefix + event) else ""
        assert self.prefix != CODE


class SafeWithTask(Safe):
    """No checkpoint can be created while its task runs."""

    def on_enter(self):
        super().on_enter()
        self.create_task(self.sleep(1e9))


class Room(Scene):
    """Each key leads to a new instance."""

    keep_instance = False
    reentrant = True

    def on_enter(self, name=""):
        self.name = name

    def handle(self, event):
        self.stack.replace(Room, (self.name + event)[-4:])


def test_explore_returns_without_calling_make_stack():
    start_counter = count()  # a checkpoint does not restore it

    def make_stack():
        next(start_counter)
        return create_stack_factory(Safe)()

    report = explore(make_stack, events="abc", walks=60, length=20)
    assert next(start_counter) < report.walks / 4


@pytest.mark.parametrize("scene", [Safe, SafeWithTask])
def test_explore_finds_deep_failure_with_or_without_checkpoints(scene):
    report = explore(create_stack_factory(scene), events="abcd")
    assert report.failure.actions == EXPECTED_ACTIONS


def test_explore_replays_if_restore_is_refused():
    class Lobby(Safe):
        def handle(self, event):
            if event == "x":
                self.stack.replace(Scene)
            else:
                self.own(lambda: None)  # acquired in play, so it cannot be brought back
                super().handle(event)

    report = explore(create_stack_factory(Lobby), events="abcdx", walks=1_000)
    assert report.failure.actions == EXPECTED_ACTIONS


def test_explore_discards_failure_that_only_a_restore_causes():
    class Ticker(Scene):
        def on_enter(self):
            self.library_counter, self.event_count = count(1), 0

        def handle(self, event):
            self.event_count += 1
            assert next(self.library_counter) == self.event_count

    report = explore(create_stack_factory(Ticker), events="ab", walks=30, length=10)
    assert report, str(report)


def test_explore_restores_saved_files_with_the_state(tmp_path):
    class Saving(Scene):
        has_saved = False

        def handle(self, event):
            assert snapshot.exists(tmp_path / "save") is self.has_saved
            if event == "save":
                snapshot.save(self.stack, tmp_path / "save")
                self.has_saved = True

    start_counter = count()

    def make_stack():
        next(start_counter)
        return create_stack_factory(Saving)()

    report = explore(make_stack, events=["save", "wait"], walks=60, length=20)
    assert (report.failure, next(start_counter) < report.walks / 4) == (None, True)


def test_explore_keeps_a_bounded_number_of_scenes_alive(monkeypatch):
    monkeypatch.setattr("scenestack.testing._navigator._MAX_ACTIVATION_COUNT", 5)

    def count_scenes():
        gc.collect()
        return sum(type(value) is Room for value in gc.get_objects())

    call_counter = count(1)

    def is_bounded(stack):
        return next(call_counter) % 500 or count_scenes() <= 10

    report = explore(create_stack_factory(Room), events="abc", walks=4, invariants=[is_bounded])
    assert report, str(report)
    assert next(call_counter) > 1_000


def test_explore_continues_after_the_game_quits():
    class Quitting(Safe):
        def handle(self, event):
            if event == "q":
                raise SystemExit
            if event == "x":
                self.stack.clear()
            else:
                super().handle(event)

    report = explore(create_stack_factory(Quitting), events="abcdqx", walks=1_000)
    assert report.failure.actions == EXPECTED_ACTIONS


def test_explore_finds_error_on_quitting():
    class Saving(Scene):
        async def before_exit(self):
            raise KeyError

    report = explore(create_stack_factory(Saving), events="a", walks=1, length=3)
    assert report.failure.actions == ("game.quit()",)
