"""The input and the pixels of a pygame game, frame by frame."""

from concurrent.futures import Future

import pygame
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack, snapshot
from scenestack.effects import CrossFade, Slide
from scenestack.hosts.pygame import Host, PygameInputs, run
from scenestack.testing import Game

from harness import EnterTaskScene
from host_scenes import BLUE, GREEN, RED, WHITE, Blue, Green, Red
from support import inject_hook_action

SONG_END = pygame.USEREVENT + 1


class Hud(Scene):
    def draw(self, target):
        target.fill(WHITE, (300, 0, 10, 10))


def run_frames(host, count=1):
    for _ in range(count):
        host.frame(elapsed=1 / 60)


def get_pixel(x, y):
    return tuple(pygame.display.get_surface().get_at((x, y)))[:3]


def test_slide_does_not_move_layer(screen, stack):
    stack.push(Red)
    with Host(stack, effect=Slide(0.4), layers=[Hud]) as host:
        run_frames(host)
        stack.go(Blue)
        run_frames(host, 13)
    assert [x for x in range(400) if get_pixel(x, 5) == WHITE] == list(range(300, 310))
    assert (get_pixel(0, 5), get_pixel(399, 5)) == (RED, BLUE)


def test_layer_is_drawn_over_loading_scene(screen):
    stack = SceneStack(context=[], loading=Green)
    stack.push(Red)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: Future())
    with Host(stack, layers=[Hud]) as host:
        stack.go(EnterTaskScene)
        run_frames(host, 2)
        assert (get_pixel(305, 5), get_pixel(5, 5)) == (WHITE, GREEN)


def test_consecutive_effect_starts_from_last_image_of_previous(screen, stack):
    class Splash(Blue):
        def on_shown(self):
            self.stack.go(Green)

    stack.push(Red)
    with Host(stack, effect=CrossFade(0.5)) as host:
        run_frames(host)
        stack.go(Splash)
        run_frames(host, 32)
        assert stack.ids == ["Green"]
        assert get_pixel(5, 5) == pytest.approx(BLUE, abs=20)


@pytest.mark.parametrize("layers", [[], [Hud]])
def test_frame_calls_draw_of_stack_subclass(screen, layers):
    class Tinted(SceneStack):
        def draw(self, target):
            super().draw(target)
            target.fill(GREEN, (0, 0, 5, 5))

    stack = Tinted()
    stack.push(Red)
    with Host(stack, layers=layers) as host:
        run_frames(host)
    assert (get_pixel(0, 0), get_pixel(305, 5)) == (GREEN, WHITE if layers else RED)


def test_effect_fills_resized_window(screen, stack):
    stack.push(Red)
    with Host(stack, effect=Slide(0.4), layers=[Hud]) as host:
        run_frames(host)
        pygame.display.set_mode((800, 600))
        run_frames(host)
        stack.go(Blue)
        run_frames(host, 13)
    assert (get_pixel(380, 599), get_pixel(420, 599)) == (RED, BLUE)


def test_inspector_fits_320_by_180_window(screen, stack):
    pygame.display.set_mode((320, 180))
    with Host(stack, inspector=True, layers=[Hud]) as host:
        for index in range(9):
            stack.push(type(f"AVeryLongNameForAScene{index}", (Red,), {}))
        host.driver.toggle_inspector()
        run_frames(host)
    assert get_pixel(3, 3) != RED
    assert {get_pixel(x, 179) for x in range(320)} == {RED}
    assert {get_pixel(319, y) for y in range(180)} == {RED}


class Level(Scene):
    def update(self, dt):
        self.tint = RED
        self.context.append(dt)

    def draw(self, target):
        target.fill(self.tint)


class Pause(Scene):
    is_overlay = True


def test_load_updates_paused_scene_before_drawing_it(screen, tmp_path):
    saved = SceneStack(context=[])
    saved.push(Level)
    saved.push(Pause)
    snapshot.save(saved, tmp_path / "save")
    stack = SceneStack(context=[])
    stack.push(Blue)
    with Host(stack) as host:
        run_frames(host)
        snapshot.load(stack, tmp_path / "save", scenes=[Level, Pause])
        run_frames(host, 3)
        assert (stack.ids, get_pixel(5, 5)) == (["Level", "Pause"], RED)
        assert 0 < sum(stack.context) < 0.001


