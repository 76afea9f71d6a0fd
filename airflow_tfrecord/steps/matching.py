"""Finding which row each of a function's results came from, by the values that it has left as they were."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.schema.arrays import nan_as_null

Indexes = NDArray[np.intp]
Columns = Mapping[str, pa.Array]


def match_rows(
    given: Columns, made: Columns, key: Sequence[str], hidden: Sequence[pa.Array]
) -> Indexes | None:
    """
    Return the index of each result's row, or None if that is not certain.

    :param hidden: What the results are to take over from their rows. Rows that agree in that, or in all that
        the function saw, may stand in for each other.
    """
    if not given or not made:
        return None
    count, results = (len(next(iter(columns.values()))) for columns in (given, made))
    if count == 1:
        return np.zeros(results, np.intp)
    if _memory_of(given) & _memory_of(made):
        return np.arange(count)
    given, made = ({name: nan_as_null(c) for name, c in columns.items()} for columns in (given, made))
    for codes, may_repeat in _evidence(given, made, key):
        both = np.zeros(count + results, np.intp)
        for each in codes:
            both = np.unique(both * count + each, return_inverse=True)[1]
        own, theirs, order = both[:count], both[count:], np.argsort(both[:count], stable=True)
        starts = own[order].searchsorted(theirs)
        sizes, turns = own[order].searchsorted(theirs, "right") - starts, _turns(theirs)
        firsts = order[own[order].searchsorted(own)]
        are_found = (sizes > 0).all() if may_repeat else (turns < sizes).all()
        if are_found and any(
            all(c.take(firsts).equals(c) for c in some) for some in (hidden, given.values())
        ):
            return order[starts + turns % sizes]
    return None


def _evidence(given: Columns, made: Columns, key: Sequence[str]) -> Iterator[tuple[list[Indexes], bool]]:
    """Yield the codes of columns to match by, and whether a row may then have given several results."""
    flat = [name for name, column in given.items() if not pa.types.is_nested(column.type)]
    returned = {n: codes for n in flat if n in made and (codes := _codes(given[n], made[n])) is not None}
    new = [column for name, column in made.items() if name not in given]
    in_place = [n for n, c in given.items() if any(map(c.equals, [made[n]] if n in made else new))]
    # Numbers that count up may be new ones, for rows in another order.
    has_moved = any(name not in in_place for name in returned)
    counting = {n for n in in_place if _counts_up(given[n]) and (has_moved or n not in made)}
    returned = {name: codes for name, codes in returned.items() if name not in counting}
    for names in (flat, given):
        if found := [_codes(given[n], given[n]) for n in in_place if n in names and n not in counting]:
            yield [each for each in found if each is not None], False
    if key and set(key) <= returned.keys():
        yield [returned[name] for name in key], True
    for nested in ([], [name for name in given if name in made and name not in flat]):
        returned |= {n: codes for n in nested if (codes := _codes(given[n], made[n])) is not None}
        # One column of numbers may have been turned into others among its own, as by 1 - x.
        telling = [name for name, codes in returned.items() if codes.any()]
        if telling[1:] or not telling or not _is_number(given[telling[0]].type):
            yield list(returned.values()), returned.keys() == given.keys()


def _codes(own: pa.Array, theirs: pa.Array) -> Indexes | None:
    """Number the values of a column, as given and as returned, unless it has come back with others."""
    if pa.types.is_nested(own.type):
        own, theirs = (pa.array(map(repr, each.to_pylist()), pa.large_string()) for each in (own, theirs))
    with suppress(pa.ArrowException):
        values = pc.unique(own)
        codes = pa.concat_arrays([pc.index_in(each.cast(own.type), values) for each in (own, theirs)])
        return None if codes.null_count else codes.to_numpy().astype(np.intp)
    return None


def _memory_of(columns: Columns) -> set[tuple[object, ...]]:
    """Say where columns lie. One that comes back in the same place has not been moved by anything."""
    found = ((column, [b.address for b in column.buffers() if b and b.size]) for column in columns.values())
    return {(column.type, column.offset, len(column), *addresses) for column, addresses in found if addresses}


def _counts_up(column: pa.Array) -> bool:
    is_whole = pa.types.is_integer(column.type) and not column.null_count
    return is_whole and bool((np.diff(column.to_numpy()) == 1).all())


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _turns(codes: Indexes) -> Indexes:
    """Count how often each code came before."""
    order, turns = np.argsort(codes, stable=True), np.empty_like(codes)
    turns[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
    return turns
