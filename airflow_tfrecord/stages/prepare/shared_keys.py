"""The check that no key is in two splits. The keys alone are sorted into runs and merged, as examples are."""

from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records import binary
from airflow_tfrecord.schema.invalid import show_key
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.shuffle.buckets import Buckets, bucket_count, bucket_starts, store_buckets
from airflow_tfrecord.shuffle.keys import key_bytes, shuffled_ranks
from airflow_tfrecord.shuffle.runs import ENTRY, Run, write_run
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.staging.merge import are_intact, merge_runs
from airflow_tfrecord.staging.names import key_counts_of, run_name
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.unit_rows import UnitReader
from airflow_tfrecord.statistics.checks import refuse
from airflow_tfrecord.storage.location import Location


class _Shared(msgspec.Struct):
    """The receipt for a bucket: how often a key is in a further split, and one such key with its splits."""

    count: int = 0
    key: bytes = b""
    splits: tuple[int, int] = (0, 0)


def check_disjoint(build: Build, prepared: Prepared, engine: Engine) -> None:
    """Raise if a key is in two splits. Ratios never put one there."""
    if len(prepared.sources) < 2:
        return
    area, title = build.files.disjoint, "Comparing the keys of the splits"
    readers = [
        UnitReader.of(build, prepared, source, source.splits, Group({})) for source in prepared.sources
    ]
    tasks = {}
    for split, source in enumerate(prepared.sources):
        for pack in packs_of([unit.size for unit in source.units]):
            name, units = f"{split}-{pack.start}", source.units[pack.start : pack.stop]
            tasks[name] = Task((name, split, units), sum(unit.size or 0 for unit in units) // 4)
    receipts = Receipts(area.runs, list[Run], "prepare", partial(are_intact, area.runs))
    work = partial(_sort_keys, readers, area.runs, build.budget.run_bytes)
    runs = [run for some in receipts.collect(engine, title, work, tasks, is_bookkeeping=True) for run in some]
    if not runs:
        return
    folder, runs = merge_runs(engine, title, area, area.runs, runs, build.budget, shuffled=True)
    starts = bucket_starts(runs, bucket_count(runs), shuffled=True)
    pages = store_buckets(area.buckets, folder, runs, starts)
    size = sum(run.count for run in runs) * ENTRY.itemsize // len(starts) // 4
    tasks = {str(bucket): Task(bucket, size) for bucket in range(len(starts))}
    find = partial(_shared_in, Buckets(pages, build.budget))
    found = Receipts(key_counts_of(pages), _Shared, "prepare").collect(
        engine, title, find, tasks, is_bookkeeping=True
    )
    if first := next((each for each in found if each.count), None):
        one, other = (prepared.sources[split].splits[0] for split in first.splits)
        total, example = sum(each.count for each in found), f'{show_key(first.key)} in "{one}" and "{other}"'
        refuse(
            [f"disjoint_splits: expected no shared key, found {total:,}, such as {example}"],
            build.version_dir,
        )


def _sort_keys(
    readers: list[UnitReader], folder: Location, run_bytes: int, task: tuple[str, int, list[Unit]]
) -> list[Run]:
    name, split, units = task
    runs: list[Run] = []
    held: list[pa.Array] = []

    def flush() -> None:
        ranks = np.concatenate([shuffled_ranks(keys, "") for keys in held])
        # A record is its key, after one byte so that none is empty. In place of its row, it has its split.
        records = [binary.join(b":", keys) for keys in held]
        runs.append(write_run(folder, run_name(name, len(runs)), records, ranks, np.full(len(ranks), split)))
        held.clear()

    for rows, _ in (batch for unit in units for batch in readers[split].rows(unit, [])):
        assert rows.keys is not None
        if rows.has_place_keys:
            raise InvalidSpecError(
                f'The check disjoint_splits needs a key for the source of "{readers[split].splits[0]}".'
            )
        held += [key_bytes(rows.keys)] if len(rows) else []
        if sum(keys.nbytes + 128 * len(keys) for keys in held) > run_bytes:
            flush()
    if held:
        flush()
    return runs


def _shared_in(buckets: Buckets, bucket: int) -> _Shared:
    found, last, merger = _Shared(), 0, buckets.merger(bucket)
    for merged in merger:
        splits = merged.entries["row"]
        before = np.append(last, splits[:-1])
        shared = np.flatnonzero(merged.repeats & (splits != before))
        if len(shared) and not found.count:
            record = b"".join(next(merger.chunks(merged, shared[:1])).buffers)
            found.key, found.splits = record[1:], (int(before[shared[0]]), int(splits[shared[0]]))
        found.count, last = found.count + len(shared), splits[-1]
    return found
