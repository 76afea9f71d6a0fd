"""Running the peers. Those that need other versions of libraries get an environment of their own."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from benchmarks import inputs
from benchmarks.measure import FOLDER, OUTPUT, Measurement, measure

_REQUIREMENTS = {
    "tft": ["tensorflow-transform==1.21.0", "setuptools"],
    # With the tokenizers that we have, so that only what is around those differs.
    "huggingface": [
        "datasets",
        "datatrove",
        "jinja2",
        "orjson",
        "pillow",
        "regex",
        "spacy",
        "transformers",
        # datatrove passes text to it, which later releases refuse.
        "xxhash<4",
        f"tokenizers=={version('tokenizers')}",
    ],
    "pytorch": ["./packages/slim[read]", "importlib-resources", "tensorflow-datasets"],
}
Peer = tuple[str, Measurement]


@cache
def timed(peer: str, setting: str, source: Path) -> Measurement:
    """Run ``with_PEER.py`` once."""
    found = measure([python_for(peer), "-m", f"benchmarks.with_{peer}", setting, source, OUTPUT], OUTPUT)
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


def python_for(peer: str) -> Path:
    """Return the interpreter that has a peer."""
    if peer not in _REQUIREMENTS:
        return Path(sys.executable)
    uv, folder = Path(sys.executable).with_name("uv"), FOLDER / f"venv-{peer}"
    python, done = folder / "bin/python", folder / "installed"
    if not done.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--quiet", "--compile-bytecode", *_REQUIREMENTS[peer]]
        subprocess.run([uv, *install, "--python", python], check=True)
        if peer == "huggingface":
            # TRL's tools for data need none of what it trains with.
            subprocess.run(
                [uv, "pip", "install", "--quiet", "--no-deps", "trl", "--python", python], check=True
            )
        if peer == "pytorch":
            # Unlike uv, pip takes a build for the CPU from where the machine's own settings have one.
            pip = [sys.executable, "-m", "pip", "--python", str(python)]
            subprocess.run([*pip, "install", "--quiet", "torch==2.13.0"], check=True)
        done.touch()
    return python
