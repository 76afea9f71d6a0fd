"""What the stages store about a split, each for the next: its runs, its shard plan, and its shards."""

from collections.abc import Sequence

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.shuffle.shards import BucketSlice
from airflow_tfrecord.staging.bad_records import SetAside
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.staging.prepared import load
from airflow_tfrecord.staging.receipts import Receipts
from airflow_tfrecord.staging.results import Build, FinalizedSplit, PlannedSplit, WrittenSplit
from airflow_tfrecord.staging.settings import FileKind
from airflow_tfrecord.statistics.model import SplitStatistics
from airflow_tfrecord.storage.checked import Stored, content_hash
from airflow_tfrecord.storage.location import Location


class StagedRuns(msgspec.Struct, frozen=True):
    """
    Where a split's runs and the pages of its buckets are, and what encoding found.

    :param duplicates: How many rows are dropped for repeating a key. Of those, ``differing`` are no copies.
    :param left_out: How many rows a rule gave to no split. The first split counts them.
    """

    folder: Location
    pages: Location
    set_aside: list[SetAside]
    duplicates: int
    statistics: SplitStatistics | None = None
    findings: dict[str, int] = {}
    differing: int = 0
    left_out: int = 0
    bucket_lengths: list[int] = []


class PlannedShard(msgspec.Struct, frozen=True):
    """A shard's file name, its number of examples, and where they are."""

    name: str
    length: int
    slices: list[BucketSlice]


class ShardPlan(msgspec.Struct, frozen=True):
    """The shards of a split, and the bytes of all their payloads. ``runs`` names what they are cut from."""

    shards: list[PlannedShard]
    total_size: int
    files: FileKind
    runs: str

    def packs(self) -> dict[str, list[PlannedShard]]:
        """Group many small shards, which are then cut from the same reads. Each group has one receipt."""
        packs = packs_of([max(1, self.total_size // len(self.shards))] * len(self.shards))
        groups = [self.shards[pack.start : pack.stop] for pack in packs]
        return {content_hash(self.runs, group): group for group in groups}


class WrittenShard(msgspec.Struct, frozen=True):
    """The receipt for a shard. ``num_bytes`` counts its payloads."""

    file: Stored
    count: int
    num_bytes: int
    index: Stored | None

    @property
    def files(self) -> list[Stored]:
        return [self.file, self.index] if self.index else [self.file]


def load_runs(build: Build, split: str) -> StagedRuns:
    """Load what encode stored."""
    return load(build, build.split(split).encoded, StagedRuns, "encode")


def load_plan(planned: PlannedSplit) -> ShardPlan:
    """Load what plan stored."""
    return load(planned.build, planned.plan, ShardPlan, "plan")


def shard_receipts(written: WrittenSplit) -> Receipts[list[WrittenShard]]:
    """Return the receipts that write stores, one for each group of shards."""
    folder = written.planned.build.split(written.planned.split).shards

    def is_whole(shard: WrittenShard) -> bool:
        has_index = shard.index is None or shard.index.is_intact_in(folder)
        return has_index and shard.file.is_intact_in(folder, through=True)

    return Receipts(written.receipts, list[WrittenShard], "write", lambda shards: all(map(is_whole, shards)))


def load_shards(split: FinalizedSplit) -> list[WrittenShard]:
    """Load the receipts that finalize checked."""
    return load(split.build, split.build.split(split.name).finalized, list[WrittenShard], "finalize")


def check_split(split: str, splits: list[str]) -> None:
    """Refuse a split that the dataset does not have."""
    if split not in splits:
        raise InvalidSpecError(f'The dataset has no split "{split}". It has: {", ".join(splits)}.')


def splits_title(splits: Sequence[str]) -> str:
    """Name some splits in the title of a job."""
    return " and ".join(splits) if len(splits) <= 3 else f"{len(splits)} splits"
