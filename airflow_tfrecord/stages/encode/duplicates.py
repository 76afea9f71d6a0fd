"""Counting each bucket's records, and finding those that repeat a key."""

from functools import partial
from itertools import chain

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.records.tfrecord import FRAMING_BYTES
from airflow_tfrecord.schema.invalid import quote, show
from airflow_tfrecord.schema.privacy import KEY
from airflow_tfrecord.shuffle.buckets import Buckets
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.repeats import DifferenceCounter
from airflow_tfrecord.shuffle.runs import ENTRY
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.staging.names import key_counts_of
from airflow_tfrecord.staging.receipts import Receipts, WorkItem
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.location import Location

_BUCKETS_OF_A_TASK = 4


class DroppedRows(msgspec.Struct, frozen=True):
    """A file with the sorted numbers of rows that repeat a key. ``ranges`` has each unit's bytes in it."""

    file: Stored
    ranges: list[tuple[int, int, int]]


class BucketCount(msgspec.Struct, frozen=True):
    """
    What a bucket holds.

    :param clash: The rows of two entries that share a key.
    :param differing: How many of the ``duplicates`` differ from the row that is kept.
    """

    length: int
    size: int
    duplicates: int
    clash: list[int]
    differing: int
    dropped: list[DroppedRows]


def count_buckets(
    engine: Engine,
    split: str,
    pages: Location,
    budget: Budget,
    count: int,
    num_examples: int,
    notes_in: Location | None,
) -> list[BucketCount]:
    """Merge the indexes of each of ``count`` buckets, and note the dropped rows if there is a folder."""

    def is_intact(counts: list[BucketCount]) -> bool:
        return not notes_in or all(rows.file.is_intact_in(notes_in) for c in counts for rows in c.dropped)

    size = num_examples * ENTRY.itemsize // count // 4
    groups = [
        range(count)[start : start + _BUCKETS_OF_A_TASK] for start in range(0, count, _BUCKETS_OF_A_TASK)
    ]
    tasks = {f"from{group.start}": WorkItem(group, size * len(group)) for group in groups}
    work = partial(_count_each, Buckets(pages, budget), notes_in)
    receipts = Receipts(key_counts_of(pages), list[BucketCount], "encode", is_intact)
    title = f"Checking the keys of {split}"
    counts = receipts.collect(engine, title, work, tasks, noun="groups of buckets", is_bookkeeping=True)
    return list(chain.from_iterable(counts))


def _count_each(buckets: Buckets, notes_in: Location | None, indexes: range) -> list[BucketCount]:
    return [_count_bucket(buckets, notes_in, index) for index in indexes]


def _count_bucket(buckets: Buckets, notes_in: Location | None, index: int) -> BucketCount:
    length = size = duplicates = last_row = 0
    clash, dropped = list[int](), list[DroppedRows]()
    differing = DifferenceCounter(buckets.merger(index))
    for merged in differing.merger:
        differing.add(merged)
        sizes, rows = merged.entries["size"][~merged.repeats], merged.entries["row"]
        length, size = length + len(sizes), size + int(sizes.sum(dtype=np.int64))
        duplicates += len(rows) - len(sizes)
        if duplicates and not clash:
            first = int(merged.repeats.argmax())
            clash = [int(rows[first - 1]) if first else last_row, int(rows[first])]
        last_row = int(rows[-1])
        report(Advanced(len(rows)))
        if notes_in and len(sizes) < len(rows):
            dropped.append(_noted(notes_in, np.sort(rows[merged.repeats]).astype(np.int64)))
    return BucketCount(length, size - length * FRAMING_BYTES, duplicates, clash, differing.count, dropped)


def _noted(folder: Location, rows: NDArray[np.int64]) -> DroppedRows:
    units, firsts = np.unique(rows // ROWS_OF_A_UNIT, return_index=True)
    edges = (np.append(firsts, len(rows)) * rows.itemsize).tolist()
    file = write_checked(folder, f"{rows[0]}.dropped", [rows.tobytes()])
    return DroppedRows(file, list(zip(units.tolist(), edges, edges[1:], strict=False)))


def duplicate_key(
    split: str, rows: list[tuple[UnitReader, Unit, int]], count: int, differing: int, cause: str
) -> BadInputError:
    """Describe two ``rows`` with one key, and what dropping the ``count`` such rows would lose."""
    (key, first), (_, second) = (reader.row_at(unit, row) for reader, unit, row in rows)
    columns = [name for name in first if first[name] != second[name]]
    problem = f'Duplicate key {show(key, KEY)} in the split "{split}"'
    comparison = f"The two rows differ in {quote(columns)[1:-1]}." if columns else "The two rows are equal."
    if any(unit.is_unordered for _, unit, _ in rows):
        advice = cause or " Make the keys unique, as with beam.CombinePerKey or DISTINCT ON."
        return BadInputError(f"{problem}. {comparison}{advice}")
    loss = (
        f"and so loses the data of the {differing:,} that differ" if differing else "all of them exact copies"
    )
    return BadInputError(
        f"{problem}: {' and '.join(unit.place(row) for _, unit, row in rows)}. {comparison} Make the keys "
        f'unique, or set on_duplicate="first". That drops the {count:,} rows that repeat a key, {loss}.'
    )
