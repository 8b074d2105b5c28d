import pytest

from scenestack import Scene
from scenestack.hosts import pygame as pygame_host
from scenestack.hosts import pyglet as pyglet_host

from support import run_python


@pytest.mark.parametrize("host", [pygame_host, pyglet_host])
def test_run_with_write_files_raises_type_error(host):
    with pytest.raises(TypeError, match="unexpected keyword argument 'write_files'"):
        host.run(Scene, replay="recording", write_files=True)


@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
def test_replay_reproduces_recorded_layers(desktop, engine, tmp_path):
    program = f"""if True:
        import random, sys
        from scenestack import Scene
        from scenestack.hosts.{engine} import run

        class Hud(Scene):
            def on_enter(self): self.random_value, self.updates = random.random(), 0
            def update(self, dt): self.updates += 1
            def on_exit(self): print("Hud", self.random_value, self.updates)

        class Level(Scene):
            updates = 0
            def update(self, dt):
                self.updates += 1
                if self.updates == 5: self.close()

        run(Level, layers=[Hud], record=sys.argv[1], pause_in_background=False)
        run(Level, layers=[Hud], replay=sys.argv[1])
        run(Level, layers=[Hud], replay=sys.argv[1], window=False)
    """
    process = run_python("-c", program, tmp_path / "recording", env=desktop)
    assert process.returncode == 0, process.stderr
    recorded, *replayed = [line for line in process.stdout.splitlines() if line.startswith("Hud")]
    assert replayed == [recorded, recorded]
