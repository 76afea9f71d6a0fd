"""Values as an expression sees them: wide enough to compute with, and with NaN as a missing one."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow as pa

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.steps.database import NAN_AS_NULL, Tree, database, nodes_in

_FLOATS = {"DOUBLE", "FLOAT", "REAL", "FLOAT4", "FLOAT8"}
# DuckDB's decimals have 38 digits. These decimal places leave room for any BIGINT, and for a few products.
_PLACES_TO_COMPARE, _PLACES_TO_COMPUTE = 18, 9
_MOST_DIGITS = 38


def computable(array: pa.Array, integer: pa.DataType) -> pa.Array:
    """Widen small numbers, as DuckDB computes in a column's own width, and make NaN null at any depth."""
    kind = array.type
    if pa.types.is_integer(kind):
        return array.cast(integer) if kind.bit_width < integer.bit_width else array
    if pa.types.is_floating(kind):
        return arrays.nan_as_null(array.cast(pa.float32()) if kind == pa.float16() else array)
    if not any(map(_is_changed, _types_within(kind))):
        return array
    if pa.types.is_map(kind):
        whole = pa.concat_arrays([array])
        items = computable(whole.items, integer)
        return pa.MapArray.from_arrays(whole.offsets, whole.keys, items, mask=whole.is_null())
    array = arrays.plain(array)
    present = arrays.mask_of(array.is_valid())
    if pa.types.is_struct(array.type):
        fields = [computable(field, integer) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, array.type.names, mask=pa.array(~present))
    lengths, fixed = arrays.list_lengths(array)[present], getattr(array.type, "list_size", None)
    return arrays.spread(arrays.as_lists(computable(array.flatten(), integer), lengths, fixed), present)


def for_duckdb(array: pa.Array) -> pa.Array:
    """Return a column with its own types, but for those that DuckDB does not take."""
    array = array if pa.types.is_map(array.type) else arrays.plain(array)
    return computable(array, pa.int8()) if pa.float16() in [array.type, *_types_within(array.type)] else array


def as_literals(parameters: Mapping[str, Any], tree: Tree) -> dict[str, Any]:
    """Give each parameter the type that it would have if it were written out: 0.1 is a decimal."""
    operands = {
        node.get("identifier") for call in nodes_in(tree) if _computes(call) for node in nodes_in(call)
    }
    return {
        name: _as_literal(value, _PLACES_TO_COMPUTE if name in operands else _PLACES_TO_COMPARE)
        for name, value in parameters.items()
    }


def _as_literal(parameter: Any, most_places: int) -> Any:
    if isinstance(parameter, list):
        return [_as_literal(each, most_places) for each in parameter]
    if isinstance(parameter, float) and math.isnan(parameter):
        return None
    if isinstance(parameter, float) and math.isfinite(parameter):
        written = f"{Decimal(str(parameter)):f}"
        fits = 0 < len(written.partition(".")[2]) <= most_places and len(written) <= _MOST_DIGITS
        return Decimal(written) if fits else parameter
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
    return node.get("function_name", "").lower() in _functions_of_floats()


@cache
def _functions_of_floats() -> set[str]:
    """Ask DuckDB for the functions that may give NaN, and add those whose type it does not state."""
    query = (
        "SELECT function_name FROM duckdb_functions() WHERE function_type = 'scalar' "
        "AND return_type IN ('DOUBLE', 'FLOAT') OR macro_definition LIKE 'list_aggr%'"
    )
    found = {name for (name,) in database().execute(query).fetchall()}
    return found | {"fdiv", "fmod", "list_aggr", "list_aggregate", "list_reduce"}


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
