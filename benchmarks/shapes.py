"""Inputs that are small on disk or few in rows, and large once they are unfolded."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import FOLDER, OUTPUT, Measurement, build_command, run

MILLION = 1_000_000


class Shape(NamedTuple):
    """An input, how to write it, and the size of its one record if it is a single large one."""

    title: str
    suffix: str
    write: Callable[[Path], object]
    record_bytes: int = 0
    is_refused: bool = False


def _sparse_json(path: Path) -> None:
    path.write_text("".join(json.dumps({"id": n, "m": {f"k{n % 5000}": 1}}) + "\n" for n in range(20_000)))


def _shared_prefix(path: Path) -> None:
    table = pa.table({"text": ["x" * 10_000 + f"{n:06}" for n in range(60_000)]})
    pq.write_table(table, path, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


def _repeated_in_lists(path: Path) -> None:
    texts = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["x" * 10_000])
    pq.write_table(pa.table({"texts": pa.ListArray.from_arrays(np.arange(60_001), texts)}), path)


def _skewed(path: Path) -> None:
    table = pa.table({"text": [f"{n:06}" * (n < 6000 and 16_000) for n in range(MILLION)]})
    pq.write_table(table, path, use_dictionary=False, write_batch_size=8)


def _cell(size: int) -> Callable[[Path], object]:
    return lambda path: path.write_text(f'id,text\n1,short\n2,"{"x" * size}"\n')


def _list(count: int) -> Callable[[Path], object]:
    def write(path: Path) -> None:
        numbers = np.resize(np.arange(100, dtype=np.int8), count)
        pq.write_table(pa.table({"numbers": pa.ListArray.from_arrays([0, count], numbers)}), path)

    return write


SHAPES = {
    "sparse": Shape("20,000 JSON rows, each with one of 5,000 keys", "jsonl", _sparse_json),
    "prefix": Shape("600 MB of strings with a shared prefix", "parquet", _shared_prefix),
    "repeated": Shape("600 MB of one string, in lists", "parquet", _repeated_in_lists),
    "skewed": Shape("600 MB in the first 0.6% of a row group", "parquet", _skewed),
    "cell": Shape("A CSV cell of 100 MB", "csv", _cell(100 * MILLION), 100 * MILLION),
    "long_cell": Shape("A CSV cell of 200 MB", "csv", _cell(200 * MILLION), is_refused=True),
    "list": Shape("A list of 100 million small integers", "parquet", _list(100 * MILLION), 100 * MILLION),
    "long_list": Shape("A list of 150 million", "parquet", _list(150 * MILLION), is_refused=True),
}


def measured(name: str) -> Measurement:
    """Build from a shape, whose file is written only once."""
    shape = SHAPES[name]
    path = FOLDER / f"shape-{name}.{shape.suffix}"
    if not path.exists():
        shape.write(path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)
    seconds, peak, _ = run(build_command(path), status=int(shape.is_refused))
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return Measurement(seconds, peak, 0)
