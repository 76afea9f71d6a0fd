"""What each page shows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from rich.filesize import decimal

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.outline import statistics_of
from airflow_tfrecord.catalog.version import SplitEntry, Version
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.statistics.compare import feature_types
from airflow_tfrecord.statistics.display import Bar
from airflow_tfrecord.ui.library import Dataset, datasets_in, has_stock_features, shown_data_dirs
from airflow_tfrecord.ui.samples import sample_rows

VERSIONS_ON_A_PAGE = 60
_MOST_BARS = 128


@dataclass(frozen=True)
class Brief:
    """A version in a list."""

    name: str
    examples: int
    num_bytes: int
    splits: list[str]
    published: datetime

    @classmethod
    def of(cls, version: Version) -> "Brief":
        splits = version.info.splits
        return cls(
            version.folder.name,
            sum(sum(split.shard_lengths) for split in splits),
            sum(split.num_bytes for split in splits),
            [split.name for split in splits],
            datetime.fromtimestamp(version.files[DATASET_INFO].modified, UTC),
        )


def home_page() -> dict[str, Any]:
    """Each data dir, with the latest version of each of its datasets."""
    roots = []
    for root in shown_data_dirs():
        try:
            found = root.each(
                lambda dataset: (dataset, next(_briefs(dataset, dataset.version_names), None)),
                datasets_in(root),
            )
            roots.append({"path": root.url, "datasets": [pair for pair in found if pair[1]]})
        except DatasetError as error:
            roots.append({"path": root.url, "error": str(error)})
    return {"roots": roots}


def dataset_page(dataset: Dataset, page: int) -> dict[str, Any]:
    """A dataset's versions, the highest first."""
    names = dataset.version_names[page * VERSIONS_ON_A_PAGE :]
    found = dataset.root.each(lambda name: list(_briefs(dataset, [name])), names[:VERSIONS_ON_A_PAGE])
    versions = [brief for briefs in found for brief in briefs]
    if not names:
        raise MissingInputError(f"{dataset.title} has no versions here.")
    return {
        "dataset": dataset,
        "versions": versions,
        "page": page,
        "has_more": len(names) > VERSIONS_ON_A_PAGE,
    }


def version_page(dataset: Dataset, name: str, split: str | None) -> dict[str, Any]:
    """One version, with the features and samples of one split."""
    version = dataset.open(name)
    chosen = version.split(split).name
    statistics = statistics_of(version).get(chosen)
    types = {name: feature.type for name, feature in statistics.features.items()} if statistics else {}
    samples, problem = [], ""
    try:
        if has_stock_features(version):
            types = feature_types(version.layout)
            samples = sample_rows(version, chosen)
    except (CorruptDatasetError, InvalidSpecError) as error:
        problem = str(error)
    return {
        "dataset": dataset,
        "version": version,
        "brief": Brief.of(version),
        "origin": dataset.origin(version),
        "shards": {entry.name: _shard_bars(version, entry) for entry in version.info.splits},
        "split": chosen,
        "types": types,
        "statistics": statistics,
        "samples": samples,
        "problem": problem,
        "snippet": _snippet(version, chosen),
    }


def _briefs(dataset: Dataset, names: list[str]) -> Iterator[Brief]:
    for name in names:
        with suppress(MissingInputError, CorruptDatasetError):
            yield Brief.of(dataset.open(name))


def _shard_bars(version: Version, split: SplitEntry) -> dict[str, Any]:
    names = []
    with suppress(InvalidSpecError):
        names = version.shard_names(split)
    sizes = [version.files[name].size if name in version.files else 0 for name in names]
    bars = [Bar(f"{name}, {decimal(size)}", size) for name, size in zip(names, sizes, strict=True)]
    return {
        "bars": bars[:: -(-len(bars) // _MOST_BARS) or 1],
        "least": min(sizes, default=0),
        "most": max(sizes, default=0),
    }


def _snippet(version: Version, split: str) -> str:
    path, name = (json.dumps(text, ensure_ascii=False) for text in (version.folder.url, split))
    if version.folder.url.startswith("s3://"):
        # TensorFlow cannot read from there.
        return (
            f"from airflow_tfrecord import load_tf_dataset\n\ndataset = load_tf_dataset({path}, split={name})"
        )
    method = "as_data_source" if version.info.file_format == "array_record" else "as_dataset"
    return (
        f"import tensorflow_datasets as tfds\n\nbuilder = tfds.builder_from_directory({path})\n"
        f"dataset = builder.{method}(split={name})"
    )
