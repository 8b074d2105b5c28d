"""A role-playing game of forty scenes, for the flow diagram. It is read, never run."""

from scenestack import Scene
from scenestack.hosts.pygame import run


class Front(Scene):
    pass


class Splash(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.replace(Title)]


class Title(Front):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.go(NewGame),
            lambda: self.stack.go(Slots),
            lambda: self.stack.go(Options),
            lambda: self.stack.go(Credits),
            lambda: self.stack.ask(Confirm),
            self.stack.clear,
        ]


class NewGame(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.go(Hero), self.stack.back]


class Hero(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.go(Difficulty), self.stack.back]


class Difficulty(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.reset(Intro), self.stack.back]


class Slots(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.reset(Town), self.stack.back]


class Credits(Front):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Intro(Front):
    def on_enter(self):
        self.buttons = [lambda: self.stack.replace(Town)]


class Setting(Scene):
    pass


class Options(Setting):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.go(Video),
            lambda: self.stack.go(Audio),
            lambda: self.stack.go(Keys),
            lambda: self.stack.go(Language),
            self.stack.back,
        ]


class Video(Setting):
    def on_enter(self):
        self.buttons = [lambda: self.stack.ask(Confirm), self.stack.back]


class Audio(Setting):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Keys(Setting):
    def on_enter(self):
        self.buttons = [lambda: self.stack.push(Rebind), self.stack.back]


class Rebind(Setting):
    def on_enter(self):
        self.buttons = [self.close]


class Language(Setting):
    def on_enter(self):
        self.buttons = [self.stack.back]


class World(Scene):
    pass


class Town(World):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.replace(Map),
            lambda: self.stack.push(Shop),
            lambda: self.stack.push(Inn),
            lambda: self.stack.push(Smith),
            lambda: self.stack.push(Talk),
            lambda: self.stack.push(Pause),
        ]


class Map(World):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.replace(Town),
            lambda: self.stack.replace(Forest),
            lambda: self.stack.replace(Cave),
            lambda: self.stack.replace(Castle),
        ]


class Forest(World):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.replace(Map),
            lambda: self.stack.push(Battle),
            lambda: self.stack.push(Pause),
        ]


class Cave(World):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.replace(Map),
            lambda: self.stack.push(Battle),
            lambda: self.stack.push(Puzzle),
            lambda: self.stack.push(Pause),
        ]


class Castle(World):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.replace(Map),
            lambda: self.stack.replace(Throne),
            lambda: self.stack.push(Battle),
            lambda: self.stack.push(Pause),
        ]


class Throne(World):
    def on_enter(self):
        self.buttons = [lambda: self.stack.push(Battle), lambda: self.stack.replace(Ending)]


class Puzzle(World):
    def on_enter(self):
        self.buttons = [self.close]


class Ending(World):
    def on_enter(self):
        self.buttons = [lambda: self.stack.reset(Title)]


class Fight(Scene):
    pass


class Battle(Fight):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.ask(Spells),
            lambda: self.stack.ask(Target),
            lambda: self.stack.replace(Victory),
            lambda: self.stack.replace(Defeat),
        ]


class Spells(Fight):
    def on_enter(self):
        self.buttons = [self.close]


class Target(Fight):
    def on_enter(self):
        self.buttons = [self.close]


class Victory(Fight):
    def on_enter(self):
        self.buttons = [lambda: self.stack.replace(LevelUp), self.close]


class LevelUp(Fight):
    def on_enter(self):
        self.buttons = [self.close]


class Defeat(Fight):
    def on_enter(self):
        self.buttons = [lambda: self.stack.reset(Title)]


class Trade(Scene):
    pass


class Shop(Trade):
    def on_enter(self):
        self.buttons = [lambda: self.stack.go(Buy), lambda: self.stack.go(Sell), self.stack.back]


class Buy(Trade):
    def on_enter(self):
        self.buttons = [lambda: self.stack.ask(Confirm), self.stack.back]


class Sell(Trade):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Inn(Trade):
    def on_enter(self):
        self.buttons = [self.close]


class Smith(Trade):
    def on_enter(self):
        self.buttons = [self.close]


class Talk(Trade):
    def on_enter(self):
        self.buttons = [self.close]


class Panel(Scene):
    pass


class Pause(Panel):
    def on_enter(self):
        self.buttons = [
            lambda: self.stack.go(Bag),
            lambda: self.stack.go(Party),
            lambda: self.stack.go(Journal),
            lambda: self.stack.push(Options),
            self.stack.back,
        ]


class Bag(Panel):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Party(Panel):
    def on_enter(self):
        self.buttons = [lambda: self.stack.go(Skills), self.stack.back]


class Skills(Panel):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Journal(Panel):
    def on_enter(self):
        self.buttons = [self.stack.back]


class Confirm(Panel):
    def on_enter(self):
        self.buttons = [self.close]


run(Splash)
