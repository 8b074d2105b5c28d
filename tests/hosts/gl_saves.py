"""Save a scene of an OpenGL engine in mid-play, and print the frames that differ after a load."""

import json
import sys
import zlib

import pyglet

from scenestack import Scene, SceneStack, snapshot


def create_image(color):
    image = pyglet.image.ImageData(4, 2, "RGBA", bytes(color) * 3 + bytes([9, 9, 9, 255]) * 5)
    return image.get_texture()


class PygletLevel(Scene):
    save_attributes = True

    def on_enter(self):
        self.batch, self.frame_count, self.sprites = pyglet.graphics.Batch(), 0, []
        self.label = pyglet.text.Label("0", 5, 30, font_size=20, batch=self.batch)

    def update(self, dt):
        self.frame_count += 1
        image = create_image((40 * self.frame_count % 256, 200, 0, 255))
        image = image.get_transform(flip_x=True) if self.frame_count % 2 else image
        group = pyglet.graphics.Group(self.frame_count)
        self.sprites.append(pyglet.sprite.Sprite(image, 20, 5, batch=self.batch, group=group))
        if len(self.sprites) > 3:
            self.sprites.pop(0).delete()
        for sprite in self.sprites:
            sprite.x, sprite.scale, sprite.opacity = sprite.x + 4, 4, 200
        if self.frame_count % 3 == 0:
            self.label.text, self.label.color = str(self.frame_count), (255, 0, 0, 255)

    def draw(self, window):
        self.batch.draw()


class ArcadeLevel(Scene):
    save_attributes = True

    def on_enter(self):
        self.sprites, self.frame_count = arcade.SpriteList(use_spatial_hash=True), 0
        self.text = arcade.Text("0", 5, 30)

    def update(self, dt):
        self.frame_count += 1
        self.camera = arcade.Camera2D()
        self.sprites.append(
            arcade.SpriteSolidColor(9, 9, 20, 9, (40 * self.frame_count % 256, 99, 0))
        )
        self.sprites.move(4, 0)
        if (
            len(
                arcade.check_for_collision_with_list(
                    self.sprites[1 % len(self.sprites)], self.sprites
                )
            )
            > 2
        ):
            self.sprites[0].remove_from_sprite_lists()
        self.text.text = str(self.frame_count // 3)

    def draw(self, window):
        self.sprites.draw()
        self.text.draw()


def play_frames(stack, count):
    checksums = []
    for _ in range(count):
        stack.update(1 / 60)
        window.clear()
        stack.draw(window)
        pixels = pyglet.image.get_buffer_manager().get_color_buffer().get_image_data()
        checksums.append(zlib.crc32(bytes(pixels.get_bytes())))
    return checksums


if __name__ == "__main__":
    if sys.argv[1] == "arcade":
        import arcade

        window, level = arcade.Window(80, 60, antialiasing=False), ArcadeLevel
    else:
        window, level = pyglet.window.Window(80, 60), PygletLevel
    (stack := SceneStack(context={})).push(level)
    play_frames(stack, 6)
    data, expected = snapshot.to_bytes(stack), play_frames(stack, 6)
    snapshot.from_bytes(stack, data)
    actual = play_frames(stack, 6)
    differing = [index for index in range(6) if actual[index] != expected[index]]
    print(json.dumps([len(set(expected)), differing]))
