"""Patched `pygame.key` polling returns values that behave as pygame's `ScancodeWrapper`."""

import copy
import pickle

import pygame
import pytest
from pygame.event import Event
from pygame.key import ScancodeWrapper

from scenestack import Scene
from scenestack.hosts.pygame import PygameInputs

SCANCODE_COUNT = 512
EXPRESSIONS = [
    "any(keys)",
    "list(keys)",
    "next(keys)",
    "len(keys)",
    "bool(keys)",
    "True in keys",
    "keys.count(True)",
    "keys.index(True)",
    "list(reversed(keys))",
    "repr(keys)",
    "hash(keys)",
    "keys + ()",
    "keys == (False,) * 512",
    "isinstance(keys, pygame.key.ScancodeWrapper)",
    "keys[pygame.K_a]",
    "keys[pygame.K_LEFT]",
    "keys[pygame.K_b]",
    "keys[-1]",
    "keys['a']",
    "keys[97.0]",
    "keys[1:3]",
    "copy.copy(keys)[pygame.K_a]",
    "copy.deepcopy(keys)[pygame.K_a]",
    "pickle.loads(pickle.dumps(keys))[pygame.K_a]",
]


def evaluate_expressions(keys):
    """Return the value of each of `EXPRESSIONS`, or the exception that it raises."""
    outcomes = {}
    for expression in EXPRESSIONS:
        try:
            namespace = {"keys": keys, "pygame": pygame, "copy": copy, "pickle": pickle}
            outcomes[expression] = eval(expression, namespace)
        except (TypeError, ValueError) as error:
            outcomes[expression] = repr(error)
    return outcomes


@pytest.fixture
def game(play_scenes):
    pygame.display.init()  # ScancodeWrapper needs SDL's keymap
    return play_scenes(Scene, inputs=PygameInputs())


@pytest.mark.parametrize("function_name", ["get_pressed", "get_just_pressed", "get_just_released"])
@pytest.mark.parametrize(
    "scancodes",
    [{}, {pygame.K_a: pygame.KSCAN_A, pygame.K_LEFT: pygame.KSCAN_LEFT}],
    ids=["0", "2"],
)
def test_patched_key_polling_matches_scancode_wrapper(game, function_name, scancodes):
    for key in scancodes:
        game.send(Event(pygame.KEYDOWN, key=key))
        if function_name == "get_just_released":
            game.send(Event(pygame.KEYUP, key=key))
    expected = ScancodeWrapper(index in scancodes.values() for index in range(SCANCODE_COUNT))
    actual = getattr(pygame.key, function_name)()
    assert evaluate_expressions(actual) == evaluate_expressions(expected)


def test_get_pressed_stores_every_key_constant_at_its_sdl_scancode(game):
    sdl_scancodes = ScancodeWrapper(range(SCANCODE_COUNT))
    for key in {getattr(pygame, name) for name in dir(pygame) if name.startswith("K_")}:
        game.send(Event(pygame.KEYDOWN, key=key))
        assert pygame.key.get_pressed().index(True) == sdl_scancodes[key], key
        game.send(Event(pygame.KEYUP, key=key))


def test_get_pressed_uses_event_key_and_scancode_from_another_keyboard_layout(game):
    game.send(Event(pygame.KEYDOWN, key=pygame.K_a, scancode=pygame.KSCAN_Q))
    keys = pygame.key.get_pressed()
    assert (keys[pygame.K_a], keys[pygame.K_q], keys.index(True)) == (True, False, pygame.KSCAN_Q)
