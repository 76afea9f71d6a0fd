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


@cache
def again(source: Path) -> list[Measurement]:
    """Build a version that is already published, and build it for the first time."""
    command, rounds = build_command(source, "--key=id"), []
    for _ in range(REPEATS):
        first = measure(command, OUTPUT, keep=True)
        seconds, peak, _ = run(command)
        rounds.append((first._replace(seconds=seconds, peak_bytes=peak), first))
    shutil.rmtree(OUTPUT)
    return [middle(runs) for runs in zip(*rounds, strict=True)]


@cache
def with_cat(images: Path) -> list[Measurement]:
    """Build from images, and copy them into one file that is then synced."""
    copy, rounds = FOLDER / "copy", []
    for _ in range(REPEATS):
        ours = measure(build_command(images), OUTPUT)
        seconds, peak, _ = run(["sh", "-c", 'cat "$0"/*/* > "$1" && sync "$1"', images, copy])
        rounds.append((ours, Measurement(seconds, peak, inputs.NUM_IMAGES, copy.stat().st_size)))
        copy.unlink()
    return [middle(runs) for runs in zip(*rounds, strict=True)]
