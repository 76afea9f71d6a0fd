"""Counting what cells of text look like, to tell a column of text from one of numbers with a few mistakes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.numbers import without_currency
from airflow_tfrecord.schema.spelling import Spelling

CODES, OTHERS = "codes", "others"
# Leading zeros, phone numbers and very long ids show that a column's digits are no quantity.
_LOOKS = {
    CODES: r"^(0\d+|\+\d{7,}|\d{20,})$",
    "numbers": r"^[(+\x{2212}-]?[.,]?\d+([,' \x{a0}]\d{3})*(\.\d{3})*([.,]\d*)?([eE][+-]?\d+)?\)?$",
    "dates": r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([T ].*)?$",
    "booleans": r"(?i)^(true|false)$",
}
_MOST_ODD = 0.2


def count_looks(
    cells: pa.Array, repeats: pa.Array | None, spelling: Spelling
) -> tuple[dict[str, int], str | None]:
    """Count the cells, each of which ``repeats`` so often, by their look. Also return one of the others."""
    words = spelling.words(cells)
    weights = np.ones(len(words), np.int64) if repeats is None else repeats.to_numpy()
    left = mask_of(words.is_valid()).copy()
    words, counts = without_currency(words), {}
    # The full patterns take a millisecond to compile, and most text has no such start.
    if pc.match_substring_regex(words, r"(?i)^([^a-z]|true$|false$)").true_count:
        for look, pattern in _LOOKS.items():
            has_it = left & mask_of(pc.match_substring_regex(words, pattern).fill_null(False))
            counts[look], left = int(weights[has_it].sum()), left & ~has_it
            if not left.any():
                break
    counts[OTHERS] = int(weights[left].sum())
    return counts, cells[int(left.argmax())].as_py() if left.any() else None


def usual_look(counts: Mapping[str, int]) -> str | None:
    """Say what a column holds but for a few other cells, if that is so."""
    most = max(_LOOKS, key=lambda look: counts.get(look, 0))
    found, odd = counts.get(most, 0), counts.get(OTHERS, 0)
    is_few = 0 < odd <= _MOST_ODD * (found + odd)
    return most if is_few and not counts.get(CODES) else None
