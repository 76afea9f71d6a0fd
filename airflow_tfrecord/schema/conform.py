"""
Fit a column to its layout, or raise InvalidValueError.

The result has the layout's own form: a struct for a group, a large list for a repeated feature, and for a
leaf its stored type (int64, float32 or large binary), in a flat large list if it is a tensor. Very many
integers in lists keep their width, as 64 bits would take many times their size in an Example.
"""

import json
import math
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records import binary, dictionary
from airflow_tfrecord.records.example import MANY_VALUES
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.inference.labels import UNLABELLED
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node, Repeated, describe, nested
from airflow_tfrecord.schema.scalars import convert
from airflow_tfrecord.schema.spelling import Spelling

_FILL_SPELLING = Spelling("cells", null_words=False, decimal=".")
_FILL_EXAMPLES = {"text": '""', "bytes": '""', "bool": "False", "label": "-1", "timestamp": '"1970-01-01"'}


@dataclass(frozen=True)
class _Place:
    """Where some values stand in their column, and where to count what is found in them."""

    spelling: Spelling
    path: str
    findings: Findings
    in_list: bool = False


def conform(
    array: pa.Array, node: Node, spelling: Spelling, name: str = "", findings: Findings | None = None
) -> pa.Array:
    """Fit the column ``name`` to its layout, and count in ``findings`` what the summary should mention."""
    return _conform(array, node, _Place(spelling, name, Findings() if findings is None else findings))


def _conform(array: pa.Array, node: Node, place: _Place) -> pa.Array:
    if isinstance(node, Leaf) and not node.shape:
        return _stored_scalars(array, node, place)
    array = arrays.nan_as_null(arrays.plain(array))
    if arrays.is_mixed(array.type):
        return _mixed(array, node, place)
    if isinstance(node, Leaf):
        return _tensors(array, node, place)
    if isinstance(node, Group):
        return _group(array, node, place)
    lengths, items = _open_lists(_transposed(array), node)
    if node.length is not None and (lengths != node.length).any():
        raise InvalidValueError(f"does not have {node.length} items")
    return arrays.as_lists(_conform(items, node.item, replace(place, in_list=True)), lengths)


def fill_value(leaf: Leaf) -> pa.Scalar:
    """Read a leaf's fill value as the leaf's type."""
    if leaf.type in ("time", "duration"):
        if not str(leaf.fill).removeprefix("-").isdecimal():
            raise InvalidValueError("is not a whole number of microseconds")
        leaf = Leaf("int64", fill=leaf.fill)
    return convert(pa.array([leaf.fill]), leaf, _FILL_SPELLING)[0]


def _mixed(array: pa.Array, node: Node, place: _Place) -> pa.Array:
    """Fit the values of each type on their own, then put them back in their rows."""
    parts = [(part.drop_null(), part.is_valid()) for part in array.flatten()]
    parts.append((pa.nulls(array.null_count), array.is_null()))
    fitted = pa.concat_arrays([_conform(values, node, place) for values, _ in parts])
    return fitted.take(
        np.argsort(np.concatenate([np.flatnonzero(arrays.mask_of(rows)) for _, rows in parts]))
    )


def _group(array: pa.Array, node: Group, place: _Place) -> pa.Array:
    if not pa.types.is_struct(array.type) and array.null_count < len(array):
        raise _is_not(node)
    fields = arrays.fields_of(array) if pa.types.is_struct(array.type) else {}
    for name in fields.keys() - node.fields.keys():
        if fields[name].null_count < len(array):
            raise InvalidValueError(f'has a field "{name}" that its feature lacks')
    if not node.fields:
        return pa.nulls(len(array), pa.struct([]))
    columns = []
    for name, child in node.fields.items():
        try:
            values = fields[name] if name in fields else pa.nulls(len(array))
            columns.append(_conform(values, child, replace(place, path=nested(place.path, name))))
        except InvalidValueError as error:
            raise InvalidValueError(f'has a field "{name}" that {error}') from None
    return pa.StructArray.from_arrays(columns, names=list(node.fields))


def _transposed(array: pa.Array) -> pa.Array:
    """Turn a struct of lists into a list of structs, as TFDS takes either for a Sequence of dicts."""
    if not pa.types.is_struct(array.type) or array.type.num_fields == 0:
        return array
    fields = {name: _transposed(arrays.plain(field)) for name, field in arrays.fields_of(array).items()}
    if not all(arrays.is_list(field.type) for field in fields.values()):
        return array
    lengths, *others = (arrays.list_lengths(field) for field in fields.values())
    if any((lengths != other).any() for other in others):
        raise InvalidValueError("has lists of different lengths")
    items = pa.StructArray.from_arrays([field.flatten() for field in fields.values()], names=list(fields))
    return arrays.as_lists(items, lengths)


def _open_lists(array: pa.Array, node: Node) -> tuple[binary.Offsets, pa.Array]:
    if arrays.is_list(array.type):
        return arrays.list_lengths(array), arrays.plain(array.flatten())
    if array.null_count < len(array):
        raise _is_not(node)
    return np.zeros(len(array), np.int64), pa.nulls(0)


