"""A program's families and scenes, formatted as a tree."""

from collections.abc import Iterator

from scenestack._core import TASK_NAMES
from scenestack.flow._model import FLAG_DEFAULTS, Program, SceneInfo


def serialize_tree(program: Program) -> list[dict[str, object]]:
    """Return the class tree of `program` as JSON-compatible values."""

    def serialize_scene(scene: SceneInfo) -> dict[str, object]:
        return {
            "class": scene.name,
            "id": scene.id,
            "family": scene.is_base,
            "parameters": _format_parameters(scene),
            "flags": scene.flags,
            "tasks": _get_task_hooks(scene),
            "file": scene.where.file,
            "line": scene.where.line,
            "scenes": [serialize_scene(child) for child in scene.children],
        }

    return [serialize_scene(scene) for scene in program.scenes if scene.parent is None]


def format_tree(program: Program) -> str:
    """Return the class tree of `program` as text, one scene to a line."""

    def iter_rows(scenes: list[SceneInfo], indent: str) -> Iterator[tuple[str, str]]:
        for scene in scenes:
            is_last = scene is scenes[-1]
            yield indent + ("└── " if is_last else "├── ") + _format_scene(scene), str(scene.where)
            yield from iter_rows(scene.children, indent + ("    " if is_last else "│   "))

    rows = list(iter_rows([scene for scene in program.scenes if scene.parent is None], ""))
    width = min(max(len(text) for text, _ in rows), 72)
    return "\n".join(["Scene", *(f"{text:{width}}  {where}" for text, where in rows)])


def _format_scene(scene: SceneInfo) -> str:
    """Return the name, parameters, non-default flags and tasks of `scene`."""
    if scene.is_base:
        return f"{scene.name}  [family]"
    parameters = _format_parameters(scene)
    notes = [f"id {scene.id!r}"] if scene.id != scene.name else []
    for flag, value in scene.flags.items():
        # On a layer or a substack, `blocks_input` defaults to False.
        default = FLAG_DEFAULTS[flag] and not (flag == "blocks_input" and scene.named_stack)
        if value is not default:
            notes.append(flag if value else f"{flag}?" if value is None else f"not {flag}")
    notes += _get_task_hooks(scene)
    signature = "(?)" if parameters is None else f"({', '.join(parameters)})" if parameters else ""
    return scene.name + signature + (f"  [{', '.join(notes)}]" if notes else "")


def _format_parameters(scene: SceneInfo) -> list[str] | None:
    """Return the parameters of `scene` as text, or None if they are unknown."""
    method = scene.methods.get("on_enter") or scene.methods.get("before_enter")
    if method is None:
        return []
    return None if method.signature is None else [*map(str, method.signature.parameters.values())]


def _get_task_hooks(scene: SceneInfo) -> list[str]:
    return [task for task in TASK_NAMES.values() if task in scene.methods]
