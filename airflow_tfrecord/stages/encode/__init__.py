"""Encode: turn a split's input into sorted runs, then count its buckets and check its keys."""

from itertools import chain

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError
from airflow_tfrecord.pipeline.encoding.early import EarlyEncoder
from airflow_tfrecord.pipeline.encoding.unit import EncodedUnit, UnitEncoder
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.shuffle.buckets import bucket_count, bucket_starts, store_buckets
from airflow_tfrecord.shuffle.shards import check_shardable
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT
from airflow_tfrecord.splitting.balance import BY_CONTENT
from airflow_tfrecord.stages.encode.cache_keys import cache_keys
from airflow_tfrecord.stages.encode.duplicates import count_buckets, duplicate_key
from airflow_tfrecord.stages.encode.input import check_unchanged
from airflow_tfrecord.stages.encode.recount import Pack, recount
from airflow_tfrecord.stages.encode.totals import total_statistics
from airflow_tfrecord.stages.encode.wide import widened
from airflow_tfrecord.staging.bad_records import check_limit, in_fixed_order
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.digests import Hasher
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.merge import are_intact, merge_runs
from airflow_tfrecord.staging.names import receipt_in
from airflow_tfrecord.staging.packing import WORTH_A_TASK, packs_of
from airflow_tfrecord.staging.prepared import PinnedSource, load_prepared, save
from airflow_tfrecord.staging.receipts import Receipts, Work, WorkItem, collect_together
from airflow_tfrecord.staging.results import Build, EncodedSplit
from airflow_tfrecord.staging.splits import StagedRuns, check_split, splits_title
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.location import Location


def encode_split(build: Build, split: str, engine: Engine) -> EncodedSplit:
    """Encode every unit that no earlier try or other split did, and return the length of each bucket."""
    prepared, area = load_prepared(build), build.split(split)
    settings, ordering = prepared.settings, prepared.settings.ordering
    check_split(split, prepared.splits)
    if prepared.transform and not build.fitted:
        raise InvalidSpecError(
            "The dataset has a transform, so this task needs the output of AnalyzeOperator."
        )
    sources = [source for source in prepared.sources if split in source.splits and source.units]
    cache = DatasetCache(build.cache) if build.cache else None
    if not cache:
        columns = len(leaves(prepared.stored_inputs))
        sources = [replace(source, units=widened(source.units, columns)) for source in sources]
    transform = StagedTransform.named(build.files, build.fitted) if build.fitted else None
    encoders = [
        UnitEncoder.of(build.area, prepared, source, split, build.budget, transform, cache)
        for source in sources
    ]
    units = [(e.reader, unit) for e, source in zip(encoders, sources, strict=True) for unit in source.units]
    roots = {unit.root for _, unit in units if not unit.spool}
    engine.work_in(build.worker_context(*roots))
    engine.expect([unit.size for _, unit in units])

    runs_folder = cache.entries if cache else build.area.runs(split)
    packs, encoded = _encode_units(
        engine, build, cache, runs_folder, list(zip(encoders, sources, strict=True))
    )
    runs = [run for receipt in encoded for run in receipt.runs]
    set_aside = [record for receipt in encoded for record in receipt.set_aside]
    set_aside = in_fixed_order(
        set_aside, max((unit for _, unit in units), key=lambda unit: unit.is_unordered)
    )
    for source in sources:
        check_unchanged(Hasher(engine, build.area, build.version_dir, cache), source)
    check_limit(prepared.set_aside + set_aside, settings.max_bad_records)
    if not runs and prepared.is_divided_by_content:
        raise EmptySplitError(
            f'The split "{split}" is empty, and TFDS cannot read a split without examples. {BY_CONTENT}'
        )
    check_shardable(split, sum(run.count for run in runs), settings.num_shards)

    folder, runs = merge_runs(
        engine, f"Merging {split}", area, runs_folder, runs, build.budget, shuffled=ordering.shuffle
    )
    starts = bucket_starts(runs, bucket_count(runs), shuffled=ordering.shuffle)
    pages = store_buckets(area.buckets, folder, runs, starts, keeps_repeats=ordering.repeats == "keep")
    notes_in = area.statistics if settings.statistics and settings.on_duplicate == "first" else None
    counts = count_buckets(
        engine, split, pages, build.budget, len(starts), sum(run.count for run in runs), notes_in
    )
    duplicates, differing = (
        sum(count.duplicates for count in counts),
        sum(count.differing for count in counts),
    )
    clash = next((count.clash for count in counts if count.clash), None)
    if clash and ordering.repeats == "error":
        places = [divmod(row, ROWS_OF_A_UNIT) for row in clash]
        causes = [source.cause_of_duplicates for source in sources for _ in source.units]
        rows = [(*units[unit], row) for unit, row in places]
        raise duplicate_key(split, rows, duplicates, differing, causes[places[0][0]])

    parts, layout = [each.accumulators for each in encoded if each.accumulators], prepared.stored_layout
    where = runs_folder
    if dropped := [rows for count in counts for rows in count.dropped]:
        where, parts = (
            area.statistics,
            recount(engine, area, where, list(zip(packs, parts, strict=True)), dropped),
        )
    statistics = total_statistics(engine, split, area, layout, where, parts) if settings.statistics else None
    statistics = statistics and statistics.hiding(settings.private)
    findings, left_out = total_of(each.findings for each in encoded), sum(each.left_out for each in encoded)
    lengths = [count.length for count in counts]
    save(
        area.encoded,
        StagedRuns(folder, pages, set_aside, duplicates, statistics, findings, differing, left_out, lengths),
    )
    return EncodedSplit(build, split, lengths, sum(count.size for count in counts))


