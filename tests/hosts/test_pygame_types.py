import pygame
import pytest
from pygame.sprite import Group, GroupSingle, LayeredUpdates, Sprite

from scenestack._state.graph import GraphRecord
from scenestack._state.packages import get_game_packages


class Enemy(Sprite):
    def __init__(self, *groups):
        super().__init__(*groups)
        self.rect = pygame.Rect(0, 0, 2, 2)


def record_graph(root):
    return GraphRecord([("root", root)], get_game_packages([Enemy]))


@pytest.mark.parametrize("group_class", [Group, GroupSingle, LayeredUpdates])
def test_restore_revives_a_killed_sprite_and_removes_a_spawned_one(group_class):
    group = group_class()
    enemy = Enemy(group)
    record = record_graph(group)
    enemy.rect.x = 9
    enemy.kill()
    Enemy(group)
    record.restore()
    assert (group.sprites(), enemy.groups(), enemy.rect.x) == ([enemy], [group], 0)


def test_record_does_not_follow_a_sprite_to_its_temporary_groups():
    enemy = Enemy()
    for _ in range(100):
        Group(enemy)
    group = Group(enemy)
    record = record_graph(group)
    enemy.kill()
    record.restore()
    assert record.instances[Group] == [group]
    assert group in enemy.groups()
    enemy.kill()
    assert not group


def test_restore_updates_the_membership_of_groups_that_were_not_recorded():
    old_group, new_group = Group(), Group()
    enemy = Enemy(old_group)
    record = record_graph(enemy)
    enemy.kill()
    enemy.add(new_group)
    record.restore()
    assert (enemy.groups(), old_group.sprites(), new_group.sprites()) == ([old_group], [enemy], [])


@pytest.mark.parametrize("flags", [0, pygame.SRCALPHA])
@pytest.mark.parametrize("alpha", ["default", None, 100])
def test_restore_resets_the_alpha_and_colour_key_of_a_surface(flags, alpha):
    def blit_on_blue():
        target = pygame.Surface((1, 1))
        target.fill("blue")
        target.blit(surface)
        return target.get_at((0, 0)), surface.get_alpha(), surface.get_colorkey()

    surface = pygame.Surface((1, 1), flags)
    surface.fill((255, 0, 0, 128))
    if alpha != "default":
        surface.set_alpha(alpha)
    expected, record = blit_on_blue(), record_graph(surface)
    surface.set_alpha(10)
    surface.set_colorkey("red")
    record.restore()
    assert blit_on_blue() == expected


def test_record_accepts_the_surface_of_a_closed_display():
    screen, image = pygame.display.set_mode((1, 1)), pygame.Surface((1, 1))
    pygame.display.quit()
    expected, record = image.get_alpha(), record_graph([screen, image])
    image.set_alpha(1)
    record.restore()
    assert image.get_alpha() == expected


@pytest.mark.parametrize(
    "value", [pygame.Vector2(1, 2), pygame.FRect(0.1, 2, 3, 4), pygame.Color(1, 2, 3, 4)], ids=repr
)
def test_restore_resets_a_value_type(value):
    expected, record = tuple(value), record_graph(value)
    value[0] = 9
    record.restore()
    assert tuple(value) == expected


def test_restore_does_not_call_the_update_method_of_a_rect_subclass():
    class Ball(pygame.Rect):
        def update(self):
            self.x += self.speed
            self.speed += 1

    ball = Ball(0, 0, 1, 1)
    ball.speed = 1
    record = record_graph(ball)
    ball.update()
    record.restore()
    assert (ball.x, ball.speed) == (0, 1)
