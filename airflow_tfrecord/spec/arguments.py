"""Refusing an argument of the wrong type, which would otherwise be ignored or fail much later."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.templates import is_path, is_template


class Kind(NamedTuple):
    """What an argument has to be, in words and as a test."""

    name: str
    fits: Callable[[Any], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str) or is_template(value)


def _is_fill(value: object) -> bool:
    return value is not None and not callable(value) and not isinstance(value, Mapping | list | tuple | set)


TEXT = Kind("a string", _is_text)
PATH = Kind("a path or a URL", lambda value: _is_text(value) or is_path(value))
PATH_OR_OFF = Kind("a path, a URL or False", lambda value: value is False or PATH.fits(value))
FLAG = Kind("True or False", lambda value: not hasattr(value, "__len__") and value in (True, False))
LIST = Kind("a list of strings", lambda value: isinstance(value, list | tuple) and all(map(_is_text, value)))
NAMES = Kind(LIST.name, lambda value: LIST.fits(list(value) if isinstance(value, set | frozenset) else value))
COLUMNS = Kind(
    "a column's name, or a list of different ones",
    lambda value: _is_text(value) or (LIST.fits(value) and 0 < len(value) == len(set(map(str, value)))),
)
BY_NAME = Kind("a dict whose keys are names", lambda value: all(isinstance(name, str) for name in value))
PARAMETERS = Kind(BY_NAME.name, lambda value: isinstance(value, Mapping) and BY_NAME.fits(value))
FILL = Kind(
    "a dict from names to single values",
    lambda value: BY_NAME.fits(value) and all(map(_is_fill, value.values())),
)


def require(settings: Any, **kinds: Kind) -> None:
    """Check some fields of a dataclass. Each may have its default or, if it is templated, a task's output."""
    for name, kind in kinds.items():
        value = getattr(settings, name)
        is_default = value is settings.__dataclass_fields__[name].default
        is_pending = not isinstance(value, str) and is_template(value)
        if not is_default and not (name in settings.templated_fields if is_pending else kind.fits(value)):
            # What a repr leaves out may be a secret.
            shown = repr(value) if settings.__dataclass_fields__[name].repr else f"a {type(value).__name__}"
            raise InvalidSpecError(f"{name} must be {kind.name}, not {shown}.")


def as_names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return an argument that takes ``COLUMNS`` as a tuple."""
    return () if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)


def as_moment(name: str, value: object) -> datetime:
    """Read a date or a time, or its ISO text. Without a zone, it is in UTC."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise InvalidSpecError(
            f'{name} must be a time, such as "2026-01-31" or "2026-01-31T12:00+01:00", not {value!r}.'
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
