"""Rows that hold the sums of those above them. A row that is only called Total is data."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records.binary import cut
from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.numbers import parse_numbers, without_currency
from airflow_tfrecord.schema.spelling import Spelling

_WORDS = (
    "totals?|totale|totaal|totalt|sum|suma|soma|summe|somme|gesamt(summe)?|zwischensumme|合计|合計|小計|итого"
)
_LABEL = rf"(grand |sub[ -]?)?({_WORDS})"
# Pandas calls its margins "All".
_ALONE = rf"^\s*((?i:{_LABEL}):?|All)\s*$"
# The word alone, or before or after the name of a group, as in "Oslo Total".
_CELL = rf"{_ALONE}|(?i:^\s*({_LABEL}[ :].{{0,40}}|.{{1,40}} {_LABEL}:?)\s*$)"
_IN_BLOCK = rf'(?i)(^|[\n\r,;|\t" ]){_LABEL}[ :,;|\t"]|(^|\n)"?all"?[,;|\t]'
# A row's label stands in one of its first cells.
_LABEL_COLUMNS = 4
# A row without a label is told by its numbers alone, which have to add up so many rows.
_FEWEST_UNLABELLED = 3
Columns = Sequence[pa.Array]
Floats = NDArray[np.float64]


def may_have_totals(block: bytes) -> bool:
    """Tell quickly whether some records have the word anywhere."""
    text = cut(block, np.array([0, len(block)])).view(pa.large_string())
    return bool(pc.match_substring_regex(text, _IN_BLOCK).true_count)


def are_labelled(columns: Columns, pattern: str = _CELL) -> NDArray[np.bool_]:
    """Tell which rows call themselves a total."""
    found = (
        pc.match_substring_regex(column, pattern).fill_null(False) for column in columns[:_LABEL_COLUMNS]
    )
    return mask_of(reduce(pc.or_, found))


def ends_unlabelled(columns: Columns) -> bool:
    """Tell whether the last row starts with a blank cell, where the one before does not."""
    return columns[0][-2:].is_null().to_pylist() in ([False, True], [True])


def total_rows(blocks: Iterable[Columns], decimal: str | None, delimiter: str) -> Iterator[int]:
    """Yield the index of each row that adds up all rows above it, or those since an earlier total."""
    first, since, last = 0, list[Floats](), None
    for columns in (columns for columns in blocks if len(columns[0])):
        mark = decimal or ("," if delimiter == ";" else ".")
        numbers, slack = map(
            np.column_stack, zip(*(_numbers(column, mark) for column in columns), strict=True)
        )
        since, start, is_alone = since or [_tally(numbers[:0])], 0, are_labelled(columns, _ALONE)
        for at in np.flatnonzero(are_labelled(columns)).tolist():
            since, start = [tally + _tally(numbers[start:at]) for tally in since], at
            if any(_adds_up(numbers[at], slack[at], tally, is_alone=is_alone[at]) for tally in since):
                yield first + at
                # All rows, those since the total before the last, and those from here on.
                since, start = [*since[:1], *since[1:][-1:], _tally(numbers[:0])], at + 1
        since = [tally + _tally(numbers[start:]) for tally in since]
        is_open = (
            start < len(numbers) and ends_unlabelled(columns) and _has_only_numbers(columns, numbers[-1])
        )
        first, last = first + len(numbers), (numbers[-1], slack[-1]) if is_open else None
    if last is not None and np.nansum(np.abs(last[0])):
        sums, counts, _ = since[0] - _tally(last[0][None])
        is_sum = _are_near(*last, sums, counts) | np.isnan(last[0])
        yield from [first - 1] * bool(is_sum.all() and counts.max() >= _FEWEST_UNLABELLED)


def _numbers(cells: pa.Array, decimal: str) -> tuple[Floats, Floats]:
    """Return the numbers, with NaN for other cells, and how much rounding may have changed each."""
    plain = parse_numbers(without_currency(Spelling().words(cells)), decimal, only=False)
    digits = pc.utf8_length(pc.extract_regex(plain, r"\.(?P<fraction>\d+)$").field(0)).fill_null(0).to_numpy()
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False), (digits > 0) * 0.5 * 10.0**-digits


def _has_only_numbers(columns: Columns, numbers: Floats) -> bool:
    return all(not column[-1].is_valid for column, n in zip(columns, numbers, strict=True) if np.isnan(n))


def _tally(numbers: Floats) -> Floats:
    """Return each column's sum, how many numbers it has, and how many of those are not 0."""
    return np.stack([np.nansum(numbers, 0), (~np.isnan(numbers)).sum(0), (np.abs(numbers) > 0).sum(0)])


def _adds_up(row: Floats, slack: Floats, tally: Floats, *, is_alone: bool) -> bool:
    """Tell a total by its numbers. It takes more if the word is part of a phrase, as in "Total Recall"."""
    sums, counts, terms = tally
    # Zeros show nothing.
    telling = ~np.isnan(row) & ((row != 0) | (sums != 0))
    is_sum = _are_near(row, slack, sums, counts) & telling
    is_mean = np.abs(row - sums / np.maximum(counts, 1)) <= np.maximum(slack, 1e-12 * np.abs(row))
    # A sum of one term is also what chance gives, as where each row has the same year.
    if terms[is_sum & (terms > 1)].sum() >= (2 if is_alone else 3):
        return bool((is_sum | is_mean)[telling].mean() >= 0.5)
    return bool(is_sum.sum() == telling.sum() >= (1 if is_alone else 2))


def _are_near(row: Floats, slack: Floats, sums: Floats, counts: Floats) -> NDArray[np.bool_]:
    return np.abs(row - sums) <= slack * (1 + np.sqrt(counts)) + 1e-12 * np.abs(sums)
