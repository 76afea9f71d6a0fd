"""From Python values to Arrow arrays, changing none of them and guessing nothing."""

import datetime
import math
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.inference.profile import check_width
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.spec.limits import MAX_DEPTH

_MOST_DIGITS = 75
# In this order, as a bool is an int, and a datetime is a date.
_FAMILIES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "bool": (bool, np.bool_),
    "duration": (datetime.timedelta,),
    "numpy_duration": (np.timedelta64,),
    "numpy_timestamp": (np.datetime64,),
    "int": (int, np.integer),
    "float32": (np.float32, np.float16),
    "float": (float, np.floating),
    "decimal": (Decimal,),
    "text": (str,),
    "name": (os.PathLike, uuid.UUID),
    "bytes": (bytes, bytearray, memoryview),
    "timestamp": (datetime.datetime,),
    "date": (datetime.date,),
    "time": (datetime.time,),
    "list": (list, tuple, np.ndarray),
    "struct": (Mapping,),
}
_TYPES = {
    "bool": pa.bool_(),
    "int": pa.int64(),
    "uint": pa.uint64(),
    "float32": pa.float32(),
    "float": pa.float64(),
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}


class TooSparseError(Exception):
    """Rows have so many different keys that their columns would be nearly all gaps. Fewer rows will do."""


@dataclass
class Room:
    """How many more gaps the columns of a batch may have."""

    gaps: float = math.inf


def to_array(values: Sequence[Any], room: Room, depth: int = 0) -> pa.Array:
    """Convert values, or raise InvalidValueError. Values of several types make a mixed array."""
    if depth > MAX_DEPTH:
        raise InvalidValueError(f"is nested more than the limit of {MAX_DEPTH} deep")
    types = set(map(type, values))
    if np.ndarray in types:
        values = [value[()] if type(value) is np.ndarray and value.ndim == 0 else value for value in values]
        types = set(map(type, values))
    families = {_family(kind) for kind in types}
    if "pandas_null" in families:
        return to_array(
            [None if _family(value.__class__) == "pandas_null" else value for value in values], room, depth
        )
    families.discard("null")
    if not families:
        return pa.nulls(len(values))
    if len(families) == 1:
        try:
            return _of_family(families.pop(), values, room, depth)
        except OverflowError:
            pass
    labels = [_family_of_value(value) for value in values]
    parts = {
        arrays.MIXED + family: _of_family(
            family,
            [value if label == family else None for value, label in zip(values, labels, strict=True)],
            room,
            depth,
        )
        for family in sorted(set(labels) - {"null"})
    }
    missing = pa.array([label == "null" for label in labels])
    return pa.StructArray.from_arrays(list(parts.values()), names=list(parts), mask=missing)


def to_columns(rows: Sequence[Mapping[Any, Any] | None], room: Room) -> dict[str, list[Any]]:
    """Turn dicts into a list for each name that any of them has."""
    if alike := _of_alike(rows):
        return alike
    present = [row or {} for row in rows]
    names = dict.fromkeys(chain.from_iterable(present))
    check_width(len(names))
    room.gaps -= len(names) * len(present) - sum(map(len, present))
    if room.gaps < 0:
        raise TooSparseError
    if not all(isinstance(name, str) for name in names):
        raise InvalidValueError("has a key that is not text")
    return {name: [row.get(name) for row in present] for name in names}


def _of_alike(rows: Sequence[Any]) -> dict[str, list[Any]] | None:
    """Take plain dicts apart without a step of Python for each value, if they all have the same keys."""
    if set(map(type, rows)) != {dict} or len(set(map(len, rows))) > 1 or len(names := list(rows[0])) < 2:
        return None
    if set(map(type, names)) != {str}:
        return None
    check_width(len(names))
    try:
        values = list(chain.from_iterable(map(itemgetter(*names), rows)))
    except KeyError:
        return None
    return {name: values[index :: len(names)] for index, name in enumerate(names)}


