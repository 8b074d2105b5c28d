"""The cost of a scene change in other scene managers. arcade needs EGL for its headless window."""

import asyncio
import os
import time

import game_state
from textual.app import App
from textual.screen import Screen

from changes import create_request_timer, create_stack
from measure import create_timer, print_comparison, print_comparison_header


def time_textual_push_and_pop(call_count):
    async def push_and_pop():
        app = App()
        async with app.run_test():
            start = time.perf_counter()
            for _ in range(call_count):
                await app.push_screen(Screen())
                await app.pop_screen()
            return time.perf_counter() - start

    return asyncio.run(push_and_pop())


def create_game_state_timer():
    class First(game_state.State): ...

    class Second(game_state.State): ...

    manager = game_state.StateManager()
    manager.load_states(First, Second)
    return create_timer("m.change_state('First'); m.change_state('Second')", m=manager)


def create_arcade_timer():
    os.environ["ARCADE_HEADLESS"] = "True"
    import arcade

    window = arcade.Window(64, 64)
    return create_timer(
        "w.show_view(a); w.show_view(b)", w=window, a=arcade.View(), b=arcade.View()
    )


def main():
    print_comparison_header("Other scene managers")
    push_pop_timer = create_request_timer("s.push(B); s.pop()", create_stack(1))
    replace_timer = create_request_timer("s.replace(B); s.replace(A)", create_stack(1))
    textual_label = "Textual's `push_screen`, `pop_screen`"
    print_comparison(
        "`push`, `pop`",
        push_pop_timer,
        textual_label,
        time_textual_push_and_pop,
        faster=7,
        rounds=11,
    )
    print_comparison(
        "`replace`, twice", replace_timer, "game-state's `change_state`", create_game_state_timer()
    )
    print_comparison(
        "`replace`, twice", replace_timer, "arcade's `show_view`", create_arcade_timer()
    )


if __name__ == "__main__":
    main()
