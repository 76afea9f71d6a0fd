"""Columns as users' expressions and functions get them: with one type in every batch, and nothing rounded."""

import pyarrow as pa

from airflow_tfrecord.records import dictionary
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.conform import converted
from airflow_tfrecord.schema.inference.evidence import evidence_of_type
from airflow_tfrecord.schema.layout import Group, Leaf, Node
from airflow_tfrecord.schema.spelling import Spelling

_ARROW_TYPES = {
    "text": pa.large_string(),
    "timestamp": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}
_FAMILIES = {"float64": "float32", "uint64": "int64"}


def typed(array: pa.Array, node: Node, spelling: Spelling) -> pa.Array:
    """Give a column the type that all of its data has. Typed values keep their Arrow type."""
    array = dictionary.decoded(array)
    array = arrays.plain(array) if isinstance(array.type, pa.UuidType) else array
    if isinstance(node, Leaf):
        fits = spelling.origin == "typed" and evidence_of_type(array.type) == _FAMILIES.get(
            node.type, node.type
        )
        if fits or node.shape or (isinstance(array, pa.ExtensionArray) and node.type in ("text", "bytes")):
            return array
        values = converted(array, node, spelling)
        return values.cast(_ARROW_TYPES.get(node.type, values.type))
    if pa.types.is_map(array.type) or isinstance(array, pa.ExtensionArray):
        return array
    present = arrays.mask_of(arrays.nan_as_null(array).is_valid())
    if isinstance(node, Group):
        own = arrays.fields_of(array) if pa.types.is_struct(array.type) else {}
        fields = {
            n: typed(own.get(n, pa.nulls(len(array))), child, spelling) for n, child in node.fields.items()
        }
        return (
            pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=pa.array(~present))
            if fields
            else array
        )
    if not arrays.is_list(array.type):
        array = pa.nulls(len(array), pa.list_(pa.null()))
    items = typed(array.flatten(), node.item, spelling)
    return arrays.spread(arrays.as_lists(items, arrays.list_lengths(array)[present]), present)