def _tensors(array: pa.Array, leaf: Leaf, place: _Place) -> pa.Array:
    counts, values = _open_lists(array, leaf)
    present = arrays.mask_of(array.is_valid()) & ((counts > 0) | (place.spelling.origin != "example"))
    if not present.all() and None not in leaf.shape and (place.in_list or not leaf.optional):
        raise InvalidValueError("is missing, which its feature does not allow")
    counts = counts[present]
    # An Example holds a tensor flat. From any other source, each dimension has to be right.
    if place.spelling.origin != "example":
        lengths, counts = counts, np.ones(len(counts), np.int64)
        for axis, size in enumerate(leaf.shape):
            if axis:
                lengths, values = _open_lists(values, leaf)
            sizes = np.full(len(counts), size) if size is not None else _first_of_each(lengths, counts)
            if not np.array_equal(lengths, np.repeat(sizes, counts)):
                raise _is_not(leaf)
            counts = counts * sizes
    known = math.prod(size for size in leaf.shape if size is not None)
    if ((counts % max(known, 1) != 0) if None in leaf.shape else (counts != known)).any():
        raise _is_not(leaf)
    lengths = np.zeros(len(array), np.int64)
    lengths[present] = counts
    place = replace(place, in_list=True)
    if leaf.encoding != "none":
        return _as_raw(_scalars(values, leaf, place), leaf, binary.offsets_for(lengths))
    missing = pa.array(~present) if leaf.optional and not present.all() else None
    return pa.LargeListArray.from_arrays(
        pa.array(binary.offsets_for(lengths)), _stored_scalars(values, leaf, place), mask=missing
    )


def _first_of_each(lengths: binary.Offsets, counts: binary.Offsets) -> binary.Offsets:
    return np.append(lengths, 0)[binary.offsets_for(counts)[:-1]]


def _stored_scalars(array: pa.Array, leaf: Leaf, place: _Place) -> pa.Array:
    is_narrow = pa.types.is_integer(array.type) and array.type.bit_width < 64 and array.null_count == 0
    fits = leaf.encoding == "none" and leaf.type in ("int64", str(array.type))
    if len(array) > MANY_VALUES and place.in_list and is_narrow and fits:
        return array
    return _store(_scalars(array, leaf, place), leaf)


def _scalars(array: pa.Array, leaf: Leaf, place: _Place) -> pa.Array:
    values = converted(array, leaf, place.spelling)
    if leaf.type == "image":
        values = _images(values, leaf, place)
    if leaf.fill is not None or leaf.gaps_as:
        values = arrays.nan_as_null(values)
    if values.null_count == 0:
        return values
    if leaf.fill is not None:
        return values.fill_null(fill_value(leaf))
    if place.in_list:
        raise InvalidValueError(
            f"has a null inside a list, which cannot be stored{_fill_hint(place.path, leaf)}"
        )
    if leaf.type == "label":
        return values.fill_null(UNLABELLED)
    if leaf.optional and leaf.encoding == "none":
        return values
    if leaf.type not in FLOATS:
        raise InvalidValueError(f"is missing, which its feature does not allow{_fill_hint(place.path, leaf)}")
    return values.fill_null(math.nan)


def _images(values: pa.Array, leaf: Leaf, place: _Place) -> pa.Array:
    from airflow_tfrecord.schema.media.images import checked_image

    images = values.to_pylist()
    checked = [(data, []) if data is None else checked_image(data, leaf) for data in images]
    place.findings.update(finding.at(place.path) for _, findings in checked for finding in findings)
    stored = [data for data, _ in checked]
    return values if stored == images else pa.array(stored, binary.BINARY)


def _fill_hint(path: str, leaf: Leaf) -> str:
    if leaf.type == "image":
        return ""
    value = '"unknown"' if leaf.numbers_are_names else _FILL_EXAMPLES.get(leaf.type, "0")
    return f". To store a value in its place, set fill={{{json.dumps(path, ensure_ascii=False)}: {value}}}"


def converted(array: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array:
    """Convert a column of scalars, however it is encoded, to the leaf's own type."""
    if pa.types.is_dictionary(array.type):
        if dictionary.is_its_own_dictionary(array):
            return converted(array.dictionary, leaf, spelling)
        # Convert each value once. One that no row uses any more must not count.
        if dictionary.uses_every_word(array):
            return converted(array.dictionary, leaf, spelling).take(array.indices)
        used = pc.unique(array.indices).drop_null()
        values = converted(array.dictionary.take(used), leaf, spelling)
        return values.take(pc.index_in(array.indices, used))
    array = arrays.plain(array)
    if arrays.is_mixed(array.type):
        return pc.coalesce(*(converted(part, leaf, spelling) for part in array.flatten()))
    if spelling.origin == "example" and arrays.is_list(array.type):
        lengths = arrays.list_lengths(array)
        if lengths.max(initial=0) <= 1:
            return arrays.spread(converted(array.flatten(), leaf, spelling), lengths == 1)
    return convert(array, leaf, spelling)


def _store(values: pa.Array, leaf: Leaf) -> pa.Array:
    """Bring values of the leaf's own type to one of the three that an Example has."""
    if leaf.encoding != "none":
        return _as_raw(values, leaf, np.arange(len(values) + 1))
    if values.type == binary.BINARY:
        return values
    if values.type == pa.uint64():
        return values.view(pa.int64())
    return values.cast(pa.float32() if pa.types.is_floating(values.type) else pa.int64())


def _as_raw(values: pa.Array, leaf: Leaf, offsets: binary.Offsets) -> pa.Array:
    raw = binary.regroup(binary.rows_of(values.to_numpy(zero_copy_only=False)), offsets)
    if leaf.encoding == "zlib":
        return pa.array([zlib.compress(data) for data in raw.to_pylist()], binary.BINARY)
    return raw


def _is_not(node: Node) -> InvalidValueError:
    return InvalidValueError(f"is not {'a ' * isinstance(node, Repeated)}{describe(node)}")
