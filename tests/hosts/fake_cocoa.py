"""pyglet's own Cocoa loops on a fake of Cocoa. The window stays an X11 one."""

import ctypes
import importlib
import os
import sys
import time
from unittest.mock import MagicMock

import pyglet


def call_through_ctypes(function):
    """Call `function` in a ctypes callback, which discards exceptions."""
    ctypes.CFUNCTYPE(None)(function)()


class Cocoa:
    def __init__(self, m1):
        self.events, self.methods, self.is_stopped = [], {}, False
        for module in ("pyglet.window", "pyglet.input", "pyglet.text", "pyglet.shapes"):
            importlib.import_module(module)
        pyglet.display.get_display()

        darwin = MagicMock()
        darwin.cocoapy.runtime.add_method = self.add_method
        darwin.AutoReleasePool().__exit__.return_value = False
        sys.modules["pyglet.libs.darwin"] = darwin
        sys.modules["pyglet.libs.darwin.cocoapy.runtime"] = darwin.cocoapy.runtime
        loops = importlib.import_module("pyglet.app.cocoa")

        application = loops.NSApplication.sharedApplication()
        application.isRunning.return_value = False
        application.terminate_ = self.terminate
        application.run = self.run
        application.stop_ = self.stop
        application.nextEventMatchingMask_untilDate_inMode_dequeue_ = self.deliver_next_event
        pyglet.app.platform_event_loop = loops.CocoaPlatformEventLoop()
        pyglet.app.platform_event_loop.select_devices = set()  # for X11
        if m1:
            pyglet.app.event_loop = loops.CocoaAlternateEventLoop()
        pyglet.compat_platform = "darwin"

    def add_method(self, cls, selector, method, types):
        self.methods[selector] = method

    def terminate(self, sender=None):
        should_terminate = self.methods.get("applicationShouldTerminate:")
        if should_terminate is None or should_terminate(None, None, sender):
            print("terminated", flush=True)
            os._exit(0)

    def deliver_next_event(self, *_):
        time.sleep(0.005)
        if self.events:
            call_through_ctypes(self.events.pop(0))

    def run(self):
        while not self.is_stopped:
            call_through_ctypes(pyglet.app.platform_event_loop.nsapp_step)
            self.deliver_next_event()

    def stop(self, sender):
        self.is_stopped = True
