"""The stack itself. The other packages use it through these names alone."""

from scenestack._core.asynchronous.change import AsyncChange
from scenestack._core.asynchronous.event_loop import get_running_loop
from scenestack._core.asynchronous.resources import ResourceScope
from scenestack._core.asynchronous.tasks import CURRENT_TASK_OWNER, SchedulingPolicy
from scenestack._core.asynchronous.timers import Timer
from scenestack._core.asynchronous.waiting import complete_change, run_new_tasks
from scenestack._core.entries import (
    DeferredEffects,
    Destination,
    SceneActivation,
    SceneSource,
    StackEntry,
    format_numbered_id,
    get_activation,
    get_state_before_exit,
)
from scenestack._core.frames import get_input_state, get_node, run_as_frame_call, set_effect_state
from scenestack._core.hierarchy import (
    ALL_TREES,
    PHASE_TRANSITIONS,
    READY,
    Phase,
    Receiver,
    StackListener,
    StackNode,
    StackTree,
)
from scenestack._core.hooks import (
    SYNC_HOOK_NAMES,
    TASK_NAMES,
    SceneBase,
    format_async_hook_error,
    overrides_hook,
    set_attribute,
)
from scenestack._core.input import ButtonPress, Input, InputEdge, InputState
from scenestack._core.interrupts import DeferredInterrupt
from scenestack._core.lifecycle import Lifecycle, parse_enum, transition
from scenestack._core.observers import format_reentrant_hint, format_unknown_id_hint
from scenestack._core.planning import MAX_DEPTH
from scenestack._core.receivers import (
    get_draw_receivers,
    get_input_receivers,
    get_layer_draw_receivers,
    get_notice_receivers,
    get_scene_draw_receivers,
    get_update_receivers,
)
from scenestack._core.recovery import get_running_restore, get_unfinished_restore
from scenestack._core.registry import (
    PendingState,
    SessionState,
    bind_enter_arguments,
    format_shared_id_error,
    get_class_id,
    get_full_name,
    get_scene_id,
    iter_subclasses,
)
from scenestack._core.requests import (
    PlannedStep,
    Request,
    RestoreRequest,
    SessionReset,
    SubstackRestorer,
)
from scenestack._core.results import (
    ENTER,
    EXIT,
    PAUSE,
    PAUSED,
    Action,
    Answer,
    Cause,
    Progress,
    Refused,
    Result,
    SceneState,
    Step,
    Veto,
    get_refusal,
)
from scenestack._core.scene import BlankScene, Scene, require_scope
from scenestack._core.shutdown import shut_down_without_tasks
from scenestack._core.signatures import (
    bind_enter_signatures,
    format_signature,
    get_signature,
    is_async_or_generator,
    read_annotations,
    require_sync_callable,
)
from scenestack._core.stack import SceneReference, SceneStack, get_root_node
from scenestack._core.submission import get_result, submit_request

__all__ = [
    "ALL_TREES",
    "CURRENT_TASK_OWNER",
    "ENTER",
    "EXIT",
    "MAX_DEPTH",
    "PAUSE",
    "PAUSED",
    "PHASE_TRANSITIONS",
    "READY",
    "SYNC_HOOK_NAMES",
    "TASK_NAMES",
    "Action",
    "Answer",
    "AsyncChange",
    "BlankScene",
    "ButtonPress",
    "Cause",
    "DeferredEffects",
    "DeferredInterrupt",
    "Destination",
    "Input",
    "InputEdge",
    "InputState",
    "Lifecycle",
    "PendingState",
    "Phase",
    "PlannedStep",
    "Progress",
    "Receiver",
    "Refused",
    "Request",
    "ResourceScope",
    "RestoreRequest",
    "Result",
    "Scene",
    "SceneActivation",
    "SceneBase",
    "SceneReference",
    "SceneSource",
    "SceneStack",
    "SceneState",
    "SchedulingPolicy",
    "SessionReset",
    "SessionState",
    "StackEntry",
    "StackListener",
    "StackNode",
    "StackTree",
    "Step",
    "SubstackRestorer",
    "Timer",
    "Veto",
    "bind_enter_arguments",
    "bind_enter_signatures",
    "complete_change",
    "format_async_hook_error",
    "format_numbered_id",
    "format_reentrant_hint",
    "format_shared_id_error",
    "format_signature",
    "format_unknown_id_hint",
    "get_activation",
    "get_class_id",
    "get_draw_receivers",
    "get_full_name",
    "get_input_receivers",
    "get_input_state",
    "get_layer_draw_receivers",
    "get_node",
    "get_notice_receivers",
    "get_refusal",
    "get_result",
    "get_root_node",
    "get_running_loop",
    "get_running_restore",
    "get_scene_draw_receivers",
    "get_scene_id",
    "get_signature",
    "get_state_before_exit",
    "get_unfinished_restore",
    "get_update_receivers",
    "is_async_or_generator",
    "iter_subclasses",
    "overrides_hook",
    "parse_enum",
    "read_annotations",
    "require_scope",
    "require_sync_callable",
    "run_as_frame_call",
    "run_new_tasks",
    "set_attribute",
    "set_effect_state",
    "shut_down_without_tasks",
    "submit_request",
    "transition",
]
