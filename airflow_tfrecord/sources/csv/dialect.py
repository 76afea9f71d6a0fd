"""Finding a CSV file's delimiter and header, from its first rows."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.misfits import show
from airflow_tfrecord.schema.profile import check_width
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.opening import not_text, open_text

if TYPE_CHECKING:
    from airflow_tfrecord.sources.csv import CSV

_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 10
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,:/ -]*")
_SNIFF = """
    SELECT Delimiter FROM sniff_csv(
        ?, all_varchar = true, header = true, skip = 0, comment = '',
        ignore_errors = true, strict_mode = false
    )
"""


class Dialect(msgspec.Struct, frozen=True):
    """How to read a file. Its data starts after ``head`` characters. An unnamed column has the name ""."""

    delimiter: str
    names: list[str]
    head: int
    title: str = ""
    spaced: bool = False


class _Row(NamedTuple):
    cells: list[str]
    end: int
    number: int

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not blank."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell.strip()), default=0)

    @property
    def numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)


def find_dialect(source: "CSV", unit: Unit) -> Dialect:
    """Read the start of a file, and return what the source's settings leave open."""
    with open_text(unit, source.encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS)
        sample += text.readline(_SAMPLE_CHARACTERS)
    if "\0" in sample[:200].partition("\n")[0]:
        raise not_text(unit, source.encoding, "it starts with zero bytes")
    tables = []
    for delimiter in [source.delimiter] if source.delimiter else _likely_delimiters(sample):
        rows = [
            row for row in _rows(sample, delimiter, source.quoted) if row.number >= (source.skip_rows or 0)
        ]
        rows = [row for row in rows if row.filled]
        if not rows:
            return Dialect(delimiter, [], len(sample))
        titles = 0 if source.skip_rows is not None or source.column_names else _count_titles(rows)
        tables.append((delimiter, rows[:titles], rows[titles:]))
        if _fit(rows[titles:]) == (True, 1):
            break
    delimiter, title, (header, *body) = max(tables, key=lambda table: _fit(table[2]))
    if source.column_names:
        skipped = [row.end for row in _rows(sample, delimiter, source.quoted) if row.number < header.number]
        return Dialect(delimiter, list(source.column_names), max(skipped, default=0))
    _check_header(unit, title, header, body, is_detected=source.skip_rows is None)
    names = [cell.strip() for cell in header.cells]
    check_width(len(names))
    check_distinct([name for name in names if name], unit)
    start = title[-1].end if title else 0
    # If a space follows every delimiter, it belongs to the delimiter and not to the text.
    cells = re.sub(r'"[^"]*"', '""', sample[start : (body or [header])[-1].end])
    spaced = bool(names[1:] and body) and not re.search(rf"{re.escape(delimiter)}[^ \r\n]", cells)
    return Dialect(delimiter, names, header.end, sample[:start].strip(), spaced)


def _likely_delimiters(sample: str) -> Iterator[str]:
    """Ask DuckDB about the sample. A title misleads it, so then ask about each of the first lines alone."""
    import duckdb

    lines = [line for line in islice(io.StringIO(sample, newline=None), _SAMPLE_ROWS) if line.strip()]
    seen = set()
    with duckdb.connect(config={"threads": 1}) as database, tempfile.NamedTemporaryFile() as file:
        for text in ["".join(lines), *lines[: _MOST_TITLE_ROWS + 1]]:
            with open(file.name, "w", encoding="utf-8") as part:
                part.write(text)
            delimiter = ","
            with suppress(duckdb.Error):
                [[delimiter]] = database.execute(_SNIFF, [file.name]).fetchall()
            if delimiter not in seen:
                seen.add(delimiter)
                yield delimiter


def _rows(sample: str, delimiter: str, quoted: bool) -> Iterator[_Row]:
    text = io.StringIO(sample, newline="")
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(text, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    # A cell too long for this parser ends the sample. The parser of the data has no such limit.
    with suppress(csv.Error):
        for number, cells in enumerate(islice(reader, _SAMPLE_ROWS)):
            yield _Row(cells, text.tell(), number)


def _fit(rows: list[_Row]) -> tuple[bool, float]:
    """Tell whether the first row has several cells, and what share of the rows have as many."""
    width = len(rows[0].cells)
    return width > 1, sum(len(row.cells) == width for row in rows) / len(rows)


def _count_titles(rows: list[_Row]) -> int:
    """Count the rows above the header: each is short, or padded to the table's width with blank cells."""
    for count, header in enumerate(rows[1 : _MOST_TITLE_ROWS + 1], 1):
        widest = max(row.filled for row in rows[:count])
        is_short = all(len(row.cells) < len(header.cells) for row in rows[:count])
        is_named = all(cell.strip() for cell in header.cells[1 : header.filled]) and header.filled > widest
        is_header = is_named and header.numbers < header.filled and _fit(rows[count:]) > (True, 0.5)
        if is_header and (is_short or 2 * widest <= header.filled or not header.numbers):
            return count
    return 0


def _check_header(
    unit: Unit, title: list[_Row], header: _Row, body: list[_Row], *, is_detected: bool
) -> None:
    if is_detected and header.numbers == header.filled:
        raise BadInputError(
            f"{unit.path}: the first row, {show(header.cells)}, looks like data and not like a header. "
            "Give the source column_names or, if it is the header, skip_rows=0."
        )
    if not title:
        return
    # A header that lacks some names looks like a title too. Rather ask than take a row of data for names.
    is_bare = all(row.filled == 1 for row in title) or header.number > title[-1].number + 1
    stands_out = not header.numbers and any(row.numbers for row in body)
    if not stands_out and not (is_bare and (not header.numbers or header.number > title[-1].number + 1)):
        raise BadInputError(
            f"{unit.path}: the header could be {show(title[0].cells)} or {show(header.cells)}. "
            "Set the source's skip_rows to the number of rows above the header."
        )
