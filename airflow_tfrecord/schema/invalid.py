"""Finding the rows that made a whole-column operation fail."""

import re
import reprlib
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from airflow_tfrecord.schema.privacy import KEY, PRIVATE, is_hidden, without_private

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_OF_A_COLUMN = re.compile(r'.* in column "([^"]*)" (.*)', re.DOTALL)
_QUOTED = re.compile(r"""\bb?'.*'|'.*'|".*"|[\[{].*[\]}]""", re.DOTALL)


class InvalidValueError(Exception):
    """A value does not fit its feature. The message continues a sentence that starts with the value."""


class BadRecord(NamedTuple):
    """A row that cannot be stored, by its number within its unit and, if it came with one, its key."""

    row: int
    reason: str
    key: str | None = None


def find_invalid_rows(
    attempt: Callable[[int, int], object], start: int, stop: int
) -> Iterator[tuple[int, str]]:
    """Halve a range of rows until ``attempt`` fails on single ones, and yield those with the reason."""
    try:
        attempt(start, stop)
        return
    except InvalidValueError as error:
        reason = str(error)
    if stop - start == 1:
        yield start, reason
    elif stop > start:
        middle = (start + stop) // 2
        yield from find_invalid_rows(attempt, start, middle)
        yield from find_invalid_rows(attempt, middle, stop)


def show(value: object, column: str | None = None) -> str:
    """Quote a value of the input, unless it may be private. Without its ``column``, it may be of any."""
    return PRIVATE if is_hidden(column) else quote(value)


def quote(value: object) -> str:
    """Quote a value briefly, with control characters escaped."""
    text = _SHORT.repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in text else text


def show_key(key: object) -> str:
    """Quote a key, the same whether it is held as text or as the bytes that are hashed."""
    text = key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)
    return show(text.replace("\\", "/"), KEY)


def invalid_reason(value: object, column: str, problem: str) -> str:
    """Say which value of which column has the problem."""
    problem = without_private(problem, column)
    return f'{"the value" if value is None else show(value, column)} in column "{column}" {problem}'


def without_values(reason: str, but_in: Container[str] = ()) -> str:
    """Take the values out of why a row is bad, unless it is about one of the columns ``but_in``."""
    if (found := _OF_A_COLUMN.fullmatch(reason)) is None:
        return _QUOTED.sub("...", reason)
    return reason if found[1] in but_in else invalid_reason(None, *found.groups())
