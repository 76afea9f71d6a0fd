"""Finalize: check a split's receipts against its plan and its staged shards."""

from concurrent.futures import ThreadPoolExecutor

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.staging.prepared import load_prepared, save
from airflow_tfrecord.staging.results import MOST_LISTED_SHARDS, FinalizedSplit, WrittenSplit
from airflow_tfrecord.staging.splits import load_plan, shard_receipts
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.store import REQUESTS_AT_ONCE


def finalize_split(written: WrittenSplit) -> FinalizedSplit:
    """Return the split's ``SplitInfo``, once every shard is known to be what was planned and written."""
    build, split = written.planned.build, written.planned.split
    plan, receipts = load_plan(written.planned), shard_receipts(written)
    names = list(plan.packs())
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

    sharding = load_prepared(build).settings.sharding
    save(build.split(split).finalized, shards)
    return FinalizedSplit(
        name=split,
        shard_lengths=lengths if len(lengths) <= MOST_LISTED_SHARDS else None,
        num_bytes=num_bytes,
        filepath_template=sharding.template,
        num_examples=sum(lengths),
        num_shards=len(lengths),
        content=content_hash([(shard.count, shard.file.size, shard.file.crc32c) for shard in shards]),
        build=build,
        file_format=sharding.files.file_format,
    )
