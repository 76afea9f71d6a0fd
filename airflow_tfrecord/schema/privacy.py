"""
Keeping the values of private columns out of every message.

Whatever quotes a value asks here. A build says which columns are private for as long as it works, in the task
and on each worker.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from airflow_tfrecord.schema.layout import is_within

PRIVATE = "(private)"
# Stands among the private columns if one of them identifies or compares the rows.
KEY = "\0key"
# Stands among them if nothing says which columns a query makes of them.
EVERYTHING = "\0everything"
# What a library's message may quote: text, a list, a path or a number.
_VALUES = re.compile(r"""b?'.*'|".*"|[\[{].*[\]}]|\S*/\S*|(?<!\w)-?\d[\d.:e-]*""", re.DOTALL)
_columns: ContextVar[frozenset[str]] = ContextVar("private", default=frozenset())


@contextmanager
def hiding(columns: Iterable[str]) -> Iterator[None]:
    """Treat some columns or fields as private for a while."""
    token = _columns.set(_columns.get() | frozenset(columns))
    try:
        yield
    finally:
        _columns.reset(token)


def is_hidden(column: str | None) -> bool:
    """Tell whether a value of this column must not be shown. One of an unknown column may be of any."""
    return bool(private := _columns.get()) and (column is None or overlaps(column, private))


def overlaps(path: str, private: Collection[str]) -> bool:
    """Tell whether a column or a field is private, or holds one that is."""
    return (
        EVERYTHING in private or is_within(path, private) or any(is_within(each, [path]) for each in private)
    )


def without_private(message: str, column: str | None = None) -> str:
    """Take out of a message whatever may be a private value."""
    return _VALUES.sub(PRIVATE, message) if is_hidden(column) else message
