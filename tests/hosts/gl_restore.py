"""Applies each change to a drawing, restores it, and prints the changes whose pixels differ."""

import json
import sys
from types import SimpleNamespace

import pyglet

from scenestack._state.graph import GraphRecord
from scenestack._state.packages import NO_PACKAGES


def create_pyglet_world():
    def create_image(color):
        return pyglet.image.SolidColorImagePattern(color).create_image(20, 20)

    window, batch = pyglet.window.Window(160, 120), pyglet.graphics.Batch()
    red, green = create_image((255, 0, 0, 255)), create_image((0, 255, 0, 255))
    sprite = pyglet.sprite.Sprite(red, 10, 10, batch=batch)
    label = pyglet.text.Label("score", 50, 50, batch=batch)
    world = SimpleNamespace(batch=batch, drawables=[sprite, label])
    changes = {
        "move sprite": lambda: sprite.update(x=40, rotation=20, scale=2),
        "fade sprite": lambda: setattr(sprite, "opacity", 100),
        "hide sprite": lambda: setattr(sprite, "visible", False),
        "change image": lambda: setattr(sprite, "image", green),
        "delete sprite": sprite.delete,
        "add sprite": lambda: world.drawables.append(pyglet.sprite.Sprite(green, 90, batch=batch)),
        "change text": lambda: setattr(label, "text", "other"),
        "change style": lambda: setattr(label, "font_size", 30),
        "move label": lambda: setattr(label, "x", 0),
        "delete label": label.delete,
        "add label": lambda: world.drawables.append(pyglet.text.Label("new", batch=batch)),
    }
    return window, world, batch.draw, changes


def create_arcade_world():
    import arcade

    def draw():
        with camera.activate():
            sprites.draw()
            text.draw()

    def add_sprites():
        sprites.extend([arcade.SpriteSolidColor(4, 4, x, 100) for x in range(600)])

    window, sprites = arcade.Window(160, 120), arcade.SpriteList(use_spatial_hash=True)
    sprite = arcade.SpriteSolidColor(20, 20, 30, 30, arcade.color.RED)
    sprites.append(sprite)
    camera, text = arcade.Camera2D(), arcade.Text("score", 50, 50)
    changes = {
        "move sprite": lambda: setattr(sprite, "position", (90, 90)),
        "change texture": lambda: setattr(
            sprite, "texture", arcade.make_circle_texture(9, (9,) * 4)
        ),
        "remove sprite": sprite.kill,
        "grow list": add_sprites,
        "grow list again": add_sprites,
        "clear list": sprites.clear,
        "move camera": lambda: setattr(camera, "position", (70, 70)),
        "zoom camera": lambda: setattr(camera, "zoom", 2),
        "change text": lambda: setattr(text, "text", "other"),
    }
    return window, [sprites, camera, text], draw, changes


window, world, draw, changes = globals()[f"create_{sys.argv[1]}_world"]()


def render():
    window.clear()
    draw()
    return bytes(pyglet.image.get_buffer_manager().get_color_buffer().get_image_data().get_data())


before, failures = render(), []
original = GraphRecord([("world", world)], NO_PACKAGES)
for name, change in changes.items():
    change()
    after, changed = render(), GraphRecord([("world", world)], NO_PACKAGES)
    assert after != before, name
    for record, expected in [(original, before), (changed, after), (original, before)]:
        record.restore()
        if render() != expected:
            failures.append(name)
print(json.dumps([failures, [cls.__name__ for cls in original.unrecorded_classes]]))
