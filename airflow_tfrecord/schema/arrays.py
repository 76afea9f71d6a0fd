"""One way to look at the many Arrow types that mean the same."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records.binary import Offsets, offsets_for

# A column of values of several types is a struct with a field for each type, of which one is set.
MIXED = "\0"


def plain(array: pa.Array) -> pa.Array:
    """Take off dictionaries, extension types, views and maps. A UUID is text."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if isinstance(kind, pa.FixedShapeTensorType):
        values, shape = array.storage.flatten(), kind.shape
        if is_permuted(kind):
            order = np.arange(math.prod(shape)).reshape(shape).transpose(kind.permutation)
            values = values.take((np.arange(0, len(values), order.size)[:, None] + order.ravel()).ravel())
            shape = order.shape
        return as_lists(
            as_tensors(values, shape[1:]), list_lengths(array.storage) // math.prod(shape[1:]), shape[0]
        )
    if isinstance(kind, pa.UuidType):
        return _uuids_as_text(array.storage)
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    if pa.types.is_map(kind):
        pair = pa.struct([pa.field("key", kind.key_type, False), ("value", kind.item_type)])
        return array.cast(pa.list_(pair))
    return array


def _uuids_as_text(uuids: pa.Array) -> pa.Array:
    data = uuids.buffers()[1][16 * uuids.offset :][: 16 * len(uuids)].to_pybytes() if len(uuids) else b""
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)).view("S36").ravel()
    return pa.array(texts, pa.large_binary(), mask=mask_of(uuids.is_null())).cast(pa.large_string())


def is_text(kind: pa.DataType) -> bool:
    """Tell whether this is one of the string types."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_bytes(kind: pa.DataType) -> bool:
    """Tell whether this is one of the binary types."""
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)


def is_list(kind: pa.DataType) -> bool:
    """Tell whether this is one of the list types."""
    return hasattr(kind, "value_field")


def is_permuted(kind: pa.DataType) -> bool:
    """Tell whether this is a tensor whose axes are stored in another order than their own."""
    order = list(getattr(kind, "permutation", None) or ())
    return order != sorted(order)


def is_mixed(kind: pa.DataType) -> bool:
    """Tell whether this holds values of several types."""
    return pa.types.is_struct(kind) and kind.num_fields > 0 and kind.field(0).name.startswith(MIXED)


def fields_of(array: pa.Array) -> dict[str, pa.Array]:
    """Return a struct's columns. Where the struct is null, so are they."""
    return dict(zip(array.type.names, array.flatten(), strict=True))


def list_lengths(array: pa.Array) -> Offsets:
    """Return each list's length, which is 0 for a missing one."""
    return pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)


def as_lists(values: pa.Array, lengths: Offsets, fixed: int | None = None) -> pa.Array:
    """Cut values into lists, of a fixed-size type if they all have the length ``fixed``."""
    if fixed and (lengths == fixed).all():
        return pa.FixedSizeListArray.from_arrays(values, fixed)
    return pa.LargeListArray.from_arrays(offsets_for(lengths), values)


def as_tensors(values: pa.Array, shape: Sequence[int]) -> pa.Array:
    """Cut flat values into nested lists of fixed sizes."""
    for size in reversed(shape):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return values


def nan_as_null(array: pa.Array) -> pa.Array:
    """Make NaN a missing value, which it stands for in pandas's columns of integers or text."""
    if not pa.types.is_floating(array.type):
        return array
    is_nan = pc.is_nan(array.cast(pa.float32()) if array.type == pa.float16() else array)
    return pc.if_else(is_nan, None, array) if is_nan.true_count else array


def has_values(array: pa.Array) -> bool:
    """Tell whether a column has anything but nulls and NaN."""
    # The first few values nearly always settle it.
    return any(nan_as_null(part).null_count < len(part) for part in (array[:64], array))


def mask_of(flags: pa.Array) -> NDArray[np.bool_]:
    """Turn Arrow booleans into NumPy's, with null as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def spread(values: pa.Array, present: NDArray[np.bool_]) -> pa.Array:
    """Put the values where ``present`` is set, and nulls between them."""
    return values if present.all() else values.take(pa.array(np.cumsum(present) - 1, mask=~present))


def python_values(array: pa.Array) -> list[object]:
    """Return a column as Python values, also where it mixes types."""
    return [_unmixed(value) for value in array.to_pylist()]


def _unmixed(value: object) -> object:
    if isinstance(value, list):
        return [_unmixed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if any(name.startswith(MIXED) for name in value):
        return next((_unmixed(item) for item in value.values() if item is not None), None)
    return {name: _unmixed(item) for name, item in value.items()}


def can_join(one: pa.RecordBatch, other: pa.RecordBatch) -> bool:
    """Tell whether two batches have the same columns, and can be made one."""
    # What a file says of itself as a whole, such as its number of rows, has been made use of by now.
    schema, others = one.schema, other.schema
    is_alike = len(schema) > 0 and (
        schema.equals(others, check_metadata=True)
        or schema.remove_metadata().equals(others.remove_metadata(), check_metadata=True)
    )
    nested = (index for index, kind in enumerate(schema.types) if type(kind) is not pa.DataType)
    return is_alike and all(_has_joinable_words(batch[index]) for index in nested for batch in (one, other))


def _has_joinable_words(array: pa.Array) -> bool:
    """Arrow cannot join dictionaries that have a null, nor words that are too many for their indexes."""
    array = getattr(array, "storage", array)
    if pa.types.is_dictionary(array.type):
        return array.type.index_type.bit_width >= 32 and array.dictionary.null_count == 0
    if pa.types.is_struct(array.type):
        return all(_has_joinable_words(array.field(index)) for index in range(array.type.num_fields))
    return not hasattr(array, "values") or _has_joinable_words(array.values)
