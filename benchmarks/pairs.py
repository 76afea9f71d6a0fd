"""Builds that take turns with what they are compared with. Each function returns ours, and then the other."""

import shutil
import sys
from functools import cache
from pathlib import Path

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
def with_duckdb(source: Path) -> list[Measurement]:
    """Build from a table, and have DuckDB shuffle it."""
    peer = [sys.executable, "-m", "benchmarks.with_duckdb", "id", source, OUTPUT]
    return in_turns([build_command(source, "--key=id"), peer])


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
def one_more_day(day: Path, days: int) -> list[Measurement]:
    """Build from some files and one more, with the others in the cache, and without a cache."""
    folder, rounds = FOLDER / "days", []
    cold = build_command(folder / "raw")
    warm = [*cold, f"--cache-dir={folder / 'cache'}"]
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "raw").mkdir(parents=True)
    for number in range(days):
        shutil.copy(day, folder / f"raw/{number}.parquet")
    measure(warm, OUTPUT)
    for number in range(REPEATS):
        new = shutil.copy(day, folder / f"raw/new-{number}.parquet")
        rounds.append([measure(command, OUTPUT) for command in (warm, cold)])
        Path(new).unlink()
    shutil.rmtree(folder)
    return [middle(runs) for runs in zip(*rounds, strict=True)]
