"""Adding up the statistics of a split's units, as a tree, so that the task reads only the result."""

from collections.abc import Iterator, Sequence
from functools import partial

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.staging.names import SplitFolder, statistics_name
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.statistics.model import SplitStatistics
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.checked import Stored, content_hash, read_checked, write_checked
from airflow_tfrecord.storage.location import Location

FAN_IN = 256


def total_statistics(
    engine: Engine, split: str, area: SplitFolder, layout: Group, folder: Location, parts: list[Stored]
) -> SplitStatistics:
    """Add up the accumulators that lie in ``folder``."""
    title, own = f"Adding up the statistics of {split}", area.statistics
    merged = Receipts(own, list[Stored], "encode", lambda files: all(f.is_intact_in(own) for f in files))
    while len(parts) > FAN_IN:
        groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
        work = partial(_merged, layout, folder, own)
        sizes = [_size_of(folder, group) for group in groups]
        folder, parts = (
            own,
            map_over(engine, f"{title}, from {len(parts):,} parts", merged, work, groups, sizes),
        )
    receipts = Receipts(own, list[SplitStatistics], "encode")
    return map_over(
        engine, title, receipts, partial(_totals, layout, folder), [parts], [_size_of(folder, parts)]
    )[0]


def _size_of(folder: Location, parts: list[Stored]) -> int:
    """From a disk, adding them up is far quicker than encoding as many bytes."""
    return sum(part.size for part in parts) // (8 if folder.is_local else 1)


def _merged(layout: Group, folder: Location, to: Location, groups: Sequence[list[Stored]]) -> list[Stored]:
    def merge(parts: list[Stored]) -> Stored:
        accumulator = SplitAccumulator(layout)
        accumulator.take_in(_read(folder, parts))
        return write_checked(to, statistics_name(content_hash(parts)), [accumulator.saved()])

    return list(map(merge, groups))


def _totals(layout: Group, folder: Location, groups: Sequence[list[Stored]]) -> list[SplitStatistics]:
    return [SplitAccumulator(layout).total(_read(folder, parts)) for parts in groups]


def _read(folder: Location, parts: list[Stored]) -> Iterator[bytes]:
    return folder.ahead(lambda part: read_checked(folder, part, "encode"), parts)
