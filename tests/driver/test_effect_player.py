import pytest

from scenestack import Scene
from scenestack.effects import Fade, Slide

from harness import Keys


class Page(Scene):
    def on_enter(self):
        self.events, self.update_count, self.shown_count, self.press_count = [], 0, 0, 0

    def on_shown(self):
        self.shown_count += 1

    def update(self, dt):
        self.update_count += 1
        self.press_count += self.input.pressed("x")

    def handle(self, event):
        self.events.append(event)
        if event == "+b":
            self.stack.back()


class Second(Page):
    pass


class Third(Page):
    pass


class Hud(Page):
    pass


@pytest.fixture
def start_game(play_scenes):
    def start_game(effect, **options):
        game = play_scenes(Page, inputs=Keys(), effect=effect, rate=10, **options)
        game.advance()
        return game

    return start_game


def test_press_in_first_half_of_effect_reaches_no_scene(start_game):
    game = start_game(Fade(0.4))
    game.stack.go(Second)
    game.advance(2)
    game.send("+x", '"x', "-x")
    game.advance()
    assert game.stack.top.events == []
    game.send("+x")
    assert game.stack.top.events == ["+x"]


def test_second_back_key_during_slide_is_ignored(start_game):
    game = start_game(Slide(0.4))
    for scene in (Second, Third):
        game.stack.go(scene)
        game.finish_effect()
    game.press("+b", frames=1)
    game.press("+b", frames=1)
    game.expect(Second)


def test_layer_gets_presses_and_updates_during_effect(start_game):
    game = start_game(Fade(0.4, hold=True), layers=[Hud])
    hud = game.stack.layer("Hud").top
    game.stack.go(Second)
    game.send("+x")
    game.advance(3)
    assert (hud.events, hud.update_count, hud.press_count) == (["+x"], 4, 1)


@pytest.mark.parametrize(("hold", "update_count"), [(False, 5), (True, 1)])
def test_hold_blocks_updates_until_effect_ends(start_game, hold, update_count):
    game = start_game(Fade(0.4, hold=hold))
    game.stack.go(Second)
    game.finish_effect()
    assert game.stack.top.update_count == update_count
    game.advance()
    assert game.stack.top.update_count == update_count + 1


def test_press_late_in_held_effect_is_pressed_in_next_update(start_game):
    game = start_game(Fade(0.4, hold=True))
    game.stack.go(Second)
    game.advance(3)
    game.press("+x")
    game.advance(5)
    assert game.stack.top.press_count == 1


def test_on_shown_waits_for_effect_on_push_and_pop(start_game):
    game = start_game(Fade(0.4))
    first = game.stack.top
    game.stack.push(Second)
    game.advance(4)
    assert (first.shown_count, game.stack.top.shown_count) == (1, 0)
    game.advance()
    assert game.stack.top.shown_count == 1
    game.stack.pop()
    assert first.shown_count == 1
    game.finish_effect()
    assert first.shown_count == 2


def test_go_without_effect_calls_on_shown_immediately(start_game):
    game = start_game(None)
    game.stack.go(Second)
    assert game.stack.top.shown_count == 1


def test_wake_does_not_call_on_shown_again(start_game):
    game = start_game(None)
    game.stack.go(Second)
    game.background()
    assert game.stack.top.shown_count == 1


def test_focus_loss_ends_effect_and_calls_on_shown(start_game):
    game = start_game(Fade(0.4, hold=True))
    game.stack.go(Second)
    game.advance(2)
    game.background()
    game.send("+x")
    assert (game.stack.top.shown_count, game.stack.top.events) == (1, ["+x"])
