"""Builds that take turns with what they are compared with. Each function returns ours, and then the other."""

import os
import shutil
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import inputs
from benchmarks.measure import (
    FOLDER,
    OUTPUT,
    REPEATS,
    Measurement,
    build_command,
    in_turns,
    measure,
    middle,
    run,
)


@cache
def with_duckdb(source: Path, *, keyed: bool = True) -> list[Measurement]:
    """Build from a table, and have DuckDB shuffle it."""
    return in_turns([build_command(source, *["--key=id"] * keyed), _duckdb(source)])


@cache
def with_carried_types(source: Path) -> list[Measurement]:
    """Do as ``with_duckdb`` for a build that takes its types from an earlier version."""
    earlier = FOLDER / "earlier"
    measure(build_command(source, "--key=id"), OUTPUT, keep=True)
    shutil.rmtree(earlier, ignore_errors=True)
    OUTPUT.rename(earlier)
    ours = build_command(source, "--key=id", f"--schema-from={earlier}/benchmark/1.0.0")
    found = in_turns([ours, _duckdb(source)])
    shutil.rmtree(earlier)
    return found


def _duckdb(source: Path) -> list[object]:
    return [sys.executable, "-m", "benchmarks.with_duckdb", "id", source, OUTPUT]


@cache
def ten_times_as_wide(columns: int) -> list[Measurement]:
    """Build from a table with ten times as many columns, and from one with that many."""
    return in_turns([build_command(inputs.wide(FOLDER, n), "--key=id") for n in (10 * columns, columns)])


def again(source: Path) -> Measurement:
    """Build a version that is already published. This has no pair."""
    command = build_command(source, "--key=id")
    examples = measure(command, OUTPUT, keep=True).examples
    runs = [Measurement(*run(command)[:2], examples) for _ in range(REPEATS)]
    shutil.rmtree(OUTPUT)
    return middle(runs)


@cache
def one_more_day(day: Path, *steps: str, repeats: int = REPEATS) -> list[Measurement]:
    """Build from 20 copies of a file or folder and one more, with the others in the cache, and without."""
    folder, rounds = FOLDER / "days", []
    raw, cache_dir = folder / "raw", f"--cache-dir={folder / 'cache'}"
    program = [sys.executable, "-m", "benchmarks.with_steps"]
    cold = [*program, steps[0], OUTPUT, raw, *steps[1:]] if steps else build_command(raw)
    warm, copy = [*cold, cache_dir], shutil.copytree if day.is_dir() else shutil.copy
    shutil.rmtree(folder, ignore_errors=True)
    raw.mkdir(parents=True)
    for number in range(20):
        copy(day, raw / f"{number:02}{day.suffix}")
    measure(warm, OUTPUT)
    for number in range(repeats):
        new = Path(copy(day, raw / f"{20 + number}{day.suffix}"))
        rounds.append([measure(command, OUTPUT) for command in (warm, cold)])
        shutil.rmtree(new) if day.is_dir() else new.unlink()
    shutil.rmtree(folder)
    return [middle(runs) for runs in zip(*rounds, strict=True)]


@cache
def one_key(rows: int) -> list[Measurement]:
    """Build from rows that all have one key, and from as many with a key each."""
    paths = [FOLDER / f"keys-{rows}-{kind}.parquet" for kind in ("one", "distinct")]
    for path, keys in zip(paths, (np.zeros(rows, np.int64), np.arange(rows)), strict=True):
        pq.write_table(pa.table({"id": keys, "x": np.arange(rows), "y": np.arange(rows) / 7}), path)
    flags = "--key=id", "--on-duplicate=first", "--worker-memory=600000000"
    return [measure(build_command(path, *flags), OUTPUT)._replace(examples=rows) for path in paths]


def floor(source: Path) -> Measurement:
    """Add to DuckDB's time that of writing and syncing as many bytes as we publish."""
    ours, theirs = with_duckdb(source)
    block, path, started = os.urandom(8 << 20), FOLDER / "floor", time.perf_counter()
    with path.open("wb") as file:
        file.writelines(block[: ours.file_bytes - at] for at in range(0, ours.file_bytes, len(block)))
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - started
    path.unlink()
    return theirs._replace(seconds=theirs.seconds + seconds)
