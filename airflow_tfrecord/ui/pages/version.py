"""One version, with the features and samples of one split."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from rich.filesize import decimal

from airflow_tfrecord.catalog.origin import Origin, origin_file, origin_of
from airflow_tfrecord.catalog.version import SplitEntry, Version
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError, InvalidSpecError
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.staging.rejection import rejection_in
from airflow_tfrecord.statistics.model import Feature
from airflow_tfrecord.transform.fitted import GRAPH
from airflow_tfrecord.ui import provenance
from airflow_tfrecord.ui.charts import Chart, chart_of
from airflow_tfrecord.ui.contents import FEATURES_ON_A_PAGE, Contents
from airflow_tfrecord.ui.distributions import approximations, distributions_of
from airflow_tfrecord.ui.inventory import Inventory
from airflow_tfrecord.ui.library import Dataset
from airflow_tfrecord.ui.paging import page_in
from airflow_tfrecord.ui.samples import sample_rows

_MOST_SHARD_BARS = 128


class Card(NamedTuple):
    """A feature, which has no more than its name and type if there are no statistics."""

    name: str
    type: str
    feature: Feature | None = None
    missing: float = 0
    charts: tuple[Chart, ...] = ()
    approximations: tuple[str, ...] = ()


def version_page(dataset: Dataset, slug: str, split: str | None, number: int) -> dict[str, Any]:
    """Show a version, or as much of it as can be read."""
    inventory = Inventory.of(dataset)
    contents = Contents.of(inventory, slug)
    version, manifest = contents.version, contents.manifest
    values = {
        "dataset": dataset,
        "inventory": inventory,
        "entry": contents.entry,
        "version": version,
        "manifest": manifest,
        "origin": _origin(dataset, contents),
        "sources": provenance.sources_of(manifest) if manifest else [],
        "split_rule": provenance.split_rule(manifest) if manifest else "",
        "has_transform": bool(version and GRAPH in version.files),
    }
    if version is None or not version.info.splits:
        return values
    chosen = version.split(split or version.shown_split).name
    page = page_in(contents.types(chosen).items(), number, FEATURES_ON_A_PAGE)
    samples, problem = [], ""
    try:
        samples = (
            sample_rows(version, chosen, [name for name, _ in page.items], contents.private)
            if contents.layout
            else []
        )
    except DatasetError as error:
        problem = str(error)
        if isinstance(error, CorruptDatasetError):
            contents.note(error)
    return values | {
        "entry": contents.entry,
        "shards": {entry.name: _shards(version, entry) for entry in version.info.splits},
        "split": chosen,
        "page": page,
        "cards": [_card(contents, chosen, *item) for item in page.items],
        "has_statistics": chosen in contents.statistics,
        "samples": samples,
        "problem": problem,
        "snippet": _snippet(version, chosen),
    }


def _card(contents: Contents, split: str, name: str, kind: str) -> Card:
    statistics = contents.statistics.get(split)
    if statistics is None or (feature := statistics.features.get(name)) is None:
        return Card(name, kind)
    charts = tuple(each.chart() for each in distributions_of([feature]))
    marks = tuple(approximations(feature, contents.dropped(split)))
    return Card(name, kind, feature, statistics.missing_share(name), charts, marks)


def _origin(dataset: Dataset, contents: Contents) -> Origin | None:
    version_dir = dataset.folder / contents.entry.name
    with suppress(DatasetError):
        if contents.entry.state == "rejected":
            rejection = rejection_in(Staging.of_version(version_dir).rejected)
            return rejection.origin if rejection else None
        dataset.inside(origin_file(version_dir))
        return origin_of(version_dir, contents.manifest.content) if contents.manifest else None
    return None


def _shards(version: Version, split: SplitEntry) -> dict[str, Any]:
    names = []
    with suppress(InvalidSpecError):
        names = version.shard_names(split)
    sizes = [(name, version.files[name].size if name in version.files else 0) for name in names]
    if not sizes:
        return {}
    return {
        "chart": chart_of("Shard sizes", sizes[:: -(-len(sizes) // _MOST_SHARD_BARS)], decimal),
        "least": min(size for _, size in sizes),
        "most": max(size for _, size in sizes),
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
