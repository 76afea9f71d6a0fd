"""Write: merge each shard's part of the runs into a staged shard."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.records.chunks import Chunk, cut_chunks
from airflow_tfrecord.records.files import file_bytes
from airflow_tfrecord.records.index import INDEX_SUFFIX, IndexWriter
from airflow_tfrecord.records.tfrecord import FRAMING_BYTES
from airflow_tfrecord.shuffle.buckets import Buckets
from airflow_tfrecord.shuffle.shards import TO_THE_END, BucketSlice
from airflow_tfrecord.staging.receipts import Work, WorkItem, collect_together
from airflow_tfrecord.staging.results import PlannedSplit, WrittenSplit
from airflow_tfrecord.staging.settings import FileKind
from airflow_tfrecord.staging.splits import (
    PlannedShard,
    WrittenShard,
    load_plan,
    load_runs,
    shard_receipts,
    splits_title,
)
from airflow_tfrecord.storage.checked import write_checked
from airflow_tfrecord.storage.location import Location


def write_shards(splits: Sequence[PlannedSplit], engine: Engine) -> list[WrittenSplit]:
    """Write every shard that an earlier try did not. One job does all splits, as one may have too few."""
    build, works, folders, is_packed = splits[0].build, [], [], False
    written = [WrittenSplit(planned, build.split(planned.split).receipts) for planned in splits]
    for planned, result in zip(splits, written, strict=True):
        plan, staged = load_plan(planned), load_runs(build, planned.split)
        # Copying records is several times faster than encoding as many bytes.
        size = (
            plan.total_size
            // len(plan.shards)
            // (8 if plan.files == FileKind(index=plan.files.index) else 1)
        )
        packs = plan.packs()
        tasks = {
            name: WorkItem(pack, size * len(pack), sum(s.length for s in pack))
            for name, pack in packs.items()
        }
        write = partial(
            _write_pack, Buckets(staged.pages, build.budget), build.split(planned.split).shards, plan.files
        )
        works.append(Work(shard_receipts(result), write, tasks))
        folders.append(staged.folder)
        is_packed |= len(packs) < len(plan.shards)
    engine.work_in(build.worker_context(*folders))
    title = f"Writing {splits_title([planned.split for planned in splits])}"
    collect_together(engine, title, works, noun="groups of shards" if is_packed else "shards")
    return written


def _write_pack(
    buckets: Buckets, folder: Location, kind: FileKind, shards: Sequence[PlannedShard]
) -> list[WrittenShard]:
    chunks = buckets.records(_joined(part for shard in shards for part in shard.slices))
    pieces = cut_chunks(chunks, [shard.length for shard in shards])
    return [_write_shard(folder, kind, shard, own) for shard, own in zip(shards, pieces, strict=True)]


def _joined(slices: Iterable[BucketSlice]) -> Iterator[BucketSlice]:
    for bucket, group in groupby(slices, lambda part: part.bucket):
        parts = list(group)
        take = TO_THE_END if parts[-1].take == TO_THE_END else sum(part.take for part in parts)
        yield BucketSlice(bucket, parts[0].skip, take)


def _write_shard(
    folder: Location, kind: FileKind, shard: PlannedShard, chunks: Iterable[Chunk]
) -> WrittenShard:
    count = size = 0
    index = IndexWriter() if kind.index else None

    def counted() -> Iterator[Chunk]:
        nonlocal count, size
        for chunk in chunks:
            yield chunk
            count, size = count + len(chunk.sizes), size + int(chunk.sizes.sum(dtype=int))
            if index:
                index.add(chunk.sizes)
            report(Advanced(len(chunk.sizes)))

    buffers = file_bytes(counted(), kind.file_format, kind.compression)
    file = write_checked(folder, shard.name, buffers, through=True)
    stored_index = write_checked(folder, shard.name + INDEX_SUFFIX, index.chunks()) if index else None
    return WrittenShard(file, count, size - count * FRAMING_BYTES, stored_index)
