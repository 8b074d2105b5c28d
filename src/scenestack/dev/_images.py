"""Replacing the pixels of live images. They are found by content, since games convert them."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from scenestack.dev._heap import find_instances, find_untracked_instances


def replace_image(path: str, old_contents: bytes, new_contents: bytes) -> list[object]:
    """Change the images that were loaded from `old_contents`, and return them.

    None is changed if the size differs. Only engines that the game has imported are searched.
    """
    replacers = {
        "pygame": _replace_surfaces,
        "pyglet.image": _replace_pyglet_images,
        "arcade": _replace_arcade_textures,
    }
    return [
        image
        for module_name, replace in replacers.items()
        if module_name in sys.modules
        for image in replace(path, io.BytesIO(old_contents), io.BytesIO(new_contents))
    ]


def _replace_surfaces(path: str, old_file: io.BytesIO, new_file: io.BytesIO) -> Iterator[Any]:
    import pygame

    surfaces = find_untracked_instances(pygame.Surface)
    old, new = pygame.image.load(old_file, path), pygame.image.load(new_file, path)
    if old.get_size() != new.get_size() or not pygame.display.get_init():
        return
    parents = (surface.get_abs_parent() for surface in surfaces if _is_open(surface))
    for surface in {id(x): x for x in parents if x.get_size() == old.get_size()}.values():
        # Comparing RGB alone would confuse two shapes that differ only in their alpha.
        pixel_format: Any = "RGBA" if surface.get_masks()[3] else "RGB"
        expected = old.convert(surface) if surface.get_bitsize() > 8 else old
        expected.set_colorkey(None)
        if pygame.image.tobytes(surface, pixel_format) == pygame.image.tobytes(
            expected, pixel_format
        ):
            if surface.get_bitsize() == new.get_bitsize() == 8:
                surface.set_palette(new.get_palette())
            # Unlike a blit, this copies the alpha channel and the colour key's pixels.
            pygame.transform.scale(new.convert(surface), new.get_size(), surface)
            yield surface


def _is_open(surface: Any) -> bool:
    import pygame

    try:
        surface.get_size()
    except pygame.error:  # the surface of a window that was closed
        return False
    return True


def _replace_pyglet_images(path: str, old_file: io.BytesIO, new_file: io.BytesIO) -> Iterator[Any]:
    import pyglet

    images = find_instances(pyglet.image.ImageData, pyglet.image.Texture)
    old, new = (pyglet.image.load(path, file).get_image_data() for file in (old_file, new_file))
    if (old.width, old.height) != (new.width, new.height):
        return
    pitch = 4 * old.width
    old_pixels, new_pixels = (bytes(x.get_bytes("RGBA", pitch)) for x in (old, new))
    for image in images:
        if (image.width, image.height) != (old.width, old.height) or not getattr(image, "id", 1):
            continue
        if bytes(image.get_image_data().get_bytes("RGBA", pitch)) == old_pixels:
            if isinstance(image, pyglet.image.Texture):
                image.blit_into(new, 0, 0, 0)
            else:
                image.set_bytes("RGBA", pitch, new_pixels)
            yield image


def _replace_arcade_textures(
    path: str, old_file: io.BytesIO, new_file: io.BytesIO
) -> Iterator[Any]:
    import arcade
    from PIL import Image

    old, new = (Image.open(file).convert("RGBA") for file in (old_file, new_file))
    if old.size != new.size:
        return
    textures = []
    # A sheet is included, since textures may yet be cut from it.
    for holder in find_instances(arcade.Texture, arcade.SpriteSheet):
        crop = getattr(holder, "crop_values", None)
        crop = crop if crop and any(crop) else None  # The texture cache has zeros for no crop.
        x, y, width, height = crop or (0, 0, *old.size)
        box = x, y, x + width, y + height
        is_candidate = holder.image.size == (width, height) and x + width <= old.width
        if is_candidate and holder.image.tobytes() == old.crop(box).tobytes():
            textures.append((holder, box))
    atlases = find_instances(arcade.DefaultTextureAtlas)
    for holder, box in textures:
        holder.image.paste(new.crop(box))
        for atlas in atlases if isinstance(holder, arcade.Texture) else ():
            if atlas.has_image(holder.image_data):
                # `update_texture_image` would leave the old pixels in the region's border.
                region = atlas.get_image_region_info(holder.image_data.hash)
                atlas.write_image(holder.image, region.x - atlas.border, region.y - atlas.border)
        yield holder
