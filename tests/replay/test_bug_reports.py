"""A recording is a whole bug report: states, saves, polled input and posted events."""

import json
import os
import random

import pygame
import pygame_gui
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack, cli, snapshot
from scenestack.hosts.pygame import Host, PygameInputs, run, use_widgets
from scenestack.replay import Diverged, Player, Recorder, played

from support import ROOT, run_python


@pytest.fixture
def recording_path(tmp_path):
    return tmp_path / "run.jsonl"


class Walk(Scene):
    speed = 1

    def on_enter(self):
        self.x, self.visited_ids = 0.0, {"b", "a", "c"}

    def update(self, dt):
        self.x += self.speed * dt

    def save_state(self):
        return {"x": self.x, "visited_ids": self.visited_ids, "map": {(0, 0): 1}}


def record_run(recording_path, scene, frame_count=120, events=(), **options):
    with Recorder(stack := SceneStack(**options), recording_path) as recorder:
        recorder.start(scene)
        for event in events:
            recorder.send(event)
        for _ in range(frame_count):
            recorder.advance(1 / 60)
            recorder.draw(None)
    return stack


def replay_run(recording_path, scene, **options):
    with Player(SceneStack(**options), recording_path) as player:
        player.start(scene)
        player.play()
    return player


def test_diverged_names_the_scene_and_the_range_of_ticks(recording_path, monkeypatch):
    def update(self, dt):
        self.x += dt * (1 + (self.x > 1))

    record_run(recording_path, Walk, frame_count=900)
    assert replay_run(recording_path, Walk).compared.endswith("the state of Walk")
    monkeypatch.setattr(Walk, "update", update)
    with pytest.raises(
        Diverged, match="in Walk, the replay differs in the state of Walk"
    ) as caught:
        replay_run(recording_path, Walk)
    start_tick, end_tick, *_ = caught.value.args
    assert start_tick <= 61 <= end_tick <= start_tick + 301


def test_replay_raises_diverged_for_a_difference_in_the_last_tick(recording_path, monkeypatch):
    record_run(recording_path, Walk, frame_count=3)
    monkeypatch.setattr(
        Walk, "update", lambda self, dt: setattr(self, "x", min(self.x + dt, 2 * dt))
    )
    with pytest.raises(Diverged, match="the state of Walk"):
        replay_run(recording_path, Walk)


def test_replay_raises_diverged_if_draw_called_random(recording_path):
    class Sparks(Scene):
        def draw(self, target):
            random.random()

    record_run(recording_path, Sparks)
    with pytest.raises(
        Diverged, match="in Sparks, the replay differs in random numbers; does draw"
    ):
        replay_run(recording_path, Sparks)


def test_replay_logs_a_warning_if_it_compared_no_state(recording_path, caplog):
    record_run(recording_path, Scene)
    replay_run(recording_path, Scene)
    assert caplog.messages == [
        "the replay compared the steps and the random numbers, "
        "but no state, as no save_state gave one"
    ]


def test_digests_do_not_depend_on_the_order_of_a_set(recording_path):
    program = f"""if True:
        import sys
        sys.path[:0] = {[str(ROOT / name) for name in ("tests", "tests/replay")]}
        import test_bug_reports as t
        getattr(t, sys.argv[1])({str(recording_path)!r}, t.Walk)
    """
    for seed, call in (("1", "record_run"), ("2", "replay_run")):
        process = run_python("-c", program, call, env={**os.environ, "PYTHONHASHSEED": seed})
        assert process.returncode == 0, process.stderr


class Saved(Scene):
    def on_enter(self):
        self.gold = 0

    def handle(self, event):
        saves = self.context
        if event == "continue":
            saves.load(self.stack, saves.latest().name)
        elif event == "save":
            self.gold += len(saves.list())
            saves.save(self.stack, "new")
            saves.delete("old")
            self.gold += 100 * len(saves.list())

    def save_state(self):
        return self.gold

    def load_state(self, gold):
        self.gold = gold


@pytest.mark.parametrize("directory_name", ["saves", "elsewhere"])
def test_replay_reads_slots_from_the_recording_and_changes_no_file(
    recording_path, tmp_path, directory_name
):
    saves, original_stack = snapshot.Slots(folder=tmp_path / "saves"), SceneStack()
    original_stack.push(Saved)
    original_stack.top.gold = 10
    saves.save(original_stack, "old", picture=random.randbytes(1_500_000))
    record_run(recording_path, Saved, events=["continue", "save"], context=saves)
    saves.save(original_stack, "old")
    original_files = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    player = replay_run(
        recording_path, Saved, context=snapshot.Slots(folder=tmp_path / directory_name)
    )
    (written,) = filter(None, player.disk.files.values())
    assert json.loads(written)["levels"][0]["state"]["value"] == 11
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == original_files
    saves.delete("old")
    assert [slot.name for slot in saves.list()] == ["new"]


def test_replay_repeats_asynchronous_changes_of_layers_and_substacks(recording_path):
    class Phase(Walk):
        async def before_enter(self):
            await self.sleep(0.1)

    class Battle(Walk):
        def update(self, dt):
            if random.random() < 0.1:
                (self.substack("x") if random.random() < 0.5 else self.stack.layer("y")).reset(
                    Phase
                )

    record_run(recording_path, Battle, frame_count=300)
    assert "Battle/x/Phase, y/Phase" in replay_run(recording_path, Battle).compared


@pytest.fixture
def screen():
    pygame.init()
    yield pygame.display.set_mode((200, 100))
    pygame.quit()


