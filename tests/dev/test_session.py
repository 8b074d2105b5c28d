"""A game in a pygame host under `scenestack dev`, frame by frame."""

import json
import random
from contextlib import ExitStack, suppress

import pygame
import pytest

from scenestack import SceneStack, snapshot
from scenestack.dev._overlay import Canvas
from scenestack.hosts.pygame import Host

from edit_table import write_files

TICK_SECONDS = 1 / 60
GAME = """
    import random
    import pygame
    from scenestack import Scene, snapshot
    STEP = {step}
    class Level(Scene):
        def __init__(self):
            self.name = {name}
        def on_enter(self, number=1):
            self.number, self.x, self.y, self.keys, self.rolls = number, 0, 0, [], []
        def handle(self, event):
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                self.keys.append((event.type == pygame.KEYDOWN, event.key))
                {handle}
        def update(self, dt):
            self.x += STEP
            self.rolls.append(random.random())
            {update}
            self.y += 1
        def draw(self, screen):
            {draw}
        async def before_exit(self):
            snapshot.write_file("score", str(self.x).encode())
    class Shop(Scene):
        def on_enter(self):
            {enter}
"""
DEFAULT_PARTS = dict.fromkeys(("handle", "update", "draw", "enter"), "pass") | {
    "step": 1,
    "name": 1,
}
FAILING_UPDATE = "«1 / (self.x - 30)¦pass»"


class PlayedGame:
    def __init__(self, game, options):
        self.game, self.text = game, ""
        self.stack = SceneStack()
        self.stack.push(game.module.Level, 7)
        self.host = Host(self.stack, **options)

    @property
    def level(self):
        return self.stack.top

    def play_frames(self, count=1, *events):
        for index in range(count):
            self.text = ""
            self.is_running = self.host.frame(() if index else events, TICK_SECONDS)

    def press_key(self, key, modifiers=pygame.KMOD_LCTRL, frame_count=1):
        self.play_frames(frame_count, create_key_event(pygame.KEYDOWN, key, modifiers))
        self.play_frames(1, create_key_event(pygame.KEYUP, key, modifiers))

    def save_edit(self, is_edited=True):
        """Write the files, and play the one frame in which they are reloaded."""
        paths = set(write_files(self.game.directory, self.game.source, is_edited))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.game.project, "poll_changes", lambda: paths)
            self.play_frames()


def create_key_event(event_type, key, modifiers=0):
    return pygame.Event(event_type, key=key, mod=modifiers, scancode=0)


@pytest.fixture
def play_game(import_game, monkeypatch):
    """A function that starts `GAME` with some parts replaced. `text` is what `dev` last drew."""
    pygame.display.init()
    pygame.display.set_mode((400, 300))
    draw_lines = Canvas.draw_lines

    def start_game(options=None, **parts):
        played = PlayedGame(import_game(GAME.format(**DEFAULT_PARTS | parts)), options or {})
        cleanups.enter_context(played.host)

        def record_lines(canvas, target, lines, fills_window):
            played.text = "\n".join(line.text for line in lines)
            draw_lines(canvas, target, lines, fills_window)

        monkeypatch.setattr(Canvas, "draw_lines", record_lines)
        return played

    with suppress(SystemExit), ExitStack() as cleanups:
        yield start_game
    pygame.quit()


# Reloading


def test_saved_file_takes_effect_in_next_frame(play_game):
    game = play_game(step="«1¦100»")
    game.play_frames(5)
    game.save_edit()
    assert (game.level.x, game.text) == (105, "Reloaded game.py")


def test_status_bar_disappears_from_frame_that_game_does_not_clear(play_game):
    game = play_game(step="«1¦2»")
    game.host.screen.fill("blue")
    before = pygame.image.tobytes(game.host.screen, "RGB")
    game.save_edit()
    assert pygame.image.tobytes(game.host.screen, "RGB") != before
    game.play_frames(130)
    assert pygame.image.tobytes(game.host.screen, "RGB") == before


def test_status_bar_names_uncalled_function_and_its_key(play_game):
    game = play_game(name="«1¦2»")
    game.save_edit()
    game.play_frames(20)
    assert "Not called since the edit: Level.__init__. Ctrl+F5" in game.text


