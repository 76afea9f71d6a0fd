"""Run the benchmarks, or those named as arguments, and print a Markdown table. It needs Linux."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs, pairs, preparing, tables
from benchmarks.chart import chart
from benchmarks.incremental import warm_and_cold
from benchmarks.measure import (
    FOLDER,
    MOST_BYTES,
    OUTPUT,
    PROGRAM,
    REPEATS,
    Measurement,
    build_command,
    in_turns,
    measure,
    middle,
)
from benchmarks.peers import Peer, fastest, timed


class Case(NamedTuple):
    """Our run, what it is compared with, and how many times faster it should be or how much slower."""

    title: str
    ours: Callable[[], Measurement]
    peer: Callable[[], Peer]
    target: float = 0
    most_extra_seconds: float = 0


@cache
def _median(*command: object) -> Measurement:
    return middle([measure(command, OUTPUT) for _ in range(REPEATS)])


def _flights(times: int = 1, suffix: str = "parquet") -> Path:
    return inputs.flights(FOLDER, times, suffix)


def _build(source: Path, *flags: str) -> Measurement:
    return _median(*build_command(source, *([] if source.is_dir() else ["--key=id"]), *flags))


def _tfds(source: Path, times: int = 1) -> Peer:
    return fastest("TFDS", "tfds", ["plain", "beam"], source, times)


def _export(compression: str, target: float) -> Case:
    return Case(
        f"Export of flights x10, compression {compression}",
        lambda: _median(
            PROGRAM, "export", f"--input={_flights(10)}", f"--output={OUTPUT}", f"--compression={compression}"
        ),
        lambda: ("A TFRecordWriter loop", timed("loop", compression, _flights(10))),
        target,
    )


def _transform(times: int, target: float) -> Case:
    return Case(
        f"Transform of flights x{times}",
        lambda: _build(_flights(times), "--transform=benchmarks.preprocessing:ours"),
        lambda: fastest("tf.Transform", "tft", ["2 workers", "1 worker"], _flights(times)),
        target,
    )


@cache
def _with_and_without_statistics(times: int) -> list[Measurement]:
    flags = ("--statistics", "--no-statistics")
    return in_turns([build_command(_flights(times), "--key=id", flag) for flag in flags])


def _statistics(times: int) -> Case:
    return Case(
        f"Flights x{times}, with statistics",
        lambda: _with_and_without_statistics(times)[0],
        lambda: ("Ours, without", _with_and_without_statistics(times)[1]),
        1 / 1.15,
    )


def _in_turns(title: str, other: str, both: Callable[[], list[Measurement]], most_times: float) -> Case:
    return Case(title, lambda: both()[0], lambda: (other, both()[1]), 1 / most_times)


def _pair(title: str, other: str, both: Callable[[Path], list[Measurement]], most_times: float) -> Case:
    return _in_turns(title, other, lambda: both(_flights(10)), most_times)


def _duckdb(title: str, source: Callable[[], Path], most_times: float) -> Case:
    return _in_turns(title, "DuckDB", lambda: pairs.with_duckdb(source()), most_times)


def _in_a_bucket() -> list[Measurement]:
    from benchmarks.bucket import with_and_without_delay

    return with_and_without_delay(inputs.small_files(_flights(), 300))


def _shape(title: str, shape: str) -> Case:
    def ours() -> Measurement:
        return _build(inputs.shaped(FOLDER, shape))

    def as_many_bytes() -> Peer:
        small, large, own = _build(_flights()), _build(_flights(10)), ours()
        part = (own.file_bytes - small.file_bytes) / (large.file_bytes - small.file_bytes)
        return "Ours, on as many bytes of flights", own._replace(
            seconds=small.seconds + part * (large.seconds - small.seconds)
        )

    return Case(title, ours, as_many_bytes)


def _through_the_dag() -> Measurement:
    from benchmarks.scheduled import through_the_dag

    return through_the_dag(_flights(10), REPEATS)


CASES = {
    "duckdb": _duckdb("Flights x10", lambda: _flights(10), 1.5),
    "mixed": _duckdb("3 million mixed rows", lambda: inputs.mixed(FOLDER, 3_000_000, "parquet"), 2),
    "csv": _duckdb("2 million mixed rows, as CSV", lambda: inputs.mixed(FOLDER, 2_000_000, "csv"), 3),
    "jsonl": _duckdb("The same as JSON Lines", lambda: inputs.mixed(FOLDER, 2_000_000, "jsonl"), 3),
    "files": _duckdb("Flights in 10,000 files", lambda: inputs.small_files(_flights(), 10_000), 4),
    "bucket": _in_turns("Flights in 300 objects, 30 ms away", "Ours, without the delay", _in_a_bucket, 1.5),
    "again": _pair("Flights x10, already published", "Ours, the first time", pairs.again, 1 / 5),
    "columns": _in_turns("4,000 columns", "Ours, on 400", lambda: pairs.ten_times_as_wide(400), 10),
    "cat": _in_turns("12,000 JPEGs", "cat and sync", lambda: pairs.with_cat(inputs.images(FOLDER)), 1.6),
    "tokens": Case(
        "Tokenizing and packing 500 MB",
        preparing.tokenized,
        lambda: preparing.tokenized_by(datasets_text="Hugging Face Datasets", datatrove="datatrove"),
        1.5,
    ),
    "tokenizer": Case(
        "Tokenizing and packing 500 MB",
        preparing.tokenized,
        lambda: preparing.tokenized_by(bare="The tokenizer alone"),
        1 / 1.3,
    ),
    "resize": _in_turns("Resizing 12,000 JPEGs", "Hugging Face Datasets", preparing.resized, 1 / 1.5),
    "reading": _in_turns("Reading flights in PyTorch", "tfds.data_source", preparing.read, 1 / 5),
    "flights": Case("Flights", lambda: _build(_flights()), lambda: _tfds(_flights()), 20),
    "flights10": Case("Flights x10", lambda: _build(_flights(10)), lambda: _tfds(_flights(), 10), 50),
    "ray": Case(
        "Flights x10",
        lambda: _build(_flights(10)),
        lambda: fastest("Ray Data", "ray", ["default"], _flights(), 10),
        40,
    ),
    "images": Case(
        "12,000 JPEGs", lambda: _build(inputs.images(FOLDER)), lambda: _tfds(inputs.images(FOLDER)), 4
    ),
    "generator": Case(
        "Flights from a generator",
        lambda: _median(sys.executable, "-m", "benchmarks.with_generator", _flights(), OUTPUT),
        lambda: _tfds(_flights()),
        8,
    ),
    "export": _export("none", 6),
    "gzip": _export("gzip", 4),
    "transform": _transform(1, 3),
    "transform10": _transform(10, 8),
    "statistics": _statistics(1),
    "statistics10": _statistics(10),
    "csv10": Case(
        "Flights x10 from one CSV file",
        lambda: _build(_flights(10, "csv")),
        lambda: ("Ours, from Parquet", _build(_flights(10))),
        0.5,
    ),
    "cache": Case(
        "Encode task, one file added to 30",
        lambda: warm_and_cold(_flights(), FOLDER / "days")[0],
        lambda: ("Ours, cold", warm_and_cold(_flights(), FOLDER / "days")[1]),
        5,
    ),
    "dag": Case(
        "Flights x10 through the DAG",
        _through_the_dag,
        lambda: ("Ours, the command", _build(_flights(10))),
        most_extra_seconds=20,
    ),
    "delta": _pair("Flights x10 from Delta", "Ours, from its Parquet files", tables.delta, 1.2),
    "iceberg": _pair("Flights x10 from Iceberg", "Ours, from its Parquet files", tables.iceberg, 1.2),
    "postgres": _pair(
        "Flights x10 from PostgreSQL", "Ours from Parquet, plus COPY to a file", tables.postgres, 1.5
    ),
    "steps": _pair("Flights x10 with a Where and a Select", "Ours, without", tables.stepped, 1.15),
    "splits": _pair("Flights x10 in 20 splits", "Ours, in one", tables.twenty_splits, 1.5),
    "wide": _shape("500 columns", "wide"),
    "embeddings": _shape("Embeddings of 768 floats", "embeddings"),
    "texts": _shape("Texts of 12 KB", "texts"),
}


def main(names: list[str]) -> None:
    """Print a row for each case as it finishes, and draw those that have another program as their peer."""
    FOLDER.mkdir(exist_ok=True)
    print(
        "| Work | Ours | Largest process | Peer | Peer's time | Times faster | Target |\n" + "|---" * 7 + "|"
    )
    bars = []
    for case in [CASES[name] for name in names or CASES]:
        ours, (name, peer) = case.ours(), case.peer()
        if ours.examples != peer.examples:
            raise SystemExit(
                f"{case.title}: we wrote {ours.examples} examples, and the peer {peer.examples}."
            )
        print(f"{case.title}: files of {ours.file_bytes:,} and {peer.file_bytes:,} bytes", file=sys.stderr)
        ratio = peer.seconds / ours.seconds
        memory = f"{ours.peak_bytes / 1e6:.0f} MB" if ours.peak_bytes else ""
        cells = [case.title, f"{ours.seconds:.1f} s", memory, name, f"{peer.seconds:.1f} s", f"{ratio:.2f}"]
        print(f"| {' | '.join(cells)} | {_verdict(case, ours, peer)} |", flush=True)
        bars += (
            []
            if name.startswith("Ours")
            else [(f"{case.title}, against {name.split(' (')[0].split(',')[0]}", ratio)]
        )
    if bars:
        (FOLDER / "speed.svg").write_text(chart(bars))


def _verdict(case: Case, ours: Measurement, peer: Measurement) -> str:
    is_met = peer.seconds / ours.seconds >= case.target and ours.peak_bytes <= MOST_BYTES
    target = f"{case.target:.2g}" if case.target else "Under 1 GB"
    if case.most_extra_seconds:
        is_met, target = (
            ours.seconds - peer.seconds <= case.most_extra_seconds,
            f"{case.most_extra_seconds:g} s more",
        )
    return f"{target}: {'met' if is_met else '**missed**'}"


if __name__ == "__main__":
    main(sys.argv[1:])
