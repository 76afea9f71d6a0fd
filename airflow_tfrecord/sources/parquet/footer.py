"""What a Parquet file's footer says of its values, without any of them being read."""

from typing import Any

import pyarrow as pa

from airflow_tfrecord.schema.arrays import is_list
from airflow_tfrecord.schema.extensions import marked_periods, needs_interpreting
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.parquet.reading import row_groups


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
        is_floats = is_list(field.type) and field.type.value_type == pa.float32()
        path = f"{field.name}.list.element" if is_floats else field.name
        found = [group.column(paths[path]).statistics for group in groups if path in paths]
        if not found or not all(statistics and statistics.has_null_count for statistics in found):
            continue
        has_nulls = any(statistics.null_count for statistics in found)
        # NaN is neither a least value nor a null, so this also tells a column of nothing else.
        has_bounds = any(statistics.has_min_max for statistics in found)
        if not any(statistics.num_values for statistics in found):
            continue
        if field.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            least = most = "..."
        elif field.type == pa.float32() and has_bounds:
            least = most = 0.0
        elif is_floats and has_bounds and not has_nulls:
            least = most = [0.0] * getattr(field.type, "list_size", 1)
        elif pa.types.is_signed_integer(field.type) and all(statistics.has_min_max for statistics in found):
            least, most = min(s.min for s in found), max(s.max for s in found)
        else:
            continue
        stand_ins[field.name] = pa.array([least, most, None if has_nulls else most], field.type)
    return stand_ins