def _encode_units(
    engine: Engine,
    build: Build,
    cache: DatasetCache | None,
    folder: Location,
    sources: list[tuple[UnitEncoder, PinnedSource]],
) -> tuple[list[Pack], list[EncodedUnit]]:
    """Return one split's packs in input order, and their receipts, whose rows count through all units."""

    def is_intact(done: EncodedUnit) -> bool:
        has_accumulators = done.accumulators is None or done.accumulators.is_intact_in(folder)
        return has_accumulators and are_intact(folder, done.runs)

    works, packed, before = [], [], 0
    for encoder, source in sources:
        if cache:
            # An entry for several units would be lost whenever one of them changed.
            packs = [
                (keys, range(i, i + 1))
                for i, keys in enumerate(cache_keys(engine, cache, build, encoder, source))
            ]
        else:
            packs = _packs(build, folder, encoder, source, before)
        tasks = {}
        for names, pack in packs:
            own = source.units[pack.start : pack.stop]
            size, rows = sum(unit.size or 0 for unit in own), sum(unit.num_rows for unit in own)
            tasks[names[source.splits.index(encoder.split)]] = WorkItem((names, own), size, rows)
            packed.append(Pack(encoder, before + pack.start, own))
        # A source's other splits find what its first one has just encoded.
        are_hits = cache is not None and encoder.split == source.splits[0]
        works.append(Work(Receipts(folder, EncodedUnit, "encode", is_intact), encoder, tasks, are_hits))
        before += len(source.units)
    encoded = collect_together(engine, f"Encoding {splits_title(sources[0][1].splits)}", works)
    return packed, [
        replace(receipt, runs=[replace(run, base=pack.first * ROWS_OF_A_UNIT) for run in receipt.runs])
        for pack, receipt in zip(packed, chain.from_iterable(encoded), strict=True)
    ]


def _packs(
    build: Build, folder: Location, encoder: UnitEncoder, source: PinnedSource, before: int
) -> list[tuple[list[str], range]]:
    """Group a source's units, and name each group. A unit that the scan has encoded stays as that left it."""
    done: dict[int, str] = {}
    if early := EarlyEncoder.of(encoder, source):
        stored = folder.files()
        names = (
            (at, early.name_of(unit)) for at, unit in enumerate(source.units) if stored and not unit.spool
        )
        done = {at: name for at, name in names if receipt_in(folder, name).name in stored}
    packs = packs_of(
        [None if at in done else unit.size for at, unit in enumerate(source.units)], WORTH_A_TASK
    )

    def name_of(pack: range) -> str:
        return done.get(pack.start) or fingerprint(build.id, build.fitted, before + pack.start, len(pack))

    return [([name_of(pack)] * len(source.splits), pack) for pack in packs]
