"""Finalize: check a split's receipts against its plan and its staged shards."""

from concurrent.futures import ThreadPoolExecutor

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.stages.plan import load_plan
from airflow_tfrecord.stages.write import WrittenShard, shard_packs, shard_receipts
from airflow_tfrecord.staging import prepared as staging
from airflow_tfrecord.staging.results import MOST_LISTED_SHARDS, FinalizedSplit, WrittenSplit
from airflow_tfrecord.storage.checked import fingerprint
from airflow_tfrecord.storage.location import REQUESTS_AT_ONCE


def finalize_split(written: WrittenSplit) -> FinalizedSplit:
    """Return the split's ``SplitInfo``, once every shard is known to be what was planned and written."""
    build, split = written.planned.build, written.planned.split
    plan, receipts = load_plan(written.planned), shard_receipts(written)
    names = list(shard_packs(plan))
    # On disk too, where reading a file is most of checking it.
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        packs = list(map(receipts.required, names, pool.map(receipts.read_valid, names)))
    shards = [shard for pack in packs for shard in pack]

    lengths = [shard.count for shard in shards]
    num_bytes = sum(shard.num_bytes for shard in shards)
    if lengths != [shard.length for shard in plan.shards] or num_bytes != plan.total_size:
        raise StagingError(
            f'The shards of "{split}" hold {sum(lengths):,} examples in {num_bytes:,} bytes, '
            f"but the plan has {sum(shard.length for shard in plan.shards):,} in {plan.total_size:,}."
        )

    settings = staging.load_prepared(build).settings
    staging.save(build.folder_of(split) / "finalized.json", shards)
    return FinalizedSplit(
        name=split,
        shard_lengths=lengths if len(lengths) <= MOST_LISTED_SHARDS else None,
        num_bytes=num_bytes,
        filepath_template=settings.export.pattern if settings.export else settings.filepath_template,
        num_examples=sum(lengths),
        num_shards=len(lengths),
        content=fingerprint([(shard.count, shard.file.size, shard.file.crc32c) for shard in shards]),
        build=build,
        file_format=settings.file_format,
    )


def load_shards(split: FinalizedSplit) -> list[WrittenShard]:
    """Load the receipts that finalize checked."""
    location = split.build.folder_of(split.name) / "finalized.json"
    return staging.load(split.build, location, list[WrittenShard], "finalize")
