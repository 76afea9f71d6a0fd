"""Rows that people put among the data, and that are not data: units and repeated headers."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.spelling import NULL_WORDS
from airflow_tfrecord.sources.csv.header import Row
from airflow_tfrecord.sources.rows import Misreading

_MOST_ROWS_OF_UNITS, _FEWEST_NUMBERS, _MOST_NAMES_SHOWN = 3, 3, 30
_UNIT = re.compile(
    r"[\[(]\D.*[\])]|[%$€£¥]|°.?|[kcmµn]?[mgsl]|k?(Wh?|Hz|Pa)|min|h|EUR|USD|[kmµ]?[gmlW]/(s|h|[mc]?[lLm]\d?|kg)"
)


def row_of_units(path: str, names: Sequence[str], body: Sequence[Row]) -> Misreading | None:
    """Question the first rows of data, if they have words wherever all the other rows have numbers."""
    for count in range(1, min(_MOST_ROWS_OF_UNITS + 1, len(body))):
        top, rest = body[:count], body[count:]
        if top[-1].numbers:
            break
        words = {index: word for index in _number_columns(rest) if (word := _word(top[-1], index))}
        units = sum(map(bool, map(_UNIT.fullmatch, words.values())))
        if units or (len(set(words.values())) > 1 and len(rest) >= _FEWEST_NUMBERS):
            # Beside a name, a word or two above numbers are more likely data.
            is_alone = not any(_word(top[-1], index) for index in range(len(names)) if index not in words)
            if not is_alone and units < 2:
                return None
            shown = (
                json.dumps(list(names), ensure_ascii=False) if len(names) <= _MOST_NAMES_SHOWN else "[...]"
            )
            return Misreading(
                [names[index] for index in words if index < len(names)],
                f"{path}, row {count}: {show(top[-1].cells)} stands above numbers, and looks like units or "
                f"headings. To pass over it, set skip_rows={top[-1].number + 1} and column_names={shown}. "
                "If it is data, declare those columns as text.",
            )
    return None


def are_headers(columns: Sequence[pa.Array], names: Sequence[str]) -> NDArray[np.bool_]:
    """Tell which rows hold the names of the columns, as where files were joined end to end."""
    # The first cell of a joined file may have its byte order mark, so that is looked at last.
    named = [(column, name) for column, name in zip(columns, names, strict=True) if name][::-1]
    is_header = np.full(len(columns[0]), len(named) > 1)
    for column, name in named:
        places = np.flatnonzero(is_header)
        if not len(places):
            break
        cells = pc.utf8_trim(column if len(places) == len(column) else column.take(places), ' \t\ufeff"')
        is_header[places] = mask_of(pc.equal(cells, name).fill_null(False))
    return is_header


def _word(row: Row, index: int) -> str | None:
    cell = "".join(row.cells[index : index + 1]).strip()
    return None if cell.lower() in NULL_WORDS else cell


def _number_columns(rows: Sequence[Row]) -> list[int]:
    """Return the columns that have numbers, and otherwise only missing values."""
    columns = set(rows[0].numbers).union(*(row.numbers for row in rows[1:_FEWEST_NUMBERS]))
    for row in rows:
        columns -= {index for index in columns - row.numbers.keys() if _word(row, index)}
    return sorted(columns)
