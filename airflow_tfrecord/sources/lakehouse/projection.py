"""From a data file's columns to the table's, which may since have been renamed, added, dropped or widened."""

import json
from collections.abc import Sequence

import pyarrow as pa

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.sources.lakehouse.snapshot import DEFAULT, FIELD_ID, NAMES, unpacked


def matched(wanted: Sequence[pa.Field], stored: Sequence[pa.Field]) -> list[pa.Field | None]:
    """Find each of the table's fields among those of a file, or of a struct in it."""
    by_id = {field.metadata[FIELD_ID]: field for field in stored if FIELD_ID in (field.metadata or {})}
    by_name = {field.name.lower(): field for field in stored} | {field.name: field for field in stored}

    def find(field: pa.Field) -> pa.Field | None:
        if by_id and FIELD_ID in field.metadata:
            return by_id.get(field.metadata[FIELD_ID])
        if NAMES not in field.metadata:
            raise pa.ArrowInvalid("its columns have no field ids, and the table has no name mapping.")
        names = json.loads(field.metadata[NAMES])
        return next((by_name[n] for n in [*names, *map(str.lower, names)] if n in by_name), None)

    return list(map(find, wanted))


def absent(field: pa.Field, count: int) -> pa.Array:
    """Return what a field is in the rows that were written before it was added."""
    default = field.metadata.get(DEFAULT)
    return pa.repeat(unpacked(default, field.type), count) if default else pa.nulls(count, field.type)


def projected(array: pa.Array, stored: pa.DataType, wanted: pa.DataType) -> pa.Array:
    """Give values the table's names and types. Only the ``stored`` type has the file's ids."""
    if isinstance(wanted, pa.UuidType) and array.type == wanted.storage_type:
        return wanted.wrap_array(array)
    if not wanted.num_fields or pa.types.is_null(stored):
        return arrays.plain(array).cast(wanted) if is_converted(stored, wanted) else array
    if pa.types.is_struct(wanted) != pa.types.is_struct(stored) or not stored.num_fields:
        raise pa.ArrowInvalid(f"it has a column of {stored}, where the table has {wanted}.")
    array = arrays.plain(array)
    present = arrays.mask_of(array.is_valid())
    if pa.types.is_struct(wanted):
        parts = arrays.fields_of(array)
        columns = [
            absent(field, len(array)) if own is None else projected(parts[own.name], own.type, field.type)
            for field, own in zip(wanted, matched(list(wanted), list(stored)), strict=True)
        ]
        return pa.StructArray.from_arrays(columns, names=wanted.names, mask=pa.array(~present))
    items, kinds = array.flatten(), (stored.field(0).type, wanted.field(0).type)
    if pa.types.is_map(wanted):
        pair = [projected(p, a.type, b.type) for p, a, b in zip(items.flatten(), *kinds, strict=True)]
        items = pa.StructArray.from_arrays(pair, names=["key", "value"])
    else:
        items = projected(items, *kinds)
    return arrays.spread(arrays.as_lists(items, arrays.list_lengths(array)[present]), present)


def is_converted(stored: pa.DataType, wanted: pa.DataType) -> bool:
    """Tell whether the file's type would be stored otherwise than the table's. Widths of integers do not."""
    if arrays.is_list(stored) and arrays.is_list(wanted):
        return is_converted(stored.value_type, wanted.value_type)
    is_fraction = pa.types.is_floating(wanted) or pa.types.is_decimal(wanted)
    is_blank = pa.types.is_null(stored)
    return stored != wanted and (
        is_fraction or is_blank or (arrays.is_text(wanted) and arrays.is_bytes(stored))
    )