def test_status_bar_keeps_notice_when_formatter_saves_again(play_game):
    game = play_game(name="«1¦2»")
    game.save_edit()
    game.game.source += "\n"
    game.save_edit()
    game.play_frames(20)
    assert "Not called since the edit: Level.__init__" in game.text


def test_game_runs_without_focus(play_game):
    game = play_game()
    game.play_frames(5, pygame.Event(pygame.WINDOWFOCUSLOST))
    assert game.level.x == 5


def test_reload_ends_recording(play_game, tmp_path):
    game = play_game({"record": tmp_path / "run.rec"}, step="«1¦2»")
    game.play_frames(5)
    game.save_edit()
    recording = (tmp_path / "run.rec").read_bytes()
    game.press_key(pygame.K_a, 0, frame_count=70)
    assert (tmp_path / "run.rec").read_bytes() == recording
    assert "end" in json.loads(recording.splitlines()[-1])


# Errors


def test_exception_shows_error_screen_and_prints_traceback(play_game, capsys):
    game = play_game(update=FAILING_UPDATE)
    game.play_frames(40)
    assert (game.is_running, game.level.x) == (True, 30)
    assert game.text.startswith("ZeroDivisionError") and "self.x = 30" in game.text
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_fix_gives_state_of_run_without_error(play_game):
    random.seed(1)
    game = play_game(update=FAILING_UPDATE)
    game.play_frames(40)
    game.save_edit()
    game.play_frames(10)
    random.seed(1)
    assert game.level.x == game.level.y > 30
    assert game.level.rolls == [random.random() for _ in range(game.level.x)]


def test_fix_delivers_event_that_raised_once(play_game):
    game = play_game(handle="«1 / 0¦pass»")
    game.play_frames(5)
    game.press_key(pygame.K_a, 0)
    game.save_edit()
    assert game.level.keys == [(True, pygame.K_a), (False, pygame.K_a)]


def test_fix_completes_scene_change_that_raised(play_game):
    game = play_game(update="self.x == 30 and self.stack.push(Shop)", enter="«1 / 0¦pass»")
    game.play_frames(40)
    game.save_edit()
    assert game.stack.top.scene_id == "Shop"


def test_edit_that_does_not_fix_error_shows_it_again(play_game):
    game = play_game(update="«1¦2» / (self.x - 30)")
    game.play_frames(40)
    game.save_edit()
    assert game.text.startswith("ZeroDivisionError")
    game.game.source = game.game.source.replace("¦2» /", "¦2» *")
    game.save_edit()
    assert game.level.x == game.level.y > 30


def test_error_in_draw_pauses_without_rewind(play_game):
    game = play_game(draw="«1 / (self.x - 30)¦pass»", step="«1¦100»")
    game.play_frames(40)
    game.save_edit()
    assert game.level.x == 130


def test_syntax_error_pauses_until_file_is_reverted(play_game):
    game = play_game(update="«pass¦if»")
    game.play_frames(5)
    game.save_edit()
    game.play_frames(5)
    assert game.text.startswith("SyntaxError")
    game.save_edit(is_edited=False)
    assert (game.level.x, game.text) == (6, "")


def test_exception_of_task_appears_in_status_bar(play_game):
    game = play_game()

    async def fail():
        raise KeyError("door")

    game.level.create_task(fail())
    game.play_frames(3)
    assert game.text.startswith("KeyError: 'door'")


def test_key_tapped_on_error_screen_does_not_reach_game(play_game):
    game = play_game(update=FAILING_UPDATE)
    game.play_frames(40)
    game.press_key(pygame.K_a, 0)
    game.save_edit()
    assert game.level.keys == []


def test_fix_with_no_checkpoint_requests_restart(play_game, session):
    game = play_game(name="(x for x in 'ab')", update=FAILING_UPDATE)
    game.play_frames(40)
    assert "the program restarts, since" in game.text and "generator" in game.text
    game.save_edit()
    assert (game.is_running, session.is_restart_requested) == (False, True)


@pytest.mark.parametrize("update", [FAILING_UPDATE, "«pass¦if»"], ids=["exception", "syntax"])
def test_closing_error_screen_saves_nothing_and_exits_with_1(play_game, tmp_path, update):
    game = play_game(update=update)
    game.play_frames(40)
    if "if" in update:
        game.save_edit()
    game.play_frames(1, pygame.Event(pygame.QUIT))
    with pytest.raises(SystemExit, match="1"):
        game.host.__exit__(None, None, None)
    assert not (tmp_path / "score").exists()


