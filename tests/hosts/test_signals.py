import asyncio
import signal

import pytest

from scenestack import Scene
from scenestack._core import interrupts
from scenestack.hosts import pygame as pygame_host
from scenestack.hosts._signals import quit_on_termination


@pytest.fixture(params=["SIGTERM", "SIGHUP", "SIGBREAK"])
def signal_number(request):
    if not hasattr(signal, request.param):
        pytest.skip(f"needs {request.param}")
    signal_number = getattr(signal, request.param)
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)
    yield signal_number
    signal.signal(signal_number, previous_handler)


def test_signal_quits_and_restores_default_handler_except_sighup(signal_number):
    quit_calls = []
    with quit_on_termination(lambda: quit_calls.append("quit")):
        signal.raise_signal(signal_number)
        is_default_handler = signal.getsignal(signal_number) is signal.SIG_DFL
    assert quit_calls == ["quit"]
    assert is_default_handler == (signal_number.name != "SIGHUP")
    assert signal.getsignal(signal_number) is signal.SIG_DFL


@pytest.mark.parametrize("program_handler", [print, signal.SIG_IGN])
def test_quit_on_termination_keeps_program_handler(signal_number, program_handler):
    signal.signal(signal_number, program_handler)
    with quit_on_termination(pytest.fail):
        assert signal.getsignal(signal_number) is program_handler
    assert signal.getsignal(signal_number) is program_handler


def test_run_async_sets_no_signal_handler_in_browser(monkeypatch):
    class OneFrameScene(Scene):
        def update(self, dt):
            self.close()

    async def main():
        with monkeypatch.context() as browser:
            browser.setattr(interrupts, "_HAS_SIGNALS", False)
            browser.setattr(interrupts, "_signal", None)
            browser.delattr(signal, "signal")
            browser.delattr(signal, "getsignal")
            await pygame_host.run_async(OneFrameScene)

    asyncio.run(main())
