"""The cost of a frame call, relative to pyglet's event dispatch."""

from pyglet.event import EventDispatcher

from scenestack import Scene, SceneStack

from measure import create_timer, print_comparison, print_comparison_header


class Empty(Scene):
    stackable = True

    def update(self, dt): ...
    def handle(self, event): ...
    def draw(self, target): ...


class Overlay(Empty):
    is_overlay = True


class Handler:
    def on_frame(self, dt):
        return True  # pyglet is twice as slow with a handler that returns None


class Dispatcher(EventDispatcher):
    event_types = ["on_frame"]


def create_pyglet_timer(handler):
    dispatcher = Dispatcher()
    dispatcher.push_handlers(on_frame=handler)
    return create_timer("dispatcher.dispatch_event('on_frame', 0.0)", dispatcher=dispatcher)


def create_frame_timer(name, *scenes, timer_count=0):
    stack = SceneStack()
    for scene in scenes:
        stack.push(scene)
    for _ in range(timer_count):
        stack.top.call_later(1e9, print)
    return create_timer(f"stack.{name}(0.0)", stack=stack)


def divide_timer(scene_count, timer):
    return lambda call_count: timer(call_count) / scene_count


def main():
    handler = Handler()
    method_timer, function_timer = (
        create_pyglet_timer(handler.on_frame),
        create_pyglet_timer(lambda dt: True),
    )
    print_comparison_header("Frames")
    for name in ("update", "handle", "draw"):
        print_comparison(
            f"`{name}`",
            create_frame_timer(name, Empty),
            "pyglet, to a method",
            method_timer,
            faster=3,
        )
    print_comparison(
        "`update`",
        create_frame_timer("update", Empty),
        "pyglet, to a plain function",
        function_timer,
    )
    with_timer = create_frame_timer("update", Empty, timer_count=1)
    print_comparison(
        "`update`, with a timer", with_timer, "pyglet, to a method", method_timer, faster=2
    )
    for scene_count in (2, 10):
        per_scene_timer = divide_timer(
            scene_count, create_frame_timer("draw", Empty, *[Overlay] * (scene_count - 1))
        )
        label = f"`draw`, for each of {scene_count} scenes under overlays"
        print_comparison(label, per_scene_timer, "pyglet, to a method", method_timer, faster=2)
    for name in ("update", "handle", "draw"):
        deep_timer, shallow_timer = (
            create_frame_timer(name, *[Empty] * 5_000),
            create_frame_timer(name, Empty, Empty),
        )
        print_comparison(
            f"`{name}` at depth 5,000", deep_timer, "depth 2", shallow_timer, at_most=1.2
        )
    with_many_timers, with_one_timer = (
        create_frame_timer("update", Empty, timer_count=10_000),
        create_frame_timer("update", Empty, timer_count=1),
    )
    print_comparison(
        "`update`, 10,000 timers", with_many_timers, "one timer", with_one_timer, at_most=1.2
    )


if __name__ == "__main__":
    main()
