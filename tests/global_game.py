"""A game that keeps all of its state in module globals."""

from scenestack import Scene, SceneStack


class Hero:
    def __init__(self):
        self.x = 0


hero = Hero()
password = ""


class Road(Scene):
    def handle(self, event):
        hero.x += event == "right"

    def save_state(self):
        return hero.x

    def load_state(self, state):
        hero.x = state


class ForgetfulRoad(Road):
    def load_state(self, state):
        pass


class Gate(Scene):
    def handle(self, event):
        global password
        password = password + event if "hbgacfde".startswith(password + event) else ""
        assert password != "hbgacfde", "open"


def create_stack_factory(scene):
    def make_stack():
        stack = SceneStack()
        stack.push(scene)
        return stack

    return make_stack
