"""The file operations that the functions of `snapshot` and the methods of `Slots` share."""

import asyncio
import operator
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any

from scenestack._core import (
    Result,
    SceneActivation,
    SceneSource,
    SceneStack,
    StackNode,
    get_node,
    get_result,
    get_root_node,
    submit_request,
)
from scenestack.snapshot._background import BACKGROUND_WRITER
from scenestack.snapshot._capture import capture_snapshot
from scenestack.snapshot._files import SaveFile
from scenestack.snapshot._format import (
    SceneRecord,
    SlotHeader,
    Snapshot,
    SnapshotError,
    encode_snapshot,
)
from scenestack.snapshot._restore import LoadRequest
from scenestack.snapshot._timers import get_pending_timers, get_timer_delays
from scenestack.snapshot._write_policy import WritePolicy


def get_stack_root(function_name: str, stack: object) -> StackNode:
    """Return the root node of `stack`, after checking the type of that argument."""
    if not isinstance(stack, SceneStack):
        hint = "pass its self.stack" if hasattr(stack, "scene_id") else "are the arguments swapped?"
        raise TypeError(f"{function_name}(): stack must be a SceneStack, got {stack!r}; {hint}")
    return get_root_node(stack)


def write_file(file: SaveFile, data: bytes) -> None:
    if not (policy := WritePolicy(file.path)).is_skipped():
        sets_aside = policy.must_set_aside()
        policy.schedule_write(
            data, file.prepare_write(data, keeps_backup=False, sets_aside=sets_aside)
        )


def delete_file(file: SaveFile) -> None:
    if not (policy := WritePolicy(file.path)).is_skipped():
        policy.schedule_write(None, file.prepare_delete())


def save_stack(
    root: StackNode,
    file: SaveFile,
    slot_header: SlotHeader | None = None,
    run_write: Callable[[Callable[[], None]], object] = operator.call,
) -> None:
    """Capture a snapshot now, and pass its write to `run_write` when the write policy allows."""
    if (policy := WritePolicy(file.path, root)).is_skipped():
        return
    records: dict[SceneActivation, SceneRecord] = {}
    snapshot = capture_snapshot(root, records)

    def write(snapshot: Snapshot, keeps_backup: bool) -> None:
        data = encode_snapshot(snapshot, slot_header)
        prepared_write = file.prepare_write(data, keeps_backup, sets_aside=policy.must_set_aside())
        policy.schedule_write(data, partial(run_write, prepared_write))

    write(snapshot, keeps_backup=True)
    if (timer := root.tree.callbacks.timer_call) is None or timer.activation not in records:
        return

    activation, record = timer.activation, records[timer.activation]
    node = get_node(activation.scene.stack)  # type: ignore[arg-type]
    saved_timers = None if record.calls is None else get_pending_timers(node, activation)

    def update_timer() -> None:
        """The rest of the callback may have started the timer again, or made a request."""
        if saved_timers is not None:
            if get_pending_timers(node, activation) != saved_timers:
                write(capture_snapshot(root), keeps_backup=False)
        elif timer.key is not None:
            delay = get_timer_delays(root.tree, activation).get(timer.key)
            if delay != record.timers.get(timer.key):
                record.timers[timer.key] = delay
                write(snapshot, keeps_backup=False)

    timer.after_return.append(update_timer)


def save_stack_async(
    root: StackNode, file: SaveFile, slot_header: SlotHeader | None = None
) -> Coroutine[Any, Any, None]:
    """As `save_stack`, on the background thread. Return a coroutine that awaits the write."""
    futures: list[Future[None]] = []
    save_stack(
        root, file, slot_header, lambda write: futures.append(BACKGROUND_WRITER.submit_write(write))
    )

    async def wait_for_write() -> None:
        policy = root.tree.tasks.policy
        if not futures:  # it is skipped, or deferred until the change that awaits it has succeeded
            return
        future = futures[-1]
        if policy.uses_virtual_time and (
            policy.skips_sleeps or root.tree.tasks.get_waiting_change() is None
        ):
            future.result()  # in a test or a recording, the disk must not affect the tick
            await asyncio.sleep(0)
        else:
            await asyncio.shield(asyncio.wrap_future(future))

    return wait_for_write()


def load_stack(
    root: StackNode,
    file: SaveFile,
    read_snapshot: Callable[[], Snapshot],
    scenes: Iterable[SceneSource],
    fallback: object,
) -> Result:
    """Load the result of `read_snapshot`. If that fails, the next save sets `file` aside."""

    def record_result(result: Result) -> None:
        if result.ok or result.error is not None:
            file.record_load_result(has_failed=not (result.ok and request.is_lossless))

    try:
        request = LoadRequest(root, read_snapshot(), scenes, fallback)
    except SnapshotError as error:
        file.record_load_result(has_failed=True)
        error.args = (f"cannot load {file.display_path}: {error}",)
        raise
    get_result(root, request).then(record_result)  # first, since submitting may raise
    return submit_request(root, request)
