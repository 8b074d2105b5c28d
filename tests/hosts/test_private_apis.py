"""Every private or undocumented member of another library that scenestack uses.

A failure here means that a release of that library changed one. pyglet's modules for Windows,
macOS and X11 import only on their own platforms, so their source is parsed.
"""

import _signal
import ast
import asyncio
import logging
import re
import signal
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakMethod

import pygame
import pygame_menu
import pyglet
import pytest
from pygame._sdl2 import video

from scenestack import SceneStack
from scenestack.hosts import _arcade_types
from scenestack.hosts.pygame import Host

from support import ROOT

# For each member: its module in pyglet, and the fragments of its source that are relied on.
PYGLET_MEMBERS = {
    "_device_manager": (
        "input/win32/xinput.py",
        ["_device_manager = XInputDeviceManager()", "self.all_devices ="],
    ),
    "_di_manager": (
        "input/win32/directinput.py",
        ["_di_manager = DIDeviceManager()", "self.devices ="],
    ),
    "_hid_manager": (
        "input/macos/darwin_hid.py",
        ["_hid_manager = HIDManager()", "self.devices ="],
    ),
    "_wait_object": (
        "input/win32/directinput.py",
        ["pyglet.app.platform_event_loop.add_wait_object(self._wait_object, self."],
    ),
    "_wait_objects": ("app/win32.py", ["self._wait_objects.append((obj, func))"]),
    "_players": (
        "media/codecs/base.py",
        ["Source._players.append(player)", "player.on_player_eos = _on_player_eos"],
    ),
    "_hwnd": ("window/win32/__init__.py", ["self._hwnd = _user32.CreateWindowExW("]),
    "pressed_keys": ("window/xlib/__init__.py", ["self.pressed_keys.add(symbol)"]),
    "_AppDelegate": ("app/cocoa.py", ["ObjCSubclass('NSObject', '_AppDelegate')"]),
    "pyglet.app.cocoa": (
        "app/cocoa.py",
        ["def term_received(", "signal.signal(signal.SIGTERM, term_received)"],
    ),
    "cocoapy.runtime": (
        "libs/darwin/cocoapy/runtime.py",
        ["def get_class(name", "def add_method(cls, selName, method, types)"],
    ),
}
# Each of these has a test of its own below.
IMPORTABLE_MEMBERS = {
    "_event_stack": "pyglet.event.EventDispatcher",
    "_get_running_loop": "asyncio",
    "_set_running_loop": "asyncio",
    "_sdl2": "pygame, for the deprecated Window.from_display_module",
    "_disable_exit": "pygame_menu.Menu",
}
# `hosts/_<engine>_types.py` and `_codecs.py` name the members that hold the state of that engine's
# objects. Each must be defined in one of these modules of the engine.
TYPE_ADAPTER_SOURCES = {
    "pygame": ["sprite.py"],
    "pyglet": [
        "clock.py",
        "event.py",
        "image/__init__.py",
        "sprite.py",
        "text/__init__.py",
        "text/layout/base.py",
    ],
    "arcade": [
        "hitbox/base.py",
        "sprite/base.py",
        "sprite/sprite.py",
        "sprite_list/sprite_list.py",
        "texture/texture.py",
    ],
}
HOSTS_DIRECTORY = ROOT / "src/scenestack/hosts"


@cache
def parse_file(path):
    return ast.parse(path.read_text("utf-8"))


def find_private_names(tree):
    """Yield the private names in imports, in strings, and as attributes of anything but `self`."""
    f_strings = (node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr))
    fragments = {fragment for f_string in f_strings for fragment in f_string.values}
    for node in set(ast.walk(tree)) - fragments:
        match node:
            case ast.Attribute(value=ast.Name("self" | "cls")):
                continue
            case ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                names = [name]
            case ast.ImportFrom(module=str(module)) if not module.startswith("scenestack"):
                names = [*module.split("."), *(alias.name for alias in node.names)]
            case _:
                continue
        yield from (name for name in names if re.fullmatch(r"_[a-zA-Z]\w*", name))


def find_defined_names(tree):
    """Yield each class, its methods and its assigned attributes, with Python's name mangling."""
    for cls in ast.walk(tree):
        for node in ast.walk(cls) if isinstance(cls, ast.ClassDef) else ():
            match node:
                case (
                    ast.ClassDef(name)
                    | ast.FunctionDef(name)
                    | ast.Attribute(attr=name, ctx=ast.Store())
                ):
                    yield f"_{cls.name}{name}" if name.startswith("__") else name


