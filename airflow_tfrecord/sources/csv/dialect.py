"""Finding a CSV file's delimiter and header, from its first rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.inference.profile import check_width
from airflow_tfrecord.sources.csv.header import (
    MOST_TITLE_ROWS,
    Row,
    Table,
    check_header,
    column_names,
    with_title,
)
from airflow_tfrecord.sources.csv.odd_rows import row_of_units
from airflow_tfrecord.sources.csv.options import Options
from airflow_tfrecord.sources.files import COMPRESSED, check_distinct
from airflow_tfrecord.sources.files.opening import not_text, open_text
from airflow_tfrecord.sources.rows import Misreading
from airflow_tfrecord.sources.units import Unit

_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_ROWS = 200
_DELIMITERS = ",;\t|"


class Dialect(msgspec.Struct, frozen=True):
    """How to read a file. Its data follows ``head`` bytes of UTF-8. An unnamed column has the name ""."""

    delimiter: str
    names: list[str]
    head: int
    has_title: bool = False
    spaced: bool = False
    keeps_spaces: bool = False
    units: Misreading | None = None


def find_dialect(options: Options, unit: Unit) -> Dialect:
    """Read the start of a file, and return what the source's settings leave open."""
    with open_text(unit, options.encoding) as text:
        sample = text.read(_SAMPLE_CHARACTERS)
        sample += text.readline(_SAMPLE_CHARACTERS)
        is_whole = not text.read(1)
    if "\0" in sample[:200].partition("\n")[0]:
        raise not_text(unit, options.encoding, "it starts with zero bytes")
    if sample.startswith("version https://git-lfs"):
        raise BadInputError(f"{unit.path} is a Git LFS pointer. Fetch the file itself with git lfs pull.")
    table = _best_table(options, unit, sample)
    if not is_whole and (table is None or not (options.column_names or table.rows[1:])):
        raise BadInputError(f"{unit.path} has no header and row in its first {len(sample):,} characters.")
    if table is None:
        return Dialect(",", [], 0)
    header, *body = table.rows
    if options.column_names:
        names, head = list(options.column_names), header.start
    else:
        check_header(unit, table, is_detected=options.skip_rows is None)
        names, head = column_names(table), header.end
    check_width(len(names))
    check_distinct([name for name in names if name], unit)
    # If a space follows most delimiters, also in the header, it belongs to them and not to the text.
    is_mostly, in_header = (
        _is_spaced(sample[header.start : last.end], table.delimiter) for last in (table.rows[-1], header)
    )
    spaced = bool(names[1:] and body) and is_mostly and in_header
    units = row_of_units(unit.path, names, table.rows if options.column_names else body)
    head = len(sample[:head].encode())
    return Dialect(
        table.delimiter, names, head, bool(table.title), spaced, is_mostly and not in_header, units
    )


def _is_spaced(text: str, delimiter: str) -> bool:
    after = re.findall(rf"{re.escape(delimiter)}(?=([^\r\n]))", re.sub(r'"[^"]*"', '""', text))
    return 2 * after.count(" ") > len(after)


def _best_table(options: Options, unit: Unit, sample: str) -> Table | None:
    """Read the sample with each delimiter that it has, and return the reading that is most like a table."""
    is_tsv = re.search(rf"(?i)\.(tsv|tab){COMPRESSED}", unit.name)

    def read_with(delimiter: str) -> Table | None:
        rows = list(islice(_rows(options, sample, delimiter), _SAMPLE_ROWS))
        is_placed = options.skip_rows is not None or options.column_names
        return None if not rows else Table(delimiter, [], rows) if is_placed else with_title(delimiter, rows)

    if given := options.delimiter or (is_tsv and "\t"):
        return read_with(given)
    # One column is read with a delimiter that divides no row.
    delimiters = [each for each in _DELIMITERS if each in sample] + [
        d for d in _DELIMITERS if d not in sample
    ][:1]
    tables = {delimiter: table for delimiter in delimiters if (table := read_with(delimiter))}
    if options.column_names:
        width = len(options.column_names)
        tables = {name: t for name, t in tables.items() if len(t.rows[0].cells) == width} or tables
    # What a delimiter divides into bare names, as it does most rows, is a header and no title.
    headed = [t for t in tables.values() if t.fit > (True, 0.5) and not t.rows[0].has_spaces]
    most_title = min((len(table.title) for table in headed), default=MOST_TITLE_ROWS)
    ranked = sorted((t for t in tables.values() if len(t.title) <= most_title), key=_rank, reverse=True)
    if ranked[1:] and ranked[1].is_regular and _rank(ranked[0]) == _rank(ranked[1]):
        first, second = (table.delimiter for table in ranked[:2])
        raise BadInputError(
            f"{unit.path} could be divided at {first!r} or at {second!r}. Set the source's delimiter."
        )
    return ranked[0] if ranked else None


def _rank(table: Table) -> tuple[object, ...]:
    """A delimiter that has a space after it only in the header is punctuation there."""
    header, *body = table.rows
    is_punctuation = header.has_spaces and not any(row.has_spaces for row in body)
    return table.fit, -len(table.title), not is_punctuation


def _rows(options: Options, sample: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows that are neither skipped nor blank."""
    csv.field_size_limit(max(csv.field_size_limit(), len(sample)))
    text, start = io.StringIO(sample, newline=""), 0
    quoting: Any = csv.QUOTE_MINIMAL if options.quoted else csv.QUOTE_NONE
    for number, cells in enumerate(
        csv.reader(text, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    ):
        row = Row(cells, number, start, text.tell(), f"{delimiter} " in sample[start : text.tell()])
        start = row.end
        if number >= (options.skip_rows or 0) and row.filled:
            yield row
