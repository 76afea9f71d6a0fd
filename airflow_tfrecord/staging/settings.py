"""A build's settings as they are stored, and the small part of them that each stage is given."""

from typing import Literal

import msgspec


class Ordering(msgspec.Struct, frozen=True):
    """How records are ordered, and what becomes of those that repeat a key."""

    shuffle: bool
    repeats: Literal["error", "first", "keep"]

    @property
    def is_by_key_alone(self) -> bool:
        """Whether a row's rank follows from its key, wherever the row stands."""
        return self.shuffle and self.repeats != "keep"

    @property
    def uses_keys(self) -> bool:
        """Keys that may repeat cannot give an order of their own, only a shuffled one."""
        return self.shuffle or self.repeats != "keep"


class RecordFormat(msgspec.Struct, frozen=True):
    """
    What a record is. By default, the Example of a row.

    :param feature_lists: If there are any, it is a SequenceExample with these columns as its lists.
    :param payload_column: If there is one, it is the bytes in that column.
    :param takes_whole: Whether the input may consist of records that are already made.
    """

    feature_lists: tuple[str, ...] = ()
    payload_column: str | None = None
    takes_whole: bool = False

    @property
    def is_example(self) -> bool:
        return not self.feature_lists and not self.payload_column


class FileKind(msgspec.Struct, frozen=True):
    """How shards are stored."""

    file_format: str = "tfrecord"
    compression: str = "none"
    index: bool = False


class Sharding(msgspec.Struct, frozen=True):
    """How many shards there are, and how they are named: by a TFDS ``template``, for the dataset ``name``."""

    num_shards: int | None
    shard_size: int | None
    name: str
    template: str
    files: FileKind


class PlainFiles(msgspec.Struct, frozen=True):
    """The settings that only files for other readers than TFDS have. ``pattern`` describes their names."""

    compression: str
    feature_lists: list[str]
    payload_column: str | None
    pattern: str


class Settings(msgspec.Struct, frozen=True):
    """All of them, in the form that a manifest has too."""

    name: str
    config: str | None
    version: str
    description: str
    ratios: dict[str, float]
    num_shards: int | None
    shard_size: int | None
    filepath_template: str
    shuffle: bool
    on_duplicate: Literal["error", "first"]
    max_bad_records: int
    fill: dict[str, str]
    file_format: str = "tfrecord"
    index: bool = False
    export: PlainFiles | None = None
    statistics: bool = False
    accept: list[str] = []
    private: list[str] = []

    @property
    def ordering(self) -> Ordering:
        return Ordering(self.shuffle, "keep" if self.export else self.on_duplicate)

    @property
    def record_format(self) -> RecordFormat:
        if self.export is None:
            return RecordFormat()
        return RecordFormat(tuple(self.export.feature_lists), self.export.payload_column, takes_whole=True)

    @property
    def sharding(self) -> Sharding:
        template = self.export.pattern if self.export else self.filepath_template
        files = FileKind(self.file_format, self.export.compression if self.export else "none", self.index)
        return Sharding(self.num_shards, self.shard_size, self.name, template, files)

    def with_payload_column(self, column: str) -> "Settings":
        assert self.export is not None
        return msgspec.structs.replace(
            self, export=msgspec.structs.replace(self.export, payload_column=column)
        )
