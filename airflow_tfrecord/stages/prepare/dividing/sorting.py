"""Sorting something small about every row, in bounded memory, through the runs and buckets of examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.records import binary
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.shuffle.buckets import Buckets, bucket_count, bucket_starts, store_buckets
from airflow_tfrecord.shuffle.keys import Ranks
from airflow_tfrecord.shuffle.runs import ENTRY, Run, write_run
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.merge import are_intact, merge_runs
from airflow_tfrecord.staging.names import key_counts_of, run_name
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.unit_rows import UnitReader
from airflow_tfrecord.storage.location import Location

R = TypeVar("R")

_SORTING_BYTES = 128


class Items(NamedTuple):
    """What is sorted by its ``ranks`` and then by its ``numbers``. Its ``texts`` only come along."""

    texts: pa.Array
    ranks: Ranks
    numbers: NDArray[np.int64]


ItemsOf = Callable[[UnitReader, Unit], Iterator[Items]]


@dataclass(frozen=True)
class Sorter:
    """Sorts items of all of a build's sources."""

    build: Build
    prepared: Prepared
    engine: Engine

    def sort(
        self,
        purpose: str,
        title: str,
        items_of: ItemsOf,
        summarize: Callable[[Buckets, int], R],
        kind: type[R],
        columns: Sequence[str] = (),
    ) -> list[R]:
        """Sort the items of every unit, and return what ``summarize`` makes of each bucket of them."""
        build, prepared, engine = self.build, self.prepared, self.engine
        area, sources = build.files.sorting(purpose), [source for source in prepared.sources if source.units]
        # A row that will be set aside for any of its columns must not count.
        layout = prepared.stored_inputs if prepared.settings.max_bad_records else Group({})
        readers = [UnitReader.of(build, prepared, source, layout, *columns) for source in sources]
        tasks = {}
        for index, source in enumerate(sources):
            for pack in packs_of([unit.size for unit in source.units]):
                name, units = f"{index}-{pack.start}", source.units[pack.start : pack.stop]
                tasks[name] = Task((name, index, units), sum(unit.size or 0 for unit in units) // 4)
        receipts = Receipts(area.runs, list[Run], "prepare", partial(are_intact, area.runs))
        work = partial(_sort_units, items_of, readers, area.runs, build.budget.run_bytes)
        runs = [
            run for some in receipts.collect(engine, title, work, tasks, is_bookkeeping=True) for run in some
        ]
        if not runs:
            return []
        folder, runs = merge_runs(engine, title, area, area.runs, runs, build.budget, shuffled=True)
        starts = bucket_starts(runs, bucket_count(runs), shuffled=True)
        pages = store_buckets(area.buckets, folder, runs, starts)
        size = sum(run.count for run in runs) * ENTRY.itemsize // len(starts) // 4
        tasks = {str(bucket): Task(bucket, size) for bucket in range(len(starts))}
        return Receipts(key_counts_of(pages), kind, "prepare").collect(
            engine, title, partial(summarize, Buckets(pages, build.budget)), tasks, is_bookkeeping=True
        )


def text_of(record: bytes) -> bytes:
    """Return the text of the item that a record was made of."""
    return record[1:]


def _sort_units(
    items_of: ItemsOf,
    readers: list[UnitReader],
    folder: Location,
    run_bytes: int,
    task: tuple[str, int, list[Unit]],
) -> list[Run]:
    name, source, units = task
    runs: list[Run] = []
    held: list[Items] = []

    def flush() -> None:
        texts, ranks, numbers = zip(*held, strict=True)
        # With one byte before its text, no record is empty.
        records = [binary.join(b":", part) for part in texts]
        runs.append(
            write_run(
                folder, run_name(name, len(runs)), records, np.concatenate(ranks), np.concatenate(numbers)
            )
        )
        held.clear()

    size = 0
    for items in (items for unit in units for items in items_of(readers[source], unit) if len(items.numbers)):
        held.append(items)
        size += items.texts.nbytes + _SORTING_BYTES * len(items.numbers)
        if size > run_bytes:
            flush()
            size = 0
    if held:
        flush()
    return runs
