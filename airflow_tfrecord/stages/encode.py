"""Encode: turn a split's input into sorted runs, then count its buckets and check its keys."""

from functools import partial

import msgspec
import numpy as np

from airflow_tfrecord.catalog.cache import DatasetCache
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.records.tfrecord import FRAMING_BYTES
from airflow_tfrecord.schema.misfits import show
from airflow_tfrecord.shuffle.buckets import Buckets, bucket_starts
from airflow_tfrecord.shuffle.runs import ENTRY, Run
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.description import source_from
from airflow_tfrecord.sources.spool import input_changed
from airflow_tfrecord.stages import staging
from airflow_tfrecord.stages.bad_records import SetAside, check_limit
from airflow_tfrecord.stages.cache import cache_keys
from airflow_tfrecord.stages.encode_unit import EncodedUnit, UnitEncoder
from airflow_tfrecord.stages.plan import check_shardable
from airflow_tfrecord.stages.receipts import Receipts, Task
from airflow_tfrecord.stages.results import Build, EncodedSplit
from airflow_tfrecord.stages.row_keys import key_group
from airflow_tfrecord.stages.staging import PinnedSource
from airflow_tfrecord.storage.location import Location


class StagedRuns(msgspec.Struct, frozen=True):
    """A split's runs in input order, where its buckets start, and the rows that it leaves out."""

    folder: Location
    runs: list[Run]
    bucket_starts: list[int]
    set_aside: list[SetAside]
    duplicates: int = 0

    @property
    def buckets(self) -> Buckets:
        return Buckets(self.folder, self.runs, self.bucket_starts)


class _BucketCount(msgspec.Struct, frozen=True):
    """The receipt for a bucket. ``clash`` has the (run, row) of two rows that share a key."""

    length: int
    size: int
    duplicates: int
    clash: list[tuple[int, int]]


def encode_split(build: Build, split: str, engine: Engine) -> EncodedSplit:
    """Encode every unit that an earlier try did not, and return the length of each bucket."""
    prepared, folder = staging.load_prepared(build), build.folder_of(split)
    settings = prepared.settings
    check_split(split, prepared.splits)
    source = next(source for source in prepared.sources if split in source.splits)
    engine.expect([unit.size for unit in source.units])
    cache = DatasetCache(build.cache) if build.cache else None
    encoder = UnitEncoder(
        settings,
        split,
        prepared.layout,
        key_group(source.key, prepared.layout),
        None if source.units[0].spool else source_from(source.description),
        build.staging / "spool",
        cache.entries if cache else folder / "runs",
    )
    names = cache_keys(cache, build, encoder, source) if cache else map(str, range(len(source.units)))

    encoded = _encode_units(engine, encoder, dict(zip(names, source.units, strict=True)))
    _check_unchanged(source)
    runs = [run for unit in encoded for run in unit.runs]
    set_aside = [record for unit in encoded for record in unit.set_aside]
    check_limit(prepared.set_aside + set_aside, settings.max_bad_records)
    check_shardable(split, sum(run.count for run in runs), settings.num_shards)

    staged = StagedRuns(encoder.runs, runs, bucket_starts(runs, shuffled=settings.shuffle), set_aside)
    counts = _count_buckets(engine, folder, split, staged)
    clash = next((count.clash for count in counts if count.clash), None)
    if clash and settings.on_duplicate == "error":
        units = [unit for unit, receipt in zip(source.units, encoded, strict=True) for _ in receipt.runs]
        raise _duplicate_key(encoder, [(units[run], row) for run, row in clash])

    staging.save(
        folder / "encoded.json", msgspec.structs.replace(staged, duplicates=sum(c.duplicates for c in counts))
    )
    return EncodedSplit(build, split, [count.length for count in counts], sum(count.size for count in counts))


def check_split(split: str, splits: list[str]) -> None:
    """Refuse a split that the dataset does not have."""
    if split not in splits:
        raise InvalidSpecError(f'The dataset has no split "{split}". It has: {", ".join(splits)}.')


def load_runs(build: Build, split: str) -> StagedRuns:
    """Load what encode stored."""
    return staging.load(build, build.folder_of(split) / "encoded.json", StagedRuns, "encode")


def _check_unchanged(source: PinnedSource) -> None:
    files = [(unit.root / file.name, file.stamp) for unit in source.files if unit.root for file in unit.files]
    found = files[0][0].each(lambda file: file[0].stat(), files) if files else []
    for (location, stamp), now in zip(files, found, strict=True):
        if now is None or now.stamp != stamp:
            raise input_changed(location.url)


def _encode_units(engine: Engine, encoder: UnitEncoder, units: dict[str, Unit]) -> list[EncodedUnit]:
    def are_intact(unit: EncodedUnit) -> bool:
        # Whatever is read of a run is checked then, so one that nothing has touched need not be read now.
        return all(
            run.file.is_untouched_in(encoder.runs) or run.file.is_intact_in(encoder.runs) for run in unit.runs
        )

    # How many of a unit's rows a ratio gives to this split shows only as they are read.
    tasks = {
        name: Task((name, unit), unit.size, None if encoder.settings.ratios else unit.num_rows)
        for name, unit in units.items()
    }
    receipts = Receipts(encoder.runs, EncodedUnit, "encode", are_intact)
    return receipts.collect(engine, f"Encoding {encoder.split}", encoder, tasks)


def _count_buckets(engine: Engine, folder: Location, split: str, staged: StagedRuns) -> list[_BucketCount]:
    runs, starts = staged.runs, staged.bucket_starts
    size = sum(run.count for run in runs) * ENTRY.itemsize // len(starts) // 4
    tasks = {str(bucket): Task(bucket, size) for bucket in range(len(starts))}
    work = partial(_count_bucket, staged.buckets)
    receipts = Receipts(folder / "keys", _BucketCount, "encode")
    return receipts.collect(
        engine, f"Checking the keys of {split}", work, tasks, noun="buckets", is_chore=True
    )


def _count_bucket(buckets: Buckets, index: int) -> _BucketCount:
    bucket = buckets.load(index)
    sizes = bucket.entries["size"][~bucket.repeats]
    repeats = np.flatnonzero(bucket.repeats)
    clash = [(int(bucket.runs[at]), int(bucket.entries["row"][at])) for r in repeats[:1] for at in (r - 1, r)]
    return _BucketCount(
        len(sizes), int(sizes.sum(dtype=np.int64)) - len(sizes) * FRAMING_BYTES, len(repeats), clash
    )


def _duplicate_key(encoder: UnitEncoder, rows: list[tuple[Unit, int]]) -> BadInputError:
    first, second = (unit.place(row) for unit, row in rows)
    return BadInputError(
        f'Duplicate key {show(encoder.key_at(*rows[0]))} in the split "{encoder.split}": '
        f'{first} and {second}. Make the keys unique, or set on_duplicate="first" to keep the first of each.'
    )
