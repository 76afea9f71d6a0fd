"""Telling a CSV file's header from a title above it, and from its first row of data."""

import re
from itertools import pairwise
from typing import NamedTuple

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.spelling import NULL_WORDS
from airflow_tfrecord.sources.units import Unit

MOST_TITLE_ROWS = 10
# A number, an amount, a date, a time or a boolean.
_NUMBER = re.compile(r"\s*([+-]?[$€£¥]?\.?\d[\d.,:/ TZ+-]*([eE][+-]?\d+|[$€£¥])?|(?i:true|false))")
# A URL, an e-mail address, or the name of a media file.
_ADDRESS = re.compile(
    r"(?i)\s*(\w+://\S+|\S+@\S+\.\w+|.+\.(jpe?g|png|gif|webp|tiff?|wav|mp[34]|flac|txt))\s*"
)
_FEW_VALUES = 5


class Row(NamedTuple):
    """A row of the sample, its number in the file, its characters' range, and whether it reads like prose."""

    cells: list[str]
    number: int
    start: int
    end: int
    has_spaces: bool

    @property
    def filled(self) -> int:
        """The number of cells up to the last that is not blank."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell.strip()), default=0)

    @property
    def numbers(self) -> dict[int, str]:
        return {index: cell for index, cell in enumerate(self.cells) if _NUMBER.fullmatch(cell)}


class Table(NamedTuple):
    """The sample as one delimiter divides it: the rows of its title, then the header and the data."""

    delimiter: str
    title: list[Row]
    rows: list[Row]

    @property
    def fit(self) -> tuple[bool, float]:
        """Whether the header has several cells, and what share of the rows have as many."""
        header = self.rows[0]
        fitting = [
            row
            for row in self.rows
            if max(header.filled, row.filled) <= min(len(header.cells), len(row.cells))
        ]
        return len(header.cells) > 1, len(fitting) / len(self.rows)

    @property
    def is_regular(self) -> bool:
        return self.fit == (True, 1)

    @property
    def number_columns(self) -> set[int]:
        """The columns in which the data is nearly all numbers."""
        found = set()
        for index in range(len(self.rows[0].cells)):
            cells = [
                c
                for row in self.rows[1:]
                for c in row.cells[index : index + 1]
                if c.strip().lower() not in NULL_WORDS
            ]
            if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 0.6 * len(cells):
                found.add(index)
        return found


def with_title(delimiter: str, rows: list[Row]) -> Table:
    """Set apart the rows above the header: each is short, or padded to the table's width with blank cells."""
    for count, header in enumerate(rows[1 : MOST_TITLE_ROWS + 1], 1):
        table = Table(delimiter, rows[:count], rows[count:])
        widest = max(row.filled for row in table.title)
        is_short = all(len(row.cells) < len(header.cells) for row in table.title)
        is_named = all(cell.strip() for cell in header.cells[1 : header.filled]) and header.filled > widest
        is_header = is_named and len(header.numbers) < header.filled and table.fit > (True, 0.5)
        if is_header and (is_short or 2 * widest <= header.filled or not header.numbers):
            return table
    # Above one column, only a blank row can set a title apart.
    gaps = [after.number - before.number > 1 for before, after in pairwise(rows)]
    is_titled = gaps[1:] and gaps[0] and not any(gaps[1:]) and " " in rows[0].cells[0].strip()
    count = int(bool(is_titled) and all(len(row.cells) == 1 for row in rows) and not rows[1].numbers)
    return Table(delimiter, rows[:count], rows[count:])


def check_header(unit: Unit, table: Table, *, is_detected: bool) -> None:
    """Rather ask than take a row of data for the names of the columns."""
    header, title = table.rows[0], table.title
    if is_detected and not title and (_looks_like_data(table) or _is_like_its_column(table)):
        raise BadInputError(
            f"{unit.path}: the first row, {show(header.cells)}, looks like data and not like a header. "
            "Give the source column_names or, if it is the header, skip_rows=0."
        )
    if not title:
        return
    is_set_apart = header.number > title[-1].number + 1 and not _looks_like_data(table)
    stands_out = not header.numbers and bool(table.number_columns)
    # The other reading of such a file is one column, of phrases with commas or of tags with bars.
    is_phrase = all(row.filled == 1 for row in title) and (title[1:] or " " in title[0].cells[0].strip())
    is_bare = is_phrase and not (header.has_spaces or table.delimiter == "|")
    if not (is_set_apart or stands_out or (is_bare and not _looks_like_data(table))):
        raise BadInputError(
            f"{unit.path}: the header could be {show(title[0].cells)} or {show(header.cells)}. "
            "Set the source's skip_rows to the number of rows above the header, and its delimiter."
        )


def column_names(table: Table) -> list[str]:
    """Return a name for each cell of a row. The header or the data alone may end in a delimiter."""
    header, *body = table.rows
    names = [cell.strip() for cell in header.cells]
    widths = {len(row.cells) for row in body}
    if table.fit[1] == 1 and len(widths) == 1:
        width = widths.pop()
        return (names + [""] * width)[:width]
    return names


def _is_like_its_column(table: Table) -> bool:
    """Tell whether a header's cell is one of the few values below it, or an address like all of them."""
    header = table.rows[0].cells
    if table.number_columns - table.rows[0].numbers.keys():
        return False
    body = [row.cells for row in table.rows[1:] if len(row.cells) == len(header)]
    # A row that repeats the header shows nothing.
    body = [
        cells for cells in body if [cell.strip(' \ufeff"') for cell in cells] != list(map(str.strip, header))
    ]
    for name, *cells in zip(header, *body, strict=True) if body and header[1:] else ():
        is_class = name.strip() and name in cells and len(set(cells)) <= max(_FEW_VALUES, len(cells) // 10)
        if is_class or all(map(_ADDRESS.fullmatch, [name, *cells])):
            return True
    return False


def _looks_like_data(table: Table) -> bool:
    header = table.rows[0]
    numbers = header.numbers
    if len(numbers) == header.filled:
        return True
    if not numbers or not table.number_columns or not table.number_columns <= numbers.keys():
        return False
    # A wide table names its columns by year, or counts them.
    whole = [int(cell) for cell in numbers.values() if cell.strip().isdecimal() and len(cell) < 9]
    counts = whole[2:] and all(b == a + 1 for a, b in pairwise(whole))
    are_years = whole[1:] and all(1800 < a < b < 2200 for a, b in pairwise(whole))
    return not (len(whole) == len(numbers) and (counts or are_years))
