"""CSV and TSV files, as people save them."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.csv.options import Options
from airflow_tfrecord.sources.files import COMPRESSED, TableSource
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import FLAG, LIST, NAMES, TEXT, require
from airflow_tfrecord.spec.templates import is_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read


@dataclass(frozen=True, kw_only=True, repr=False)
class CSV(TableSource):
    """
    CSV or TSV files, plain or in gzip, zstd, bzip2, xz, LZ4 or a one-file zip. See also ``TableSource``.

    :param delimiter: The character between cells. By default it is detected.
    :param quoted: If false, a double quote is an ordinary character.
    :param skip_rows: How many rows, blank ones too, stand above the header. By default a title is detected.
    :param column_names: The names of the columns, for files without a header.
    :param encoding: The text encoding, if it is not UTF-8.
    :param null_values: The cells that are missing values in every column, in place of ``NA`` and its like.
    :param decimal: The decimal mark, ``"."`` or ``","``. By default the numbers show it.
    :param date_format: A ``strptime`` format, for dates that are ambiguous or unusual.
    """

    delimiter: str | None = None
    quoted: bool = True
    skip_rows: int | None = None
    column_names: Sequence[str] | None = None
    encoding: str | None = None
    null_values: Sequence[str] | None = None
    decimal: str | None = None
    date_format: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        *TableSource.templated_fields,
        "delimiter",
        "column_names",
        "encoding",
        "null_values",
        "decimal",
        "date_format",
    )
    file_pattern: ClassVar[str] = rf"\.(csv|tsv|tab){COMPRESSED}"
    _read_to_divide: ClassVar[float] = 1
    _may_skip_spool: ClassVar[bool] = True
    _has_header: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, delimiter=TEXT, quoted=FLAG, column_names=LIST, null_values=NAMES)
        require(self, encoding=TEXT, decimal=TEXT, date_format=TEXT)
        delimiter = "," if self.delimiter is None or is_template(self.delimiter) else self.delimiter
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise InvalidSpecError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ",") and not is_template(self.decimal):
            raise InvalidSpecError(f'decimal must be "." or ",", not {self.decimal!r}.')
        if self.skip_rows is not None and (type(self.skip_rows) is not int or self.skip_rows < 0):
            raise InvalidSpecError(f"skip_rows must be a whole number, not {self.skip_rows!r}.")

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.sources.csv.reader import divide_csv

        return divide_csv(self._options, whole) if is_large else [whole]

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.sources.csv.reader import read_csv

        return read_csv(self._options, unit)

    def _fits(self, start: bytes, model: bytes) -> bool:
        """A file of the same table names the same columns or, with or without, has as many cells in a row."""
        from airflow_tfrecord.sources.files.strays import START_BYTES

        # The last line of a longer file is cut off.
        lines, model_lines = (
            t.splitlines()[: -1 if len(t) > START_BYTES - 4 else None][:20] or [t] for t in (start, model)
        )
        if b"\0" in start or start.startswith((b"{", b"[")):
            return False
        delimiter = max((b",", b";", b"\t", b"|"), key=model.count)
        cells = statistics.mode(line.count(delimiter) for line in model_lines)
        header = next(line for line in model_lines if line.count(delimiter) == cells)
        names = {name.strip(b' "') for name in header.split(delimiter)}
        has_header = any(names <= {n.strip(b' "') for n in re.split(rb"[,;|\t]", line)} for line in lines[:5])
        # In prose, a space follows each comma.
        alike = [
            line
            for line in lines
            if line.count(delimiter) == cells and (delimiter + b" " not in line or delimiter + b" " in header)
            if cells or len(line.split()) == 1
        ]
        return has_header or 2 * len(alike) > len(lines)

    @property
    def _options(self) -> Options:
        return Options(*(getattr(self, name) for name in Options._fields))
