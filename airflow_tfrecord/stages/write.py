"""Write: merge each shard's part of the runs into a staged shard."""

from collections.abc import Iterator
from functools import partial

import msgspec

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.shuffle.buckets import Buckets
from airflow_tfrecord.stages.encode import load_runs
from airflow_tfrecord.stages.plan import PlannedShard, load_plan
from airflow_tfrecord.stages.receipts import Receipts, Task
from airflow_tfrecord.stages.results import Build, PlannedSplit, WrittenSplit
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.location import Location


class WrittenShard(msgspec.Struct, frozen=True):
    """The receipt for a shard."""

    file: Stored
    count: int


def write_shards(planned: PlannedSplit, engine: Engine) -> WrittenSplit:
    """Write every shard that an earlier try did not."""
    plan, staged = load_plan(planned), load_runs(planned.build, planned.split)
    folder = planned.build.folder_of(planned.split)
    written = WrittenSplit(planned, folder / "receipts")
    # Copying records is several times faster than encoding as many bytes.
    size = plan.total_size // len(plan.shards) // 8
    tasks = {str(index): Task(shard, size, shard.length) for index, shard in enumerate(plan.shards)}
    work = partial(_write_shard, staged.buckets, shards_folder(planned.build, planned.split))
    shard_receipts(written).collect(engine, f"Writing {planned.split}", work, tasks, noun="shards")
    return written


def shards_folder(build: Build, split: str) -> Location:
    """Return where a split's shards are staged."""
    return build.folder_of(split) / "shards"


def shard_receipts(written: WrittenSplit) -> Receipts[WrittenShard]:
    """Return the receipts of a split's shards, each named by its shard's index."""
    folder = shards_folder(written.planned.build, written.planned.split)
    return Receipts(written.receipts, WrittenShard, "write", lambda shard: shard.file.is_intact_in(folder))


def _write_shard(buckets: Buckets, folder: Location, shard: PlannedShard) -> WrittenShard:
    count = 0

    def chunks() -> Iterator[bytes]:
        nonlocal count
        for part in shard.slices:
            for length, records in buckets.records(part):
                yield from records
                count += length
                report(Advanced(length))

    file = write_checked(folder, shard.name, chunks())
    return WrittenShard(file, count)
