"""The arguments of DAGs and tasks, from what YAML can hold."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import conf
from airflow_tfrecord.yaml_spec import at, imported, typed

_DURATIONS = (
    *("execution_timeout", "retry_delay", "max_retry_delay", "sla", "dagrun_timeout"),
    *("timeout", "poke_interval", "max_wait", "hold", "abandoned_after"),
)
_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), "seconds"),
    **dict.fromkeys(("m", "min", "minute", "minutes"), "minutes"),
    **dict.fromkeys(("h", "hour", "hours"), "hours"),
    **dict.fromkeys(("d", "day", "days"), "days"),
    **dict.fromkeys(("w", "week", "weeks"), "weeks"),
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?) *([A-Za-z]+) *")


def arguments_of(written: Any) -> dict[str, Any]:
    """Read the durations and import the callbacks among some arguments."""
    arguments = dict(typed(written, dict[str, Any]))
    for name, value in arguments.items():
        with at(name):
            if value is not None and name in _DURATIONS:
                arguments[name] = duration(value)
            elif value is not None and name.endswith("_callback"):
                arguments[name] = [_callback(each) for each in listed(value)]
            elif value is not None and name in ("pre_execute", "post_execute"):
                arguments[name] = _callback(value)
            elif value is not None and name in ("executor", "weight_rule"):
                _check_known(name, typed(value, str))
    return arguments


def merged(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Put some arguments over others. Callbacks and addresses are added, so that no alert is lost."""
    return {**defaults, **with_alerts(defaults, own)}


def with_alerts(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Add to some arguments the callbacks and addresses that they would hide."""
    added = dict(own)
    for name in (name for name in own if defaults.get(name)):
        if name == "email" or name.endswith("_callback"):
            first, then = map(_addresses if name == "email" else listed, (defaults[name], own[name]))
            added[name] = [*first, *(each for each in then if each not in first)]
    return added


def listed(value: Any) -> list[Any]:
    """Return what may be one item, several or none as a list."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def duration(value: Any) -> timedelta:
    """Read a number of seconds, words such as ``1h 30m``, or ISO 8601."""
    with suppress(KeyError, ValueError, OverflowError, msgspec.ValidationError):
        if type(value) in (int, float):
            found = timedelta(seconds=value)
        elif isinstance(value, str) and value and not _PART.sub("", value):
            # A capital M may mean months.
            parts = [(_UNITS[unit if unit == "M" else unit.lower()], n) for n, unit in _PART.findall(value)]
            found = sum((timedelta(**{unit: float(amount)}) for unit, amount in parts), timedelta())
        else:
            found = msgspec.convert(value, timedelta)
        if found >= timedelta():
            return found
    raise InvalidSpecError(f'{value!r} is no duration. Write seconds, or such as "90s", "1h 30m" or "2d".')


def _check_known(name: str, value: str) -> None:
    """Airflow looks these up only after the Python file is parsed, and would then refuse all of its DAGs."""
    if name == "executor":
        known = re.findall(r"[\w-]+", conf.get("core", "executor", fallback=None) or "")
        if value.rpartition(".")[2] not in known:
            raise InvalidSpecError(f'"{value}" is not in [core] executor.')
    elif value not in ("downstream", "upstream", "absolute"):
        imported(value)


def _callback(name: Any) -> Callable[..., Any]:
    if not callable(function := imported(name)):
        raise InvalidSpecError(f'"{name}" is not a function.')
    return function


def _addresses(email: Any) -> list[Any]:
    """Airflow takes several in one string, but not within a list."""
    return re.split(r"\s*[,;]\s*", email) if isinstance(email, str) else listed(email)
