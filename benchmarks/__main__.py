"""Run the benchmarks, or those named as arguments, and print a Markdown table. It needs Linux."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.incremental import warm_and_cold
from benchmarks.measure import FOLDER, MOST_BYTES, OUTPUT, Measurement, build_command, measure

REPEATS = 3


class Case(NamedTuple):
    """Our run, what it is compared with, and how many times faster it should be."""

    title: str
    ours: Callable[[], Measurement]
    peer: Callable[[], tuple[str, Measurement]]
    target: float


def _median(*command: object) -> Measurement:
    runs = sorted(measure(command, OUTPUT) for _ in range(REPEATS))
    return runs[len(runs) // 2]._replace(peak_bytes=max(run.peak_bytes for run in runs))


@cache
def _cli(source: Path) -> Measurement:
    return _median(*build_command(source, *([] if source.is_dir() else ["--key=id"])))


@cache
def _faster_tfds(source: Path) -> tuple[str, Measurement]:
    runs = {}
    for writer in ("plain", "beam"):
        runs[writer] = measure([sys.executable, "-m", "benchmarks.with_tfds", writer, source, OUTPUT], OUTPUT)
        print(f"TFDS's {writer} writer on {source.name}: {runs[writer].seconds:.1f} s", file=sys.stderr)
    writer = min(runs, key=runs.__getitem__)
    return f"TFDS, {writer} writer", runs[writer]


def _flights(times: int = 1, suffix: str = "parquet") -> Path:
    return inputs.flights(FOLDER, times, suffix)


def _tfds_times_ten() -> tuple[str, Measurement]:
    name, run = _faster_tfds(_flights())
    return f"{name}, timed on a tenth and scaled", Measurement(
        run.seconds * 10, run.peak_bytes, run.examples * 10
    )


CASES = {
    "flights": Case("Flights, Parquet", lambda: _cli(_flights()), lambda: _faster_tfds(_flights()), 12),
    "flights10": Case("Flights x10, Parquet", lambda: _cli(_flights(10)), _tfds_times_ten, 30),
    "csv10": Case(
        "Flights x10, one CSV file",
        lambda: _cli(_flights(10, "csv")),
        lambda: ("ours, from Parquet", _cli(_flights(10))),
        0.5,
    ),
    "generator": Case(
        "Flights, Python generator",
        lambda: _median(sys.executable, "-m", "benchmarks.with_generator", _flights(), OUTPUT),
        lambda: _faster_tfds(_flights()),
        6,
    ),
    "cache": Case(
        "Encode task, one file added to 30",
        lambda: warm_and_cold(_flights(), FOLDER / "days")[0],
        lambda: ("ours, cold", warm_and_cold(_flights(), FOLDER / "days")[1]),
        5,
    ),
    "images": Case(
        "12,000 JPEGs", lambda: _cli(inputs.images(FOLDER)), lambda: _faster_tfds(inputs.images(FOLDER)), 2
    ),
}


def main(names: list[str]) -> None:
    """Print a row for each case as it finishes."""
    FOLDER.mkdir(exist_ok=True)
    print(
        "| Work | Ours | Largest process | Peer | Peer's time | Times faster | Target |\n" + "|---" * 7 + "|"
    )
    for case in [CASES[name] for name in names or CASES]:
        ours, (name, peer) = case.ours(), case.peer()
        if ours.examples != peer.examples:
            raise SystemExit(
                f"{case.title}: we wrote {ours.examples} examples, and the peer {peer.examples}."
            )
        ratio = peer.seconds / ours.seconds
        verdict = "met" if ratio >= case.target and ours.peak_bytes <= MOST_BYTES else "MISSED"
        print(
            f"| {case.title} | {ours.seconds:.1f} s | {ours.peak_bytes / 1e6:.0f} MB | {name} "
            f"| {peer.seconds:.1f} s | {ratio:.2f} | {case.target:g}, {verdict} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
