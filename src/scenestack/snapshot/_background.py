"""The thread that runs the writes of `save_async`."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

logger = logging.getLogger("scenestack")


class BackgroundWriter:
    """Runs writes in order on one thread. The process does not exit before they finish."""

    def __init__(self) -> None:
        self._executor: ThreadPoolExecutor | None = None
        self._last_future: Future[None] | None = None

    def submit_write(self, write: Callable[[], None]) -> Future[None]:
        self._executor = self._executor or ThreadPoolExecutor(1, "scenestack saves")
        try:
            future = self._executor.submit(write)
        except RuntimeError:  # there are no threads, as in a browser
            self._executor, future = None, Future()
            try:
                write()
                future.set_result(None)
            except Exception as error:
                future.set_exception(error)
        self._last_future = future
        future.add_done_callback(_log_failure)
        return future

    def wait_for_writes(self) -> None:
        if self._last_future is not None:
            wait([self._last_future])


def _log_failure(future: Future[None]) -> None:
    """Log a failed write, since the task that awaited it may have been cancelled."""
    if (error := future.exception()) is not None:
        logger.warning("%s", error)


BACKGROUND_WRITER = BackgroundWriter()
