"""Timing a whole command, and finding the peak memory of its largest process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

FOLDER = Path(".benchmark").absolute()
OUTPUT = FOLDER / "output"
MOST_BYTES = 10**9
PROGRAM = Path(sys.executable).with_name("airflow-tfrecord")


class Measurement(NamedTuple):
    """What one run took, and how many examples it published."""

    seconds: float
    peak_bytes: int
    examples: int


def build_command(source: Path, *flags: str) -> list[object]:
    """Return the command that builds a dataset from one source."""
    return [
        PROGRAM,
        "build",
        "benchmark",
        "--version=1.0.0",
        f"--data-dir={OUTPUT}",
        f"--split=train={source}",
        *flags,
    ]


def measure(command: Sequence[object], output: Path) -> Measurement:
    """Run a command that builds a dataset in ``output``."""
    shutil.rmtree(output, ignore_errors=True)
    seconds, peak, log = run(command)
    infos = list(output.glob("*/*/dataset_info.json"))
    if not infos:
        raise SystemExit(f"{command} published nothing:\n{log[-4000:]}")
    splits = json.loads(infos[0].read_text())["splits"]
    shutil.rmtree(output)
    return Measurement(seconds, peak, sum(int(n) for split in splits for n in split["shardLengths"]))


def run(command: Sequence[object]) -> tuple[float, int, str]:
    """Return a command's time from start to exit, its peak memory and its output."""
    # What an earlier run wrote must not be flushed on this one's time.
    os.sync()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = psutil.Popen([str(word) for word in command], stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                peak = max(peak, *map(_peak_bytes, [process, *process.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        log.seek(0)
        return seconds, peak, log.read()


def _peak_bytes(process: psutil.Process) -> int:
    # The kernel's own high-water mark, which misses no peak between two looks.
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
