"""What to export: the settings of a set of plain TFRecord files, checked as soon as they are known."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import NAMES, PATH, TEXT, require
from airflow_tfrecord.spec.shard_names import ShardNames, compression_named
from airflow_tfrecord.spec.shared import Spec, check_source
from airflow_tfrecord.spec.templates import holds_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.base import Source

SPLIT = "export"


@dataclass(frozen=True, kw_only=True, repr=False)
class ExportSpec(Spec):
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
    feature_lists: Sequence[str] = ()
    payload_column: str | None = None
    temp_directory: str | os.PathLike[str] | None = None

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
        "overwrite",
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
        super().__post_init__()
        self._check_flags("shuffle")
        check_source(self.source)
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

    @property
    def _sources(self) -> dict[tuple[str, ...], Source]:
        is_untouched = not (self.features or self.fill or self.feature_lists or self.payload_column)
        source = self.source.verbatim() if is_untouched and hasattr(self.source, "verbatim") else self.source
        return {(SPLIT,): source}
