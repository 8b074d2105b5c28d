"""The scenes, and the routes between them."""

from functools import partial
from typing import Any

import pygame

from scenestack import replay, snapshot
from scenestack.effects import CrossFade, Slide

from . import art
from .app import AUTOSAVE, LEVELS, Screen
from .hunt import Hunt
from .menu import Button, Menu
from .phases import Countdown, Phase, Play
from .slots import LoadGame, SaveGame, load_slot
from .toast import show_toast


class Title(Menu):
    heading = "Fireflies"
    subheading = "Gather the lights, and keep clear of the bats"

    def on_enter(self) -> None:
        app = self.context
        self.can_continue = app.saves.latest() is not None or snapshot.exists(app.legacy_save_file)
        if app.startup_error:
            show_toast(self.stack, app.startup_error)
            app.startup_error = ""

    def get_buttons(self) -> list[Button]:
        play_button, *other_buttons = [
            Button("Play", lambda: self.stack.go(Levels)),
            Button("Settings", lambda: self.stack.go(Settings)),
            Button("Quit", self.on_escape),
        ]
        if not self.can_continue:
            return [play_button, *other_buttons]
        load_button = Button("Load", lambda: self.stack.push(LoadGame))
        return [Button("Continue", self.continue_game), play_button, load_button, *other_buttons]

    def continue_game(self) -> None:
        if (slot := self.context.saves.latest()) is not None:
            load_slot(self.stack, slot)
            return
        try:
            snapshot.load(self.stack, self.context.legacy_save_file)
        except snapshot.SnapshotError:
            show_toast(self.stack, "The saved game is damaged, and cannot be continued.")

    def on_escape(self) -> None:
        self.stack.ask(Confirm, "Quit the game?").then(
            lambda is_confirmed: is_confirmed and self.stack.clear()
        )


class Settings(Menu):
    heading = "Settings"
    scene_effect = Slide(0.35)

    def get_buttons(self) -> list[Button]:
        progress = self.context.progress
        return [
            Button(f"Bats: {'brisk' if progress.brisk else 'sleepy'}", self.toggle_bat_speed),
            Button(f"Clock: {'shown' if progress.show_time else 'hidden'}", self.toggle_clock),
            Button("Controls", lambda: self.stack.go(Controls)),
            Button("Back", self.on_escape),
        ]

    def toggle_bat_speed(self) -> None:
        self.context.progress.brisk ^= True

    def toggle_clock(self) -> None:
        self.context.progress.show_time ^= True

    def on_escape(self) -> None:
        self.stack.back()

    async def before_exit(self) -> None:
        await self.context.save_progress()


class Controls(Menu):
    heading = "Controls"
    subheading = "Arrow keys fly.   Hold R to rewind.   Escape pauses.   F3 opens the inspector."
    scene_effect = Slide(0.35)

    def get_buttons(self) -> list[Button]:
        return [Button("Back", self.on_escape)]

    def on_escape(self) -> None:
        self.stack.back()


class Levels(Menu):
    heading = "Where to?"

    def get_buttons(self) -> list[Button]:
        progress, buttons = self.context.progress, []
        for number, name in enumerate(LEVELS, 1):
            # This affects only the appearance. A validator vetoes the request.
            is_locked = not progress.is_unlocked(number)
            best_time = f"   {progress.best[number]:.1f} s" if number in progress.best else ""
            label = name + ("   (locked)" if is_locked else best_time)
            buttons.append(Button(label, partial(self.stack.go, Level, number), is_locked))
        return [*buttons, Button("Back", self.on_escape)]

    def on_escape(self) -> None:
        self.stack.back()


