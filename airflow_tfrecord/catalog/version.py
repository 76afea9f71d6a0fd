"""A published version, whether this package or TFDS wrote it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from airflow_tfrecord.catalog.manifest import (
    DATASET_INFO,
    MANIFEST,
    MARKER,
    Exported,
    Manifest,
    read_manifest,
)
from airflow_tfrecord.catalog.versions import STAGING, latest_in
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.records.files import read_file
from airflow_tfrecord.records.tfrecord import DamagedRecordError
from airflow_tfrecord.schema.features_json import STOCK, layout_from
from airflow_tfrecord.schema.layout import Group, Node
from airflow_tfrecord.shuffle.shards import shard_name
from airflow_tfrecord.spec.dataset import DEFAULT_FILEPATH_TEMPLATE, FILE_FORMATS
from airflow_tfrecord.storage.checked import checksum_of
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import FileInfo

_FEATURES = "features.json"
# A key that is spelled with escapes matches too, and so counts as a class that is not stock.
_CLASS = re.compile(rb'"(?:pythonClassName|python_class_name|type)"\s*:\s*"([^"]*)"|\\u00[5-7]')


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

    @property
    def num_examples(self) -> int:
        return sum(sum(split.shard_lengths) for split in self.splits)

    @property
    def num_bytes(self) -> int:
        return sum(split.num_bytes for split in self.splits)


def _is_of_features(name: str) -> bool:
    return name == _FEATURES or name.endswith(".labels.txt")


def read_info(folder: Location) -> Info:
    """Read a version's ``dataset_info.json``."""
    try:
        return msgspec.json.decode((folder / DATASET_INFO).read(), type=Info, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptDatasetError(f"{folder / DATASET_INFO} is damaged: {error}.") from None


@dataclass(frozen=True)
class Version:
    """The folder of a version, what its ``dataset_info.json`` says, and its files by name. Or an export."""

    folder: Location
    info: Info
    files: dict[str, FileInfo]

    @classmethod
    def open(cls, folder: Location) -> Version:
        files = folder.files()
        if DATASET_INFO not in files and MARKER in files and (marker := read_manifest(folder, MARKER)):
            return cls._of_export(folder, marker)
        if DATASET_INFO not in files:
            latest = latest_in(folder)
            hint = f" Give a version's folder, such as {latest}." if latest else ""
            raise MissingInputError(
                f"{folder} is not a published version: it has no {DATASET_INFO} or {MARKER}.{hint}"
            )
        return cls(folder, read_info(folder), files)

    @classmethod
    def _of_export(cls, folder: Location, marker: Manifest) -> Version:
        assert marker.export is not None
        splits = [
            SplitEntry(name, [shard.count for shard in split.shards], marker.export.num_bytes)
            for name, split in marker.splits.items()
        ]
        found = folder.store.walk(folder.url, lambda name: name == STAGING)
        return cls(folder, Info(folder.name, "", splits=splits), {folder.relative(f.url): f for f in found})

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.folder, MANIFEST if DATASET_INFO in self.files else MARKER)

    @property
    def export(self) -> Exported | None:
        return self.manifest.export if DATASET_INFO not in self.files and self.manifest else None

    @property
    def compression(self) -> str:
        return self.export.compression if self.export else "none"

    @property
    def has_features(self) -> bool:
        return self.export is None or bool(self.export.features)

    @cached_property
    def features(self) -> Any:
        from airflow_tfrecord.schema.connectors import load_features

        files = self._feature_files
        with self._loading_features():
            return load_features(files)

    @cached_property
    def layout(self) -> Node:
        if not self.has_features:
            return Group({})
        if self.has_stock_features:
            return self.stock_layout
        from airflow_tfrecord.schema.connectors import layout_of

        features = self.features
        with self._loading_features():
            return layout_of(features)

    @cached_property
    def stock_layout(self) -> Node:
        """The layout as far as ``features.json`` shows it, without the class of any connector."""
        if not self.has_features:
            raise InvalidSpecError(f"The records of {self.folder} have no features to decode them by.")
        files = self._feature_files

        def class_names(name: str) -> tuple[str, ...]:
            return tuple(
                filter(None, map(str.strip, files.get(f"{name}.labels.txt", b"").decode().split("\n")))
            )

        with self._loading_features():
            return layout_from(json.loads(files[_FEATURES]), class_names)

    @property
    def has_stock_features(self) -> bool:
        """Whether TFDS can load the features without importing a module that a data file names."""
        names = _CLASS.findall(self._feature_files.get(_FEATURES, b""))
        return _FEATURES in self._feature_files and all(name.startswith(STOCK.encode()) for name in names)

    def check_feature_files(self) -> None:
        """Refuse features or classes that are not those that the manifest lists."""
        for file in self.manifest.files if self.manifest and not self.export else ():
            if _is_of_features(file.name):
                self.file(file.name)
                if checksum_of(file.name, [self._feature_files[file.name]]) != file:
                    raise CorruptDatasetError(f"{self.folder / file.name} is damaged.")

    @cached_property
    def _feature_files(self) -> dict[str, bytes]:
        if self.export:
            return {name: text.encode() for name, text in self.export.features.items()}
        return {name: (self.folder / name).read() for name in filter(_is_of_features, self.files)}

    @contextmanager
    def _loading_features(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # TFDS raises errors of many kinds, among them for a connector whose class is not installed.
            reason = " ".join(str(error).split())
            raise CorruptDatasetError(f"The features of {self.folder} cannot be loaded: {reason}") from None

    def split(self, name: str | None) -> SplitEntry:
        """Return the split of this name. Without a name, ``train`` or the only one."""
        splits = {split.name: split for split in self.info.splits}
        if not splits:
            raise InvalidSpecError(f"{self.folder} has no examples, and so no split.")
        if name is None and ("train" in splits or len(splits) == 1):
            return splits.get("train", self.info.splits[0])
        if name is None:
            raise InvalidSpecError(f'{self.folder} has no split "train". Name one of: {", ".join(splits)}.')
        if not isinstance(name, str):
            raise InvalidSpecError(
                f'split must be text, such as "train", "train+test" or "all", not {name!r}.'
            )
        if name not in splits:
            raise InvalidSpecError(f'{self.folder} has no split "{name}". It has: {", ".join(splits)}.')
        return splits[name]

    def splits(self, asked: str | None) -> list[SplitEntry]:
        """Return the splits that a reader asks for: one, several as ``"a+b"``, or ``"all"``."""
        if not isinstance(asked, str):
            return [self.split(asked)]
        names = [name.strip() for name in asked.split("+")]
        if len(set(names)) < len(names):
            raise InvalidSpecError(f'The split "{asked}" names a split twice.')
        return list(self.info.splits if names == ["all"] else map(self.split, names))

    def shards(self, asked: str | None) -> list[tuple[str, int]]:
        """Return the name and the length of each shard of some ``splits``."""
        return [
            shard
            for split in self.splits(asked)
            for shard in zip(self.shard_names(split), split.shard_lengths, strict=True)
        ]

    @property
    def shown_split(self) -> str | None:
        """The split to show a person who has named none, and is told which it is."""
        names = [split.name for split in self.info.splits]
        return "train" if "train" in names else next(iter(names), None)

    def shard_names(self, split: SplitEntry) -> list[str]:
        if self.info.file_format not in FILE_FORMATS:
            raise InvalidSpecError(
                f"{self.folder} is stored as {self.info.file_format}, which cannot be read here."
            )
        if self.export and self.manifest:
            return [shard.name for shard in self.manifest.splits[split.name].shards]
        count = len(split.shard_lengths)
        return [
            shard_name(
                split.filepath_template, self.info.name, split.name, index, count, self.info.file_format
            )
            for index in range(count)
        ]

    def file(self, name: str) -> FileInfo:
        if name not in self.files:
            raise CorruptDatasetError(f"{self.folder / name} is missing.")
        return self.files[name]

    def records(self, shard: str) -> Iterator[bytes]:
        """Yield the payloads of a shard, each checked against its checksum."""
        file = RangedReader(self.folder / shard, self.file(shard).size)
        count = 0
        try:
            for payload in read_file(file, self.info.file_format, self.compression):
                count += 1
                yield payload
        except DamagedRecordError as error:
            raise CorruptDatasetError(f"{self.folder / shard}: record {count + 1} {error}.") from None
