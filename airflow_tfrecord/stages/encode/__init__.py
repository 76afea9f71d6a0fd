"""Encode: turn a split's input into sorted runs, then count its buckets and check its keys."""

import msgspec

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.shuffle.buckets import bucket_count, bucket_starts, store_buckets
from airflow_tfrecord.shuffle.runs import Run
from airflow_tfrecord.shuffle.shards import check_shardable
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.spool import input_changed
from airflow_tfrecord.stages.encode.cache_keys import cache_keys
from airflow_tfrecord.stages.encode.duplicates import count_buckets, duplicate_key
from airflow_tfrecord.stages.encode.unit import ROWS_OF_A_UNIT, EncodedUnit, UnitEncoder
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, in_fixed_order
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.merge import are_intact, merge_runs
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import PinnedSource, load_prepared, save
from airflow_tfrecord.staging.receipts import Receipts, Task
from airflow_tfrecord.staging.results import Build, EncodedSplit
from airflow_tfrecord.staging.splits import StagedRuns
from airflow_tfrecord.staging.unit_rows import UnitReader
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.checked import Stored, read_checked


def encode_split(build: Build, split: str, engine: Engine) -> EncodedSplit:
    """Encode every unit that an earlier try did not, and return the length of each bucket."""
    prepared, area = load_prepared(build), build.split(split)
    settings, ordering = prepared.settings, prepared.settings.ordering
    check_split(split, prepared.splits)
    source = next(source for source in prepared.sources if split in source.splits)
    cache = DatasetCache(build.cache) if build.cache else None
    if prepared.transform and not build.fitted:
        raise InvalidSpecError(
            "The dataset has a transform, so this task needs the output of AnalyzeOperator."
        )
    encoder = UnitEncoder(
        UnitReader.of(build, prepared, source, [split], prepared.stored_inputs),
        StagedTransform.named(build.files, build.fitted) if build.fitted else None,
        prepared.stored_layout,
        ordering,
        settings.record_format,
        settings.statistics,
        cache.entries if cache else area.runs,
        build.budget,
    )
    engine.work_in(
        build.worker_context(
            cache.uses if cache else None, None if source.units[0].spool else source.units[0].root
        )
    )
    engine.expect([unit.size for unit in source.units])

    if cache:
        # An entry for several units would be lost whenever one of them changed.
        packs = {key: range(i, i + 1) for i, key in enumerate(cache_keys(cache, build, encoder, source))}
    else:
        packs = {str(pack.start): pack for pack in packs_of([unit.size for unit in source.units])}
    runs, set_aside, accumulators, findings = _encode_units(engine, encoder, source.units, packs)
    _check_unchanged(source)
    check_limit(prepared.set_aside + set_aside, settings.max_bad_records)
    check_shardable(split, sum(run.count for run in runs), settings.num_shards)

    folder, runs = merge_runs(
        engine, f"Merging {split}", area, encoder.runs, runs, build.budget, shuffled=ordering.shuffle
    )
    starts = bucket_starts(runs, bucket_count(runs), shuffled=ordering.shuffle)
    pages = store_buckets(area.buckets, folder, runs, starts, keeps_repeats=ordering.repeats == "keep")
    counts = count_buckets(engine, split, pages, build.budget, len(starts), sum(run.count for run in runs))
    duplicates, differing = (
        sum(count.duplicates for count in counts),
        sum(count.differing for count in counts),
    )
    clash = next((count.clash for count in counts if count.clash), None)
    if clash and ordering.repeats == "error":
        places = [divmod(row, ROWS_OF_A_UNIT) for row in clash]
        raise duplicate_key(
            encoder.reader, [(source.units[unit], row) for unit, row in places], duplicates, differing
        )

    parts = (read_checked(encoder.runs, file, "encode") for file in accumulators)
    statistics = SplitAccumulator(encoder.layout).total(parts) if settings.statistics else None
    save(area.encoded, StagedRuns(folder, pages, set_aside, duplicates, statistics, findings, differing))
    return EncodedSplit(build, split, [count.length for count in counts], sum(count.size for count in counts))


def check_split(split: str, splits: list[str]) -> None:
    """Refuse a split that the dataset does not have."""
    if split not in splits:
        raise InvalidSpecError(f'The dataset has no split "{split}". It has: {", ".join(splits)}.')


def _check_unchanged(source: PinnedSource) -> None:
    files = [
        (unit.root / file.name, file.identity) for unit in source.files if unit.root for file in unit.files
    ]
    found = files[0][0].each(lambda file: file[0].stat(), files) if files else []
    for (location, identity), now in zip(files, found, strict=True):
        if now is None or now.identity != identity:
            raise input_changed(location.url)


def _encode_units(
    engine: Engine, encoder: UnitEncoder, units: list[Unit], packs: dict[str, range]
) -> tuple[list[Run], list[SetAside], list[Stored], dict[str, int]]:
    def task(name: str, own: list[Unit]) -> Task:
        # How many of a unit's rows a ratio gives to this split shows only as they are read.
        examples = None if encoder.reader.selection.ratios else sum(unit.num_rows for unit in own)
        return Task((name, own), sum(unit.size or 0 for unit in own), examples)

    def is_intact(done: EncodedUnit) -> bool:
        has_accumulators = done.accumulators is None or done.accumulators.is_intact_in(encoder.runs)
        return has_accumulators and are_intact(encoder.runs, done.runs)

    tasks = {name: task(name, units[pack.start : pack.stop]) for name, pack in packs.items()}
    receipts = Receipts(encoder.runs, EncodedUnit, "encode", is_intact)
    encoded = receipts.collect(engine, f"Encoding {encoder.split}", encoder, tasks)
    runs = [
        msgspec.structs.replace(run, base=pack.start * ROWS_OF_A_UNIT)
        for pack, receipt in zip(packs.values(), encoded, strict=True)
        for run in receipt.runs
    ]
    set_aside = in_fixed_order([record for receipt in encoded for record in receipt.set_aside], units[0])
    accumulators = [receipt.accumulators for receipt in encoded if receipt.accumulators]
    return runs, set_aside, accumulators, total_of(receipt.findings for receipt in encoded)
