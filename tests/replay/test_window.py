"""Rewinds and the replay's controls on the hosts: in a pygame surface, and in real windows."""

import subprocess
import sys
import zlib
from array import array
from pathlib import Path

import pygame
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack, replay
from scenestack.effects import CrossFade
from scenestack.hosts.pygame import Host, run
from scenestack.replay._bar import BarContents, BarLayout

from support import run_code, wait_until

DT = 1 / 60
SIZE = 640, 360


class Room(Scene):
    color = "darkgreen"

    def on_enter(self):
        self.update_count, self.keys = 0, []

    def handle(self, event):
        if event.type == pygame.KEYDOWN:
            self.keys.append(event.key)

    def update(self, dt):
        self.update_count += 1
        self.x = self.update_count
        if self.update_count == 400 and type(self) is Room:
            self.stack.go(Hall)

    def draw(self, target):
        target.fill(self.color)
        target.fill("gold", (self.x, 20, 30, 30))


class Hall(Room):
    color = "navy"


@pytest.fixture
def screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pygame.init()
    yield pygame.display.set_mode(SIZE)
    pygame.quit()


def run_frames(host, frame_count=1):
    """Return the checksum of the top of each frame, where there is no bar."""
    checksums = []
    for _ in range(frame_count):
        host.frame(elapsed=DT)
        checksums.append(
            zlib.crc32(pygame.image.tobytes(host.screen.subsurface(0, 0, 640, 60), "RGB"))
        )
    return checksums


def tap_key(host, key, frame_count=1):
    for event_type in (pygame.KEYDOWN, pygame.KEYUP):
        pygame.event.post(Event(event_type, key=key))
    return run_frames(host, frame_count)


@pytest.fixture
def recorded_frames(screen):
    """The checksums of a recording of 900 ticks, by tick."""
    with Host(SceneStack(), record="run.jsonl", effect=CrossFade(), rate=None) as host:
        host.driver.start(Room)
        return {
            round(host.driver.stack.time / DT): checksum
            for _ in range(899)
            for checksum in run_frames(host)
        }


@pytest.fixture
def host(recorded_frames):
    with Host(SceneStack(), replay="run.jsonl", effect=CrossFade()) as host:
        host.driver.start(Room)
        run_frames(host, 10)
        yield host


def test_space_pauses_and_resumes(host):
    tap_key(host, pygame.K_SPACE, 5)
    paused_tick = host.driver.tick
    tap_key(host, pygame.K_SPACE, 5)
    assert (paused_tick, host.driver.tick, host.driver.stack.top.keys) == (10, 15, [])


@pytest.mark.parametrize(
    ("keys", "expected_tick"),
    [
        ([pygame.K_PERIOD], 11),
        ([pygame.K_COMMA], 9),
        ([pygame.K_SPACE, pygame.K_RIGHT], 310),
        ([pygame.K_END], 840),
        ([pygame.K_END, pygame.K_LEFT], 540),
        ([pygame.K_END, pygame.K_HOME], 1),
        ([pygame.K_UP], 10 + 8),
        ([pygame.K_DOWN], 10 + 2),
    ],
)
def test_keys_lead_to_the_recorded_frame_of_their_tick(host, recorded_frames, keys, expected_tick):
    checksums = [checksum for key in keys for checksum in tap_key(host, key, 4)]
    assert (host.driver.tick, checksums[-1]) == (expected_tick, recorded_frames[expected_tick])


def test_stepping_back_through_an_effect_shows_the_recorded_frames(host, recorded_frames):
    tap_key(host, pygame.K_SPACE)
    host.driver.seek(425)
    frames = {}
    for _ in range(30):
        (frames[host.driver.tick],) = tap_key(host, pygame.K_COMMA)
    assert frames == {tick: recorded_frames[tick] for tick in range(394, 425) if tick != 400}


def test_held_step_key_repeats(host):
    pygame.event.post(Event(pygame.KEYDOWN, key=pygame.K_PERIOD))
    run_frames(host, 40)
    assert 25 <= host.driver.tick <= 32


