"""What reading a CSV file needs to know of its source."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Options(NamedTuple):
    """The arguments of ``CSV``, and whether it ``wants`` a column."""

    delimiter: str | None
    quoted: bool
    skip_rows: int | None
    column_names: Sequence[str] | None
    encoding: str | None
    null_values: Sequence[str] | None
    decimal: str | None
    date_format: str | None
    wants: Callable[[str], bool]
