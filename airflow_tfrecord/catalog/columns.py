"""From Examples to Arrow columns, in the forms that the statistics, a later build and a person need."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.catalog.decoding import STRINGS
from airflow_tfrecord.records import binary
from airflow_tfrecord.records.binary import BINARY, Offsets
from airflow_tfrecord.records.decoding import Kind, decode_examples
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node, Repeated, leaves, nested

# Is given a feature's values as the encoder has them: a tensor as one flat list, or as its bytes.
Convert = Callable[[pa.Array, Leaf], pa.Array]

_BATCH_BYTES = 4 << 20
_TIMES = {"timestamp": pa.timestamp("us"), "time": pa.time64("us"), "duration": pa.duration("us")}


def in_batches(payloads: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group records into as many as are worth decoding at once."""
    held, size = [], 0
    for payload in payloads:
        held.append(payload)
        if (size := size + len(payload) + 64) >= _BATCH_BYTES:
            yield held
            held, size = [], 0
    yield from [held] * bool(held)


def decode_columns(layout: Group, payloads: Sequence[bytes], convert: Convert) -> dict[str, pa.Array]:
    """Return each feature of some Examples. Raise ValueError if they do not fit the layout."""
    kinds: dict[str, Kind] = {}
    for path, leaf, lists in leaves(layout):
        is_bytes = leaf.type in STRINGS or leaf.encoding != "none"
        kinds[_values_of(path, len(lists))] = (
            "bytes" if is_bytes else "float" if leaf.type in FLOATS else "int64"
        )
        kinds |= {_lengths_of(path, level): "int64" for level in range(len(lists) - 1)}
    stored = decode_examples(payloads, kinds)

    def items_of(node: Node, path: str, depth: int) -> tuple[pa.Array, list[Offsets]]:
        """Return the items below some lists, and the lengths of those lists at each level."""
        if isinstance(node, Repeated):
            items, [*outer, lengths] = items_of(node.item, path, depth + 1)
            return _as_lists(items, lengths), outer
        if isinstance(node, Group):
            fields = [items_of(child, nested(path, name), depth) for name, child in node.fields.items()]
            if not fields:
                none = np.zeros(0 if depth else len(payloads), np.int64)
                levels = [np.zeros(len(payloads), np.int64), *[none] * depth][:depth]
                return pa.repeat(pa.scalar({}, pa.struct([])), len(none)), levels
            return pa.StructArray.from_arrays([own for own, _ in fields], list(node.fields)), fields[0][1]
        items, counts = _items(stored[_values_of(path, depth)], node, depth)
        inner = [stored[_lengths_of(path, level)] for level in range(depth - 1)]
        levels = (
            [arrays.list_lengths(inner[0]), *(own.flatten().to_numpy() for own in inner)]
            if inner
            else [counts]
        )
        return convert(items, node), levels[:depth]

    try:
        return {name: items_of(node, name, 0)[0] for name, node in layout.fields.items()}
    except zlib.error as error:
        raise ValueError(error) from None


def as_encoded(values: pa.Array, leaf: Leaf) -> pa.Array:
    """Leave the values as the encoder had them."""
    return values


def as_typed(values: pa.Array, leaf: Leaf) -> pa.Array:
    """Give numbers their types, and tensors their shapes. A label stays its id, and text stays bytes."""
    return _shaped(values, leaf, lambda flat: _typed(flat, leaf), is_fixed=False)


def as_meant(values: pa.Array, leaf: Leaf) -> pa.Array:
    """Also make a label its name, text of what is text, and null of NaN and of a missing label."""

    def meant(flat: pa.Array) -> pa.Array:
        if leaf.type == "label":
            ids = pc.if_else(pc.less(flat, 0), None, flat)
            return pa.array(leaf.names).take(ids) if leaf.names else ids
        if leaf.type == "text":
            return _as_text(flat)
        return _typed(flat, leaf) if leaf.shape else arrays.nan_as_null(_typed(flat, leaf))

    return _shaped(values, leaf, meant, is_fixed=True)


def _values_of(path: str, depth: int) -> str:
    return f"{path}/ragged_flat_values" if depth > 1 else path


def _lengths_of(path: str, level: int) -> str:
    return f"{path}/ragged_row_lengths_{level}"


def _as_lists(items: pa.Array, lengths: Offsets, fixed: int | None = None) -> pa.Array:
    if lengths.sum() != len(items):
        raise ValueError(f"it has {len(items):,} values where there should be {lengths.sum():,}")
    return arrays.as_lists(items, lengths, fixed)


def _items(lists: pa.Array, leaf: Leaf, depth: int) -> tuple[pa.Array, Offsets]:
    """Return a leaf's scalars or flat tensors, and how many each Example has."""
    items, counts = lists.flatten(), arrays.list_lengths(lists)
    is_flat = bool(leaf.shape) and leaf.encoding == "none"
    if is_flat and not depth:
        return lists, counts
    if is_flat:
        size = max(1, math.prod(filter(None, leaf.shape)))
        return _as_lists(items, np.full(len(items) // size, size)), counts // size
    if not depth and counts.max(initial=0) > 1:
        raise ValueError("it has several values where there should be one")
    return items if depth else arrays.spread(items, counts > 0), counts


def _shaped(
    values: pa.Array, leaf: Leaf, convert: Callable[[pa.Array], pa.Array], *, is_fixed: bool
) -> pa.Array:
    if not leaf.shape and leaf.encoding == "none":
        return convert(values)
    present, values = arrays.mask_of(values.is_valid()), values.drop_null()
    if leaf.encoding == "none":
        flat, sizes = values.flatten(), arrays.list_lengths(values)
    else:
        raw = (
            pa.array(map(zlib.decompress, values.to_pylist()), BINARY) if leaf.encoding == "zlib" else values
        )
        numbers = np.frombuffer(binary.content_of(raw), leaf.type)
        flat, sizes = pa.array(numbers), binary.lengths_of(raw) // numbers.itemsize
    flat, known = convert(flat), max(1, math.prod(filter(None, leaf.shape)))
    dimensions = [sizes // known if size is None else np.full(len(sizes), size) for size in leaf.shape]
    for level, size in reversed(list(enumerate(leaf.shape))):
        lengths = np.repeat(dimensions[level], math.prod(dimensions[:level], start=np.ones_like(sizes)))
        flat = _as_lists(flat, lengths, size if is_fixed else None)
    return arrays.spread(flat, present)


def _typed(flat: pa.Array, leaf: Leaf) -> pa.Array:
    if leaf.type in _TIMES:
        return flat.cast(_TIMES[leaf.type])
    if leaf.type in FLOATS:
        return flat.cast(pa.float32()) if flat.type == pa.float16() else flat
    if leaf.type in (*STRINGS, "label"):
        return flat
    return (
        flat.view(pa.uint64())
        if leaf.type == "uint64"
        else flat.cast(pa.from_numpy_dtype(np.dtype(leaf.type)))
    )


def _as_text(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.large_string())
    except pa.ArrowInvalid:
        texts = (
            None if each is None else each.decode(errors="backslashreplace") for each in values.to_pylist()
        )
        return pa.array(texts, pa.large_string())
