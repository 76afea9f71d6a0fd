"""Between columns as an Example stores them and the values that transforms and statistics work on."""

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.conform import conform
from airflow_tfrecord.schema.layout import Leaf, Node, Repeated
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.transform.evaluation import Values
from airflow_tfrecord.transform.kinds import NUMBERS, STRINGS, Kind


def values_of(array: pa.Array, node: Node) -> Values:
    """Open a column that was fitted to its layout."""
    kind, leaf, lengths = Kind.of(node), node.item if isinstance(node, Repeated) else node, None
    if kind.dtype not in (*NUMBERS, *STRINGS):
        return Values(array)
    assert isinstance(leaf, Leaf)
    if arrays.is_list(array.type):
        lengths, array = arrays.list_lengths(array), array.flatten()
    if leaf.encoding == "bytes":
        data = np.frombuffer(binary.content_of(array), leaf.type)
        lengths = binary.lengths_of(array) // data.itemsize if leaf.shape else lengths
        return Values(data.astype(kind.dtype), ~np.isnan(data) if kind.optional else None, lengths)
    valid = arrays.mask_of(array.is_valid()) if kind.optional else None
    if kind.dtype in STRINGS:
        return Values(
            dictionary.filled(array, b"") if dictionary.is_encoded(array) else array.fill_null(b""),
            valid,
            lengths,
        )
    return Values(array.fill_null(0).to_numpy().astype(kind.dtype, copy=False), valid, lengths)


def as_arrow(values: Values, kind: Kind) -> pa.Array:
    """Return values as a plain column. A tensor is a flat list."""
    data, mask = dictionary.decoded(values.data), None if values.valid is None else ~values.valid
    if not isinstance(data, pa.Array):
        data = pa.array(data, mask=mask)
    elif mask is not None:
        data = arrays.spread(data.filter(values.valid), values.valid)
    try:
        data = data.cast(pa.large_string()) if kind.dtype == "text" else data
    except pa.ArrowInvalid:
        raise BadInputError(
            "The transform casts bytes that are not UTF-8 to text. Leave them as bytes."
        ) from None
    return data if values.lengths is None else arrays.as_lists(data, values.lengths)


def as_stored(values: Values, kind: Kind) -> pa.Array:
    """Fit values to the layout of their type."""
    # As in an Example, a tensor is flat.
    return conform(
        as_arrow(values, kind), kind.as_layout(), Spelling("example" if len(kind.shape) > 1 else "typed")
    )
