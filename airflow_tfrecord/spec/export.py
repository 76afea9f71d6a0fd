"""What to export: the settings of a set of plain TFRecord files, checked as soon as they are known."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import NAMES, PATH, TEXT, require
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.shard_names import ShardNames, compression_named
from airflow_tfrecord.spec.templates import Templated, holds_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.base import Source

SPLIT = "export"


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportSpec(Templated):
    """The arguments of ``export``, which describes them."""

    source: Source
    output: str | os.PathLike[str]
    prefix: str | None = None
    shard_name_template: str | None = None
    suffix: str | None = None
    shard_name: Callable[[int, int], str] | None = None
    num_shards: int = 0
    compression: str | None = None
    shuffle: bool = False
    index: bool = False
    feature_lists: Sequence[str] = ()
    payload_column: str | None = None
    temp_directory: str | os.PathLike[str] | None = None
    features: Mapping[str, Any] = field(default_factory=dict)
    fill: Mapping[str, Any] = field(default_factory=dict)
    max_bad_records: int = 0
    overwrite: bool = False
    conn_id: str | None = None
    workers: int | None = None
    worker_memory: int | None = None
    runner: str | None = None
    beam_options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    templated_fields: ClassVar[tuple[str, ...]] = (
        "source",
        "output",
        "prefix",
        "shard_name_template",
        "suffix",
        "compression",
        "temp_directory",
        "fill",
        "conn_id",
    )

    def __post_init__(self) -> None:
        require(self, output=PATH, temp_directory=PATH, prefix=TEXT, shard_name_template=TEXT, suffix=TEXT)
        require(self, compression=TEXT, payload_column=TEXT, feature_lists=NAMES)
        if not self.output:
            raise InvalidSpecError("output is empty. Give a folder, or a gs:// or s3:// URL.")
        if type(self.num_shards) is not int or self.num_shards < 0:
            raise InvalidSpecError(
                f"num_shards must be a whole number, or 0 for automatic, not {self.num_shards!r}."
            )
        if self.shard_name is not None and not callable(self.shard_name):
            raise InvalidSpecError(
                "shard_name must be a function from a shard's index and their count to a name."
            )
        if self.shard_name and (self.prefix is not None or self.shard_name_template is not None):
            raise InvalidSpecError("Give shard_name, or else prefix and shard_name_template.")
        if self.payload_column and self.feature_lists:
            raise InvalidSpecError("Give payload_column or feature_lists, not both.")
        self.as_dataset()
        if not holds_template([self.prefix, self.shard_name_template, self.suffix, self.compression]):
            if self.index and self.codec != "none":
                raise InvalidSpecError(
                    "A compressed file has no positions to index. Leave one of the two out."
                )
            self.names.of(self.num_shards or 1)

    @property
    def codec(self) -> str:
        return compression_named(self.compression)

    @property
    def names(self) -> ShardNames:
        return ShardNames(self.prefix, self.shard_name_template, self.shard_name, self.suffix, self.codec)

    def as_dataset(self) -> DatasetSpec:
        """Return the settings that an export shares with a dataset, for the stages that both have."""
        shared = {item.name for item in fields(DatasetSpec)} - {"source", "num_shards"}
        settings = {item.name: getattr(self, item.name) for item in fields(self) if item.name in shared}
        is_untouched = not (self.features or self.fill or self.feature_lists or self.payload_column)
        source = self.source.verbatim() if is_untouched and hasattr(self.source, "verbatim") else self.source
        return DatasetSpec(
            name=SPLIT,
            statistics=False,
            version="1.0.0",
            splits={SPLIT: source},
            num_shards=self.num_shards or None,
            **settings,
        )
