"""Plan: decide how many shards there are, and which parts of which buckets each one holds."""

from collections.abc import Callable

from airflow_tfrecord.shuffle.shards import (
    check_shardable,
    shard_count,
    shard_lengths,
    shard_name,
    slice_buckets,
)
from airflow_tfrecord.staging.prepared import load_prepared, save
from airflow_tfrecord.staging.results import EncodedSplit, PlannedSplit
from airflow_tfrecord.staging.settings import Sharding
from airflow_tfrecord.staging.splits import PlannedShard, ShardPlan, load_runs
from airflow_tfrecord.storage.fingerprint import fingerprint


def plan_shards(encoded: EncodedSplit, own_names: Callable[[int], list[str]] | None = None) -> PlannedSplit:
    """Cut the buckets, in order, into shards whose lengths differ by at most one."""
    sharding, split = load_prepared(encoded.build).settings.sharding, encoded.split
    count = sharding.num_shards or shard_count(encoded.num_examples, encoded.total_size, sharding.shard_size)
    check_shardable(split, encoded.num_examples, count)
    lengths = shard_lengths(encoded.num_examples, count)
    names = own_names(count) if own_names else _names(sharding, split, count)
    shards = list(map(PlannedShard, names, lengths, slice_buckets(encoded.bucket_lengths, lengths)))
    planned = PlannedSplit(encoded.build, split, count, encoded.build.split(split).plan)
    runs = fingerprint(load_runs(encoded.build, split).pages.name)
    save(planned.plan, ShardPlan(shards, encoded.total_size, sharding.files, runs))
    return planned


def _names(sharding: Sharding, split: str, count: int) -> list[str]:
    file_format = sharding.files.file_format
    return [
        shard_name(sharding.template, sharding.name, split, index, count, file_format)
        for index in range(count)
    ]
