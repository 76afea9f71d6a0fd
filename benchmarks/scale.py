"""Time for each row, and peak memory, as the data grows. It needs Linux, and 25 GB of disk."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.measure import FOLDER, MOST_BYTES, OUTPUT, Measurement, build_command, measure
from benchmarks.shapes import SHAPES, measured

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
    for table, known in ((_growth, CASES), (_shapes, SHAPES)):
        if chosen := [name for name in names or known if name in known]:
            table(chosen)
    if unknown := set(names) - CASES.keys() - SHAPES.keys():
        raise SystemExit(f"There is no case {min(unknown)}. There are: {', '.join([*CASES, *SHAPES])}.")


def _shapes(names: list[str]) -> None:
    print(
        "\n| Input | Time | Largest process | Above an idle one, for each byte of the record |\n"
        + "|---" * 4
        + "|"
    )
    (FOLDER / "idle.csv").write_text("id\n1\n")
    idle = measure(build_command(FOLDER / "idle.csv"), OUTPUT).peak_bytes
    for name in names:
        shape = SHAPES[name]
        seconds, peak, *_ = measured(name)
        ratio = f"{(peak - idle) / shape.record_bytes:.1f}" if shape.record_bytes else ""
        title = shape.title + ", refused" * shape.is_refused
        print(f"| {title} | {seconds:.1f} s | {peak / 1e6:.0f} MB | {ratio} |", flush=True)


def _growth(names: list[str]) -> None:
    print(
        "| Build | Flights | Time | Each row | Largest process | Against x10 | Targets |\n" + "|---" * 7 + "|"
    )
    for case in [CASES[name] for name in names]:
        runs: dict[int, Measurement] = {}
        for times in case.times:
            source = case.source(inputs.flights(FOLDER, times, "parquet"))
            found = runs[times] = measure(build_command(source, "--key=id", *case.flags), OUTPUT)
            is_met, growth = found.peak_bytes <= case.most_bytes, ""
            if times == 50 and 10 in runs:
                slowdown, more = found.seconds / 5 / runs[10].seconds, found.peak_bytes / runs[10].peak_bytes
                is_met &= slowdown <= MOST_SLOWDOWN and more <= MOST_GROWTH
                growth = f"time {slowdown:.2f}, memory {more:.2f}"
            print(
                f"| {case.title} | x{times} | {found.seconds:.1f} s | "
                f"{found.seconds / found.examples * 1e6:.1f} µs | {found.peak_bytes / 1e6:.0f} MB | {growth} "
                f"| {'met' if is_met else 'MISSED'} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
