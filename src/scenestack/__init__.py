"""A scene stack for games: a request happens whole, or is refused and changes nothing."""

from scenestack._core import (
    Action,
    Answer,
    Input,
    Lifecycle,
    Progress,
    Refused,
    Result,
    Scene,
    SceneStack,
    SceneState,
    Step,
    Timer,
    Veto,
    transition,
)

__all__ = [
    "Action",
    "Answer",
    "Input",
    "Lifecycle",
    "Progress",
    "Refused",
    "Result",
    "Scene",
    "SceneStack",
    "SceneState",
    "Step",
    "Timer",
    "Veto",
    "transition",
]
