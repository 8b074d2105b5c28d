"""A save through a service that reports by callback. The scene returns a Future."""

import threading
from concurrent.futures import Future

from scenestack import Scene, SceneStack


def upload(data, on_success, on_error):
    """Simulate a platform's cloud-save call."""
    threading.Timer(0.1, on_success, [f"stored {data!r}"]).start()


class Level(Scene):
    def before_exit(self):
        future = Future()
        future.add_done_callback(lambda _: print(future.exception() or future.result()))
        upload({"coins": 12}, on_success=future.set_result, on_error=future.set_exception)
        return future

    def on_exit(self):
        print("left the level")


stack = SceneStack()
stack.push(Level)
print("pending:", stack.pop().pending)
stack.settle()