def find_engine_names(engine):
    if (spec := find_spec(engine)) is None:
        pytest.skip(f"needs {engine}")
    paths = [Path(spec.origin).parent / name for name in TYPE_ADAPTER_SOURCES[engine]]
    return {name for path in paths for name in find_defined_names(parse_file(path))}


def get_type_adapter_paths(engine):
    return [HOSTS_DIRECTORY / f"_{engine}_{suffix}.py" for suffix in ("types", "codecs")]


@pytest.fixture
def display():
    pygame.init()
    pygame.display.set_mode((400, 300))
    yield
    pygame.quit()


def test_hosts_use_only_listed_private_members():
    paths = set(HOSTS_DIRECTORY.rglob("*.py")).difference(
        *map(get_type_adapter_paths, TYPE_ADAPTER_SOURCES)
    )
    used_names = {name for path in paths for name in find_private_names(parse_file(path))}
    assert "_hwnd" in used_names
    assert used_names <= PYGLET_MEMBERS.keys() | IMPORTABLE_MEMBERS.keys()


@pytest.mark.parametrize("engine", TYPE_ADAPTER_SOURCES)
def test_engine_source_defines_private_members_of_type_adapters(engine):
    paths = get_type_adapter_paths(engine)
    used_names = {name for path in paths for name in find_private_names(parse_file(path))}
    assert used_names
    assert used_names - find_engine_names(engine) == set()


def test_arcade_source_defines_changed_flag_of_each_buffer():
    flag_names = {f"_sprite_{name}_changed" for name in _arcade_types._BUFFER_NAMES}
    assert flag_names - find_engine_names("arcade") == set()


@pytest.mark.parametrize("member", PYGLET_MEMBERS)
def test_pyglet_source_defines_platform_member(member):
    relative_path, fragments = PYGLET_MEMBERS[member]
    source = ast.unparse(parse_file(Path(pyglet.__file__).parent / relative_path))
    assert [fragment for fragment in fragments if fragment not in source] == []


def test_pyglet_event_stack_holds_dicts_of_weak_methods():
    class Dispatcher(pyglet.event.EventDispatcher):
        event_types = ["on_test"]

        def on_test(self): ...

    dispatcher = Dispatcher()
    dispatcher.push_handlers(dispatcher.on_test)
    assert dispatcher._event_stack == [{"on_test": WeakMethod(dispatcher.on_test)}]


def test_asyncio_get_running_loop_returns_none_outside_a_loop():
    assert asyncio._get_running_loop() is None


def test_asyncio_set_running_loop_changes_the_running_loop():
    loop = asyncio.new_event_loop()
    asyncio._set_running_loop(loop)
    try:
        assert asyncio.get_running_loop() is asyncio._get_running_loop() is loop
    finally:
        asyncio._set_running_loop(None)
        loop.close()


def test_signal_c_module_sets_and_returns_the_same_handlers_as_signal():
    def handle_signal(number, frame): ...

    previous_handler = _signal.signal(_signal.SIGINT, handle_signal)
    try:
        assert signal.getsignal(signal.SIGINT) is _signal.getsignal(_signal.SIGINT) is handle_signal
    finally:
        _signal.signal(_signal.SIGINT, previous_handler)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pygame_from_display_module_returns_the_display_window(display):
    window = video.Window.from_display_module()
    window.restore()
    window.focus()
    assert window.size == (400, 300)


def test_close_while_minimised_without_from_display_module_logs_and_continues(
    display, monkeypatch, caplog
):
    monkeypatch.setattr(video, "Window", object)
    with Host(SceneStack(), on_close=lambda stack: False) as host:
        host.frame([pygame.event.Event(pygame.WINDOWMINIMIZED), pygame.event.Event(pygame.QUIT)])
    ((_, level, message),) = caplog.record_tuples
    assert level == logging.WARNING
    assert message.startswith("cannot restore the window for on_close")


def test_pygame_menu_reads_disable_exit_only_at_the_start_of_exit(display):
    assert pygame_menu.Menu("Title", 400, 300)._disable_exit is False
    tree = parse_file(Path(pygame_menu.menu.__file__))
    (exit_method,) = (node for node in ast.walk(tree) if getattr(node, "name", "") == "_exit")
    assert ast.unparse(exit_method.body[1]) == "if self._disable_exit:\n    return"
    read_count = sum(
        node.attr == "_disable_exit" and isinstance(node.ctx, ast.Load)
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
    )
    assert read_count == 1