def test_posted_keydown_without_keyup_reaches_each_new_scene(screen, stack):
    class Menu(Scene):
        stackable = True

        def handle(self, event):
            if event.type == pygame.KEYDOWN:
                self.stack.push(Menu)

    pygame.key.set_repeat(200)
    stack.push(Menu)
    with Host(stack) as host:
        for _ in range(4):
            pygame.event.post(Event(pygame.KEYDOWN, key=pygame.K_RETURN))
            run_frames(host)
        assert len(stack) == 5


@pytest.mark.parametrize("inactive_reason", ["background", "load"])
def test_notice_is_queued_until_scene_is_active(screen, stack, inactive_reason):
    class Jukebox(Scene):
        song_count = 0

        def handle(self, event):
            self.song_count += event.type == SONG_END

    stack.push(Jukebox)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: Future())
    with Host(stack) as host:
        if inactive_reason == "load":
            stack.push(EnterTaskScene)
        else:
            pygame.event.post(Event(pygame.WINDOWFOCUSLOST))
        pygame.event.post(Event(SONG_END))
        run_frames(host, 2)
        assert stack.top.song_count == 0
        stack.cancel()
        pygame.event.post(Event(pygame.WINDOWFOCUSGAINED))
        run_frames(host, 2)
        assert stack.top.song_count == 1


class PollingProbe(Scene):
    def on_enter(self):
        self.context.append(pygame.key.get_pressed)

    def update(self, dt):
        self.close()


def test_polling_is_patched_only_while_recording_replaying_or_testing(tmp_path):
    original, observed = pygame.key.get_pressed, []
    run(PollingProbe, context=observed)
    run(PollingProbe, context=observed, record=tmp_path / "run")
    run(PollingProbe, context=observed, replay=tmp_path / "run", window=False)
    Game(PollingProbe, context=observed, inputs=PygameInputs()).close()
    assert [function is original for function in observed] == [True, False, False, False]
    assert pygame.key.get_pressed is original


def test_patched_polling_reports_sent_events(play_scenes):
    game = play_scenes(Red, inputs=PygameInputs())
    game.send(Event(pygame.KEYDOWN, key=pygame.K_LSHIFT))
    game.send(Event(pygame.MOUSEBUTTONDOWN, button=3, pos=(5, 6)))
    assert pygame.key.get_just_pressed()[pygame.K_LSHIFT]
    game.advance(seconds=2)
    assert not pygame.key.get_just_pressed()[pygame.K_LSHIFT]
    assert pygame.key.get_pressed()[pygame.K_LSHIFT]
    assert pygame.key.get_mods() == pygame.KMOD_LSHIFT
    assert pygame.mouse.get_pressed() == (False, False, True)
    assert (pygame.mouse.get_pos(), pygame.time.get_ticks()) == ((5, 6), 2000)


class WindowProbe(Scene):
    def draw(self, target):
        self.context.extend([target, target.get_size(), pygame.display.get_caption()[0]])
        self.close()


def test_run_reuses_existing_window(screen):
    original, observed = pygame.display.set_mode((320, 180)), []
    pygame.display.set_caption("Mine")
    run(WindowProbe, context=observed)
    assert observed == [original, (320, 180), "Mine"]


def test_run_without_vsync_support_logs_and_continues(monkeypatch, caplog):
    set_mode, observed = pygame.display.set_mode, []

    def set_mode_without_vsync(size, flags, vsync=0):
        if vsync:
            raise pygame.error("not available")
        return set_mode(size, flags)

    monkeypatch.setattr(pygame.display, "set_mode", set_mode_without_vsync)
    run(WindowProbe, context=observed, vsync=True)
    assert observed[1:] == [(960, 540), "scenestack"]
    assert "without vsync" in caplog.text


@pytest.mark.parametrize("size", [640, (640,), "big", (-1, 5)])
def test_run_with_invalid_size_raises_value_error(size):
    with pytest.raises(ValueError, match="a width and a height"):
        run(Red, size=size)
