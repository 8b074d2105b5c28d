"""A pygame platformer that has no save code, and the habits of games written with no thought of it.

It uses sprite groups, a temporary group in each frame, module globals, class attributes, reference
cycles, a cut sprite sheet, surface alpha, `random`, timers, and polled keys and time.
"""

import random
import zlib

import pygame

from scenestack import SceneStack
from scenestack.hosts.pygame import PygameInputs
from scenestack.testing import Game

from platformer_game import entities, session
from platformer_game.scenes import SCREEN_SIZE, Hud, Title

_SEGMENT_FRAME_COUNT = 20


def create_stack():
    session.reset()
    entities.Enemy.spawn_count = 0
    stack = SceneStack(context={"best_score": 0})
    stack.push(Title)
    stack.layer("hud").push(Hud)
    return stack


def create_game(seed=0, **options):
    return Game(create_stack, inputs=PygameInputs(), seed=seed, **options)


def get_held_keys(frame_index, seed):
    if frame_index < 0:
        return set()
    rng = random.Random(f"{seed}:{frame_index // _SEGMENT_FRAME_COUNT}")
    probabilities = {pygame.K_RIGHT: 0.85, pygame.K_SPACE: 0.5, pygame.K_p: 0.15}
    return {key for key, probability in probabilities.items() if rng.random() < probability}


def get_events(frame_index, seed=0):
    """Return the scripted events to send before the update of `frame_index`."""
    previous, current = get_held_keys(frame_index - 1, seed), get_held_keys(frame_index, seed)
    return [
        *(pygame.event.Event(pygame.KEYUP, key=key) for key in sorted(previous - current)),
        *(pygame.event.Event(pygame.KEYDOWN, key=key) for key in sorted(current - previous)),
    ]


def play_frames(game, frame_indexes, seed=0):
    """Play the scripted input, and return the scene ids and a pixel checksum for each frame."""
    screen, frames = pygame.Surface(SCREEN_SIZE), []
    for frame_index in frame_indexes:
        game.send(*get_events(frame_index, seed))
        game.advance()
        game.stack.draw(screen)
        frames.append((game.stack.ids, zlib.crc32(screen.get_buffer())))
    return frames
