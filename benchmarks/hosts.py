"""What a host adds to a frame. The idle rows need a display: run this under `xvfb-run`."""

import itertools
import os
import statistics
import subprocess
import sys
import time

import pygame

from scenestack import Scene, SceneStack
from scenestack.driver import Driver
from scenestack.effects import CrossFade, Fade, Slide
from scenestack.hosts.pygame import Host, PygameInputs, run
from scenestack.hosts.pygame._painter import SurfacePainter

from measure import (
    count_allocated_blocks,
    create_timer,
    format_duration,
    format_target,
    print_comparison,
    print_comparison_header,
    print_row,
    print_table_header,
)

DESKTOP_ENVIRONMENT = dict(os.environ)
os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
IS_CE = getattr(pygame, "IS_CE", False)
MOTION_EVENTS = [
    pygame.event.Event(pygame.MOUSEMOTION, pos=(1, 2), rel=(0, 1), buttons=(0, 0, 0))
] * 16
KEY_EVENTS = [
    pygame.event.Event(event_type, key=97) for event_type in (pygame.KEYDOWN, pygame.KEYUP)
]


class EventPostingScene(Scene):
    """Posts the next frame's events, and measures the CPU time of its frames."""

    def __init__(self, frame_count, events):
        self.remaining_frames, self.events = frame_count, events
        self.start, self.running = None, True

    def handle(self, event): ...

    def update(self, dt): ...

    def draw(self, target):
        self.start = self.start or time.process_time()
        if not self.remaining_frames:
            self.seconds, self.running = time.process_time() - self.start, False
            self.end_game()
        self.remaining_frames -= 1
        target.fill((20, 30, 40))
        for event in self.events:
            pygame.event.post(event)

    def end_game(self):
        self.close()


def create_run_timer(events):
    def time_frames(frame_count):
        run(scene := EventPostingScene(frame_count, events), fps=None, rate=None)
        return scene.seconds

    return time_frames


def create_plain_loop_timer(events):
    def time_frames(frame_count):
        pygame.init()
        screen, clock, scene = (
            pygame.display.set_mode((960, 540)),
            pygame.time.Clock(),
            EventPostingScene(frame_count, events),
        )
        scene.end_game = lambda: None
        while scene.running:
            for event in pygame.event.get():
                if event.type == pygame.QUIT:
                    return None
                scene.handle(event)
            scene.update(clock.tick() / 1000)
            scene.draw(screen)
            pygame.display.flip()
        pygame.quit()
        return scene.seconds

    return time_frames


def measure_held_keys():
    pygame.display.init()
    pygame.display.set_mode((64, 48))
    stack = SceneStack()
    stack.push(Page)
    with Driver(stack, PygameInputs()) as driver:
        driver.send(KEY_EVENTS[0])
        for name, key in (("up", 98), ("down", 97)):
            measured = create_timer(f"self.input.held({key})", self=stack.top)
            baseline = create_timer(f"pygame.key.get_pressed()[{key}]", pygame=pygame)
            description = f"`self.input.held(key)`, a key that is {name}"
            print_comparison(
                description, measured, "`pygame.key.get_pressed()[key]`", baseline, faster=10
            )


class FrameTimingScene(Scene):
    """Records the time of each of 120 draws."""

    def __init__(self):
        self.times = []

    def draw(self, target):
        self.times.append(time.perf_counter())
        target.fill((20, 30, 40))
        if len(self.times) == 120:
            self.end_game()

    def end_game(self):
        self.close()

    def get_interval_errors(self):
        return [abs(b - a - 1 / 60) for a, b in itertools.pairwise(self.times[5:])]


def measure_frame_pacing():
    measured, baseline, cpu_shares = [], [], []
    for _ in range(3):
        start, cpu_start = time.perf_counter(), time.process_time()
        run(scene := FrameTimingScene())
        cpu_shares.append((time.process_time() - cpu_start) / (time.perf_counter() - start))
        measured += scene.get_interval_errors()
        pygame.init()
        screen, clock = pygame.display.set_mode((960, 540)), pygame.time.Clock()
        scene = FrameTimingScene()
        scene.end_game = lambda: None
        for _ in range(120):
            pygame.event.get()
            scene.draw(screen)
            pygame.display.flip()
            clock.tick(60)
        pygame.quit()
        baseline += scene.get_interval_errors()
    measured_error, baseline_error = statistics.mean(measured), statistics.mean(baseline)
    print_row(
        f"mean error in the time between frames at 60 a second, on {max(cpu_shares):.0%} of a core",
        format_duration(measured_error),
        "`Clock.tick(60)`",
        format_duration(baseline_error),
        f"{baseline_error / measured_error:.1f}x smaller",
        format_target("5x smaller", baseline_error / measured_error >= 5),
    )


