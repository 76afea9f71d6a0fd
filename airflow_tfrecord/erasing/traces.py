"""Naming where the values are beside the examples, and cannot go without changing what other things mean."""

from collections.abc import Iterator
from typing import Any

import msgspec

from airflow_tfrecord.catalog.lifecycle import LIFECYCLE, aside_of
from airflow_tfrecord.catalog.manifest import MANIFEST
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.erasing.matching import Target
from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import has_transform, published_in


def traces_in(version: Version, target: Target) -> Iterator[str]:
    """Yield a sentence for each such part of a version, and for a version that cannot be searched."""
    folder, column, manifest = version.folder, target.column, version.manifest
    if target.leaf_in(version) is None:
        yield f'{folder} has no column "{column}" to search, or only one that a transform has made.'
    for path, leaf, _ in leaves(version.stock_layout):
        if target.is_among(leaf.names, of_its_column=path == column):
            yield f'In {folder}, a class of "{path}" is named by one of the values.'
    if has_transform(version) and _is_fitted_on(version, target):
        yield f"In {folder}, a vocabulary or the keys of the fitted transform have one of the values."
    noted = msgspec.to_builtins([manifest.inputs, manifest.notes]) if manifest else []
    if any(map(target.is_in, _texts_of([version.info.description, noted]))):
        yield f"{folder} has one of the values in its description, or in a note, step or file of {MANIFEST}."


def traces_beside(dataset: Location, target: Target) -> Iterator[str]:
    """Yield a sentence for each folder of the history, or of the classes' ids, that has a value."""
    files = (dataset.at(file.url) for file in dataset.store.walk((dataset / LIFECYCLE).url))
    own = [f for f in files if f.name.endswith(".json") and f.parent != aside_of(dataset / f.parent.name)]

    def has_value(file: Location) -> bool:
        return target.is_in(file.read().decode(errors="replace"))

    found = (file.parent for file, has in zip(own, dataset.each(has_value, own), strict=True) if has)
    yield from (f"The records in {folder} have one of the values." for folder in dict.fromkeys(found))


def _is_fitted_on(version: Version, target: Target) -> bool:
    fitted = published_in(version.folder)
    for node, results in fitted._results.items():
        is_its = (
            target.column.partition("/")[0] in fitted._graph.columns_for([node], once_fitted=False).fields
        )
        values = (each for name in results.keys() & {"tokens", "keys"} for each in results[name].to_pylist())
        texts = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values)
        if target.is_among(texts, of_its_column=is_its):
            return True
    return False


def _texts_of(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts_of(item)
