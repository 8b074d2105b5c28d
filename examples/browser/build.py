"""Build the static site in build/browser, with Pyodide from npm and wheels from pip."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE_DIRECTORY = Path(__file__).resolve().parent
ROOT = EXAMPLE_DIRECTORY.parent.parent
SITE_DIRECTORY = ROOT / "build/browser"
PYODIDE = "pyodide@^314.0.8"
# Pyodide 314 is Python 3.14, which scenestack's requires-python excludes.
PYODIDE_WHEEL_OPTIONS = [
    "--only-binary=:all:",
    "--platform=pyemscripten_2026_0_wasm32",
    "--python-version=3.14",
    "--ignore-requires-python",
]


def run_pip(*args):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *args], check=True)


if (npm := shutil.which("npm")) is None:
    sys.exit("npm was not found on PATH; install Node.js 26 or later")
shutil.rmtree(SITE_DIRECTORY, ignore_errors=True)
with tempfile.TemporaryDirectory() as temporary_directory:
    subprocess.run(
        [npm, "install", "--silent", "--prefix", temporary_directory, PYODIDE], check=True
    )
    shutil.copytree(Path(temporary_directory, "node_modules/pyodide"), SITE_DIRECTORY / "pyodide")

wheel_directory = SITE_DIRECTORY / "wheels"
run_pip("wheel", "--no-deps", "--wheel-dir", wheel_directory, ROOT)
run_pip("download", *PYODIDE_WHEEL_OPTIONS, "--dest", wheel_directory, *wheel_directory.iterdir())
names = sorted(f"wheels/{wheel.name}" for wheel in wheel_directory.iterdir())
(SITE_DIRECTORY / "wheels.json").write_text(json.dumps(names))
for name in ("index.html", "game.py"):
    shutil.copy(EXAMPLE_DIRECTORY / name, SITE_DIRECTORY)
print(f'Serve it with: python -m http.server --bind 127.0.0.1 --directory "{SITE_DIRECTORY}"')
