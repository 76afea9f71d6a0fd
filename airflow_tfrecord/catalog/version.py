"""A published version, whether this package or TFDS wrote it."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec

from airflow_tfrecord.catalog.manifest import DATASET_INFO, Manifest, read_manifest
from airflow_tfrecord.catalog.versions import latest_in
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.records.tfrecord import DamagedRecordError, read_records
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.shuffle.shards import shard_name
from airflow_tfrecord.spec import DEFAULT_FILEPATH_TEMPLATE
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import CHUNK_BYTES, FileInfo


class SplitEntry(msgspec.Struct, frozen=True, rename="camel"):
    """What ``dataset_info.json`` says of a split."""

    name: str
    shard_lengths: list[int] = []
    num_bytes: int = 0
    filepath_template: str = DEFAULT_FILEPATH_TEMPLATE


class Info(msgspec.Struct, frozen=True, rename="camel"):
    """The parts of ``dataset_info.json`` that say what is stored."""

    name: str
    version: str
    config_name: str | None = None
    description: str = ""
    file_format: str = "tfrecord"
    splits: list[SplitEntry] = []


@dataclass(frozen=True)
class Version:
    """The folder of a version, what its ``dataset_info.json`` says, and its files by name."""

    folder: Location
    info: Info
    files: dict[str, FileInfo]

    @classmethod
    def open(cls, folder: Location) -> Version:
        files = folder.files()
        if DATASET_INFO not in files:
            latest = latest_in(folder)
            hint = f" Give a version's folder, such as {latest}." if latest else ""
            raise MissingInputError(f"{folder} is not a published version: it has no {DATASET_INFO}.{hint}")
        try:
            return cls(
                folder, msgspec.json.decode((folder / DATASET_INFO).read(), type=Info, strict=False), files
            )
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise CorruptDatasetError(f"{folder / DATASET_INFO} is damaged: {error}.") from None

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.folder)

    @cached_property
    def layout(self) -> Node:
        from airflow_tfrecord.schema.connectors import layout_of, load_features

        names = [name for name in self.files if name == "features.json" or name.endswith(".labels.txt")]
        try:
            return layout_of(load_features({name: (self.folder / name).read() for name in names}))
        except Exception as error:
            # TFDS raises errors of many kinds, among them for a connector whose class is not installed.
            reason = " ".join(str(error).split())
            raise CorruptDatasetError(f"The features of {self.folder} cannot be loaded: {reason}") from None

    def split(self, name: str | None) -> SplitEntry:
        """Return the split of this name. Without a name, ``train`` or else the first."""
        splits = {split.name: split for split in self.info.splits}
        if name is None and splits:
            return splits.get("train", self.info.splits[0])
        if name not in splits:
            raise InvalidSpecError(f'{self.folder} has no split "{name}". It has: {", ".join(splits)}.')
        return splits[name]

    def shard_names(self, split: SplitEntry) -> list[str]:
        if self.info.file_format != "tfrecord":
            raise InvalidSpecError(f"{self.folder} is stored as {self.info.file_format}, not as TFRecord.")
        count = len(split.shard_lengths)
        return [
            shard_name(
                split.filepath_template, self.info.name, split.name, index, count, self.info.file_format
            )
            for index in range(count)
        ]

    def records(self, shard: str) -> Iterator[bytes]:
        """Yield the payloads of a shard, each checked against its checksum."""
        if shard not in self.files:
            raise CorruptDatasetError(f"{self.folder / shard} is missing.")
        file = io.BufferedReader(RangedReader(self.folder / shard, self.files[shard].size), CHUNK_BYTES)
        count = 0
        try:
            for payload in read_records(file):
                count += 1
                yield payload
        except DamagedRecordError as error:
            raise CorruptDatasetError(f"{self.folder / shard}: record {count + 1} {error}.") from None
