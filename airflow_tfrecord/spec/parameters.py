"""The values that are bound to a query or an expression."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError

# Text that a template may have made of a number.
FRACTION = re.compile(r"\s*[-+]?(\d*\.\d+([eE][-+]?\d+)?|\d+[eE]-\d+)\s*")


def plain_parameters(parameters: Mapping[str, Any] | None) -> dict[str, Any]:
    """Turn the values of NumPy, pandas and Pendulum into Python's own, which every driver takes."""
    return {name: _plain(value) for name, value in (parameters or {}).items()}


def check_lists_after_in(sql: str, parameters: Mapping[str, Any]) -> None:
    """Refuse, in DuckDB's SQL, a parameter after ``IN`` that a template has made text of."""
    for bracket, name in re.findall(r"(?i)\bIN\s*(\(\s*)?\$(\w+)", sql):
        check_not_a_rendered_list(f"${name}", parameters.get(name), takes_text=bool(bracket))


def check_not_a_rendered_list(name: str, value: object, *, takes_text: bool) -> None:
    """Refuse text after ``IN``, which is what a template makes of a list. It would match the wrong rows."""
    if isinstance(value, str) and (not takes_text or re.fullmatch(r"(?s)\[.*\]", value)):
        raise InvalidSpecError(
            f"The parameter {name} follows IN, and is text instead of a list. A template gives a list only "
            "if its DAG has render_template_as_native_obj=True."
        )


def _plain(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return _plain((value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist())
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return plain_parameters(value)
    if isinstance(value, timedelta):
        return timedelta(seconds=value.total_seconds()) if type(value) is not timedelta else value
    for kind in (datetime, date, time):
        if isinstance(value, kind):
            return kind.fromisoformat(value.isoformat())
    return value
