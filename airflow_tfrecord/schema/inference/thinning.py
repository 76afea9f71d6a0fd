"""Leaving out the plain numbers that can show nothing new, before the slower rules look at the cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.numbers import FLOAT32_EXACT, FLOAT32_LEAST, plain_integers
from airflow_tfrecord.schema.spelling import Spelling

# The rules treat all cells of one of these kinds alike, but for their size.
_KINDS = {
    r"^-?(0\.\d+|[1-9]\d{0,2}\.(\d\d?|\d{4,})|[1-9]\d{3,17}\.\d+)$": pa.float64(),
    r"^(0|-?[1-9]\d{0,17})$": pa.int64(),
    r"^-?[1-8]\d{18}$": pa.int64(),
    # These may have their thousands grouped.
    r"^-?[1-9]\d{0,2}\.\d{3}$": pa.float64(),
    r"^-?[1-9]\.(\d\d?|\d{4,})[eE][+-]?\d\d?$": pa.float64(),
}
_SHORT = 10**18
_FEW_CELLS = 32
# The places and the values of the cells of one kind.
_Kind = tuple[NDArray[np.intp], NDArray[Any]]


def thinned(cells: pa.Array, spelling: Spelling) -> pa.Array:
    """Keep, in order, the cells of no kind and, of each kind, the extremes and the first of each size."""
    if len(cells) <= _FEW_CELLS or spelling.date_format or spelling.decimal == ",":
        return cells
    return _telling(cells, _by_kind(cells))


def thinned_integers(integers: pa.Array) -> pa.Array:
    """Do the same for cells that have been parsed, and spell those that are kept."""
    return _telling(integers, _by_size(integers)).cast(pa.string())


def _telling(cells: pa.Array, kinds: Iterator[_Kind]) -> pa.Array:
    is_kept = np.ones(len(cells), np.bool_)
    for places, numbers in kinds:
        if len(places):
            sizes = np.abs(numbers.astype(np.float64))
            firsts = (sizes > FLOAT32_EXACT).argmax(), ((sizes > 0) & (sizes < FLOAT32_LEAST)).argmax()
            telling = np.array([0, numbers.argmin(), numbers.argmax(), *firsts])
            is_kept[places] = False
            is_kept[places[telling]] = True
    return cells.filter(is_kept)


def _by_size(integers: pa.Array) -> Iterator[_Kind]:
    numbers = integers.to_numpy()
    is_short = (numbers > -_SHORT) & (numbers < _SHORT)
    return ((places, numbers[places]) for places in map(np.flatnonzero, (is_short, ~is_short)))


def _by_kind(cells: pa.Array) -> Iterator[_Kind]:
    if (integers := plain_integers(cells)) is not None:
        yield from _by_size(integers)
        return
    places = np.arange(len(cells))
    for pattern, kind in _KINDS.items():
        if (
            len(cells) > _FEW_CELLS
            and (is_of_kind := mask_of(pc.match_substring_regex(cells, pattern))).any()
        ):
            yield places[is_of_kind], cells.filter(is_of_kind).cast(kind).to_numpy()
            places, cells = places[~is_of_kind], cells.filter(~is_of_kind)
