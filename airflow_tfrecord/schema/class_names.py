"""Putting the names of classes in place of their ids, so that they can be matched with other classes."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.inference.labels import UNLABELLED
from airflow_tfrecord.schema.invalid import InvalidValueError, invalid_reason, show
from airflow_tfrecord.schema.layout import is_within, nested

# For the path of each label, the name that each id stands for.
ClassNames = Mapping[str, tuple[str, ...]]


def with_class_names(batch: pa.RecordBatch, labels: ClassNames) -> pa.RecordBatch:
    """Return the rows with names for ids, or raise InvalidValueError if an id has none. Names stay."""
    for index, field in enumerate(batch.schema) if labels else ():
        if (column := _named(before := batch.column(index), field.name, labels)) is not before:
            batch = batch.set_column(index, field.with_type(column.type), column)
    return batch


def _named(array: pa.Array, path: str, labels: ClassNames) -> pa.Array:
    if not any(is_within(label, [path]) for label in labels):
        return array
    array = arrays.nan_as_null(arrays.plain(array))
    present = arrays.mask_of(array.is_valid())
    if arrays.is_list(array.type):
        items = _named(array.flatten(), path, labels)
        return arrays.spread(arrays.as_lists(items, arrays.list_lengths(array)[present]), present)
    if pa.types.is_struct(array.type):
        parts = [
            _named(part, path if arrays.is_mixed(array.type) else nested(path, name), labels)
            for name, part in arrays.fields_of(array).items()
        ]
        return pa.StructArray.from_arrays(parts, array.type.names, mask=pa.array(~present))
    if path not in labels or not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        return array
    try:
        ids = array.cast(pa.int64())
        return pa.array(labels[path]).take(pc.if_else(pc.equal(ids, UNLABELLED), None, ids))
    except (pa.ArrowInvalid, pa.ArrowIndexError):
        problem = f"is not one of its classes: {show(labels[path], path)}"
        raise InvalidValueError(invalid_reason(array[0].as_py(), path, problem)) from None
