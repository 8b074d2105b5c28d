"""Draws effects and the inspector with OpenGL, and restores the state that scenes rely on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyglet
from pyglet import gl
from pyglet.graphics.shader import Shader, ShaderProgram
from pyglet.graphics.vertexarray import VertexArray
from pyglet.math import Mat4

from scenestack.driver import Painter
from scenestack.driver._inspector import truncate_sections
from scenestack.driver._renderer import Box, Label
from scenestack.effects import Layer

_VERTEX_SHADER = """#version 330 core
uniform vec2 offset;
out vec2 uv;
void main() {
    uv = vec2(gl_VertexID & 1, gl_VertexID >> 1);
    gl_Position = vec4((uv + offset) * 2.0 - 1.0, 0.0, 1.0);
}
"""
_FRAGMENT_SHADER = """#version 330 core
uniform sampler2D frame;
uniform vec2 light;  // brightness, opacity
in vec2 uv;
out vec4 colour;
void main() { colour = vec4(texture(frame, uv).rgb * light.x, light.y); }
"""
_CAPABILITIES = (gl.GL_BLEND, gl.GL_DEPTH_TEST, gl.GL_SCISSOR_TEST, gl.GL_CULL_FACE)
_BLEND_PARAMETERS = (
    gl.GL_BLEND_SRC_RGB,
    gl.GL_BLEND_DST_RGB,
    gl.GL_BLEND_SRC_ALPHA,
    gl.GL_BLEND_DST_ALPHA,
)
_TEXT_STYLES = (10, 17, 10), (8, 13, 4), (7, 11, 2)
"""Font size, line height and margin. The panel uses the first style that fits."""


class WindowPainter(Painter):
    keeps_frame = False

    def __init__(self) -> None:
        self._textures: dict[str, Any] = {}
        self._program: Any = None
        self._quad: Any = None
        self._label: Any = None
        self._box: Any = None
        self._overlay_box: Any = None
        self._overlay_labels: dict[Label, Any] = {}

    def remember(self, target: Any) -> None:
        self._copy_back_buffer("old", target)

    def remember_new(self, target: Any) -> None:
        old, new = self._get_texture("old", target), self._get_texture("new", target)
        self._textures.update(old=new, new=old)

    def clear(self, target: Any) -> None:
        target.clear()

    def compose(self, target: Any, layers: Sequence[Layer]) -> None:
        self._copy_back_buffer("new", target)
        with _draw_over_window(target):
            if self._program is None:
                self._program = ShaderProgram(
                    Shader(_VERTEX_SHADER, "vertex"), Shader(_FRAGMENT_SHADER, "fragment")
                )
                self._quad = VertexArray()
            gl.glClearBufferfv(gl.GL_COLOR, 0, (gl.GLfloat * 4)(0, 0, 0, 1))
            self._program.use()
            self._quad.bind()
            for layer in layers:
                self._program["offset"] = layer.x, -layer.y
                self._program["light"] = layer.brightness, layer.opacity
                gl.glBindTexture(gl.GL_TEXTURE_2D, self._get_texture(layer.picture, target).id)
                gl.glDrawArrays(gl.GL_TRIANGLE_STRIP, 0, 4)

    def panel(self, target: Any, lines: Sequence[str]) -> None:
        width, height = target.get_size()
        with use_window_coordinates(target):
            if self._label is None:
                self._box = pyglet.shapes.Rectangle(0, 0, 1, 1, color=(16, 18, 26))
                self._label = pyglet.text.Label(anchor_y="top", multiline=True, width=800)
            label, box, max_line_length = self._label, self._box, max(map(len, lines))
            for size, line_height, margin in _TEXT_STYLES:
                panel_width = 0.7 * size * max_line_length + 4 * margin
                if panel_width <= width and len(lines) * line_height + 4 * margin <= height:
                    break
            text = "\n".join(truncate_sections(lines, max(1, (height - 4 * margin) // line_height)))
            if label.font_size != size:
                label.font_size = size
                label.set_style("line_spacing", f"{line_height}px")
            if label.text != text:
                label.text = text
            label.position = 2 * margin, height - 2 * margin, 0
            box.width = min(max(label.content_width + 2 * margin, 26 * size), width - 2 * margin)
            box.height = label.content_height + 2 * margin
            box.position = margin, height - margin - box.height
            box.draw()
            label.draw()

    def get_size(self, target: Any) -> tuple[int, int]:
        width, height = target.get_size()
        return width, height

    def draw_overlay(self, target: Any, boxes: Sequence[Box], labels: Sequence[Label]) -> None:
        width, height = target.get_size()
        camera = target.projection, target.view
        with _draw_over_window(target):
            target.projection = Mat4.orthogonal_projection(0, width, 0, height, -1, 1)
            target.view = Mat4()
            if self._overlay_box is None:
                self._overlay_box = pyglet.shapes.Rectangle(0, 0, 1, 1)
            shape = self._overlay_box
            for box in boxes:
                shape.position, shape.color = (box.x, height - box.y - box.height), box.color
                shape.width, shape.height = box.width, box.height
                shape.draw()
            self._overlay_labels = {
                label: self._overlay_labels.get(label) or _create_label(label) for label in labels
            }
            for label, layout in self._overlay_labels.items():
                layout.position = label.x, round(height - label.y - label.height / 2), 0
                layout.draw()
        target.projection, target.view = camera

    def _copy_back_buffer(self, name: str, window: Any) -> None:
        """Copy the back buffer of `window` to the texture `name`. Call it before the flip."""
        bound_texture = _get_integers(gl.GL_TEXTURE_BINDING_2D)
        texture = self._get_texture(name, window)
        gl.glBindTexture(gl.GL_TEXTURE_2D, texture.id)
        gl.glCopyTexSubImage2D(gl.GL_TEXTURE_2D, 0, 0, 0, 0, 0, texture.width, texture.height)
        gl.glBindTexture(gl.GL_TEXTURE_2D, _get_valid_name(gl.glIsTexture, *bound_texture))

    def _get_texture(self, name: str, window: Any) -> Any:
        width, height = (max(side, 1) for side in window.get_framebuffer_size())
        texture = self._textures.get(name)
        if texture is None or (texture.width, texture.height) != (width, height):
            texture = pyglet.image.Texture.create(width, height, internalformat=gl.GL_RGB8)
            self._textures[name] = texture
        return texture


def _create_label(label: Label) -> Any:
    size = round(label.height * 0.55)
    return pyglet.text.Label(label.text, font_size=size, color=label.color, anchor_y="center")


class ArcadePainter(WindowPainter):
    """The lowest scene keeps its camera. Each scene above it starts with the default one."""

    _camera: Any = None

    def between_scenes(self, target: Any) -> None:
        if self._camera is None:
            self._camera = target.current_camera
        target.ctx.screen.use()
        target.ctx.scissor = None
        target.default_camera.use()

    def after_scenes(self, target: Any) -> None:
        camera, self._camera = self._camera, None
        if camera is not None:
            camera.use()


def _get_integers(name: int, count: int = 1) -> list[int]:
    values = (gl.GLint * count)()
    gl.glGetIntegerv(name, values)
    return list(values)


def _get_valid_name(exists: Callable[[int], object], name: int) -> int:
    """Return `name`, or 0 if the garbage collector has deleted that OpenGL object."""
    return name if exists(name) else 0


@contextmanager
def use_window_coordinates(window: Any) -> Iterator[None]:
    """Within the block, shapes and labels are positioned in pixels of `window`."""
    width, height = window.get_size()
    camera = window.projection, window.view
    with _draw_over_window(window):
        window.projection = Mat4.orthogonal_projection(0, width, 0, height, -1, 1)
        window.view = Mat4()
        yield
    window.projection, window.view = camera


@contextmanager
def _draw_over_window(window: Any) -> Iterator[None]:
    """Within the block, blend over all of `window`, regardless of the scene's camera."""
    capabilities = {capability: gl.glIsEnabled(capability) for capability in _CAPABILITIES}
    blend_factors = [_get_integers(name)[0] for name in _BLEND_PARAMETERS]
    viewport, program = _get_integers(gl.GL_VIEWPORT, 4), _get_integers(gl.GL_CURRENT_PROGRAM)
    vertex_array, texture_unit = (
        _get_integers(gl.GL_VERTEX_ARRAY_BINDING),
        _get_integers(gl.GL_ACTIVE_TEXTURE),
    )
    gl.glActiveTexture(gl.GL_TEXTURE0)
    texture = _get_integers(gl.GL_TEXTURE_BINDING_2D)
    for capability in _CAPABILITIES:
        (gl.glEnable if capability == gl.GL_BLEND else gl.glDisable)(capability)
    gl.glBlendFuncSeparate(gl.GL_SRC_ALPHA, gl.GL_ONE_MINUS_SRC_ALPHA, gl.GL_ZERO, gl.GL_ONE)
    gl.glViewport(0, 0, *window.get_framebuffer_size())
    try:
        yield
    finally:
        for capability, is_enabled in capabilities.items():
            (gl.glEnable if is_enabled else gl.glDisable)(capability)
        gl.glBlendFuncSeparate(*blend_factors)
        gl.glViewport(*viewport)
        gl.glUseProgram(_get_valid_name(gl.glIsProgram, *program))
        gl.glBindVertexArray(_get_valid_name(gl.glIsVertexArray, *vertex_array))
        gl.glBindTexture(gl.GL_TEXTURE_2D, _get_valid_name(gl.glIsTexture, *texture))
        gl.glActiveTexture(*texture_unit)
