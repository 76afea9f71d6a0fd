"""Running the peers. Those that need other versions of libraries get an environment of their own."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks import inputs
from benchmarks.measure import FOLDER, OUTPUT, Measurement, measure

_REQUIREMENTS = {
    "ray": ["ray[data]", "tensorflow", "crc32c"],
    "tft": ["tensorflow-transform==1.21.0", "setuptools"],
}
Peer = tuple[str, Measurement]


@cache
def timed(peer: str, setting: str, source: Path) -> Measurement:
    """Run ``with_PEER.py`` once."""
    found = measure([_python(peer), "-m", f"benchmarks.with_{peer}", setting, source, OUTPUT], OUTPUT)
    print(f"{peer} ({setting}) on {source.name}: {found.seconds:.1f} s", file=sys.stderr)
    return found


def fastest(name: str, peer: str, settings: Sequence[str], source: Path, times: int = 1) -> Peer:
    """Time a peer at its best setting, and scale all but its start-up to a multiple of the source."""
    setting = min(settings, key=lambda setting: timed(peer, setting, source).seconds)
    run, title = timed(peer, setting, source), f"{name} ({setting})" if settings[1:] else name
    if times == 1:
        return title, run
    start = timed(peer, setting, inputs.head(source))
    each = (run.seconds - start.seconds) / (run.examples - start.examples)
    seconds = run.seconds + each * run.examples * (times - 1)
    return f"{title}, scaled", Measurement(
        seconds, run.peak_bytes, run.examples * times, run.file_bytes * times
    )


def _python(peer: str) -> Path:
    if peer not in _REQUIREMENTS:
        return Path(sys.executable)
    uv, folder = Path(sys.executable).with_name("uv"), FOLDER / f"venv-{peer}"
    python, done = folder / "bin/python", folder / "installed"
    if not done.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--quiet", "--compile-bytecode", *_REQUIREMENTS[peer]]
        subprocess.run([uv, *install, "--python", python], check=True)
        done.touch()
    return python
