"""What each stage hands to the next. Through XCom it is plain JSON, and small whatever the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import msgspec
from rich.filesize import decimal

from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.shards import shard_lengths
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import Area, BuildFolder, SplitFolder
from airflow_tfrecord.storage.checked import FORMAT, check_format
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    import tensorflow_datasets as tfds

# Past this many shards, XCom leaves their lengths out. They follow from the two counts.
MOST_LISTED_SHARDS = 10_000


class Result(msgspec.Struct, frozen=True, tag_field="stage"):
    """The result of a stage."""

    def to_xcom(self) -> dict[str, Any]:
        return {"format": FORMAT, **msgspec.json.decode(msgspec.json.encode(self))}

    @classmethod
    def from_xcom(cls, value: object) -> Self:
        stage = cls.__struct_config__.tag
        found = value.get("stage") if isinstance(value, Mapping) else None
        if not isinstance(value, Mapping) or found != stage:
            got = f"that of {found}" if found else type(value).__name__
            raise InvalidSpecError(
                f"This task needs the output of the {stage} task, but got {got}. "
                "Check the wiring or, if that task's result was deleted, clear it."
            )
        check_format(value.get("format"), f"The output of the {stage} task")
        return msgspec.convert(value, cls)


class Build(Result, frozen=True, tag="prepare"):
    """
    A prepared build.

    :param id: Names the pinned input, the schema and the settings. Its files lie under ``staging / id``.
    :param metadata: Names all of the result that is not in the shards.
    :param inputs: The root folder of each source that has one.
    :param runner: What the spec said of the runner. Each task adds its own settings and the site's.
    :param fitted: Names its transform, once that is fitted.
    :param dataset: The dataset's name, for the tags of metrics.
    :param as_declared: Which of ``overwrite`` and ``checks`` are the DAG's, which publish may read anew.
    :param declared_by: The task that has those, in its spec.
    :param private: The columns whose values no message may quote.
    """

    version_dir: Location
    staging: Location
    id: str
    metadata: str
    inputs: list[str]
    cache: Location | None
    workers: int | None
    overwrite: bool
    runner: Runner = Runner()
    worker_memory: int | None = None
    fitted: str | None = None
    dataset: str = ""
    as_declared: list[str] = []
    declared_by: str = ""
    private: list[str] = []

    @property
    def budget(self) -> Budget:
        return Budget.of(self.worker_memory)

    def worker_context(self, *places: Location | None) -> WorkerContext:
        """Say where its jobs keep their notes, and what else their workers have to reach."""
        cache = DatasetCache(self.cache).uses if self.cache else None
        return WorkerContext.of(self.version_dir, self.area.jobs, places, cache, self.private)

    @property
    def area(self) -> Area:
        return Area(self.staging)

    @property
    def files(self) -> BuildFolder:
        return self.area.build(self.id)

    def split(self, name: str) -> SplitFolder:
        return self.files.split(name, self.fitted)


class EncodedSplit(Result, frozen=True, tag="encode"):
    """A split as sorted runs: the number of examples in each bucket, and the bytes of all their payloads."""

    build: Build
    split: str
    bucket_lengths: list[int]
    total_size: int

    @property
    def num_examples(self) -> int:
        return sum(self.bucket_lengths)


class PlannedSplit(Result, frozen=True, tag="plan"):
    """A split whose shard plan is stored at ``plan``."""

    build: Build
    split: str
    num_shards: int
    plan: Location


class WrittenSplit(Result, frozen=True, tag="write"):
    """A split whose shards are staged, with a receipt for each in ``receipts``."""

    planned: PlannedSplit
    receipts: Location


class FinalizedSplit(Result, frozen=True, tag="finalize"):
    """The fields of a ``SplitInfo``, and a ``content`` that names its shards' bytes."""

    name: str
    shard_lengths: list[int] | None
    num_bytes: int
    filepath_template: str
    num_examples: int
    num_shards: int
    content: str
    build: Build
    file_format: str = "tfrecord"

    @property
    def info(self) -> SplitInfo:
        lengths = self.shard_lengths or shard_lengths(self.num_examples, self.num_shards)
        return SplitInfo(
            name=self.name,
            shard_lengths=lengths,
            num_bytes=self.num_bytes,
            filepath_template=self.filepath_template,
            file_format=self.file_format,
        )


@dataclass(frozen=True, kw_only=True)
class SplitInfo:
    """A split's shards. ``num_bytes`` counts the payloads, without their framing."""

    name: str
    shard_lengths: list[int]
    num_bytes: int
    filepath_template: str
    file_format: str = "tfrecord"

    @property
    def num_examples(self) -> int:
        """The number of examples in all shards."""
        return sum(self.shard_lengths)

    @classmethod
    def from_xcom(cls, value: Mapping[str, Any]) -> SplitInfo:
        """Read the output of ``FinalizeSplitOperator`` or ``ExportTFRecordOperator``."""
        return FinalizedSplit.from_xcom(value).info

    def to_tfds(self) -> tfds.core.SplitInfo:
        """Convert to TFDS's own class. That one's file name template is relative to the current folder."""
        import tensorflow_datasets as tfds

        return tfds.core.SplitInfo(
            name=self.name,
            shard_lengths=list(self.shard_lengths),
            num_bytes=self.num_bytes,
            filename_template=tfds.core.ShardedFileTemplate(
                data_dir=".",
                template=self.filepath_template,
                split=self.name,
                filetype_suffix=self.file_format,
            ),
        )


@dataclass(frozen=True, kw_only=True)
class PublishedDataset:
    """
    A published version.

    :param path: Its folder, for ``tfds.builder_from_directory``.
    :param changed: False if it was already published with this content.
    :param bad_records: How many rows were set aside. They are listed in its ``bad_records.jsonl``.
    :param notes: Each way in which it differs from the input, such as floats rounded to float32.
    :param changes: Those of the notes that say how its schema differs from that of the version before.
    """

    path: str
    name: str
    config: str | None
    version: str
    splits: dict[str, SplitInfo]
    changed: bool
    bad_records: int
    notes: list[str]
    changes: list[str] = field(default_factory=list)


def counted(split: SplitInfo, noun: str) -> str:
    """Say how large a split is."""
    shards = len(split.shard_lengths)
    return (
        f"{split.num_examples:,} {noun}{'s' * (split.num_examples != 1)} in {shards:,} "
        f"shard{'s' * (shards > 1)}, {decimal(split.num_bytes)}"
    )
