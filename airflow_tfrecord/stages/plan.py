"""Plan: decide how many shards there are, and which parts of which buckets each one holds."""

from collections.abc import Callable

import msgspec

from airflow_tfrecord.errors import BadInputError, EmptySplitError
from airflow_tfrecord.shuffle.shards import BucketSlice, shard_count, shard_lengths, shard_name, slice_buckets
from airflow_tfrecord.staging import prepared as staging
from airflow_tfrecord.staging.results import EncodedSplit, PlannedSplit


class PlannedShard(msgspec.Struct, frozen=True):
    """A shard's file name, its number of examples, and where they are."""

    name: str
    length: int
    slices: list[BucketSlice]


class FileKind(msgspec.Struct, frozen=True):
    """How shards are stored."""

    file_format: str = "tfrecord"
    compression: str = "none"
    index: bool = False


class ShardPlan(msgspec.Struct, frozen=True):
    """The shards of a split, and the bytes of all their payloads."""

    shards: list[PlannedShard]
    total_size: int
    files: FileKind = FileKind()


def plan_shards(encoded: EncodedSplit, own_names: Callable[[int], list[str]] | None = None) -> PlannedSplit:
    """Cut the buckets, in order, into shards whose lengths differ by at most one."""
    settings, split = staging.load_prepared(encoded.build).settings, encoded.split
    count = settings.num_shards or shard_count(encoded.num_examples, encoded.total_size, settings.shard_size)
    check_shardable(split, encoded.num_examples, count)
    lengths = shard_lengths(encoded.num_examples, count)
    names = (
        own_names(count)
        if own_names
        else [
            shard_name(settings.filepath_template, settings.name, split, index, count, settings.file_format)
            for index in range(count)
        ]
    )
    shards = list(map(PlannedShard, names, lengths, slice_buckets(encoded.bucket_lengths, lengths)))
    files = FileKind(
        settings.file_format, settings.export.compression if settings.export else "none", settings.index
    )
    planned = PlannedSplit(encoded.build, split, count, encoded.build.folder_of(split) / "plan.json")
    staging.save(planned.plan, ShardPlan(shards, encoded.total_size, files))
    return planned


def load_plan(planned: PlannedSplit) -> ShardPlan:
    """Load what plan stored."""
    return staging.load(planned.build, planned.plan, ShardPlan, "plan")


def check_shardable(split: str, num_examples: int, num_shards: int | None) -> None:
    """Refuse an empty split or shard, which TFDS cannot read."""
    if num_examples == 0:
        raise EmptySplitError(
            f'The split "{split}" is empty, and TFDS cannot read a split without examples. '
            "Check its input, or leave the split out."
        )
    if num_shards and num_shards > num_examples:
        raise BadInputError(
            f'The split "{split}" has only {num_examples:,} examples, too few for {num_shards:,} shards. '
            f"Set num_shards to {num_examples:,} or less, or leave it out."
        )
