"""
A hash of each row's values, which decides the split of a row that has no key.

It has to outlast what new rows can do to the schema. So a number counts the same in every type, a class
counts by its name, and a missing value adds nothing.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated
from airflow_tfrecord.schema.numbers import FLOAT64_EXACT
from airflow_tfrecord.shuffle.keys import quick_hashes

Hashes = NDArray[np.uint64]


def content_hashes(columns: Mapping[str, pa.Array], layout: Group, count: int) -> Hashes:
    """Hash rows whose columns were fitted to their layout."""
    total, names = np.zeros(count, np.uint64), _of_texts(pa.array(layout.fields, pa.string()))
    for (name, node), salt in zip(layout.fields.items(), names, strict=True):
        hashes = _hashes(columns[name], node)
        total += np.where(hashes == 0, hashes, _mixed(hashes ^ salt))
    return total


def _hashes(array: pa.Array, node: Node) -> Hashes:
    """Return 0 for a missing value."""
    if isinstance(node, Group):
        return content_hashes({name: array.field(name) for name in node.fields}, node, len(array))
    if arrays.is_list(array.type):
        lengths = arrays.list_lengths(array)
        offsets = binary.offsets_for(lengths)
        items = _hashes(array.flatten(), node.item if isinstance(node, Repeated) else node)
        places = (np.arange(len(items)) - np.repeat(offsets[:-1], lengths) + 1).astype(np.uint64)
        sums = np.append(np.uint64(0), np.cumsum(_mixed(items + _mixed(places)), dtype=np.uint64))
        return np.diff(sums[offsets])
    assert isinstance(node, Leaf)
    if pa.types.is_dictionary(array.type):
        return _taken(_hashes(array.dictionary, node), array.indices)
    if node.names:
        return _taken(_of_texts(pa.array(node.names)), pc.if_else(pc.less(array, 0), None, array))
    if node.encoding == "bytes" and not node.shape:
        array = pa.array(np.frombuffer(binary.content_of(array), node.type))
    if array.type == binary.BINARY:
        return np.where(arrays.mask_of(array.is_valid()), _of_texts(array.fill_null(b"")), np.uint64(0))
    array = arrays.nan_as_null(array)
    return np.where(
        arrays.mask_of(array.is_valid()), _of_numbers(array.fill_null(0).to_numpy()), np.uint64(0)
    )


def _of_numbers(numbers: NDArray[np.number]) -> Hashes:
    floats = numbers.astype(np.float64)
    with np.errstate(over="ignore"):
        # A column of float32 becomes one of float64 when a large number arrives.
        floats = np.where(floats == np.floor(floats), floats, floats.astype(np.float32)) + 0.0
    bits = floats.view(np.uint64)
    if numbers.dtype.kind != "f":
        bits = np.where(np.abs(floats) < FLOAT64_EXACT, bits, numbers.astype(np.uint64))
    return _mixed(bits + np.uint64(1))


def _of_texts(texts: pa.Array) -> Hashes:
    return quick_hashes(texts.cast(binary.BINARY))


def _taken(hashes: Hashes, indexes: pa.Array) -> Hashes:
    return np.append(hashes, np.uint64(0))[indexes.cast(pa.int64()).fill_null(len(hashes)).to_numpy()]


def _mixed(hashes: Hashes) -> Hashes:
    """The finalizer of SplitMix64, after which each bit depends on all others."""
    hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> np.uint64(31))
