"""Values as an expression sees them: wide enough to compute with, and with NaN as a missing one."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.steps.database import NAN_AS_NULL, nodes_in

Tree = dict[str, Any]

# These give NaN for some numbers, and pass it on.
_ARITHMETIC = {"+", "-", "*", "/", "//", "%", "**", "^", "pow", "power", "fmod", "fdiv", "mod", "divide"}
_FLOATS = {"DOUBLE", "FLOAT", "REAL", "FLOAT4", "FLOAT8"}
_MOST_DIGITS = 38


def computable(array: pa.Array, integer: pa.DataType) -> pa.Array:
    """Widen small numbers, as DuckDB computes in a column's own width, and make NaN null at any depth."""
    kind = array.type
    if pa.types.is_integer(kind):
        return array.cast(integer) if kind.bit_width < integer.bit_width else array
    if pa.types.is_floating(kind):
        return arrays.nan_as_null(array.cast(pa.float32()) if kind == pa.float16() else array)
    if not any(map(_is_changed, _types_within(kind))) or pa.types.is_map(kind):
        return array
    array = arrays.plain(array)
    present = arrays.mask_of(array.is_valid())
    if pa.types.is_struct(array.type):
        fields = [computable(field, integer) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, array.type.names, mask=pa.array(~present))
    lengths, fixed = arrays.list_lengths(array)[present], getattr(array.type, "list_size", None)
    return arrays.spread(arrays.as_lists(computable(array.flatten(), integer), lengths, fixed), present)


def as_literal(parameter: Any) -> Any:
    """Return a parameter as the type that it would have if it were written out: 0.1 is a decimal."""
    if isinstance(parameter, list):
        return list(map(as_literal, parameter))
    if isinstance(parameter, float) and math.isnan(parameter):
        return None
    if isinstance(parameter, float) and math.isfinite(parameter):
        written = f"{Decimal(repr(parameter)):f}"
        return Decimal(written) if "." in written and len(written) <= _MOST_DIGITS else parameter
    return parameter


def with_nan_as_null(tree: Any, is_operand: bool = False) -> Any:
    """Make each calculation in a syntax tree give null for NaN, which DuckDB ranks above every number."""
    if isinstance(tree, list):
        return [with_nan_as_null(each, is_operand) for each in tree]
    if not isinstance(tree, dict):
        return tree
    computes = _computes(tree) if "class" in tree else is_operand
    changed = {key: with_nan_as_null(child, computes) for key, child in tree.items()}
    if "class" not in tree or is_operand or not computes or _is_a_number(tree):
        return changed
    alias = {"alias": changed.pop("alias")} if "alias" in changed else {}
    call = {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "function_name": NAN_AS_NULL,
        "order_bys": {"type": "ORDER_MODIFIER"},
    }
    return call | alias | {"qualified_name": {"path": [NAN_AS_NULL]}, "arguments": [{"expression": changed}]}


def _computes(node: Tree) -> bool:
    if node["class"] == "CAST":
        return str(node.get("type_expr", {}).get("type_name")).upper() in _FLOATS
    return node.get("function_name", "").lower() in _ARITHMETIC


def _is_a_number(tree: Tree) -> bool:
    """Tell a mere literal, such as -1, which has to stay one to take the type of what it is compared with."""
    return (
        tree.get("function_name") in ("+", "-")
        and len(list(nodes_in(tree))) == 2
        and any(node["class"] == "CONSTANT" for node in nodes_in(tree))
    )


def _types_within(kind: pa.DataType) -> Iterator[pa.DataType]:
    kind = getattr(kind, "storage_type", kind)
    for child in (kind.field(index).type for index in range(kind.num_fields)):
        yield child
        yield from _types_within(child)


def _is_changed(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or (pa.types.is_integer(kind) and kind.bit_width < 64)
