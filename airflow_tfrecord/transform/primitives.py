"""What each primitive operation of a graph does to flat arrays."""

from typing import Any

import numpy as np

from airflow_tfrecord.transform.arrays import Arrays
from airflow_tfrecord.transform.graph import Node
from airflow_tfrecord.transform.kinds import COMPARISONS, FLOATS, INEXACT, LOGICAL, NUMBERS, STRINGS, Kind


def decided(xp: Arrays, op: str, arrays: list[Any], valids: list[Any], all_valid: Any) -> Any:
    """Tell where a result is known, as in SQL: a missing value counts only where it would have mattered."""
    if op == "where":
        return xp.call("logical_and", valids[0], xp.call("where", arrays[0], valids[1], valids[2]))
    for array, valid in zip(arrays, valids, strict=True):
        decides = array if op == "logical_or" else xp.call("logical_not", array)
        all_valid = xp.call("logical_or", all_valid, xp.call("logical_and", valid, decides))
    return all_valid


def elementwise(xp: Arrays, op: str, arrays: list[Any], kinds: list[Kind], kind: Kind) -> Any:
    """Apply an operator or a function to operands that are lined up."""
    if op == "cast":
        return _cast(xp, arrays[0], kinds[0].dtype, kind.dtype)
    if op in LOGICAL or kinds[-1].dtype in STRINGS:
        found = xp.call(op, *arrays)
        return xp.strings(found) if kind.dtype in STRINGS and kind.is_column else found
    first = 1 if op == "where" else 0
    is_float = op in INEXACT or any(each.dtype in FLOATS for each in kinds[first:])
    numbers = [xp.cast(array, "float64" if is_float else "int64") for array in arrays[first:]]
    if op == "sigmoid":
        found = 1 / (1 + xp.call("exp", -numbers[0]))
    elif op in ("floor_divide", "mod") and not is_float:
        # TensorFlow would raise where NumPy gives 0.
        is_zero = xp.call("equal", numbers[1], np.int64(0))
        found = xp.call(op, numbers[0], xp.call("where", is_zero, np.int64(1), numbers[1]))
        found = xp.call("where", is_zero, np.int64(0), found)
    else:
        found = xp.call(op, *arrays[:first], *numbers)
    return found if op in COMPARISONS else xp.cast(found, kind.dtype)


def _cast(xp: Arrays, array: Any, source: str, dtype: str) -> Any:
    if dtype in STRINGS:
        return xp.as_text(xp.cast(array, "int64")) if source in NUMBERS else array
    if source in FLOATS and dtype == "int64":
        array = xp.cast(array, "float64")
        array = xp.call(
            "where", xp.call("less", xp.call("abs", array), np.float64(2**63)), array, np.float64(0)
        )
    return xp.cast(array, dtype)


def mapped(xp: Arrays, node: Node, arrays: list[Any], table: Any) -> Any:
    """Look values up in a table, or hash them."""
    x, params = arrays[0], node.params
    if node.op == "hash":
        return xp.hash(x, params["buckets"], params["key"])
    if node.op == "lookup":
        found = xp.lookup(node.inputs[1], x, table)
        unknown = (
            xp.hash(x, params["oov"], None) + len(table) if params["oov"] else np.int64(params["default"])
        )
        return xp.call("where", found < 0, unknown, found)
    if node.op == "take":
        # Whatever is not in the table finds the zero at its end.
        padded = np.append(table.astype(np.float64), 0.0)
        return xp.take(padded, xp.call("where", x < 0, np.int64(len(table)), x))
    width = params.get("width", len(table))
    # An unknown key's result is not used, so any stretch will do for it.
    start = xp.call("maximum", arrays[1], np.int64(0)) * width if arrays[1:] else np.int64(0)
    return _bucket_of(xp, xp.cast(x, "float64"), np.append(table, np.zeros(width)), start, width)


def _bucket_of(xp: Arrays, x: Any, boundaries: Any, start: Any, width: int) -> Any:
    """Do a binary search within each value's own stretch of the boundaries."""
    count = xp.cast(xp.call("less", x, x), "int64")
    for bit in reversed(range(width.bit_length())):
        further = xp.call("minimum", count + (1 << bit), np.int64(width))
        is_below = xp.call("less", x, xp.take(boundaries, further + (start - 1)))
        # On values in no order, this is several times faster than "where".
        count = further - (further - count) * xp.cast(is_below, "int64")
    return count
