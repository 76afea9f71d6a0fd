"""
What a version stores for a missing number.

Stock TFDS reads an absent number as the lowest of its type, which then passes for a value. So wherever a
float can hold a column, a version stores what pandas would: floats, with NaN in the gaps.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records import binary
from airflow_tfrecord.schema.layout import Group, Leaf, N, Node, leaves, nested, with_leaves

_MOST_NAMED = 20
# What a missing integer reads as, and that value as an Example holds it.
_STAND_INS = {"int64": ("-2**63", -(2**63)), "uint64": ("0", 0)}


def layout_with_nan(layout: N) -> N:
    """Return the layout of the columns that ``with_nan`` gives."""

    def stored(_: str, leaf: Leaf) -> Leaf:
        if not leaf.gaps_as:
            return leaf
        encoding = "bytes" if leaf.gaps_as == "float64" else "none"
        return replace(leaf, type=leaf.gaps_as, encoding=encoding, optional=False, gaps_as="")

    return with_leaves(layout, stored)


def with_nan(array: pa.Array, node: Node, path: str) -> pa.Array:
    """Put NaN into the gaps of a column that was fitted to its layout."""
    if isinstance(node, Group) and node.fields:
        fields = [with_nan(array.field(name), n, nested(path, name)) for name, n in node.fields.items()]
        return pa.StructArray.from_arrays(fields, names=list(node.fields))
    if not isinstance(node, Leaf) or not node.optional or node.shape or node.encoding != "none":
        return array
    if not node.gaps_as:
        _check_stand_in(array, node, path)
        return array
    try:
        floats = array.cast(node.gaps_as).fill_null(math.nan)
    except pa.ArrowInvalid:
        raise BadInputError(
            f'"{path}" has gaps, and integers that no float holds. Fill the gaps, as with fill_missing.'
        ) from None
    if node.gaps_as == "float32":
        return floats
    return binary.regroup(binary.rows_of(floats.to_numpy()), np.arange(len(floats) + 1))


def notes_on_gaps(layout: Group) -> Iterator[str]:
    """Name the integers and booleans that have gaps, which read otherwise than the input has them."""
    optional = {path: leaf for path, leaf, _ in leaves(layout) if leaf.optional}
    if floats := [path for path, leaf in optional.items() if leaf.gaps_as not in ("", leaf.type)]:
        yield (
            f"Stored as floats, with NaN for a missing value: {some_of(floats)}. "
            "To keep integers or booleans, set fill."
        )
    for kind, (shown, _) in _STAND_INS.items():
        if names := [path for path, leaf in optional.items() if leaf.type == kind and not leaf.gaps_as]:
            yield f"A missing value reads as {shown}, which no row has, in {some_of(names)}."


def some_of(names: list[str]) -> str:
    """Count some columns, and name the first."""
    shown = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
    return f"{len(names):,} columns ({shown})" if names[1:] else shown


def _check_stand_in(array: pa.Array, leaf: Leaf, path: str) -> None:
    if leaf.type in _STAND_INS and pc.equal(array, _STAND_INS[leaf.type][1]).true_count:
        raise BadInputError(
            f'"{path}" has both gaps and the value {_STAND_INS[leaf.type][0]}, which is what a reader gets '
            f'for a gap. Set fill={{"{path}": ...}} to a value that no row has, or declare it as text.'
        )
