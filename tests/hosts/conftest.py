import pygame
import pytest


@pytest.fixture
def screen():
    pygame.display.init()
    yield pygame.display.set_mode((400, 300))
    pygame.quit()
