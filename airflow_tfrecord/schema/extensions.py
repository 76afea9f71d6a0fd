"""
Columns whose meaning their writer put into Arrow's metadata: periods, tensors and a range as the index.

Neither pandas nor Ray is imported. Without its library, an extension type is only a field's metadata.
"""

import json
import pickletools
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema import arrays

_NAME, _METADATA, _PANDAS = b"ARROW:extension:name", b"ARROW:extension:metadata", b"pandas"
_PERIOD, _RAY_TENSORS = "pandas.period", ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# NumPy's unit for each frequency that counts from 1970 on, also as pandas 1 spelled it.
_UNITS = {"M": "M", "D": "D", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_UNITS |= {unit: unit for unit in ("h", "s", "ms", "us", "ns")}


def needs_interpreting(field: pa.Field) -> bool:
    """Tell whether a column's stored values, or some within them, stand for others."""
    kind = getattr(field.type, "storage_type", field.type)
    return (
        _extension(field)[0] in (_PERIOD, *_RAY_TENSORS)
        or arrays.is_permuted(field.type)
        or any(needs_interpreting(kind.field(index)) for index in range(kind.num_fields))
    )


def is_interpreted(schema: pa.Schema) -> bool:
    """Tell whether any column of a file needs interpreting."""
    return _is_interpreted(schema.serialize().to_pybytes())


@lru_cache(maxsize=8)
def _is_interpreted(serialized: bytes) -> bool:
    """Many files have the same schema. Equal ones may still differ in their metadata."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    return bool(marked_periods(schema)) or any(map(needs_interpreting, schema))


def interpreted(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Make timestamps of periods, and give tensors their shape."""
    for index, field in enumerate(batch.schema):
        if needs_interpreting(field):
            batch = batch.set_column(index, field.name, _interpreted(field, batch.column(index)))
    return batch


def marked_periods(schema: pa.Schema) -> dict[str, pa.Field]:
    """Return as extension fields the periods that only pandas's metadata names, as fastparquet has it."""
    marked = {}
    for column in _pandas_metadata(schema).get("columns", []):
        period, name = re.fullmatch(r"period\[(.+)\]", str(column.get("numpy_type"))), column.get("name")
        if period and name in schema.names and schema.field(name).type == pa.int64():
            metadata = {_NAME: _PERIOD, _METADATA: json.dumps({"freq": period[1]})}
            marked[name] = schema.field(name).with_metadata(metadata)
    return marked


def range_index(schema: pa.Schema) -> tuple[str, range] | None:
    """Return the name and the values of an index that pandas stored as three numbers, and not as a column."""
    for index in _pandas_metadata(schema).get("index_columns", []):
        is_named = isinstance(index, dict) and index.get("kind") == "range" and index.get("name") is not None
        if is_named and str(index["name"]) not in schema.names:
            return str(index["name"]), range(index["start"], index["stop"], index["step"])
    return None


def with_index(batch: pa.RecordBatch, name: str, values: range) -> pa.RecordBatch:
    """Add the index as a column."""
    return batch.append_column(name, pa.array(np.arange(len(values)) * values.step + values.start))


def with_pandas_types(batch: pa.RecordBatch, before: pa.Schema) -> pa.RecordBatch:
    """Keep what pandas noted of the columns that are as ``before``, such as that integers may be missing."""
    pandas, types = _pandas_metadata(before), dict(zip(before.names, before.types, strict=True))
    same = {field.name for field in batch.schema if field.type == types.get(field.name)}
    columns = [
        column
        for column in pandas.get("columns", [])
        if column.get("field_name") in same and "period" not in str(column.get("numpy_type"))
    ]
    metadata = {_PANDAS: json.dumps(pandas | {"index_columns": [], "columns": columns})}
    return batch.replace_schema_metadata(metadata) if pandas else batch


def interpreted_batches(table: pa.Table, rows: int) -> list[pa.RecordBatch]:
    """Cut a table from the user's code into batches, with all that its metadata says."""
    batches, first = [], 0
    index = range_index(table.schema)
    for batch in table.to_batches(rows):
        if index and len(index[1]) == len(table):
            batch = with_index(batch, index[0], index[1][first : first + len(batch)])
        batches.append(interpreted(batch))
        first += len(batch)
    return batches


def _pandas_metadata(schema: pa.Schema) -> dict[str, Any]:
    with suppress(ValueError):
        return schema.pandas_metadata or {}
    return {}


def _extension(field: pa.Field) -> tuple[str, bytes]:
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    return metadata.get(_NAME, b"").decode(errors="replace"), metadata.get(_METADATA, b"")


def _interpreted(field: pa.Field, array: pa.Array) -> pa.Array:
    if not needs_interpreting(field):
        return array
    name, metadata = _extension(field)
    array = arrays.plain(array)
    present = arrays.mask_of(array.is_valid())
    if name == _PERIOD:
        starts = _period_starts(array.fill_null(0).to_numpy(), json.loads(metadata)["freq"], field.name)
        return pa.array(starts, mask=~present)
    if isinstance(field.type, pa.FixedShapeTensorType):
        return array
    if name in _RAY_TENSORS:
        shape = _ray_shape(metadata)
        return arrays.spread(arrays.as_tensors(array.flatten(), shape), present) if shape[1:] else array
    kind = getattr(field.type, "storage_type", field.type)
    if pa.types.is_struct(kind):
        parts = [_interpreted(*part) for part in zip(kind, array.flatten(), strict=True)]
        return pa.StructArray.from_arrays(parts, names=kind.names, mask=pa.array(~present))
    items = _interpreted(kind.field(0), array.flatten())
    lists = arrays.as_lists(
        items, arrays.list_lengths(array)[present], getattr(array.type, "list_size", None)
    )
    return arrays.spread(lists, present)


def _period_starts(ordinals: NDArray[np.int64], frequency: str, column: str) -> NDArray[np.datetime64]:
    """Return when each period starts. A year, a quarter or a week is named after where it ends."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in ("Y", "A", "Q"):
        ordinals, unit = ordinals * (3 if unit == "Q" else 12) + _MONTHS.index(end or "DEC") - 11, "M"
    elif unit == "W":
        ordinals, unit = ordinals * 7 + _DAYS.index(end or "SUN") - 10, "D"
    elif unit == "B":
        ordinals, unit = (ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3, "D"
    if unit not in _UNITS:
        raise BadInputError(f'Column "{column}" holds periods of "{frequency}". Store them as timestamps.')
    starts = ordinals.view(f"datetime64[{_UNITS[unit]}]")
    return starts if _UNITS[unit] == "ns" else starts.astype("datetime64[us]")


def _ray_shape(metadata: bytes) -> list[int]:
    with suppress(ValueError):
        return json.loads(metadata)
    # Some versions pickle it. Its numbers can be read without running the pickle.
    return [int(value or 0) for code, value, _ in pickletools.genops(metadata) if "INT" in code.name]
