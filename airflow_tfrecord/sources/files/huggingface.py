"""The labels and images that Hugging Face's ``datasets`` declares in the metadata of its files."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.layout import Classes, is_within, nested
from airflow_tfrecord.sources.base import Needed

Features = dict[str, Classes | str]


def features_in(schema: pa.Schema, wants: Needed, declared: Collection[str]) -> Features:
    """Return those of the wanted columns. Names that TFDS would lose give way to ``declared`` ones."""
    try:
        found = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError):
        return {}
    features = {p: each for p, each in _within(found, "") if wants(p) or wants(p.partition("/")[0])}
    for path, feature in features.items():
        if isinstance(feature, Classes) and (name := _unstorable(feature.names)) is not None:
            if not is_within(path, declared):
                raise BadInputError(
                    f'"{path}" has the class {name!r}, which is empty, is there twice, or has a line break '
                    "or outer spaces. TFDS would lose it. Declare the column as a ClassLabel, or set "
                    "huggingface=False."
                )
            features[path] = Classes(feature.count)
    return features


def agreed(by_file: Mapping[str, Features]) -> Features:
    """Return the features of all files. An id must not stand for one class here and for another there."""
    first: dict[str, tuple[str, Classes | str]] = {}
    for file, features in by_file.items():
        for path, feature in features.items():
            other, expected = first.setdefault(path, (file, feature))
            if feature != expected:
                raise BadInputError(
                    f'{other} and {file} give "{path}" different classes. Give each a source of its own in a '
                    "Concat, which matches classes by name."
                )
    return {path: feature for path, (_, feature) in first.items()}


def _within(feature: Any, path: str) -> Iterator[tuple[str, Classes | str]]:
    if isinstance(feature, list) and feature:
        yield from _within(feature[0], path)
    if not isinstance(feature, dict):
        return
    kind = feature.get("_type")
    if kind == "Image":
        yield path, "image"
    elif kind == "ClassLabel":
        names = tuple(map(str, feature.get("names") or ()))
        if count := len(names) or feature.get("num_classes"):
            yield path, Classes(count, names)
    elif isinstance(kind, str):
        yield from _within(feature.get("feature"), path)
    else:
        for name, field in feature.items():
            yield from _within(field, nested(path, name))


def _unstorable(names: tuple[str, ...]) -> str | None:
    seen = set()
    for name in names:
        if not name or name != name.strip() or name in seen or {"\n", "\r"} & set(name):
            return name
        seen.add(name)
    return None