@cache
def _family(kind: Any) -> str:
    if kind.__name__ in ("NAType", "NaTType"):
        return "pandas_null"
    for family, members in _FAMILIES.items():
        if issubclass(kind, members):
            return family
    raise InvalidValueError(f"is of type {kind.__name__}, which needs a tfds.features connector")


def _family_of_value(value: Any) -> str:
    family = _family(value.__class__)
    if family != "int" or -(2**63) <= value < 2**63:
        return family
    # As in a CSV file, an integer too long for any type is text.
    return "uint" if 0 < value < 2**64 else "name"


def _of_family(family: str, values: Sequence[Any], room: Room, depth: int) -> pa.Array:
    if family == "list":
        return _lists(values, room, depth)
    if family == "struct":
        fields = {
            name: to_array(column, room, depth + 1) for name, column in to_columns(values, room).items()
        }
        missing = pa.array([value is None for value in values])
        if not fields:
            return pa.array([None if value is None else {} for value in values], pa.struct([]))
        return pa.StructArray.from_arrays(list(fields.values()), names=list(fields), mask=missing)
    if family == "decimal":
        return _decimals(values)
    if family in _RESPELLED:
        respell, kind = _RESPELLED[family]
        values = [None if value is None else respell(value) for value in values]
    else:
        kind = _TYPES[family]
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        raise InvalidValueError("is not valid Unicode") from None
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise (
            OverflowError() if family == "int" else InvalidValueError(f"cannot be stored ({error})")
        ) from None


def _decimals(values: Sequence[Any]) -> pa.Array:
    """Keep whole numbers exact. Those that are written with a fractional part, as 5.00 is, stay decimals."""
    present = [value for value in values if value is not None and not value.is_nan()]
    if not all(
        value.is_finite() and value.adjusted() < _MOST_DIGITS and value == int(value) for value in present
    ):
        return pa.array([None if value is None else float(value) for value in values], pa.float64())
    whole = [None if value is None or value.is_nan() else int(value) for value in values]
    if any(value.as_tuple().exponent < 0 for value in present):
        return pa.array(whole, pa.decimal256(_MOST_DIGITS + 1, 1))
    return pa.array(whole, pa.decimal256(_MOST_DIGITS, 0))


def _lists(values: Sequence[Any], room: Room, depth: int) -> pa.Array:
    present = [value for value in values if value is not None]
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    are_arrays = all(type(value) is np.ndarray for value in present)
    if are_arrays and len({(v.dtype, v.shape[1:]) for v in present}) == 1 and present[0].dtype.kind in "biuf":
        items = _from_numpy(np.concatenate(present) if present[1:] else present[0])
    else:
        items = to_array(list(chain.from_iterable(present)), room, depth + 1)
    lists = arrays.as_lists(items, lengths, int(lengths[0]) if are_arrays else None)
    return arrays.spread(lists, np.array([value is not None for value in values]))


def _from_numpy(tensor: NDArray[Any]) -> pa.Array:
    values = pa.array(tensor.astype(tensor.dtype.newbyteorder("="), copy=False).ravel())
    for axis in range(tensor.ndim - 1, 0, -1):
        size = tensor.shape[axis]
        values = arrays.as_lists(values, np.full(int(np.prod(tensor.shape[:axis])), size), size)
    return values


def _naive_utc(moment: datetime.datetime) -> datetime.datetime:
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if moment.tzinfo else moment


_RESPELLED: dict[str, tuple[Callable[[Any], Any], pa.DataType]] = {
    "name": (str, pa.large_string()),
    "timestamp": (_naive_utc, pa.timestamp("us")),
    "numpy_timestamp": (lambda moment: moment.astype("datetime64[us]").item(), pa.timestamp("us")),
    "numpy_duration": (lambda span: span.astype("timedelta64[us]").item(), pa.duration("us")),
}
