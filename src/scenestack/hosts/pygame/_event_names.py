"""The names of pygame's event types. Their numbers differ between its releases."""

import re

import pygame

_TYPE_NAME_PATTERN = re.compile(
    r"QUIT|ACTIVEEVENT|KEY(DOWN|UP|MAPCHANGED)|TEXT(INPUT|EDITING)|MULTIGESTURE|CLIPBOARDUPDATE"
    r"|(MOUSE|JOY|CONTROLLER|FINGER|WINDOW|VIDEO|DROP|AUDIODEVICE|LOCALE|MIDI|SYSWM)[A-Z]+"
    r"|APP_[A-Z]+|RENDER_[A-Z]+_RESET"
)
_USER_PREFIX = "USEREVENT+"
_TYPE_NAMES = {
    getattr(pygame, name): name for name in dir(pygame) if _TYPE_NAME_PATTERN.fullmatch(name)
}


def get_type_name(event_type: int) -> str | int:
    if event_type >= pygame.USEREVENT:
        return f"{_USER_PREFIX}{event_type - pygame.USEREVENT}"
    return _TYPE_NAMES.get(event_type, int(event_type))


def get_type_by_name(name: str | int) -> int:
    if isinstance(name, int):
        return name
    if name.startswith(_USER_PREFIX):
        return pygame.USEREVENT + int(name.removeprefix(_USER_PREFIX))
    if not _TYPE_NAME_PATTERN.fullmatch(name):
        raise ValueError(f"expected the name of a pygame event type, got {name!r}")
    return getattr(pygame, name, pygame.NOEVENT)  # The installed release may not define it.
