"""An Airflow that has only the slim distribution, in an environment of its own."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def uv(*arguments):
    done = subprocess.run([UV, "--quiet", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def install_slim(folder, requirements, options=(), extras=""):
    """Install the requirements, then the distribution without changing any. Return the bytes that it adds."""
    python, pins = folder / "bin/python", folder / "pins.txt"

    def size():
        return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    uv("venv", "--python", sys.executable, folder)
    install = ["pip", "install", "--python", python, *options]
    if requirements:
        uv(*install, *requirements)
    pins.write_bytes(subprocess.check_output([UV, "--quiet", "pip", "freeze", "--python", python]))
    uv("build", "--wheel", "--out-dir", folder / "dist", ROOT / "packages/slim")
    [wheel], before = (folder / "dist").glob("*.whl"), size()
    uv(*install, "--constraint", pins, f"{wheel}{extras}")
    return size() - before