@pytest.mark.parametrize("is_paused", [False, True])
def test_closing_window_after_fix_runs_exit_task(play_game, tmp_path, is_paused):
    game = play_game(update=FAILING_UPDATE)
    game.play_frames(40)
    game.save_edit()
    if is_paused:
        game.press_key(pygame.K_F6)
    level = game.level
    game.play_frames(1, pygame.Event(pygame.QUIT))
    game.host.__exit__(None, None, None)
    assert snapshot.read_file(tmp_path / "score") == str(level.x).encode()


# Keys


def test_function_key_without_control_reaches_game(play_game):
    game = play_game()
    game.press_key(pygame.K_F5, 0)
    assert game.level.keys == [(True, pygame.K_F5), (False, pygame.K_F5)]


def test_f3_lists_attributes_of_scene(play_game):
    game = play_game()
    game.press_key(pygame.K_F3, 0)
    lines = game.host.driver.inspector.format_lines()
    assert game.host.driver.inspector.is_open
    assert lines[lines.index("Attributes of Level") + 1 :][:2] == ["  name = 1", "  number = 7"]


def test_control_f5_restarts_scene_with_its_parameters(play_game):
    game = play_game(name="«1¦2»")
    game.play_frames(50)
    game.save_edit()
    game.press_key(pygame.K_F5)
    game.play_frames(5)
    assert (game.level.name, game.level.number, game.level.keys) == (2, 7, [])
    assert game.level.x < 10


def test_control_f5_on_error_screen_saves_no_half_updated_state(play_game, tmp_path):
    game = play_game(update=FAILING_UPDATE)
    game.play_frames(40)
    game.press_key(pygame.K_F5)
    game.play_frames(5)
    assert (game.text, game.level.x < 10) == ("", True)
    assert int((tmp_path / "score").read_text()) < 30


def test_control_shift_f5_requests_restart(play_game, session):
    game = play_game()
    game.press_key(pygame.K_F5, pygame.KMOD_LCTRL | pygame.KMOD_LSHIFT)
    assert (game.is_running, session.is_restart_requested) == (False, True)


def test_control_f6_pauses_and_resumes(play_game):
    game = play_game()
    game.press_key(pygame.K_F6)
    x = game.level.x
    game.play_frames(10)
    assert game.level.x == x
    game.press_key(pygame.K_F6)
    assert game.level.x > x


def test_key_released_while_paused_is_released_on_resume(play_game):
    game = play_game()
    game.play_frames(2, create_key_event(pygame.KEYDOWN, pygame.K_a))
    game.press_key(pygame.K_F6)
    game.play_frames(1, create_key_event(pygame.KEYUP, pygame.K_a))
    game.press_key(pygame.K_F6)
    assert game.level.keys == [(True, pygame.K_a), (False, pygame.K_a)]


def test_control_f7_and_f8_step_one_tick(play_game):
    game = play_game()
    game.play_frames(30)
    game.press_key(pygame.K_F6)
    start, positions = game.level.x, []
    for key in (pygame.K_F7, pygame.K_F7, pygame.K_F8, pygame.K_F8, pygame.K_F8):
        game.press_key(key)
        positions.append(game.level.x - start)
    assert positions == [-1, -2, -1, 0, 1]


def test_held_control_f7_scrubs(play_game):
    game = play_game()
    game.play_frames(100)
    game.press_key(pygame.K_F7, frame_count=60)
    assert 50 < game.level.x < 65


def test_control_f9_repeats_input_with_new_code(play_game):
    game = play_game(handle="self.y += «0¦1000»")
    game.play_frames(250)
    game.press_key(pygame.K_a, 0)
    game.save_edit()
    game.press_key(pygame.K_F6)
    x = game.level.x
    game.press_key(pygame.K_F9)
    assert game.level.x < x - 170
    game.play_frames(200)
    assert (game.level.x, game.level.y) == (x, x + 2000)


def test_refused_step_back_says_why(play_game):
    game = play_game(name="(x for x in 'ab')")
    game.play_frames(5)
    game.press_key(pygame.K_F7)
    assert "unfinished generator" in game.text
