"""Time for each row, and peak memory, as the data grows. It needs Linux, and 25 GB of disk."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.measure import FOLDER, MOST_BYTES, OUTPUT, Measurement, build_command, measure

MOST_SLOWDOWN, MOST_GROWTH = 1.3, 1.2


class Case(NamedTuple):
    """A build, and the multiples of the flights that it is run on."""

    title: str
    flags: list[str]
    times: tuple[int, ...] = (10, 50)
    source: Callable[[Path], Path] = lambda flights: flights
    most_bytes: int = MOST_BYTES


CASES = {
    "default": Case("Default", [], (1, 10, 50)),
    "single": Case("One shard", ["--num-shards=1"], (1, 10, 50)),
    "sequential": Case("Unshuffled, sequential keys", ["--no-shuffle"], (50,)),
    "group": Case("One row group", [], (50,), inputs.one_row_group),
    "merge": Case(
        "600 MB a worker, which needs a merge pass",
        ["--worker-memory=600000000"],
        (50,),
        most_bytes=600_000_000,
    ),
    "files": Case(
        "100,000 files into 10,000 shards",
        ["--num-shards=10000"],
        (1,),
        lambda path: inputs.small_files(path, 100_000),
    ),
}


def main(names: list[str]) -> None:
    """Print a row for each build as it finishes."""
    FOLDER.mkdir(exist_ok=True)
    print(
        "| Build | Flights | Time | Each row | Largest process | Against x10 | Targets |\n" + "|---" * 7 + "|"
    )
    for case in [CASES[name] for name in names or CASES]:
        runs: dict[int, Measurement] = {}
        for times in case.times:
            source = case.source(inputs.flights(FOLDER, times, "parquet"))
            run = runs[times] = measure(build_command(source, "--key=id", *case.flags), OUTPUT)
            is_met, growth = run.peak_bytes <= case.most_bytes, ""
            if times == 50 and 10 in runs:
                slowdown, more = run.seconds / 5 / runs[10].seconds, run.peak_bytes / runs[10].peak_bytes
                is_met &= slowdown <= MOST_SLOWDOWN and more <= MOST_GROWTH
                growth = f"time {slowdown:.2f}, memory {more:.2f}"
            print(
                f"| {case.title} | x{times} | {run.seconds:.1f} s | "
                f"{run.seconds / run.examples * 1e6:.1f} µs | {run.peak_bytes / 1e6:.0f} MB | {growth} "
                f"| {'met' if is_met else 'MISSED'} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
