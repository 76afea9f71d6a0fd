"""What to build: the settings of a dataset, checked as soon as they are known."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import NAMES, PATH, PATH_OR_OFF, TEXT, require
from airflow_tfrecord.spec.checks import BY_FEATURE, BY_SPLIT, Checks
from airflow_tfrecord.spec.shared import PREVIOUS, Spec, check_source
from airflow_tfrecord.spec.templates import is_path, is_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.base import Source
    from airflow_tfrecord.splitting.rules import SplitBy

DEFAULT_FILEPATH_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
FILE_FORMATS = ("tfrecord", "array_record", "parquet")
EXPORT_ONLY = (
    "compression",
    "compression_type",
    "feature_lists",
    "prefix",
    "suffix",
    "shard_name",
    "shard_name_template",
)
_TO_EXPORT = "For files that TFDS need not read, use export or ExportTFRecordOperator."
UNORDERED_FIRST = (
    'A PCollection has no order, nor has a query, so on_duplicate="first" could keep another '
    "row each time. Make its keys unique, as with beam.CombinePerKey or DISTINCT ON."
)
VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")
_ORIGINS = {PREVIOUS: PREVIOUS, "none": None, "null": None}
_TEMPLATE_FIELDS = ("DATASET", "SPLIT", "FILEFORMAT", "SHARD_X_OF_Y", "SHARD_INDEX", "NUM_SHARDS")


@dataclass(frozen=True, kw_only=True, repr=False)
class DatasetSpec(Spec):
    """
    One version of a dataset: where its examples come from, and how they are stored.

    :param name: The dataset's name, in lower case with underscores.
    :param version: ``MAJOR.MINOR.PATCH``.
    :param data_dir: The TFDS data directory: a local folder, or a ``gs://`` or ``s3://`` URL.
        In Airflow, by default the site's.
    :param splits: A source for each split. Give this, or else ``source``.
    :param source: One source to divide among the splits, by ``ratios`` or ``split_by``.
    :param ratios: A weight for each split. A hash of its key decides where a row goes.
    :param split_by: A rule from ``airflow_tfrecord.splitting``, to decide that by its columns instead.
    :param features: A ``tfds.features`` connector or a short type name for any of the columns, or for a
        label the list of its classes.
    :param schema_from: Where the other types and the class ids come from: ``"previous"``, the folder of a
        version, or ``None`` to infer them afresh. ``"none"`` means the same, as a template gives text.
    :param fill: A value for any of the columns, to store in place of a missing one.
    :param config: The name of the TFDS builder config.
    :param description: Stored in ``dataset_info.json``.
    :param num_shards: Shards in each split. By default TFDS's rule decides.
    :param shard_size: Bytes to aim at in each shard, instead of ``num_shards``.
    :param filepath_template: The names of the shards, as a TFDS file name template.
    :param shuffle: If false, examples are stored by ascending integer key, or else in input order.
    :param on_duplicate: ``"error"``, or ``"first"`` to keep the first row of those that share a key.
    :param max_bad_records: How many bad records may be set aside before the build fails.
    :param accept: The names of the doubts about the input that are not to stop the build.
    :param decode_images: Decode every image in full, instead of checking its header and its end.
    :param overwrite: Replace the version if it is published with other content, or is damaged. It may
        be a template.
    :param workers: Worker processes. By default one for each core, and none for a small input.
    :param conn_id: The Airflow Connection for ``data_dir``. By default the environment's credentials.
    :param cache_dir: Where to keep encoded input, so that later versions encode only what has changed.
        In Airflow, by default the site's. ``False`` turns that off.
    :param runner: ``"DaskRunner"``, ``"PortableRunner"`` or ``"DataflowRunner"``. By default the local one.
    :param beam_options: Beam's pipeline options, by name.
    :param worker_memory: The bytes that each worker may use. By default 1 GB.
    :param file_format: ``"tfrecord"``, or for random access ``"array_record"`` or ``"parquet"``.
    :param index: Write each TFRecord shard's index beside it, for ``RecordReader``.
    :param transform: A function from a dict of symbolic columns to the dict of columns to store.
    :param analyze_splits: The splits that its analyzers read. Its mappers are applied to all.
    :param transform_from: In place of ``transform``, the folder of a version whose fitted one is applied.
        ``"previous"`` applies that of the version before, and fits ``transform`` if there is none.
    :param statistics: Gather the statistics of each feature, and store them with the version.
    :param private: Columns that are stored, but whose values stay out of statistics, notes, errors and the
        page.
    :param checks: What the version has to satisfy in order to be published.
    """

    name: str
    version: str
    data_dir: str | os.PathLike[str] | None = None
    splits: Mapping[str, Source] = field(default_factory=dict)
    source: Source | None = None
    ratios: Mapping[str, float] = field(default_factory=dict)
    split_by: SplitBy | None = None
    config: str | None = None
    description: str = ""
    num_shards: int | None = None
    shard_size: int | None = None
    filepath_template: str = DEFAULT_FILEPATH_TEMPLATE
    shuffle: bool = True
    on_duplicate: Literal["error", "first"] = "error"
    decode_images: bool = False
    cache_dir: str | os.PathLike[str] | Literal[False] | None = None
    file_format: Literal["tfrecord", "array_record", "parquet"] = "tfrecord"
    transform: Callable[[Any], Mapping[str, Any]] | None = None
    analyze_splits: Sequence[str] = ("train",)
    transform_from: str | os.PathLike[str] | None = None
    schema_from: str | os.PathLike[str] | None = PREVIOUS
    statistics: bool = True
    private: Sequence[str] = ()
    checks: Checks | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        "name",
        "version",
        "data_dir",
        "splits",
        "source",
        "split_by",
        "fill",
        "accept",
        "private",
        "config",
        "description",
        "filepath_template",
        "on_duplicate",
        "conn_id",
        "cache_dir",
        "transform_from",
        "schema_from",
        "runner",
        "beam_options",
        "overwrite",
        "checks",
    )

    def __new__(cls, **settings: Any) -> Self:
        for name in settings.keys() & set(EXPORT_ONLY):
            raise only_for_export(name)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._make_dicts("splits", "ratios")
        for name in ("schema_from", "transform_from"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, _ORIGINS.get(value.strip().lower(), value))
        if self.schema_from is not None:
            require(self, schema_from=PATH)
        if self.schema_from == "":
            raise InvalidSpecError(
                'schema_from is empty. Give "previous", "none" or the folder of a version.'
            )
        require(
            self,
            data_dir=PATH,
            cache_dir=PATH_OR_OFF,
            transform_from=PATH,
            analyze_splits=NAMES,
            private=NAMES,
            description=TEXT,
        )
        self._check_splits()
        self._check_whole_numbers(num_shards=1, shard_size=1)
        self._check_flags("shuffle", "decode_images", "statistics")
        self._check_files()
        self._check_transform()
        self._check_checks()
        self._check_strings(rendered=False)

    @property
    def split_names(self) -> list[str]:
        """The names of the splits, sorted."""
        return sorted(self.splits or self.ratios or (self.split_by._splits if self.split_by else ()))

    @property
    def _sources(self) -> dict[tuple[str, ...], Source]:
        if self.source is not None:
            return {tuple(self.split_names): self.source}
        return {(split,): self.splits[split] for split in self.split_names}

    def _check_splits(self) -> None:
        if self.split_by is not None and not hasattr(type(self.split_by), "_rule"):
            raise InvalidSpecError(
                f'split_by must be a rule, such as splitting.ByGroup("user_id"), not {self.split_by!r}.'
            )
        named = self.split_by._splits if self.split_by else []
        if named and self.ratios:
            raise InvalidSpecError(f"{type(self.split_by).__name__} names its own splits. Leave ratios out.")
        if self.split_by and self.splits:
            raise InvalidSpecError("split_by divides one source. Give that as source, in place of splits.")
        if bool(self.splits) == bool(self.ratios or named) or bool(self.splits) == (self.source is not None):
            raise InvalidSpecError("Give either splits (a source for each), or one source and its ratios.")
        for name in [*self.splits, *self.ratios, *named]:
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII):
                raise InvalidSpecError(f'The split name {name!r} may hold only letters, digits, "_" and "-".')
            if name.lower() == "all":
                raise InvalidSpecError('TFDS keeps the split name "all" for itself. Use "train" or "full".')
        for source in self.splits.values() or [self.source]:
            check_source(source)
            if self.on_duplicate == "first" and not getattr(source, "is_ordered", True):
                raise InvalidSpecError(UNORDERED_FIRST)
        for name, weight in self.ratios.items():
            if not isinstance(weight, int | float) or weight is True or not 0 < weight < math.inf:
                raise InvalidSpecError(f'The ratio of "{name}" must be a number above 0, not {weight!r}.')

    def _check_files(self) -> None:
        if self.file_format not in FILE_FORMATS:
            raise InvalidSpecError(
                f"file_format must be one of {', '.join(FILE_FORMATS)}, not {self.file_format!r}. "
                f"{_TO_EXPORT}"
            )
        if self.index and self.file_format != "tfrecord":
            raise InvalidSpecError(f"Only TFRecord needs an index: {self.file_format} has its own.")
        if self.num_shards and self.shard_size:
            raise InvalidSpecError("Give num_shards or shard_size, not both.")

    def _check_transform(self) -> None:
        if self.transform is None:
            return
        if not callable(self.transform):
            raise InvalidSpecError(
                f"transform must be a function, not {self.transform!r}. For a fitted one, set transform_from."
            )
        if self.transform_from not in (None, PREVIOUS) and not is_template(self.transform_from):
            raise InvalidSpecError('Give transform or transform_from, not both, unless that is "previous".')
        chosen = self.analyze_splits
        if not chosen or not set(chosen) <= set(self.split_names):
            raise InvalidSpecError(
                f"analyze_splits is {chosen!r}, but must be a list of some of the splits {self.split_names}."
            )

    def _check_checks(self) -> None:
        if self.checks is None:
            return
        if not isinstance(self.checks, Checks):
            raise InvalidSpecError(f"checks must be a Checks, not {self.checks!r}.")
        for name in BY_FEATURE:
            if getattr(self.checks, name) is not None and not self.statistics:
                raise InvalidSpecError(f"The check {name} needs the statistics, which are turned off.")
        for name in BY_SPLIT:
            for split in limit if isinstance(limit := getattr(self.checks, name), Mapping) else ():
                if split not in self.split_names:
                    raise InvalidSpecError(f'The check {name} names "{split}", which is not a split.')

    def _check_strings(self, *, rendered: bool) -> None:
        """Check the strings that are final: all of them once ``rendered``, else those without a template."""
        checks: dict[str, Callable[[str], None]] = {
            "name": _check_name,
            "version": check_version,
            "data_dir": _check_data_dir,
            "config": _check_config,
            "filepath_template": self._check_filepath_template,
            "on_duplicate": _check_on_duplicate,
        }
        for name, check in checks.items():
            value = getattr(self, name)
            if (is_path(value) and name == "data_dir") or (value is None and name in ("config", "data_dir")):
                continue
            if rendered or not is_template(value):
                if not isinstance(value, str):
                    raise InvalidSpecError(f"{name} must be a string, not {value!r}.")
                check(value)
        if rendered:
            self._runner.check_storable()

    def _check_filepath_template(self, template: str) -> None:
        fields = set(re.findall(r"\{(\w+)\}", template))
        if fields.difference(_TEMPLATE_FIELDS) or not re.fullmatch(r"(?!\.)([\w.-]|\{\w+\})+", template):
            raise InvalidSpecError(
                f'The filepath_template "{template}" may hold only letters, digits, ".", "_", "-" and '
                f"these fields in braces: {', '.join(_TEMPLATE_FIELDS)}. {_TO_EXPORT}"
            )
        if not fields & {"SHARD_X_OF_Y", "SHARD_INDEX"} or ("SPLIT" not in fields and self.split_names[1:]):
            raise InvalidSpecError(
                f'The filepath_template "{template}" gives several shards one name. '
                "It needs {SPLIT}, and {SHARD_X_OF_Y} or {SHARD_INDEX}."
            )


def names_a_folder(origin: str) -> bool:
    """Tell whether a ``schema_from`` or a ``transform_from`` is a path, and none of their words."""
    return origin.strip().lower() not in _ORIGINS


def only_for_export(what: str) -> InvalidSpecError:
    """Say that a dataset cannot have something."""
    return InvalidSpecError(f"TFDS cannot read a dataset with {what}. {_TO_EXPORT}")


def check_dataset(name: str, config: str | None) -> None:
    """Refuse a name or a config that no dataset can have."""
    _check_name(name)
    if config is not None:
        _check_config(config)


def _check_name(name: str) -> None:
    # TFDS looks a name up in snake case, so it would never find a folder with a capital in it.
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
        valid = "_".join(words if words and words[0][0].isalpha() else ["data", *words])
        raise InvalidSpecError(
            f'The dataset name "{name}" must start with a letter, and hold only lower-case letters, '
            f'digits and "_". Use "{valid}".'
        )


def check_version(version: str) -> None:
    """Refuse what TFDS does not take for a version."""
    if not VERSION.fullmatch(version):
        numbers = [*re.findall(r"[0-9]+", version)] or ["1"]
        valid = ".".join(str(int(number)) for number in [*numbers, "0", "0"][:3])
        raise InvalidSpecError(
            f'The version "{version}" must be three numbers without leading zeros, such as "{valid}".'
        )


def _check_data_dir(data_dir: str) -> None:
    if not data_dir:
        raise InvalidSpecError("data_dir is empty. Give a folder, or a gs:// or s3:// URL.")


def _check_config(config: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]*", config, re.ASCII) or VERSION.fullmatch(config):
        raise InvalidSpecError(
            f'The config name "{config}" may hold only letters, digits, "_", "-", "+" and ".", '
            "and may not look like a version."
        )


def _check_on_duplicate(choice: str) -> None:
    if choice not in ("error", "first"):
        raise InvalidSpecError(f'on_duplicate must be "error" or "first", not "{choice}".')
