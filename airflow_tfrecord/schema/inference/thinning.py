"""Leaving out the plain numbers that can show nothing new, before the slower rules look at the cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.numbers import FLOAT32_EXACT
from airflow_tfrecord.schema.spelling import Spelling

# The rules treat all cells of one of these kinds alike, but for their size.
_SHORT_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_LONG_INTEGER = r"^-?[1-8]\d{18}$"
_MAYBE_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
_FRACTION = r"^-?(0|[1-9]\d{0,17})\.\d+$"
_FEW_CELLS = 32


def thinned(cells: pa.Array, spelling: Spelling) -> pa.Array:
    """Keep, in order, the first, the extremes and the first large one of each kind, and all other cells."""
    if len(cells) <= _FEW_CELLS or spelling.date_format or spelling.decimal == ",":
        return cells
    kept, places, rest = [], np.arange(len(cells)), cells
    for kind in (_SHORT_INTEGER, _LONG_INTEGER, _MAYBE_THOUSANDS, _FRACTION):
        is_of_kind = mask_of(pc.match_substring_regex(rest, kind))
        if is_of_kind.any():
            is_whole = kind in (_SHORT_INTEGER, _LONG_INTEGER)
            numbers = rest.filter(is_of_kind).cast(pa.int64() if is_whole else pa.float64()).to_numpy()
            sizes = np.abs(numbers)
            smallest = np.where(sizes > 0, sizes, np.inf).argmin()
            telling = [0, numbers.argmin(), numbers.argmax(), (sizes > FLOAT32_EXACT).argmax(), smallest]
            kept.append(places[is_of_kind][np.array(telling)])
            places, rest = places[~is_of_kind], rest.filter(~is_of_kind)
        if len(rest) == 0:
            break
    return cells.take(np.sort(np.concatenate([*kept, places]))) if kept else cells
