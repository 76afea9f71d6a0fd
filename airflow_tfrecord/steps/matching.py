"""Finding which row each of a function's results came from, by the values that it has left as they were."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Indexes = NDArray[np.intp]


def match_rows(
    given: pa.RecordBatch, made: pa.RecordBatch, key: Sequence[str], hidden: Sequence[pa.Array]
) -> Indexes | None:
    """
    Return the index of each result's row, or None if that is not certain.

    :param hidden: What the results are to take over from their rows. Rows that agree in that, or in all that
        the function saw, may stand in for each other.
    """
    unchanged = list(_unchanged(given, made))
    if len(made) == len(given) and len(unchanged) == given.num_columns:
        return np.arange(len(given))
    returned = [name for name in given.schema.names if name in made.schema.names]
    by_key = [(given[name], made[name]) for name in key if set(key) <= set(returned)]
    in_place = [(given[name], given[name]) for name in unchanged]
    for columns in [*filter(None, [in_place, by_key]), [(given[name], made[name]) for name in returned]]:
        own, theirs = _signatures(columns, len(given), len(made))
        order = np.argsort(own, stable=True)
        starts = own[order].searchsorted(theirs)
        sizes = own[order].searchsorted(theirs, "right") - starts
        turns, firsts = _turns(theirs), order[own[order].searchsorted(own)]
        # Other values may repeat because the function has rounded them.
        may_repeat = columns is by_key or len(given) == 1
        are_found = (sizes > 0).all() if may_repeat else (turns < sizes).all()
        if are_found and any(all(c.take(firsts).equals(c) for c in some) for some in (hidden, given.columns)):
            return order[starts + turns % np.maximum(sizes, 1)]
    return None


def _unchanged(given: pa.RecordBatch, made: pa.RecordBatch) -> Iterator[str]:
    """Name the columns that have come back row for row, under their own name or a new one."""
    old = set(given.schema.names)
    results = dict(zip(made.schema.names, made.columns, strict=True))
    new = [column for name, column in results.items() if name not in old]
    for name, column in zip(given.schema.names, given.columns, strict=True):
        if any(map(column.equals, [results[name]] if name in results else new)):
            yield name


def _signatures(
    columns: list[tuple[pa.Array, pa.Array]], count: int, results: int
) -> tuple[Indexes, Indexes]:
    """Give equal rows equal numbers. A column with values that no given row has is passed over."""
    both = np.zeros(count + results, np.intp)
    for own, theirs in columns:
        with suppress(pa.ArrowException):
            values = pc.unique(own)
            codes = pa.concat_arrays([pc.index_in(each.cast(own.type), values) for each in (own, theirs)])
            if not codes.null_count:
                both = np.unique(both * len(values) + codes.to_numpy(), return_inverse=True)[1]
    return both[:count], both[count:]


def _turns(codes: Indexes) -> Indexes:
    """Count how often each code came before."""
    order, turns = np.argsort(codes, stable=True), np.empty_like(codes)
    turns[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
    return turns
