"""Stored examples as plain values that JSON can hold."""

import base64
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from airflow_tfrecord.catalog.decoding import decode_rows
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.records.parsing import NotAnExampleError, features_of
from airflow_tfrecord.schema.layout import FLOATS, Leaf


def read_examples(version: Version, split: str | None) -> Iterator[Any]:
    """Yield the examples of a split in stored order."""
    for shard, _ in version.shards(split):
        for payload in version.records(shard):
            try:
                if not version.has_features:
                    yield _plain(payload, Leaf("bytes"))
                    continue
                yield from decode_rows(version.layout, [features_of(payload)], _plain_values)
            except (ValueError, IndexError, zlib.error) as error:
                raise CorruptDatasetError(
                    f"{version.folder / shard}: a record does not fit the features ({error})."
                ) from None
            except NotAnExampleError as error:
                raise CorruptDatasetError(f"{version.folder / shard}: a record {error}.") from None


def _plain_values(values: Sequence[Any], leaf: Leaf) -> list[Any]:
    return [_plain(value, leaf) for value in (values.tolist() if isinstance(values, np.ndarray) else values)]


def _plain(value: Any, leaf: Leaf) -> Any:
    if value is None:
        return None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if leaf.type in FLOATS:
        if not math.isfinite(value):
            return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        is_exact = leaf.type == "float64" and leaf.encoding != "none"
        return value if is_exact else float(str(np.float32(value)))
    if leaf.type == "label":
        return None if value < 0 else leaf.names[value] if leaf.names else value
    return bool(value) if leaf.type == "bool" else value % 2**64 if leaf.type == "uint64" else value
