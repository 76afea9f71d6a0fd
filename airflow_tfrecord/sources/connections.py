"""Airflow's Connections to databases and catalogs, which only the task that lists and scans a source uses."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from airflow_tfrecord.errors import InvalidSpecError

_look_up: Callable[[str], Any] | None = None


def look_up_with(function: Callable[[str], Any]) -> None:
    """Set how this process finds a Connection."""
    global _look_up
    _look_up = function


def connection_of(conn_id: str) -> Any:
    """Return Airflow's own object for a Connection."""
    if _look_up is None:
        raise InvalidSpecError(
            f'The Connection "{conn_id}" can be used only in an Airflow task. '
            "Elsewhere, give SQL a url, and Iceberg a catalog."
        )
    return _look_up(conn_id)


def is_secret(option: str) -> bool:
    """Tell from its name whether a connection's option may be a secret."""
    return bool(re.search("(?i)pass|pwd|secret|token|key|credential|authorization|odbc_connect", option))


def redacted(message: str, secrets: Iterable[Any]) -> str:
    """Take secrets, and the password of any URL, out of a library's message."""
    for secret in sorted(map(str, filter(None, secrets)), key=len, reverse=True):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return re.sub(r"(://[^/:@\s]*):[^@\s]*@", r"\1:***@", message)
