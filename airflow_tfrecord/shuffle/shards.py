"""Shard arithmetic, as TFDS's plain writer does it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from airflow_tfrecord.errors import BadInputError, EmptySplitError

_MIN_SHARD_BYTES = 64 << 20
_MAX_SHARD_BYTES = 1 << 30
# As in records.tfrecord, which a task that only plans need not import Arrow for.
_FRAMING_BYTES = 16
TO_THE_END = -1


class BucketSlice(NamedTuple):
    """Of one bucket, skip some examples and take the next ones."""

    bucket: int
    skip: int
    take: int


def shard_count(num_examples: int, total_size: int, shard_size: int | None = None) -> int:
    """Aim at ``shard_size`` or, without one, at a power of two or a multiple of 1024 of 64 MiB to 1 GiB."""
    size = total_size + num_examples * _FRAMING_BYTES
    if shard_size:
        return min(num_examples, -(-size // shard_size))
    fewest, most = size // _MAX_SHARD_BYTES, min(size // _MIN_SHARD_BYTES, num_examples)
    if fewest > 1024:
        return -(-fewest // 1024) * 1024
    return next((count for power in range(10, 0, -1) if fewest <= (count := 2**power) <= most), 1)


def shard_lengths(num_examples: int, count: int) -> list[int]:
    """Return the number of examples in each shard."""
    ends = (round(num_examples * shard / count) for shard in range(count + 1))
    return [stop - start for start, stop in pairwise(ends)]


def slice_buckets(bucket_lengths: Sequence[int], lengths: Sequence[int]) -> list[list[BucketSlice]]:
    """Say, for shards of these lengths, which parts of which buckets each holds."""
    edges = [0, *accumulate(bucket_lengths)]
    return [list(_slices(edges, start, stop)) for start, stop in pairwise([0, *accumulate(lengths)])]


def _slices(edges: list[int], start: int, stop: int) -> Iterator[BucketSlice]:
    while start < stop:
        bucket = bisect_right(edges, start) - 1
        end = edges[bucket + 1]
        yield BucketSlice(bucket, start - edges[bucket], TO_THE_END if end <= stop else stop - start)
        start = end


def shard_name(template: str, dataset: str, split: str, index: int, count: int, suffix: str) -> str:
    """Fill in a TFDS file name template."""
    digits = max(5, len(str(count)))
    shard, shards = f"{index:0{digits}}", f"{count:0{digits}}"
    return template.format(
        DATASET=dataset,
        SPLIT=split,
        FILEFORMAT=suffix,
        SHARD_INDEX=shard,
        NUM_SHARDS=shards,
        SHARD_X_OF_Y=f"{shard}-of-{shards}",
    )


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