class Level(Screen):
    reentrant = True
    save_attributes = True

    async def before_enter(self, number: int) -> None:
        self.report_progress(0.1, f"Walking to {LEVELS[number - 1]}")
        self.backdrop = await self.share(art.load_backdrop, number)
        stages = (0.55, "Waking the bats"), (0.9, "Lighting the lantern")
        for fraction, stage in stages if self.enter_count == 1 else ():
            self.report_progress(fraction, stage)
            await self.sleep(0.25)  # simulates a larger game's one-time loading

    def on_enter(self, number: int) -> None:
        self.hunt = Hunt.create(number, self.context.progress.brisk)
        self.phases = self.substack("phases", family=Phase)
        self.phases.push(Countdown, 3)
        self.is_moving = False
        if number < len(LEVELS):
            self.share(art.load_backdrop, number + 1)  # preload the next level's backdrop

    def handle(self, event: Any) -> None:
        if event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE:
            self.stack.push(Pause)

    def update(self, dt: float) -> None:
        self.is_moving = Play in self.phases
        if self.is_rewinding:
            replay.rewind(self.stack, 1)

    @property
    def is_rewinding(self) -> bool:
        """Whether R is held. The rewind stops at the end of the countdown."""
        return self.input.held(pygame.K_r) and self.hunt.time > 0

    def show_outcome(self) -> None:
        self.stack.replace(Outcome, self.hunt.number, self.hunt.is_won, self.hunt.time)

    def on_result(self, choice: object) -> None:
        if choice == "restart":
            self.stack.replace(Level, self.hunt.number)

    async def before_exit(self) -> None:
        app, hunt = self.context, self.hunt
        if hunt.is_won:
            best = app.progress.best
            best[hunt.number] = min(hunt.time, best.get(hunt.number, hunt.time))
        await app.save_progress()
        if hunt.is_over:
            app.saves.delete(AUTOSAVE)
        else:
            await app.saves.save_async(self.stack, AUTOSAVE, **self.build_slot_metadata())
        snapshot.delete(app.legacy_save_file)

    def build_slot_metadata(self) -> dict[str, Any]:
        """Return the `info` and `picture` arguments for a save of this level."""
        self.hunt.draw(screenshot := self.backdrop.copy(), 1.0)
        description = f"{LEVELS[self.hunt.number - 1]}, {len(self.hunt.flies)} to go"
        return {"info": {"place": description}, "picture": art.encode_thumbnail(screenshot)}

    def load_state(self, hunt: Hunt) -> None:
        """Open a save of format 1 or 2, which holds only the hunt."""
        self.hunt = hunt

    def draw(self, target: pygame.Surface) -> None:
        hunt = self.hunt
        is_moving = self.stack.state_of(self) == "active" and self.is_moving and not self.stack.busy
        target.blit(self.backdrop, (0, 0))
        hunt.draw(target, self.stack.alpha if is_moving and not self.is_rewinding else 1.0)
        art.draw_text(target, LEVELS[hunt.number - 1], 32, (24, 20), art.GOLD, "topleft")
        art.draw_text(target, f"{len(hunt.flies)} to gather", 26, (24, 50), art.LIME, "topleft")
        for index in range(hunt.lives):
            pygame.draw.aacircle(target, art.GOLD, (art.WIDTH - 32 - 24 * index, 32), 7)
        if self.is_rewinding:
            art.draw_text(target, "<<  Rewinding", 32, (art.WIDTH / 2, 68), art.ROSE)
        if self.context.progress.show_time:
            art.draw_text(target, f"{hunt.time:.0f} s", 32, (art.WIDTH / 2, 32))


class Pause(Menu):
    heading = "Paused"
    is_overlay = True
    in_snapshots = False
    scene_effect = CrossFade(0.12)
    first_button_y = 190

    def get_buttons(self) -> list[Button]:
        return [
            Button("Resume", self.on_escape),
            Button("Restart", lambda: self.create_task(self.confirm_restart())),
            Button("Save", lambda: self.stack.push(SaveGame)),
            Button("Load", lambda: self.stack.push(LoadGame)),
            Button("Leave", lambda: self.stack.reset(Title)),
        ]

    async def confirm_restart(self) -> None:
        if await self.stack.ask(Confirm, "Start again?"):
            self.close("restart")

    def on_escape(self) -> None:
        self.close()


class Confirm(Menu):
    is_overlay = True
    stackable = True
    first_button_y = 260

    def on_enter(self, question: str) -> None:
        self.heading = question
        if snapshot.is_loading(self.stack):  # an old save has the dialog, but not its requester
            self.call_later(0, self.close)

    def get_buttons(self) -> list[Button]:
        return [Button("Yes", lambda: self.close(True)), Button("No", self.on_escape)]

    def on_escape(self) -> None:
        self.close(False)


class Outcome(Menu):
    def on_enter(self, number: int, won: bool, seconds: float) -> None:
        self.heading = "All gathered" if won else "Lights out"
        self.subheading = f"{LEVELS[number - 1]}, {seconds:.1f} seconds" + (
            "" if won else ".   Hold R to rewind."
        )
        self.can_rewind = not won
        self.has_next_level = won and number < len(LEVELS)
        self.next_number = number + self.has_next_level
        self.share(art.load_backdrop, self.next_number)  # keep the backdrop loaded

    def update(self, dt: float) -> None:
        super().update(dt)
        if self.can_rewind and self.input.held(pygame.K_r):
            replay.rewind(self.stack, 1)

    def get_buttons(self) -> list[Button]:
        label = "Next level" if self.has_next_level else "Play again"
        return [
            Button(label, lambda: self.stack.replace(Level, self.next_number)),
            Button("To the title", self.on_escape),
        ]

    def on_escape(self) -> None:
        self.stack.reset(Title)


class Loading(Screen):
    """The progress bar of an asynchronous change. It is hidden until a stage is reported."""

    def handle(self, event: Any) -> None:
        if event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE:
            self.stack.cancel()

    def draw(self, target: pygame.Surface) -> None:
        fraction, stage = self.stack.progress
        if not stage:
            return
        target.blit(art.get_menu_backdrop(), (0, 0))
        art.draw_text(target, stage, 38, (art.WIDTH / 2, 235))
        bar = pygame.Rect(art.WIDTH // 2 - 200, 275, 400, 14)
        pygame.draw.rect(target, art.NIGHT, bar, border_radius=7)
        bar.width = round(bar.width * fraction)
        pygame.draw.rect(target, art.GOLD, bar, border_radius=7)
        art.draw_firefly(target, bar.midright, 0)