def test_click_on_the_bar_seeks_there(host):
    tap_key(host, pygame.K_SPACE)
    pygame.event.post(Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(320, 350)))
    run_frames(host)
    assert host.driver.tick == 450


def test_replay_that_was_controlled_pauses_before_its_last_tick(host):
    tap_key(host, pygame.K_END)
    tap_key(host, pygame.K_SPACE, 100)
    assert (host.driver.running, host.driver.tick) == (True, 899)
    tap_key(host, pygame.K_SPACE, 2)
    assert not host.driver.running


def test_enter_takes_over_and_removes_the_bar(host, screen):
    tap_key(host, pygame.K_RETURN)
    tap_key(host, pygame.K_SPACE)
    assert host.driver.stack.top.keys == [pygame.K_SPACE]
    assert screen.get_at((2, 358)) == pygame.Color(Room.color)


def test_key_that_the_game_posts_does_not_control_the_replay(screen):
    class Posting(Room):
        def update(self, dt):
            super().update(dt)
            if self.update_count == 3:
                pygame.event.post(Event(pygame.KEYDOWN, key=pygame.K_SPACE))

    for option in ("record", "replay"):
        with Host(stack := SceneStack(), **{option: "run.jsonl"}) as host:
            host.driver.start(Posting)
            run_frames(host, 10)
            assert (stack.top.update_count, stack.top.keys) == (10, [pygame.K_SPACE])


def test_replay_until_hands_over_at_that_tick(recorded_frames):
    with Host(stack := SceneStack(), replay="run.jsonl", replay_until=500) as host:
        host.driver.start(Room)
        run_frames(host)
        tap_key(host, pygame.K_SPACE)
        assert (stack.ids, stack.top.update_count, stack.top.keys) == (["Hall"], 102, [32])


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "requires replay="), ({"replay": "run.jsonl", "window": False}, "needs a window")],
)
def test_run_rejects_replay_until_with_nothing_to_take_over(screen, options, message):
    with pytest.raises(ValueError, match=message):
        run(Room, replay_until=5, **options)


@pytest.mark.parametrize("size", [(160, 120), (320, 180), (1920, 1080), (1, 1)])
def test_bar_lists_every_key_and_ends_at_the_bottom_of_the_window(size):
    layout = BarLayout(size, BarContents("Paused " * 40, "", 0.5, [0.25], False))
    text = " ".join(label.text for label in layout.labels)
    assert all(word in text for word in ("pause", "step", "speed", "seek", "take over"))
    assert layout.labels[-1].y + layout.labels[-1].height <= size[1]


# Rewinding on a host


def test_rewind_into_an_effect_shows_the_original_frames(screen):
    with Host(stack := SceneStack(), effect=CrossFade(), rewind_seconds=5, rate=None) as host:
        host.driver.start(Room)
        expected_frames = run_frames(host, 430)[-25:]
        replay.rewind(stack, 25)
        assert run_frames(host, 25) == expected_frames


def test_rewind_delivers_each_posted_event_once_with_its_live_object(screen):
    class Posting(Room):
        def handle(self, event):
            if event.type == pygame.USEREVENT:
                self.keys.append(event.token is self.token)

        def update(self, dt):
            super().update(dt)
            self.token = []
            pygame.event.post(Event(pygame.USEREVENT, token=self.token))

    with Host(stack := SceneStack(), rewind_seconds=5) as host:
        host.driver.start(Posting)
        run_frames(host, 20)
        replay.rewind(stack, 5)
        run_frames(host, 3)
        assert stack.top.keys == [True] * 17


