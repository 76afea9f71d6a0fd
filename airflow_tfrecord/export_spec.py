"""What to export: the settings of a set of plain TFRecord files, checked as soon as they are known."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec import DatasetSpec
from airflow_tfrecord.templated import Templated, holds_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.base import Source

SPLIT = "export"
# Beam tells the compression from these.
EXTENSIONS = {"none": "", "gzip": ".gz", "zlib": ".deflate", "bzip2": ".bz2", "zstd": ".zst"}
_TEMPLATE = "-SSSSS-of-NNNNN"
_RESERVED = re.compile(
    r"(.*/)?(_SUCCESS|_PENDING|_bad_records\.jsonl|dataset_info\.json|\.staging|.*_index\.json)(/.*)?"
)
_LONGEST_NAME_BYTES = 240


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
        for name in ("prefix", "shard_name_template", "suffix"):
            if not isinstance(value := getattr(self, name), str | None) and not holds_template(value):
                raise InvalidSpecError(f"{name} must be a string, not {value!r}.")
        if isinstance(self.feature_lists, str):
            raise InvalidSpecError(f"feature_lists must be a list of columns, not {self.feature_lists!r}.")
        if self.payload_column and self.feature_lists:
            raise InvalidSpecError("Give payload_column or feature_lists, not both.")
        self.as_dataset()
        if not holds_template([self.prefix, self.shard_name_template, self.suffix, self.compression]):
            if self.index and self.codec != "none":
                raise InvalidSpecError(
                    "A compressed file has no positions to index. Leave one of the two out."
                )
            self.names(self.num_shards or 1)

    @property
    def codec(self) -> str:
        return compression_named(self.compression)

    @property
    def pattern(self) -> str:
        """The names as a TFDS file name template, where they can be one."""
        is_usual = not self.shard_name and self._template == _TEMPLATE
        return f"{self._prefix}-{{SHARD_X_OF_Y}}{self._ending}" if is_usual else ""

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

    def names(self, count: int) -> list[str]:
        """Name the files of this many shards. Refuse names that collide or leave the folder."""
        names = [self._name(index, count) for index in range(count)]
        folders = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
        seen: dict[str, int] = {}
        for index, name in enumerate(names):
            parts = name.split("/")
            if {"", ".", ".."} & set(parts) or "\\" in name or not name.isprintable():
                raise InvalidSpecError(
                    f"The shard name {name!r} is not that of a file inside the output folder."
                )
            if _RESERVED.fullmatch(name) or max(len(part.encode()) for part in parts) > _LONGEST_NAME_BYTES:
                raise InvalidSpecError(
                    f"The shard name {name!r} is too long, or kept for the export's own files."
                )
            # Some file systems do not tell letter cases apart.
            if seen.setdefault(name.lower(), index) != index or name in folders:
                raise InvalidSpecError(
                    f'Several of {count:,} shards would be named "{name}". '
                    "Put the shard's index into the name, as a run of S does, or set num_shards to 1."
                )
        return names

    def could_name(self, name: str) -> bool:
        """Tell whether this is named like one of these shards, with any numbers and compression."""
        if self.shard_name:
            return False
        template = re.sub("S+|N+", lambda run: rf"\d{{{len(run[0])},}}", re.escape(self._template))
        suffix = re.escape(self._ending.removesuffix(EXTENSIONS[self.codec]))
        endings = "|".join(map(re.escape, [*EXTENSIONS.values(), "_index.json"]))
        return re.fullmatch(f"{re.escape(self._prefix)}{template}{suffix}({endings})", name) is not None

    @property
    def _prefix(self) -> str:
        return "part" if self.prefix is None else str(self.prefix)

    @property
    def _template(self) -> str:
        return _TEMPLATE if self.shard_name_template is None else self.shard_name_template

    @property
    def _ending(self) -> str:
        suffix = ".tfrecords" if self.suffix is None else self.suffix
        return suffix.removesuffix(EXTENSIONS[self.codec]) + EXTENSIONS[self.codec]

    def _name(self, index: int, count: int) -> str:
        if self.shard_name is None:
            numbers = re.sub(
                "S+|N+", lambda run: str(index if "S" in run[0] else count).zfill(len(run[0])), self._template
            )
            return self._prefix + numbers + self._ending
        try:
            name = self.shard_name(index, count)
        except Exception as error:
            raise InvalidSpecError(f"shard_name({index}, {count}) failed: {error!r}") from error
        if not isinstance(name, str):
            raise InvalidSpecError(f"shard_name must return a string, not {name!r}.")
        return name if self.suffix is None else name + self._ending


def compression_named(given: str | None) -> str:
    """Read a compression's name, also as TensorFlow or Beam spells it."""
    name = str(given or "none").lower()
    name = {"uncompressed": "none", "deflate": "zlib"}.get(name, name)
    if name not in EXTENSIONS:
        raise InvalidSpecError(f'There is no compression "{given}". There are: {", ".join(EXTENSIONS)}.')
    return name
