"""A driver's own state in a checkpoint: held input, polled time and the effect in progress."""

import random

import pygame
import pytest

from scenestack import Scene, SceneStack
from scenestack.driver import Driver
from scenestack.effects import Fade
from scenestack.hosts.pygame import PygameInputs
from scenestack.snapshot import create_checkpoint, restore_checkpoint
from scenestack.testing import Game

import platformer_game

PRESS = pygame.event.Event(pygame.KEYDOWN, key=pygame.K_RIGHT)
RELEASE = pygame.event.Event(pygame.KEYUP, key=pygame.K_RIGHT)
QUICKLOAD = pygame.event.Event(pygame.KEYDOWN, key=pygame.K_F9)


class Level(Scene):
    def on_enter(self):
        self.is_moving, self.press_count, self.update_count = False, 0, 0

    def handle(self, event):
        if event == QUICKLOAD:
            restore_checkpoint(self.stack, self.quicksave)
        elif getattr(event, "key", None) == pygame.K_RIGHT:
            self.is_moving = event.type == pygame.KEYDOWN

    def update(self, dt):
        self.update_count += 1
        self.press_count += self.input.pressed(pygame.K_RIGHT)


class Title(Scene):
    pass


@pytest.fixture
def game():
    with Game(Level, inputs=PygameInputs(), effect=Fade(0.5)) as game:
        game.advance()
        yield game


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("effect", [None, Fade(0.2)])
def test_restored_game_repeats_every_frame_pixel_for_pixel(seed, effect):
    rng, start, scene_ids = random.Random(seed), 0, set()
    with platformer_game.create_game(seed, effect=effect) as game:
        for _ in range(6):
            checkpoint = create_checkpoint(game.stack)
            frame_indexes = range(start, start + 150)
            expected = platformer_game.play_frames(game, frame_indexes, seed)
            assert restore_checkpoint(game.stack, checkpoint).ok
            assert platformer_game.play_frames(game, frame_indexes, seed) == expected
            scene_ids.update(ids[-1] for ids, _ in expected)
            assert restore_checkpoint(game.stack, checkpoint).ok
            frame_indexes = frame_indexes[: rng.randrange(1, 150)]
            platformer_game.play_frames(game, frame_indexes, seed)
            start = frame_indexes.stop
    assert {"Level", "Pause"} <= scene_ids


def test_restore_in_a_test_returns_the_held_keys_pending_presses_and_polled_time(game):
    game.send(PRESS)
    checkpoint, ticks = create_checkpoint(game.stack), pygame.time.get_ticks()
    game.send(RELEASE)
    game.advance(10)
    restore_checkpoint(game.stack, checkpoint)
    assert (pygame.key.get_pressed()[pygame.K_RIGHT], pygame.time.get_ticks()) == (True, ticks)
    game.advance(2)
    assert (game.stack.top.is_moving, game.stack.top.press_count) == (True, 1)


def test_restore_across_a_change_starts_no_effect_and_adds_no_update(game):
    checkpoint = create_checkpoint(game.stack)
    game.stack.go(Title)
    game.advance()
    restore_checkpoint(game.stack, checkpoint)
    assert not game.driver.in_effect
    game.advance()
    assert game.stack.top.update_count == 2


def test_restore_returns_to_an_effect_in_progress(game):
    def count_remaining_frames():
        start_time = game.stack.time
        game.finish_effect()
        return round((game.stack.time - start_time) * 60)

    game.stack.go(Title)
    game.advance(10)
    checkpoint, expected = create_checkpoint(game.stack), count_remaining_frames()
    restore_checkpoint(game.stack, checkpoint)
    assert count_remaining_frames() == expected > 0


def test_restore_by_a_scene_releases_a_key_that_is_no_longer_held(game):
    game.send(PRESS)
    level = game.stack.top
    level.quicksave = create_checkpoint(game.stack)
    game.send(RELEASE, QUICKLOAD)
    assert (level.is_moving, level.input.held(pygame.K_RIGHT)) == (False, False)


def test_restore_under_a_host_keeps_a_key_that_is_really_held():
    with Driver(SceneStack(), PygameInputs()) as driver:
        driver.start(Level)
        checkpoint = create_checkpoint(driver.stack)
        driver.send(PRESS)
        restore_checkpoint(driver.stack, checkpoint)
        assert driver.stack.top.input.held(pygame.K_RIGHT)
