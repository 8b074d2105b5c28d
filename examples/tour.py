"""Changes between a menu, a game and a pop-up, with a refusal, a veto and a diagram."""

from scenestack import Scene, SceneStack, Veto
from scenestack.diagrams import lifecycle_graph, write


class Menu(Scene):
    def handle(self, event):
        if event == "start":
            self.stack.go(Game, level=1)


class Game(Scene):
    reentrant = True

    def on_enter(self, level):
        self.level = level

    def handle(self, event):
        if event == "open chest":
            self.stack.push(Popup, "Take the sword?")
        elif event == "quit":
            self.stack.back()

    def on_result(self, value):
        print(f"{'':14}the pop-up answered {value!r}")


class Popup(Scene):
    is_overlay = True

    def on_enter(self, text):
        self.text = text

    def handle(self, event):
        self.close(event)


def veto_locked_level(step):
    if step.params.get("level", 1) > 1:
        raise Veto("that level is locked")


with SceneStack() as stack:
    stack.add_validator(veto_locked_level)
    stack.push(Menu)
    for event in ("start", "open chest", "yes", "quit"):
        stack.handle(event)
        print(f"{event:14}{stack.dump()}")
    print(f"{'resume_top':14}{stack.resume_top().reason}")
    print(f"{'go level 2':14}{stack.go(Game, level=2).reason}")

write(lifecycle_graph(), "lifecycle.dot")
print("wrote lifecycle.dot")
