"""Stored examples as plain values that JSON can hold."""

import base64
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.records.parsing import NotAnExampleError, parse_example
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node, Repeated, nested

Features = Mapping[str, list[Any]]
# Makes of a stored scalar what the caller wants.
Scalar = Callable[[Any, Leaf], Any]


def read_examples(version: Version, split: str | None) -> Iterator[Any]:
    """Yield the examples of a split in stored order."""
    for shard in version.shard_names(version.split(split)):
        for payload in version.records(shard):
            try:
                if not version.has_features:
                    yield _plain(payload, Leaf("bytes"))
                    continue
                yield decode_example(version.layout, parse_example(payload), _plain)
            except (ValueError, IndexError, zlib.error) as error:
                raise CorruptDatasetError(
                    f"{version.folder / shard}: a record does not fit the features ({error})."
                ) from None
            except NotAnExampleError as error:
                raise CorruptDatasetError(f"{version.folder / shard}: a record {error}.") from None


def decode_example(node: Node, features: Features, scalar: Scalar, path: str = "", depth: int = 0) -> Any:
    """Return a node's value, inside as many lists as there are around it."""
    if isinstance(node, Repeated):
        return decode_example(node.item, features, scalar, path, depth + 1)
    if isinstance(node, Group):
        fields = {
            n: decode_example(child, features, scalar, nested(path, n), depth)
            for n, child in node.fields.items()
        }
        return _zipped(fields, depth)
    if depth == 0 and path not in features:
        return None
    stored = features.get(f"{path}/ragged_flat_values" if depth > 1 else path, [])
    if node.encoding != "none":
        values = [_raw_tensor(data, node, scalar, in_list=depth > 0) for data in stored]
    else:
        values = _shaped([scalar(value, node) for value in stored], node.shape, many=depth > 0)
    for level in reversed(range(depth - 1)):
        rest = iter(values)
        values = [
            list(islice(rest, length)) for length in features.get(f"{path}/ragged_row_lengths_{level}", [])
        ]
    return values if depth else next(iter(values), None)


def _zipped(fields: dict[str, Any], depth: int) -> Any:
    if depth == 0:
        return fields
    return [
        _zipped(dict(zip(fields, row, strict=True)), depth - 1) for row in zip(*fields.values(), strict=False)
    ]


def _shaped(values: list[Any], shape: tuple[int | None, ...], *, many: bool) -> list[Any]:
    """Cut flat values into tensors: any number of them, or exactly one."""
    if not shape:
        return values
    flat = np.empty(len(values), object)
    flat[:] = values
    return flat.reshape([-1 if many else 1, *(-1 if size is None else size for size in shape)]).tolist()


def _raw_tensor(data: bytes, leaf: Leaf, scalar: Scalar, *, in_list: bool) -> Any:
    values = np.frombuffer(zlib.decompress(data) if leaf.encoding == "zlib" else data, leaf.type).tolist()
    # An exact float cannot be left out, so NaN stands for a missing one.
    if leaf.type == "float64" and not leaf.shape and not in_list and math.isnan(values[0]):
        return scalar(None, leaf)
    return _shaped([scalar(value, leaf) for value in values], leaf.shape, many=False)[0]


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
