import pygame
import pytest

from edit_table import encode_image
from support import run_code

RED, BLUE = (255, 0, 0, 255), (0, 0, 255, 255)
LOADER = "import pygame\ndef load(name='hero.png'): return pygame.image.load(name)\n"


@pytest.fixture(autouse=True)
def display():
    pygame.display.init()
    pygame.display.set_mode((10, 10))
    yield
    pygame.quit()


@pytest.mark.parametrize("method", ["copy", "convert", "convert_alpha"])
def test_reload_changes_converted_surface_and_its_subsurface(import_game, method):
    game = import_game(f"{LOADER}# file: hero.png\n«red¦blue»")
    frames = [getattr(game.module.load(), method)().subsurface(1, 1, 2, 2)]
    game.apply_edit()
    assert frames[0].get_at((0, 0)) == BLUE


def test_reload_keeps_color_key_of_surface(import_game):
    game = import_game(f"{LOADER}# file: hero.png\n«red¦blue»")
    images = [game.module.load().convert()]
    images[0].set_colorkey(RED)
    game.apply_edit()
    assert (images[0].get_at((0, 0)), images[0].get_colorkey()) == (BLUE, RED)


@pytest.mark.parametrize("depth", [8, 32])
def test_reload_changes_image_with_palette_or_alpha(import_game, project, tmp_path, depth):
    def save_image(color):
        surface = pygame.Surface((2, 2), pygame.SRCALPHA * (depth == 32), depth)
        if depth == 8:
            surface.set_palette([color])
        surface.fill(color)
        pygame.image.save(surface, tmp_path / "hero.png")

    save_image((200, 0, 0, 255))
    game, color = import_game(LOADER), (0, 0, 200, 255 if depth == 8 else 100)
    images = [game.module.load(), game.module.load().convert_alpha()]
    save_image(color)
    project.reload_files([str(tmp_path / "hero.png")])
    assert [image.get_at((0, 0)) for image in images] == [color, color]


def test_reload_does_not_load_directory_of_images_again(import_game, capsys):
    game = import_game(
        f"{LOADER}GFX = print('load') or {{'a': [load()]}}\n# file: hero.png\n«red¦blue»"
    )
    capsys.readouterr()
    game.apply_edit()
    assert (game.module.GFX["a"][0].get_at((0, 0)), capsys.readouterr().out) == (BLUE, "")


def test_reload_leaves_image_of_equal_file(import_game):
    source = "A = load()\nB = load('b.png')\n# file: hero.png\n«red¦blue»\n# file: b.png\nred"
    game = import_game(LOADER + source)
    game.apply_edit()
    assert (game.module.A.get_at((0, 0)), game.module.B.get_at((0, 0))) == (BLUE, RED)


def test_reload_of_resized_image_runs_statement_that_loaded_it(import_game):
    game = import_game(f"{LOADER}IMAGE = load()\n# file: hero.png\nred «4¦8»")
    game.apply_edit()
    assert game.module.IMAGE.get_width() == 8


def test_reload_reports_resized_image_that_was_loaded_in_play(import_game):
    game = import_game(f"{LOADER}# file: hero.png\nred «4¦8»")
    game.module.load()
    assert game.apply_edit().unapplied_edits == ["hero.png applies when the game next loads it."]


def test_reload_after_corrupt_image_applies_next_version(import_game, project, tmp_path):
    game = import_game(f"{LOADER}IMAGE = load()\n# file: hero.png\n«red¦blue»")
    image = game.module.IMAGE
    (tmp_path / "hero.png").write_bytes(b"not an image")
    with pytest.raises(pygame.error):
        project.reload_files([str(tmp_path / "hero.png")])
    game.apply_edit()
    assert image.get_at((0, 0)) == BLUE


GL_SPRITES = {
    "pyglet": """
        window = pyglet.window.Window(8, 8)
        with open("hero.png", "rb") as file:
            sprite = pyglet.sprite.Sprite(pyglet.image.load("hero.png", file))
    """,
    "pyglet-resource": """
        window = pyglet.window.Window(8, 8)
        pyglet.resource.path = [os.getcwd()]
        sprite = pyglet.sprite.Sprite(pyglet.resource.image("hero.png"))
    """,
    "arcade": """
        import arcade
        window, sprite = arcade.Window(8, 8), arcade.SpriteList()
        sprite.append(arcade.Sprite("hero.png", center_x=2, center_y=2))
    """,
    "arcade-sheet": """
        import arcade
        window, sprite = arcade.Window(8, 8), arcade.SpriteList()
        texture = arcade.load_spritesheet("hero.png").get_texture(arcade.LBWH(1, 1, 3, 3))
        sprite.append(arcade.Sprite(texture, center_x=1.5, center_y=1.5))
    """,
}


@pytest.mark.parametrize("engine", GL_SPRITES)
def test_reload_changes_drawn_sprite(engine, desktop, tmp_path):
    (tmp_path / "hero.png").write_bytes(encode_image("red"))
    (tmp_path / "next.png").write_bytes(encode_image("blue"))
    source = f"""
        import os, pyglet
        from scenestack.dev._project import Project
        project = Project()
        {GL_SPRITES[engine]}
        sprite.draw()
        os.replace("next.png", "hero.png")
        project.reload_files([os.path.abspath("hero.png")])
        sprite.draw()
        pixel = (pyglet.gl.GLubyte * 4)()
        pyglet.gl.glReadPixels(1, 1, 1, 1, pyglet.gl.GL_RGBA, pyglet.gl.GL_UNSIGNED_BYTE, pixel)
        print(list(pixel)[:3])
    """
    assert run_code(source, cwd=tmp_path, env=desktop) == "[0, 0, 255]\n"
