"""Timing a whole command, and finding the peak memory of its largest process."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyarrow.parquet as pq

from airflow_tfrecord.records.tfrecord import read_records

FOLDER = Path(".benchmark").absolute()
OUTPUT = FOLDER / "output"
MOST_BYTES = 10**9
REPEATS = 3
PROGRAM = Path(sys.executable).with_name("airflow-tfrecord")


class Measurement(NamedTuple):
    """What one run took, how many examples it wrote, and the size of its files."""

    seconds: float
    peak_bytes: int
    examples: int
    file_bytes: int = 0


def build_command(source: object, *flags: str) -> list[object]:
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


def measure(command: Sequence[object], output: Path, *, keep: bool = False) -> Measurement:
    """Run a command that writes examples to ``output``, and count them."""
    shutil.rmtree(output, ignore_errors=True)
    seconds, peak, log = run(command)
    names = re.compile(r"tfrecord|array_record|\.parquet$")
    files = [path for path in output.rglob("*") if path.is_file() and names.search(path.name)]
    if not files:
        raise SystemExit(f"{command} wrote nothing:\n{log[-4000:]}")
    found = Measurement(seconds, peak, _count(output, files), sum(path.stat().st_size for path in files))
    if not keep:
        shutil.rmtree(output)
    return found


def middle(runs: Sequence[Measurement]) -> Measurement:
    """Return the median time, with the greatest memory."""
    return sorted(runs)[len(runs) // 2]._replace(peak_bytes=max(run.peak_bytes for run in runs))


def in_turns(commands: Sequence[Sequence[object]]) -> list[Measurement]:
    """Measure commands in turns, as the machine's speed drifts by more than a small difference."""
    rounds = [[measure(command, OUTPUT) for command in commands] for _ in range(REPEATS)]
    return [middle(runs) for runs in zip(*rounds, strict=True)]


def _count(output: Path, files: list[Path]) -> int:
    for info in output.glob("*/*/dataset_info.json"):
        return sum(int(n) for split in json.loads(info.read_text())["splits"] for n in split["shardLengths"])
    if (output / "_SUCCESS").exists():
        return sum(
            s["count"] for s in json.loads((output / "_SUCCESS").read_text())["splits"]["export"]["shards"]
        )
    if files[0].suffix == ".parquet":
        return sum(pq.read_metadata(path).num_rows for path in files)
    count = 0
    for path in files:
        opener: Any = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file:
            count += sum(1 for _ in read_records(file))
    return count


def run(command: Sequence[object], status: int = 0) -> tuple[float, int, str]:
    """Return a command's time, its peak memory and its output. It must end with ``status``."""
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
        if process.returncode != status:
            raise SystemExit(f"{command} ended with {process.returncode}:\n{log.read()[-4000:]}")
        return seconds, peak, log.read()


def _peak_bytes(process: psutil.Process) -> int:
    # The kernel's own high-water mark, which misses no peak between two looks.
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