def play_and_replay(recording_path, scene, frames):
    """Return the end states of the recording and of its replay."""
    end_states = []
    scene.on_exit = lambda self: end_states.append(self.save_state())
    with Host(SceneStack(), record=recording_path) as host:
        pygame.event.clear()
        host.driver.start(scene)
        for events in frames:
            for event in events:
                pygame.event.post(event)
            host.frame(elapsed=1 / 60)
    run(scene, replay=recording_path, window=False, size=(200, 100))
    return end_states


@pytest.mark.usefixtures("screen")
def test_replay_repeats_get_pressed_and_get_ticks(recording_path):
    class Polling(Walk):
        def update(self, dt):
            self.x += pygame.key.get_pressed()[pygame.K_d] * pygame.time.get_ticks()

    down, up = (Event(event_type, key=pygame.K_d) for event_type in (pygame.KEYDOWN, pygame.KEYUP))
    recorded, replayed = play_and_replay(recording_path, Polling, [[], [down], [], [up], []])
    assert recorded["x"] == replayed["x"] == 33 + 50


@pytest.mark.usefixtures("screen")
def test_replay_delivers_each_posted_event_once(recording_path):
    class Posting(Walk):
        def on_enter(self):
            super().on_enter()
            pygame.event.post(Event(pygame.USEREVENT + 1, gain=1))
            pygame.event.post(Event(pygame.USEREVENT + 2, gain=10, sender=self))

        def handle(self, event):
            if event.type > pygame.USEREVENT and getattr(event, "sender", self) is self:
                self.x += event.gain

        def update(self, dt): ...

    assert [end["x"] for end in play_and_replay(recording_path, Posting, [[]] * 3)] == [11, 11]


def create_click_frames(position):
    motion = Event(pygame.MOUSEMOTION, pos=position, rel=(0, 0), buttons=(0, 0, 0))
    event_types = pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP
    return [
        [motion],
        [],
        *([Event(event_type, pos=position, button=1)] for event_type in event_types),
        [],
        [],
    ]


@pytest.mark.usefixtures("screen")
def test_replay_repeats_button_presses_of_pygame_gui(recording_path):
    class Shop(Walk):
        def on_enter(self):
            super().on_enter()
            manager = pygame_gui.UIManager((200, 100))
            self.buy = pygame_gui.elements.UIButton(pygame.Rect(0, 0, 100, 50), "Buy", manager)
            use_widgets(self, manager)

        def handle(self, event):
            self.x += event.type == pygame_gui.UI_BUTTON_PRESSED and event.ui_element is self.buy

        def update(self, dt): ...

    assert [
        end["x"] for end in play_and_replay(recording_path, Shop, create_click_frames((20, 20)) * 2)
    ] == [2, 2]


@pytest.mark.usefixtures("screen")
@pytest.mark.filterwarnings("ignore")
def test_replay_repeats_button_presses_of_pygame_menu(recording_path):
    import pygame_menu

    class Shop(Walk):
        def on_enter(self):
            super().on_enter()
            menu = pygame_menu.Menu("", 200, 100)
            menu.add.button("Buy", lambda: setattr(self, "x", self.x + 1))
            use_widgets(self, menu)

        def update(self, dt): ...

    tap = [
        [Event(event_type, key=pygame.K_RETURN)] for event_type in (pygame.KEYDOWN, pygame.KEYUP)
    ]
    assert [end["x"] for end in play_and_replay(recording_path, Shop, [[], *tap, *tap])] == [2, 2]


def test_encode_stores_pygame_event_types_by_name(monkeypatch):
    inputs = PygameInputs()
    stored = [
        inputs.encode(Event(event_type, a=1))
        for event_type in (pygame.KEYDOWN, pygame.USEREVENT + 2)
    ]
    assert stored == [("KEYDOWN", {"a": 1}), ("USEREVENT+2", {"a": 1})]
    monkeypatch.setattr(pygame, "USEREVENT", pygame.USEREVENT + 3)
    assert inputs.decode(stored[1]).type == pygame.USEREVENT + 2


GAME = """
from scenestack import Scene
from scenestack.hosts.pygame import run

class Hall(Scene):
    def handle(self, event):
        self.stack.go(globals()[event])

class Cave(Scene): ...

class Attic(Scene): ...

if __name__ == "__main__":
    run(Hall)
"""


def test_flow_diagram_with_played_adds_recorded_routes(recording_path, tmp_path, capsys):
    (tmp_path / "game.py").write_text(GAME)
    exec(GAME, names := {"__name__": "game"})
    record_run(recording_path, names["Hall"], frame_count=1, events=["Cave"])
    assert played(recording_path, recording_path).counts["Hall", "go", "Cave"] == 2
    assert (
        cli.main(["diagram", "flow", str(tmp_path / "game.py"), "--played", str(recording_path)])
        == 0
    )
    output = capsys.readouterr().out
    assert ("Attic\\n(never visited)" in output, "Cave\\n(never" in output) == (True, False)


def test_played_infers_the_routes_of_format_1():
    assert played(ROOT / "tests/data/recording-1.jsonl").counts["Menu", "go", "Level"] == 1


def test_replay_sets_the_size_before_the_first_on_enter(recording_path):
    class Sized(Scene):
        def on_enter(self):
            sizes.append(self.stack.size)

    sizes = []
    with Recorder(SceneStack(), recording_path) as recorder:
        recorder.resize((320, 180))
        recorder.start(Sized)
    replay_run(recording_path, Sized)
    assert sizes == [(320, 180)] * 2


def test_compared_omits_a_state_that_has_no_digest(recording_path):
    class Unencodable(Scene):
        def save_state(self):
            return [object()]

    record_run(recording_path, Unencodable)
    with Player(SceneStack(), recording_path) as player:
        player.start(Unencodable)
        player.play()
    assert "but no state" in player.compared
