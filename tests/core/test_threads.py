"""Calls from threads other than the one that owns the stack."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scenestack import Scene, SceneStack

from harness import EnterTaskScene, ExitTaskScene, collect_final_reasons, parametrize_loop_modes
from support import A, B, inject_hook_action, pop_hook_trace, push_scenes


def call_in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def test_requests_from_eight_threads_all_run_in_order():
    class Page(Scene):
        reentrant = True

        def on_enter(self, sender, number):
            entered.append((sender, number))
            thread_ids.add(threading.get_ident())

    def send_requests(sender):
        for number in range(200):
            stack.replace(Page, sender, number).then(results.append)

    entered, results, thread_ids, stack = [], [], set(), SceneStack()
    senders = [threading.Thread(target=send_requests, args=[sender]) for sender in range(8)]
    for sender in senders:
        sender.start()
    while any(sender.is_alive() for sender in senders):
        stack.update(0)
        stack.handle(0)
        stack.draw(0)
    stack.update(0)
    for sender in range(8):
        assert [number for entered_sender, number in entered if entered_sender == sender] == list(
            range(200)
        )
    assert (len(results), all(results), thread_ids) == (1_600, True, {threading.get_ident()})


@parametrize_loop_modes
async def test_request_from_other_thread_queues_behind_pending_change(loop_driver, stack):
    push_scenes(stack, A)
    stack.push(EnterTaskScene)
    result = call_in_thread(stack.push, B)
    assert (result.ok, result.pending) == (True, True)
    await loop_driver.run()
    assert (collect_final_reasons(result), stack.ids) == (["enter"], ["A", "EnterTaskScene", "B"])


def test_other_thread_can_await_its_request(stack):
    async def main():
        return await stack.push(A)

    with ThreadPoolExecutor(1) as pool:
        future, deadline = pool.submit(asyncio.run, main()), time.monotonic() + 10
        while not future.done() and time.monotonic() < deadline:
            stack.update(0)
    assert future.result().reason == "enter"


def test_handle_resize_and_suspend_from_other_thread_are_queued(stack):
    push_scenes(stack, A)
    call_in_thread(lambda: (stack.handle("key"), stack.resize(2), stack.suspend()))
    assert pop_hook_trace(stack) == ""
    stack.update(0)
    assert pop_hook_trace(stack) == "A.handle(key) A.resize(2) A.pause"


def test_owner_only_call_from_other_thread_raises_runtime_error(stack):
    push_scenes(stack, A)
    for call in (stack.settle, lambda: stack.draw(0), lambda: stack.top.call_later(1, int)):
        with pytest.raises(RuntimeError, match="thread"):
            call_in_thread(call)


def test_full_queue_refuses_request_from_other_thread(stack):
    results = call_in_thread(lambda: [stack.pop() for _ in range(10_001)])
    assert [result.ok for result in results[-2:]] == [True, False]
    assert results[-1].reason == "overflow"


def test_update_transfers_stack_and_tasks_to_calling_thread(stack):
    async def record_thread_id():
        thread_ids.append(threading.get_ident())

    def run_frame():
        stack.update(0)
        stack.settle()
        return threading.get_ident(), stack.push(B).pending

    thread_ids = []
    push_scenes(stack, ExitTaskScene)
    stack.top.create_task(record_thread_id())
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: record_thread_id())
    stack.push(EnterTaskScene)
    worker_thread_id, is_pending = call_in_thread(run_frame)
    assert (thread_ids, is_pending) == ([worker_thread_id, worker_thread_id], False)
    assert stack.shutdown().reason == "exit"
    assert "ExitTaskScene.save" in pop_hook_trace(stack)


def test_request_from_other_thread_during_hook_runs_by_next_update(stack):
    inject_hook_action(stack, "A", "enter", lambda _: call_in_thread(stack.push, B))
    stack.push(A)
    stack.update(0)
    assert stack.ids == ["A", "B"]
