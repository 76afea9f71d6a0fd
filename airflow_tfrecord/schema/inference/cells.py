"""Counting what cells of text look like, to tell a column of text from one of numbers with a few mistakes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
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
_MOST_ODD, _FEWEST_USUAL, _LONGEST_WORD = 0.2, 3, 7
# The first bytes of accented, Greek, Cyrillic and East Asian letters, which no digit or currency sign has.
_STARTS_A_LETTER = np.isin(np.arange(256), [*range(0xC3, 0xD6), *range(0xE4, 0xEA), 0xEB, 0xEC])
_MAY_START_A_SIGN = np.isin(np.arange(256), [ord("$"), *range(0x80, 0x100)]) & ~_STARTS_A_LETTER


def count_looks(
    cells: pa.Array, is_text: NDArray[np.bool_], repeats: pa.Array | None, spelling: Spelling
) -> tuple[dict[str, int], str | None]:
    """Count the cells, each of which ``repeats`` so often, by their look. Also return one of the others."""
    weights = np.ones(len(cells), np.int64) if repeats is None else repeats.to_numpy()
    is_other, counts = mask_of(cells.is_valid()).copy(), {}
    places = np.flatnonzero(is_other & ~is_text)
    words = without_currency(spelling.words(cells.take(places)))
    left = is_other[places] = mask_of(words.is_valid()).copy()
    # The full patterns take a millisecond to compile, and most text has no such start.
    if pc.match_substring_regex(words, r"(?i)^([^a-z]|true$|false$)").true_count:
        for look, pattern in _LOOKS.items():
            has_it = left & mask_of(pc.match_substring_regex(words, pattern).fill_null(False))
            counts[look], left = int(weights[places[has_it]].sum()), left & ~has_it
            if not left.any():
                break
        is_other[places] = left
    counts[OTHERS] = int(weights[is_other].sum())
    return counts, cells[int(is_other.argmax())].as_py() if is_other.any() else None


def are_plainly_text(cells: pa.Array) -> NDArray[np.bool_]:
    """Tell from their bytes which start with a letter, and are too long for a word like false."""
    raw = cells.cast(binary.BINARY)
    lengths, data = binary.lengths_of(raw), np.frombuffer(binary.content_of(raw), np.uint8)
    is_text = lengths > _LONGEST_WORD
    starts = binary.offsets_for(lengths)[:-1][is_text]
    first, second, third = (data[starts + at] for at in range(3))
    # A currency's sign may follow one or two letters, as in US$.
    has_sign = _MAY_START_A_SIGN[second] | (_MAY_START_A_SIGN[third] & (second < 0x80))
    is_text[is_text] = (np.char.isalpha(first.view("S1")) & ~has_sign) | _STARTS_A_LETTER[first]
    return is_text


def usual_look(counts: Mapping[str, int]) -> str | None:
    """Say what a column holds but for a few other cells, if that is so."""
    most = max(_LOOKS, key=lambda look: counts.get(look, 0))
    found, odd = counts.get(most, 0), counts.get(OTHERS, 0)
    is_few = 0 < odd <= max(_MOST_ODD * (found + odd), found >= _FEWEST_USUAL)
    return most if is_few and not counts.get(CODES) else None
