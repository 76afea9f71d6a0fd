"""What MySQL and MariaDB need, so that each of their drivers gives the same values."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

_BIT = 16
# TIMESTAMP, DATE and DATETIME.
_MOMENTS = (7, 10, 12)


def set_up(connection: Any) -> None:
    """Have mysql-connector give a ``SET`` as the server spells it. As a Python set, it has no order."""
    if hasattr(connection, "set_converter_class"):
        from mysql.connector.conversion import MySQLConverter

        class Converter(MySQLConverter):
            def _set_to_python(self, value: bytes, dsc: Any = None) -> Any:
                return value.decode(self.charset or "utf-8")

        connection.set_converter_class(Converter)


def parameter(value: Any) -> Any:
    """The drivers leave a time's zone out, without converting it."""
    return (
        value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) and value.tzinfo else value
    )


def converters(description: Sequence[Sequence[Any]]) -> dict[str, Callable[[Any], Any]]:
    """Return a function for each column whose values some driver leaves as they came."""
    by_type = {_BIT: _number_of, **dict.fromkeys(_MOMENTS, _moment_of)}
    return {name: by_type[kind] for name, kind, *_ in description if kind in by_type}


def _number_of(bits: Any) -> Any:
    return int.from_bytes(bits) if isinstance(bits, bytes | bytearray) else bits


def _moment_of(value: Any) -> Any:
    """0000-00-00 stands for no date, and comes as text."""
    return None if isinstance(value, str) else value