def test_rewind_does_not_repeat_a_key_that_the_game_posted(screen):
    class Posting(Room):
        def update(self, dt):
            super().update(dt)
            if self.update_count == 2:
                pygame.event.post(Event(pygame.KEYDOWN, key=pygame.K_a))

    with Host(stack := SceneStack(), rewind_seconds=5) as host:
        host.driver.start(Posting)
        run_frames(host, 5)
        pygame.event.post(Event(pygame.KEYDOWN, key=pygame.K_b))
        replay.rewind(stack, 1)
        run_frames(host)
        assert stack.top.keys == [pygame.K_a, pygame.K_b]


def test_rewind_restores_pygames_ticks(screen):
    with Host(stack := SceneStack(), rewind_seconds=5) as host:
        host.driver.start(Room)
        run_frames(host, 60)
        replay.rewind(stack, 30)
        assert pygame.time.get_ticks() == 500


def test_pygame_host_stops_only_the_sounds_that_a_rewind_started(screen):
    ambience, jump = (pygame.mixer.Sound(array("h", bytes(4_000_000))) for _ in range(2))

    class Noisy(Room):
        def update(self, dt):
            super().update(dt)
            jump.play()

    with Host(stack := SceneStack(), rewind_seconds=5) as host:
        host.driver.start(Noisy)
        run_frames(host, 3)
        jump.stop()
        ambience.play()
        replay.rewind(stack, 1)
        assert (ambience.get_num_channels(), jump.get_num_channels()) == (1, 0)


def test_pyglet_host_stops_only_the_sounds_that_a_rewind_started(desktop):
    program = """
        import pyglet
        pyglet.options.audio = ("silent",)
        from scenestack import Scene, SceneStack, replay
        from scenestack.hosts.pyglet import attach

        class Noisy(Scene):
            transient_attributes = ("players",)
            players = []

            def update(self, dt):
                self.players.append(pyglet.media.synthesis.Silence(60).play())

        with attach(stack := SceneStack(), pyglet.window.Window(), rewind_seconds=5) as host:
            host.driver.start(Noisy)
            host.driver.step(0.01), host.driver.step(0.01)
            replay.rewind(stack, 1)
            print([player.playing for player in Noisy.players])
    """
    assert run_code(program, env=desktop).strip() == "[True, True, False]"


@pytest.mark.parametrize("engine", ["pygame", "pyglet", "arcade"])
def test_real_window_pauses_seeks_steps_and_takes_over(desktop, tmp_path, engine):
    output, title = tmp_path / "output", f"replay-{engine}-"
    command = [sys.executable, Path(__file__).with_name("replay_game.py"), engine, title, "run"]

    def run_xdotool(*arguments):
        process = subprocess.run(["xdotool", *arguments], env=desktop, capture_output=True)
        return process.stdout.decode().strip()

    def wait_for_line(prefix):
        wait_until(lambda: ["", *output.read_text().splitlines()][-1].startswith(prefix), 30)

    with output.open("w") as file:
        process = subprocess.Popen(command, env=desktop, cwd=tmp_path, stdout=file, stderr=file)
    try:
        wait_for_line("playing 1x Meadow")
        search = "search", "--onlyvisible", "--any", "--pid", str(process.pid), "--name", title
        window_id = wait_until(lambda: run_xdotool(*search))
        run_xdotool("windowactivate", "--sync", window_id)
        for arguments, expected_line in [
            (["key", "End"], "paused 1x Ridge 3540"),
            (["key", "Left"], "paused 1x Ridge 3240"),
            (["key", "comma"], "paused 1x Ridge 3239"),
            (["mousemove", "--window", window_id, "320", "340", "click", "1"], "paused 1x Marsh"),
            (["key", "Home"], "paused 1x Meadow 1"),
            (["key", "period"], "paused 1x Meadow 2"),
            (["key", "Up", "space"], "playing 2x Meadow"),
            (["key", "Return"], "live"),
        ]:
            run_xdotool(*arguments)
            wait_for_line(expected_line)
        run_xdotool("key", "s", "q")
        assert process.wait(20) == 0
    finally:
        process.kill()
        process.wait()
    assert ("saved" in output.read_text(), (tmp_path / "save").exists()) == (True, False)
