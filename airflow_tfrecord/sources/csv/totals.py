"""Rows that hold the sums of those above them. A row that is only called Total is data."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.numbers import parse_numbers, without_currency
from airflow_tfrecord.schema.spelling import Spelling

_WORDS = (
    "totals?|totale|totaal|totalt|sum|suma|soma|summe|somme|gesamt(summe)?|zwischensumme|合计|合計|小計|итого"
)
_LABEL = rf"(grand |sub[ -]?)?({_WORDS})"
# The word alone, or before or after the name of a group, as in "Oslo Total".
_CELL = rf"(?i)^\s*({_LABEL}([ :].{{0,40}})?|.{{1,40}} {_LABEL}):?\s*$"
_IN_BLOCK = rf'(?i)[\n\r,;|\t" ]{_LABEL}[ :,;|\t"]'
# A row's label stands in one of its first cells.
_LABEL_COLUMNS = 4
# A row without a label is told by its numbers alone, which have to add up so many rows.
_FEWEST_UNLABELLED = 3
Columns = Sequence[pa.Array]


def may_have_totals(block: bytes) -> bool:
    """Tell quickly whether some records have the word anywhere."""
    text = pa.array([b"\n" + block], pa.large_binary()).view(pa.large_string())
    return bool(pc.match_substring_regex(text, _IN_BLOCK).true_count)


def are_labelled(columns: Columns) -> NDArray[np.bool_]:
    """Tell which rows call themselves a total."""
    found = (pc.match_substring_regex(column, _CELL).fill_null(False) for column in columns[:_LABEL_COLUMNS])
    return mask_of(reduce(pc.or_, found))


def ends_unlabelled(columns: Columns) -> bool:
    """Tell whether the last row starts with a blank cell, where the one before does not."""
    return columns[0][-2:].is_null().to_pylist() in ([False, True], [True])


def total_rows(blocks: Iterable[Columns], decimal: str | None, delimiter: str) -> Iterator[int]:
    """Yield the index of each row that adds up all rows above it, or those since an earlier total."""
    first, since, rows = 0, list[NDArray[np.float64]](), 0
    last: NDArray[np.float64] | None = None
    for columns in (columns for columns in blocks if len(columns[0])):
        mark = decimal or ("," if delimiter == ";" else ".")
        numbers, slack = map(
            np.column_stack, zip(*(_numbers(column, mark) for column in columns), strict=True)
        )
        since, start = since or [np.zeros(len(columns))], 0
        for at in np.flatnonzero(are_labelled(columns)).tolist():
            since = [sums + np.nansum(numbers[start:at], axis=0) for sums in since]
            rows, start = rows + at - start, at
            if rows and any(_share_of_sums(numbers[at], sums, slack[at], rows) >= 0.5 for sums in since):
                yield first + at
                # The sums of all rows, of those since the total before the last, and of those from here on.
                since, start = [*since[:1], *since[1:][-1:], np.zeros(len(columns))], at + 1
        since, rows = (
            [sums + np.nansum(numbers[start:], axis=0) for sums in since],
            rows + len(numbers) - start,
        )
        is_open = (
            start < len(numbers) and ends_unlabelled(columns) and _has_only_numbers(columns, numbers[-1])
        )
        first, last, last_slack = first + len(numbers), numbers[-1] if is_open else None, slack[-1]
    if last is not None and rows > _FEWEST_UNLABELLED and np.nansum(np.abs(last)):
        above = since[0] - np.nan_to_num(last)
        yield from [first - 1] * (_share_of_sums(last, above, last_slack, rows) == 1)


def _numbers(cells: pa.Array, decimal: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the numbers, with NaN for other cells, and how much rounding may have changed each."""
    plain = parse_numbers(without_currency(Spelling().words(cells)), decimal, only=False)
    digits = pc.utf8_length(pc.extract_regex(plain, r"\.(?P<fraction>\d+)$").field(0)).fill_null(0).to_numpy()
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False), (digits > 0) * 0.5 * 10.0**-digits


def _has_only_numbers(columns: Columns, numbers: NDArray[np.float64]) -> bool:
    return all(not column[-1].is_valid for column, n in zip(columns, numbers, strict=True) if np.isnan(n))


def _share_of_sums(
    row: NDArray[np.float64], sums: NDArray[np.float64], slack: NDArray[np.float64], rows: int
) -> float:
    """Return how many of a row's numbers are the sums. Others may be means. Zeros show nothing."""
    telling = ~np.isnan(row) & ((row != 0) | (sums != 0))
    fits = np.abs(row - sums) <= slack * (1 + np.sqrt(rows)) + 1e-12 * np.abs(sums)
    return float(fits[telling].mean()) if telling.any() else 0
