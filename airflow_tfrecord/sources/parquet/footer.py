"""What a Parquet file's footer says of its values, without any of them being read."""

import math
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.arrays import is_list
from airflow_tfrecord.schema.extensions import marked_periods, needs_interpreting
from airflow_tfrecord.sources.parquet.reading import row_groups
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES


def check_record_sizes(file: Any, path: str, wants: Callable[[str], bool]) -> None:
    """Refuse a row group whose average row is past the limit. Decoding it would take many times as much."""
    has_lists = any(column.max_repetition_level for column in file.schema)
    # Few groups are large enough to be worth a look at each of their columns.
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    if not (large := [group for group in groups if has_lists or group.total_byte_size >= MAX_RECORD_BYTES]):
        return
    unwanted = tuple(f"{name}." for name in file.schema_arrow.names if not wants(name))
    columns = [index for index, c in enumerate(file.schema) if not f"{c.path}.".startswith(unwanted)]
    for group in large:
        least = sum(_least_bytes(group.column(index), group.num_rows) for index in columns)
        if group.num_rows and least > MAX_RECORD_BYTES * group.num_rows:
            raise BadInputError(
                f"{path} has a row that takes at least {least // group.num_rows:,} bytes as an Example, "
                f"past the limit of {MAX_RECORD_BYTES:,}. Divide it among several rows."
            )


def _least_bytes(chunk: Any, rows: int) -> int:
    """Leave out what may be headers, lengths or empty lists, and count one byte for an integer."""
    if chunk.physical_type == "BYTE_ARRAY":
        return chunk.total_uncompressed_size * 9 // 10 - 4 * chunk.num_values
    return (chunk.num_values - rows) * (4 if chunk.physical_type in ("FLOAT", "DOUBLE") else 1)


def stand_ins_for(file: Any, unit: Unit) -> dict[str, Any]:
    """For each column whose footer says all that matters, make three values that say the same."""
    least: Any
    most: Any
    groups = [group for _, group, _ in row_groups(file, unit)]
    paths = {file.schema.column(index).path: index for index in range(len(file.schema))}
    stand_ins = {}
    periods = marked_periods(file.schema_arrow)
    for field in file.schema_arrow:
        if needs_interpreting(periods.get(field.name, field)):
            continue
        in_list = is_list(field.type)
        kind = field.type.value_type if in_list else field.type
        path = f"{field.name}.list.element" if in_list else field.name
        found = [group.column(paths[path]).statistics for group in groups if path in paths]
        if not found or not all(statistics and statistics.has_null_count for statistics in found):
            continue
        has_nulls = any(statistics.null_count for statistics in found)
        # NaN is neither a least value nor a null, so this also tells a column of nothing else.
        has_bounds = any(statistics.has_min_max for statistics in found)
        # Bounds show neither NaN, which is a gap, nor a number that is too small for a float32.
        if has_nulls if in_list else has_bounds and pa.types.is_floating(kind):
            continue
        if not any(statistics.num_values for statistics in found):
            if in_list or not has_nulls:
                continue
            least = most = None
        elif field.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            least = most = "..."
        elif kind == pa.float32() and has_bounds:
            least = most = 0.0
        elif (pa.types.is_signed_integer(kind) or kind == pa.float64()) and all(map(_is_bounded, found)):
            least, most = min(s.min for s in found), max(s.max for s in found)
        else:
            continue
        if in_list:
            least, most = ([value] * getattr(field.type, "list_size", 1) for value in (least, most))
        stand_ins[field.name] = (
            pa.nulls(3, field.type)
            if least is None
            else pa.array([least, most, None if has_nulls else most], field.type)
        )
    return stand_ins


def _is_bounded(statistics: Any) -> bool:
    return statistics.has_min_max and math.isfinite(statistics.min) and math.isfinite(statistics.max)
