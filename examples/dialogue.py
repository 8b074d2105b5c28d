"""A dialogue written as sequential code with `await ask`."""

from scenestack import Scene, SceneStack


class Question(Scene):
    is_overlay = True

    def on_enter(self, text):
        print(f"Smith: {text}")

    def handle(self, reply):
        print(f"  You: {reply}")
        self.close(reply)


class Forge(Scene):
    def on_enter(self):
        self.create_task(self.run_dialogue())

    async def run_dialogue(self):
        item = await self.stack.ask(Question, "A sword or a shield?")
        if await self.stack.ask(Question, f"Ten coins for the {item}. Deal?") == "yes":
            await self.sleep(2)
            print(f"Smith: Here is your {item}.")
        self.close()


replies = iter(["shield", "yes"])
with SceneStack() as stack:
    stack.push(Forge)
    while stack:
        stack.update(1 / 60)
        if Question in stack:
            stack.handle(next(replies))
