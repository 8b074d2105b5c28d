"""The save screen and the load screen: a row of slots, each with its thumbnail."""

import io
from functools import partial

import pygame

from scenestack import SceneStack, snapshot

from . import art
from .app import AUTOSAVE, App
from .menu import Button, Menu
from .toast import show_toast

SLOT_NAMES = ("Slot 1", "Slot 2", "Slot 3")


def load_slot(stack: SceneStack[App], slot: snapshot.Slot) -> None:
    try:
        stack.context.saves.load(stack, slot.name)
    except snapshot.SnapshotError:
        show_toast(stack, f"{slot.name} is damaged, and cannot be loaded.")
    else:
        if slot.damaged:
            show_toast(stack, f"{slot.name} is damaged, so this is the save before it.")


class SlotScreen(Menu):
    in_snapshots = False
    slot_names: tuple[str, ...] = SLOT_NAMES

    def on_enter(self) -> None:
        self.refresh_slots()

    def refresh_slots(self) -> None:
        self.slots = {slot.name: slot for slot in self.context.saves.list()}
        self.thumbnails: dict[str, pygame.Surface] = {}

    def select_slot(self, name: str) -> None:
        """Called when the player selects the slot `name`."""

    def get_buttons(self) -> list[Button]:
        slots = [Button(name, partial(self.select_slot, name)) for name in self.slot_names]
        return [*slots, Button("Back", self.on_escape)]

    def on_escape(self) -> None:
        self.close()

    def get_button_rect(self, index: int) -> pygame.Rect:
        if index == len(self.slot_names):
            return super().get_button_rect(4)
        return pygame.Rect(
            art.WIDTH // 2 - 110 * len(self.slot_names) + 220 * index + 6, 205, 208, 212
        )

    def draw_button(self, target: pygame.Surface, index: int, button: Button) -> None:
        if index == len(self.slot_names):
            super().draw_button(target, index, button)
            return
        rect, slot = self.get_button_rect(index), self.slots.get(button.label)
        pygame.draw.rect(target, (34, 36, 74), rect, border_radius=14)
        if index == self.selected_index:
            pygame.draw.rect(target, art.GOLD, rect, 3, border_radius=14)
        thumbnail_rect = pygame.Rect((rect.x + 8, rect.y + 8), art.THUMBNAIL_SIZE)
        art.draw_text(target, button.label, 28, (rect.centerx, rect.y + 138), art.GOLD)
        if slot is None or slot.picture is None:
            pygame.draw.rect(target, art.NIGHT, thumbnail_rect, border_radius=8)
            art.draw_text(
                target, "empty" if slot is None else "damaged", 24, thumbnail_rect.center, art.GREY
            )
            return
        if slot.name not in self.thumbnails:
            self.thumbnails[slot.name] = pygame.image.load(io.BytesIO(slot.picture))
        target.blit(self.thumbnails[slot.name], thumbnail_rect)
        art.draw_text(target, slot.info["place"], 22, (rect.centerx, rect.y + 166))
        art.draw_text(
            target, f"{slot.saved_at:%d %b %H:%M}", 20, (rect.centerx, rect.y + 190), art.GREY
        )


class SaveGame(SlotScreen):
    heading = "Save"

    def select_slot(self, name: str) -> None:
        level, *_ = self.stack
        metadata = level.build_slot_metadata()  # type: ignore[attr-defined]
        try:
            self.context.saves.save(self.stack, name, **metadata)
        except snapshot.SnapshotError as error:
            show_toast(self.stack, f"That did not work: {error.__cause__ or error}")
        else:
            show_toast(self.stack, f"Saved in {name}.")
        self.refresh_slots()


class LoadGame(SlotScreen):
    heading = "Load"
    slot_names = (AUTOSAVE, *SLOT_NAMES)

    def select_slot(self, name: str) -> None:
        if name in self.slots:
            load_slot(self.stack, self.slots[name])
