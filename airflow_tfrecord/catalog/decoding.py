"""From Examples to the values of their features. Each reader says what it makes of a stored value."""

import zlib
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node, Repeated, nested

STRINGS = ("text", "bytes", "image")
# Makes a list or an array of a feature's flat values, among which None stands for a missing one.
Convert = Callable[[Sequence[Any], Leaf], Any]


def decode_column(leaf: Leaf, examples: Sequence[Any], path: str, depth: int, convert: Convert) -> Any:
    """Return a feature's value in each example, inside as many lists as there are around it."""
    is_bytes = leaf.type in STRINGS or leaf.encoding != "none"
    kind = "bytes_list" if is_bytes else "float_list" if leaf.type in FLOATS else "int64_list"
    if not depth and not leaf.shape and leaf.encoding == "none":
        found = [example.get(path) for example in examples]
        return convert([None if each is None else getattr(each, kind).value[0] for each in found], leaf)
    shape = [-1 if size is None else size for size in leaf.shape]

    def shaped(values: Any, count: int) -> Any:
        if not shape:
            return values
        if isinstance(values, list):
            return np.fromiter(values, object, len(values)).reshape([count, *shape]).tolist()
        return values.reshape([count, *shape])

    def value_in(example: Any) -> Any:
        feature = example.get(f"{path}/ragged_flat_values" if depth > 1 else path)
        if feature is None and not depth:
            return None
        stored = () if feature is None else getattr(feature, kind).value
        if leaf.encoding != "none" and -1 in shape:
            items = [shaped(convert(raw_values([data], leaf), leaf), 1)[0] for data in stored]
        else:
            flat = stored if leaf.encoding == "none" else raw_values(stored, leaf)
            items = shaped(convert(flat, leaf), -1 if depth else 1)
        for level in reversed(range(depth - 1)):
            lengths = example.get(f"{path}/ragged_row_lengths_{level}")
            edges = [0, *accumulate(() if lengths is None else lengths.int64_list.value)]
            items = [items[start:stop] for start, stop in pairwise(edges)]
        return items if depth else items[0]

    return list(map(value_in, examples))


def decode_rows(node: Node, examples: Sequence[Any], convert: Convert, path: str = "", depth: int = 0) -> Any:
    """Return a value for each example. A list of structs is one, and not a struct of lists."""
    if isinstance(node, Repeated):
        return decode_rows(node.item, examples, convert, path, depth + 1)
    if not isinstance(node, Group):
        return decode_column(node, examples, path, depth, convert)
    fields = {
        n: decode_rows(child, examples, convert, nested(path, n), depth) for n, child in node.fields.items()
    }
    return _zipped(fields, depth + 1) if fields else [[] if depth else {} for _ in examples]


def raw_values(parts: Sequence[bytes], leaf: Leaf) -> Any:
    """Read the values of tensors that are stored as their bytes."""
    return np.frombuffer(
        bytearray().join(map(zlib.decompress, parts) if leaf.encoding == "zlib" else parts), leaf.type
    )


def _zipped(fields: dict[str, Any], depth: int) -> Any:
    if depth == 0:
        return fields
    rows = zip(*fields.values(), strict=False)
    return [_zipped(dict(zip(fields, row, strict=True)), depth - 1) for row in rows]
