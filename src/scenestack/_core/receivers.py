"""Which objects get `update`, `handle` and `draw`, through a whole tree of stacks.

Each stack caches its lists until it changes, and rebuilds them on first use. A change in one of
many substacks therefore costs its owner no more than joining lists.
"""

from collections.abc import Sequence

from scenestack._core.entries import SceneActivation
from scenestack._core.hierarchy import Receiver, StackNode
from scenestack._core.hooks import SceneBase


def get_update_receivers(node: StackNode) -> list[Receiver]:
    """Return, bottom first, each active scene's timers, itself and its substacks; then layers."""
    if node.update_receivers is None:
        receivers = _get_loading_receivers(node)
        for activation in () if node.are_updates_blocked else reversed(_get_running(node)):
            timers = () if activation.scope is None else activation.scope.timer_queues
            targets = (*timers, activation.scene, *_get_widgets(activation))
            receivers += [(activation, target) for target in targets]
            for substack in node.get_named_children(activation):
                receivers += get_update_receivers(substack)
        for layer in node.get_named_children(None):
            receivers += get_update_receivers(layer)
        node.update_receivers = receivers
    return node.update_receivers


def get_input_receivers(node: StackNode) -> list[Receiver]:
    """Return, top first, those that input can reach. An asynchronous change excludes layers."""
    if node.input_receivers is None:
        node.input_receivers = receivers = _get_loading_receivers(node)
        node.blocks_input = node.loading_proxy is None and _add_input_receivers(node, receivers)
    return node.input_receivers


def get_notice_receivers(node: StackNode) -> list[Receiver]:
    """Return the active scenes and widgets under `node`, top first, ignoring `blocks_input`."""
    receivers: list[Receiver] = []
    for owner in (None, *_get_running(node)):
        for child in reversed(node.get_named_children(owner)):
            receivers += get_notice_receivers(child)
        if owner is not None:
            receivers += _get_event_handlers(owner)
    return receivers


def get_draw_receivers(node: StackNode) -> list[Receiver]:
    if node.draw_receivers is None:
        node.draw_receivers = [*get_scene_draw_receivers(node), *get_layer_draw_receivers(node)]
        if (top := node.entries.top) is not None:
            # A scene may change its `is_overlay` while it runs, so `draw` compares it each time.
            node.drawn_top, node.was_top_overlay = top.scene, top.scene.is_overlay
    return node.draw_receivers


def get_scene_draw_receivers(node: StackNode) -> list[Receiver]:
    """Return the scenes from the highest that is no overlay upwards, each with its substacks."""
    activations = node.entries.activations
    start = len(activations) - 1
    while start > 0 and activations[start].scene.is_overlay:
        start -= 1
    receivers: list[Receiver] = []
    for activation in activations[start:]:
        receivers += [(activation, x) for x in (activation.scene, *_get_widgets(activation))]
        for substack in node.get_named_children(activation):
            receivers += get_draw_receivers(substack)
    return receivers + _get_loading_receivers(node)


def get_layer_draw_receivers(node: StackNode) -> list[Receiver]:
    return [x for layer in node.get_named_children(None) for x in get_draw_receivers(layer)]


def _add_input_receivers(node: StackNode, receivers: list[Receiver]) -> bool:
    """Extend `receivers`, and return whether unconsumed input is kept from the stacks below."""
    for owner in (None, *_get_running(node)):
        for child in reversed(node.get_named_children(owner)):
            receivers += get_input_receivers(child)
            if child.blocks_input:
                return True
        if owner is not None:
            receivers += _get_event_handlers(owner)
            if owner.scene.blocks_input:
                return _overrides_blocks_input(owner.scene)
    return False


def _overrides_blocks_input(scene: SceneBase) -> bool:
    namespaces = (scene, *(cls for cls in type(scene).__mro__ if cls is not SceneBase))
    return any("blocks_input" in vars(namespace) for namespace in namespaces)


def _get_event_handlers(activation: SceneActivation) -> list[Receiver]:
    return [(activation, x) for x in (*reversed(_get_widgets(activation)), activation.scene)]


def _get_widgets(activation: SceneActivation) -> Sequence[object]:
    return () if activation.scope is None else activation.scope.widgets


def _get_running(node: StackNode) -> list[SceneActivation]:
    return node.entries.get_active() if node.loading_proxy is None else []


def _get_loading_receivers(node: StackNode) -> list[Receiver]:
    return [] if node.loading_proxy is None else [(None, node.loading_proxy)]
