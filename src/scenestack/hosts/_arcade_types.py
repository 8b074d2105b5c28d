"""The rows for arcade in the table of types.

arcade keeps its state in Python attributes and arrays, and copies them to the GPU when it draws.
"""

from collections.abc import Iterable
from typing import Any

from scenestack._state.adapters import Adapter, Edge, Phase
from scenestack._state.type_table import CONSTANT, create_row

_BUFFER_NAMES = ("pos_angle", "size", "color", "texture", "index")


class _SpriteListAdapter(Adapter):
    """Has the restored arrays copied to the GPU at the next draw."""

    phase = Phase.ENGINE

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for sprite_list in instances:
            if getattr(sprite_list, "_initialized", False) and not _buffers_fit(sprite_list):
                sprite_list._initialized = False
                sprite_list.initialize()
            for name in _BUFFER_NAMES:
                setattr(sprite_list, f"_sprite_{name}_changed", True)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return []


def _buffers_fit(sprite_list: Any) -> bool:
    """Return whether the GPU buffers have the size of the arrays. Both double when one is full."""
    data = sprite_list.data
    return bool(
        data.storage_positions_angle.size == memoryview(sprite_list._sprite_pos_angle_data).nbytes
        and data.storage_index.size == memoryview(sprite_list._sprite_index_data).nbytes
    )


_ATTRIBUTES = create_row(has_attributes=True)

ROWS = {
    "arcade.sprite.base.BasicSprite": create_row(
        has_attributes=True,
        leaf_attributes=["_position", "_velocity", "_scale", "_color", "_texture"],
    ),
    "arcade.hitbox.base.HitBox": create_row(
        has_attributes=True, leaf_attributes=["_points", "_position", "_scale", "_adjusted_points"]
    ),
    "arcade.sprite_list.sprite_list.SpriteList": create_row(
        _SpriteListAdapter(),
        has_attributes=True,
        ignored_attributes=[f"_sprite_{name}_changed" for name in _BUFFER_NAMES],
        leaf_attributes=["ctx", "program", "_atlas", "_data"],
    ),
    "arcade.camera.camera_2d.Camera2D": create_row(
        has_attributes=True, leaf_attributes=["render_target"]
    ),
    "arcade.tilemap.tilemap.TileMap": create_row(
        has_attributes=True,
        leaf_attributes=["tiled_map", "texture_cache_manager", "hit_box_algorithm"],
    ),
    **dict.fromkeys(
        [
            "arcade.camera.data_types.CameraData",
            "arcade.camera.data_types.OrthographicProjectionData",
            "arcade.camera.data_types.PerspectiveProjectionData",
            "arcade.camera.grips.screen_shake_2d.ScreenShake2D",
            "arcade.camera.orthographic.OrthographicProjector",
            "arcade.camera.perspective.PerspectiveProjector",
            "arcade.particles.emitter.EmitController",
            "arcade.particles.emitter.Emitter",
            "arcade.physics_engines.PhysicsEnginePlatformer",
            "arcade.physics_engines.PhysicsEngineSimple",
            "arcade.scene.Scene",
            "arcade.sprite.mixins.PyMunk",
            "arcade.sprite_list.spatial_hash.SpatialHash",
            "arcade.text.Text",
            "arcade.utils.Chain",
        ],
        _ATTRIBUTES,
    ),
    **dict.fromkeys(
        [
            "arcade.sound.Sound",
            "arcade.sprite.animated.TextureAnimation",
            "arcade.texture.spritesheet.SpriteSheet",
            "arcade.texture.texture.Texture",
        ],
        CONSTANT,
    ),
}