def measure_effects():
    pygame.display.init()
    screen, painter = pygame.display.set_mode((1280, 720)), SurfacePainter()
    painter.remember(screen)
    blit = create_timer("screen.blit(image, (0, 0))", screen=screen, image=screen.copy())
    for effect, blits in ((Fade(), 4), (Slide(), 5), (CrossFade(), 8)):
        statement = "painter.compose(screen, effect.layers(0.3, False))"
        frame = create_timer(statement, painter=painter, screen=screen, effect=effect)
        name = f"a frame of `{type(effect).__name__}`, 1280 by 720"
        print_comparison(name, frame, "a full-screen blit", blit, at_most=blits if IS_CE else 12)


class Page(Scene):
    reentrant = True

    def draw(self, target):
        target.fill((20, 30, 40))


def count_blocks_over_frames(frame, stack):
    blocks = []
    for count in (6_000, 30_000):
        for number in range(count):
            if number % 30 == 0:
                stack.go(Page)
            frame()
        blocks.append(count_allocated_blocks())
    return blocks


def measure_memory(engine):
    stack = SceneStack(log_limit=100, history_limit=100)
    stack.push(Page)
    if engine == "pygame":
        pygame.display.set_mode((64, 48))
        host = Host(stack, effect=Slide())
        return count_blocks_over_frames(lambda: host.frame(KEY_EVENTS, 1 / 60), stack)
    import pyglet

    from scenestack.hosts.pyglet import attach

    Page.draw = lambda self, target: None
    window = pyglet.window.Window(64, 48, vsync=False)
    host = attach(stack, window, effect=Slide())

    def frame():
        host.driver.advance(1 / 60)
        window.dispatch_events()
        pyglet.event.EventDispatcher.dispatch_event(window, "on_draw")

    return count_blocks_over_frames(frame, stack)


IDLE_PROGRAM = """if True:
    import sys, threading, time, os
    from scenestack import Scene, SceneStack
    engine, stack = sys.argv[1], SceneStack()

    class Level(Scene):
        def update(self, dt): self.stack.suspend()
        def on_pause(self): threading.Thread(target=print_cpu_share).start()

    def print_cpu_share():
        time.sleep(1)
        before = time.process_time()
        time.sleep(5)
        print((time.process_time() - before) / 5, flush=True)
        os._exit(0)

    stack.push(Level)
    if engine == "arcade":
        import arcade
        from scenestack.hosts.pyglet import attach
        attach(stack, arcade.Window(960, 540))
        arcade.run()
    __import__(f"scenestack.hosts.{engine}", fromlist=["run"]).run(stack)
"""


def main():
    print_comparison_header("Hosts")
    for name, events in (
        ("16 motions and 4 key events", MOTION_EVENTS + KEY_EVENTS * 2),
        ("20 key events", KEY_EVENTS * 10),
    ):
        description = f"a frame of `run`: {name}, a 960 by 540 fill"
        print_comparison(
            description,
            create_run_timer(events),
            "a hand-written loop",
            create_plain_loop_timer(events),
            at_most=1.2,
        )
    measure_held_keys()
    measure_frame_pacing()
    measure_effects()
    if "DISPLAY" not in DESKTOP_ENVIRONMENT:
        return
    print_table_header("Hosts at rest, and over time", "work", "measured", "target")
    for engine in ("pygame", "pyglet", "arcade"):
        process = subprocess.run(
            [sys.executable, "-c", IDLE_PROGRAM, engine],
            env=DESKTOP_ENVIRONMENT,
            capture_output=True,
        )
        cpu_share = float(process.stdout.split()[-1])
        print_row(
            f"suspended on {engine}",
            f"{cpu_share:.1%} of a core",
            format_target("under 2%", cpu_share < 0.02),
        )
    for engine in ("pygame", "pyglet"):
        early, late = measure_memory(engine)
        summary = f"{early:,} blocks after 6,000; {late:,} after 36,000"
        print_row(
            f"frames with changes and effects on {engine}",
            summary,
            format_target("flat", late - early < 100),
        )


if __name__ == "__main__":
    main()
