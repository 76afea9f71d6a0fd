"""
Turn many serialized Examples into columns at once. ``example.py`` shows their form.

Each level of an Example is a series of fields ``0A length content``. All rows take their first field
together, then their second, and so on.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.binary import BINARY, Offsets, offsets_for
from airflow_tfrecord.records.example_proto import SequenceExample
from airflow_tfrecord.records.parsing import features_of

Kind = Literal["bytes", "float", "int64"]

_TAGS = {"bytes": 0x0A, "float": 0x12, "int64": 0x1A}
_FIRST, _SECOND = 0x0A, 0x12
# A length has at most five bytes, and a tag one.
_PADDING = bytes(8)


class _UnusualError(Exception):
    """Protobuf allows other forms than the one that its libraries write."""


class _Fields(NamedTuple):
    """Where the contents of some fields lie, in order, and the index of the message that each is in."""

    starts: Offsets
    stops: Offsets
    owners: NDArray[np.intp]


def decode_examples(payloads: Sequence[bytes], kinds: Mapping[str, Kind]) -> dict[str, pa.Array]:
    """Return some features as lists, which are null where an Example lacks them."""
    try:
        return _decode(payloads, kinds)
    except _UnusualError:
        pass
    try:
        return _decode(list(map(_rewritten, payloads)), kinds)
    except _UnusualError:
        raise ValueError("a feature holds values of another kind") from None


def _rewritten(payload: bytes) -> bytes:
    example = SequenceExample(context={"feature": features_of(payload)})
    example.DiscardUnknownFields()
    return example.SerializeToString()


def _decode(payloads: Sequence[bytes], kinds: Mapping[str, Kind]) -> dict[str, pa.Array]:
    data = np.frombuffer(b"".join([*payloads, _PADDING]), np.uint8)
    offsets = offsets_for(np.fromiter(map(len, payloads), np.int64, len(payloads)))
    maps = _fields_in(data, offsets[:-1], offsets[1:])
    entries = _fields_in(data, maps.starts, maps.stops)
    name_starts, name_stops = _field_at(data, entries.starts, entries.stops, _FIRST)
    wanted = pa.array([name.encode() for name in kinds], BINARY)
    which = pc.index_in(_spans(data, name_starts, name_stops), wanted).fill_null(len(kinds)).to_numpy()
    order = np.argsort(which.astype(np.min_scalar_type(len(kinds))), stable=True)
    edges, columns = offsets_for(np.bincount(which, minlength=len(kinds))), {}
    for (name, kind), first, last in zip(kinds.items(), edges, edges[1:], strict=False):
        own = order[first:last]
        rows, (starts, stops) = (
            maps.owners[entries.owners[own]],
            _field_at(data, name_stops[own], entries.stops[own], _SECOND),
        )
        if (np.diff(rows) == 0).any():
            raise _UnusualError
        values, counts = _values(data, starts, stops, kind)
        lengths, is_absent = np.zeros(len(payloads), np.int64), np.ones(len(payloads), np.bool_)
        lengths[rows], is_absent[rows] = counts, False
        columns[name] = pa.LargeListArray.from_arrays(offsets_for(lengths), values, mask=pa.array(is_absent))
    return columns


def _values(data: NDArray[np.uint8], starts: Offsets, stops: Offsets, kind: Kind) -> tuple[pa.Array, Offsets]:
    """Return the values of some features, and how many each has."""
    filled = np.flatnonzero(starts < stops)
    items = _fields_in(data, *_field_at(data, starts[filled], stops[filled], _TAGS[kind]))
    contents, owners = _spans(data, items.starts, items.stops), filled[items.owners]
    packed, sizes = np.frombuffer(binary.content_of(contents), np.uint8), items.stops - items.starts
    if kind == "bytes":
        values, counts = contents, None
    elif kind == "float":
        values, counts = pa.array(packed.view("<f4")), sizes // 4
    else:
        ends = np.flatnonzero(packed < 0x80)
        values, counts = pa.array(_varints(packed, ends)), np.diff(ends.searchsorted(offsets_for(sizes)))
    return values, np.bincount(owners, counts, len(starts)).astype(np.int64)


def _varints(packed: NDArray[np.uint8], ends: Offsets) -> NDArray[np.int64]:
    """Read each from its last byte, which has its highest bits."""
    values, sizes = packed[ends].astype(np.uint64), np.diff(ends, prepend=-1)
    longer, back = np.flatnonzero(sizes > 1), 1
    while len(longer):
        values[longer] = values[longer] << np.uint64(7) | packed[ends[longer] - back] & np.uint8(0x7F)
        longer, back = longer[sizes[longer] > back + 1], back + 1
    return values.view(np.int64)


def _field_at(data: NDArray[np.uint8], at: Offsets, limits: Offsets, tag: int) -> tuple[Offsets, Offsets]:
    """Return where the content of the field at each position starts and stops."""
    first, starts = data[at + 1], at + 2
    lengths, longer = (first & 0x7F).astype(np.int64), np.flatnonzero(first > 0x7F)
    for shift in range(7, 35, 7):
        if not len(longer):
            break
        more = data[starts[longer]]
        lengths[longer] |= (more & 0x7F).astype(np.int64) << shift
        starts[longer] += 1
        longer = longer[more > 0x7F]
    if len(longer) or (data[at] != tag).any() or ((stops := starts + lengths) > limits).any():
        raise _UnusualError
    return starts, stops


def _fields_in(data: NDArray[np.uint8], starts: Offsets, stops: Offsets) -> _Fields:
    """Find all fields of some messages, which have to have only the first kind."""
    owners = np.flatnonzero(starts < stops)
    at, limits, found = starts[owners], stops[owners], list[_Fields]()
    while len(owners) or not found:
        start, at = _field_at(data, at, limits, _FIRST)
        found.append(_Fields(start, at, owners))
        if not (goes_on := at < limits).all():
            at, limits, owners = at[goes_on], limits[goes_on], owners[goes_on]
    if not found[1:]:
        return found[0]
    firsts = offsets_for(np.bincount(np.concatenate([each.owners for each in found])))
    places = np.concatenate([firsts[each.owners] + turn for turn, each in enumerate(found)])
    ordered = np.empty((3, len(places)), np.int64)
    for row, parts in zip(ordered, zip(*found, strict=True), strict=True):
        row[places] = np.concatenate(parts)
    return _Fields(*ordered)


def _spans(data: NDArray[np.uint8], starts: Offsets, stops: Offsets) -> pa.Array:
    """Copy ranges that are in order."""
    edges = np.append(np.stack([starts, stops], axis=1).ravel(), len(data))
    return binary.cut(data, edges).take(np.arange(0, 2 * len(starts), 2))
