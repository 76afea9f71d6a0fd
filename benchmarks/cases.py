"""What is measured, and what each is compared with."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import across, inputs, pairs, preparing, shapes, tables
from benchmarks.measure import FOLDER, OUTPUT, PROGRAM, REPEATS, Measurement, build_command, measure, middle
from benchmarks.peers import Peer, fastest, timed


class Case(NamedTuple):
    """Our run, and its peers."""

    title: str
    ours: Callable[[], Measurement]
    peers: Sequence[Callable[[], Peer]] = ()


@cache
def _median(*command: object) -> Measurement:
    return middle([measure(command, OUTPUT) for _ in range(REPEATS)])


def _flights(times: int = 1) -> Path:
    return inputs.flights(FOLDER, times, "parquet")


def _images() -> Path:
    return inputs.images(FOLDER)


def _tfds(source: Callable[[], Path], times: int = 1) -> Peer:
    return fastest("TFDS", "tfds", ["plain", "beam"], source(), times)


def _pair(title: str, peer: str, both: Callable[[], list[Measurement]], *more: Callable[[], Peer]) -> Case:
    return Case(title, lambda: both()[0], [*more, lambda: (peer, both()[1])])


def _duckdb(title: str, source: Callable[[], Path], *more: Callable[[], Peer]) -> Case:
    return _pair(title, "DuckDB", lambda: pairs.with_duckdb(source()), *more)


def _tokenized() -> list[Measurement]:
    return preparing.tokenized("datasets_text", "bare")


def _through_the_dag() -> Measurement:
    from benchmarks.scheduled import through_the_dag

    return through_the_dag(_flights(10), REPEATS)


def _in_a_bucket() -> list[Measurement]:
    from benchmarks.bucket import with_and_without_delay

    return with_and_without_delay(inputs.small_files(_flights(), 300))


BESIDE_PEERS = {
    "flights": Case(
        "Flights", lambda: _median(*build_command(_flights(), "--key=id")), [partial(_tfds, _flights)]
    ),
    "flights10": _duckdb(
        "Flights x10",
        partial(_flights, 10),
        partial(_tfds, _flights, 10),
        lambda: ("DuckDB, and writing our bytes", pairs.floor(_flights(10))),
    ),
    "mixed": _duckdb("3 million mixed rows, as Parquet", partial(inputs.mixed, FOLDER, 3_000_000, "parquet")),
    "splits": _pair(
        "The same in 20 splits",
        "Ours, in one",
        lambda: tables.in_twenty_splits(inputs.mixed(FOLDER, 3_000_000, "parquet")),
    ),
    "csv": _duckdb("2 million mixed rows, as CSV", partial(inputs.mixed, FOLDER, 2_000_000, "csv")),
    "carried": _pair(
        "The same, with the types of an earlier version",
        "DuckDB",
        lambda: pairs.with_carried_types(inputs.mixed(FOLDER, 2_000_000, "csv")),
    ),
    "unkeyed": _pair(
        "The same afresh and without a key, in two passes",
        "DuckDB",
        lambda: pairs.with_duckdb(inputs.mixed(FOLDER, 2_000_000, "csv"), keyed=False),
    ),
    "jsonl": _duckdb("The same rows as JSON Lines", partial(inputs.mixed, FOLDER, 2_000_000, "jsonl")),
    "files": _duckdb("Flights in 10,000 files", lambda: inputs.small_files(_flights(), 10_000)),
    "images": Case("12,000 JPEGs", lambda: _median(*build_command(_images())), [partial(_tfds, _images)]),
    "resize": _pair("Resizing them to 256 pixels", "Hugging Face Datasets", preparing.resized),
    "tokens": Case(
        "Tokenizing and packing 500 MB",
        lambda: _tokenized()[0],
        [
            lambda: ("Hugging Face Datasets", _tokenized()[1]),
            lambda: ("The tokenizer alone", _tokenized()[2]),
        ],
    ),
    "copies": _pair("Dropping near copies from 500 MB", "datatrove, scaled", across.deduplicated),
    "chat": _pair("Tokenizing and packing 100,000 conversations", "TRL", across.packed_chat),
    "join": Case(
        "An as-of join of 30 million events",
        partial(across.joined, across.EVENTS),
        [lambda: ("DuckDB, and ours from its result", across.joined_by_duckdb())],
    ),
    "transform": Case(
        "A transform of the flights",
        lambda: _median(*build_command(_flights(), "--key=id", "--transform=benchmarks.preprocessing:ours")),
        [lambda: fastest("tf.Transform", "tft", ["2 workers", "1 worker"], _flights())],
    ),
    "export": Case(
        "An export of the flights",
        lambda: _median(PROGRAM, "export", f"--input={_flights()}", f"--output={OUTPUT}"),
        [lambda: ("A `TFRecordWriter` loop", timed("loop", "none", _flights()))],
    ),
    "reading": _pair("Reading the flights in PyTorch", "`tfds.data_source`", preparing.read),
    "table": _pair("Flights x10 as a data frame", "`tfds.as_dataframe`, scaled", preparing.as_a_table),
    "cache": _pair(
        "One day of CSV added to 20, with the cache",
        "Ours, without",
        lambda: pairs.one_more_day(inputs.flights(FOLDER, 1, "csv"), repeats=1),
    ),
    "cache_text": _pair("The same, tokenized and packed", "Ours, without", preparing.one_more_day_of_text),
    "cache_images": _pair("The same, resized", "Ours, without", preparing.one_more_day_of_images),
    "one_key": _pair(
        "12 million rows of one key", "Ours, with a key each", lambda: pairs.one_key(12_000_000)
    ),
}
# These are compared with the plain build of flights x10.
BESIDE_THE_PLAIN_BUILD = {
    "dag": Case("Flights x10, through the DAG", _through_the_dag),
    "again": Case("Flights x10, already published", lambda: pairs.again(_flights(10))),
    "generator": Case(
        "Flights, from a Python generator",
        lambda: _median(sys.executable, "-m", "benchmarks.with_generator", _flights(), OUTPUT),
    ),
    "join3": Case("An as-of join of 3 million events", partial(across.joined, across.EVENTS // 10)),
    "skew": Case(
        "30 million, a tenth of them one user's", partial(across.joined, across.EVENTS, is_skewed=True)
    ),
    "flights50": Case(
        "Flights x50, which make 7 GB", lambda: measure(build_command(_flights(50), "--key=id"), OUTPUT)
    ),
}
LARGE_RECORDS = {
    name: Case(shapes.SHAPES[name].title, partial(shapes.measured, name)) for name in ("cell", "list")
}
# These run only when they are named, to find out whether a change has made something slower.
OTHERS = {
    "datatrove": _pair(
        "Tokenizing and packing 500 MB", "datatrove", lambda: preparing.tokenized("datatrove")
    ),
    "bucket": _pair("Flights in 300 objects, 30 ms away", "Ours, without the delay", _in_a_bucket),
    "columns": _pair("4,000 columns", "Ours, on 400", lambda: pairs.ten_times_as_wide(400)),
    "delta": _pair("Flights x10 from Delta", "Ours, from its files", lambda: tables.delta(_flights(10))),
    "iceberg": _pair(
        "Flights x10 from Iceberg", "Ours, from its files", lambda: tables.iceberg(_flights(10))
    ),
    "postgres": _pair(
        "Flights x10 from PostgreSQL", "Ours from Parquet, and COPY", lambda: tables.postgres(_flights(10))
    ),
    "steps": _pair(
        "Flights x10 with a Where and a Select", "Ours, without", lambda: tables.stepped(_flights(10))
    ),
}
