"""Rows that people put among the data, and that are not data: units, totals and repeated headers."""

import json
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.spelling import NULL_WORDS
from airflow_tfrecord.sources.csv.header import Row
from airflow_tfrecord.sources.rows import Doubt

_MOST_ROWS_OF_UNITS, _FEWEST_NUMBERS, _MOST_NAMES_SHOWN = 3, 3, 30
_UNIT = re.compile(
    r"[\[(]\D.*[\])]|[%$€£¥]|°.?|[kcmµn]?[mgsl]|k?(Wh?|Hz|Pa)|min|h|EUR|USD|[kmµ]?[gmlW]/(s|h|[mc]?[lLm]\d?|kg)"
)
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|totale|sum|summe|somme|gesamt(summe)?|合计|合計|итого)\s*:?")


def doubt_about_units(path: str, names: Sequence[str], body: Sequence[Row]) -> Doubt | None:
    """Question the first rows of data, if they have words wherever all the other rows have numbers."""
    for count in range(1, min(_MOST_ROWS_OF_UNITS + 1, len(body))):
        top, rest = body[:count], body[count:]
        if top[-1].numbers:
            break
        words = {index: word for index in _number_columns(rest) if (word := _word(top[-1], index))}
        units = sum(map(bool, map(_UNIT.fullmatch, words.values())))
        if units or (len(set(words.values())) > 1 and len(rest) >= _FEWEST_NUMBERS):
            # Beside a name, a word or two above numbers are more likely data, and get only a note.
            is_alone = not any(_word(top[-1], index) for index in range(len(names)) if index not in words)
            shown = (
                json.dumps(list(names), ensure_ascii=False) if len(names) <= _MOST_NAMES_SHOWN else "[...]"
            )
            return Doubt(
                [names[index] for index in words if index < len(names) and (is_alone or units > 1)],
                f"{path}, row {count}: {show(top[-1].cells)} stands above numbers, and looks like units or "
                f"headings. To pass over it, set skip_rows={top[-1].number + 1} and column_names={shown}. "
                "If it is data, declare those columns as text.",
            )
    return None


def note_on_totals(file: str, last_row: Sequence[str | None]) -> Iterator[str]:
    """Point out a last row that calls itself a total."""
    if _TOTAL.fullmatch(word := next(filter(None, last_row), "").strip()):
        yield (
            f"The last row of {file} starts with {show(word)}, and is read as data. "
            "If it is a row of totals, delete it or filter it out with map_batches."
        )


def repeats_header(columns: Sequence[pa.Array], names: Sequence[str]) -> bool:
    """Tell whether a row holds the names of the columns, as where files were joined end to end."""
    named = [(column, name) for column, name in zip(columns, names, strict=True) if name][:3]
    is_header = pa.scalar(bool(named))
    for column, name in named:
        if not pc.any(is_header := pc.and_(is_header, pc.equal(column, name))).as_py():
            return False
    return bool(named)


def _word(row: Row, index: int) -> str | None:
    cell = "".join(row.cells[index : index + 1]).strip()
    return None if cell.lower() in NULL_WORDS else cell


def _number_columns(rows: Sequence[Row]) -> list[int]:
    """Return the columns that have numbers, and otherwise only missing values."""
    columns = set(rows[0].numbers).union(*(row.numbers for row in rows[1:_FEWEST_NUMBERS]))
    for row in rows:
        columns -= {index for index in columns - row.numbers.keys() if _word(row, index)}
    return sorted(columns)
