"""
Settings as plain data, to name a staging area or a series of retries by.

Only the fields that differ from their defaults count, so a field that a later release adds changes no name.
"""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from airflow_tfrecord.spec.templates import is_path

# Past this, and for what has no state to show, an object is known only by its type.
_DEEPEST = 12


def encoded(value: Any, *, without: Collection[str] = (), secrets: bool = False, depth: int = 0) -> Any:
    """
    Return what tells a value from others, the same in every process.

    :param without: The fields of the value itself to leave out.
    :param secrets: Include the fields that a ``repr`` leaves out.
    """
    inner = functools.partial(encoded, secrets=secrets, depth=depth + 1)
    kind = type(value).__qualname__
    if value is None or isinstance(value, bool | str):
        return value.encode(errors="surrogatepass") if isinstance(value, str) else value
    if isinstance(value, int | float | bytes) or is_path(value):
        return [
            "path" if is_path(value) else kind,
            inner(value.hex() if isinstance(value, bytes) else str(value)),
        ]
    if depth > _DEEPEST:
        return [kind]
    if isinstance(value, functools.partial):
        return [kind, inner(value.func), inner(value.args), inner(value.keywords)]
    if callable(value) and hasattr(value, "__qualname__"):
        return ["function", value.__qualname__]
    if dataclasses.is_dataclass(value):
        fields = [f for f in dataclasses.fields(value) if f.name not in without and (secrets or f.repr)]
        return [kind, {f.name: inner(getattr(value, f.name)) for f in fields if not _is_default(value, f)}]
    if isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        return ["set", sorted(msgspec.json.encode(inner(item)) for item in items)]
    if isinstance(value, list | tuple):
        return ["list", list(map(inner, value))]
    # A connector describes itself. A callable object may be as large as a model, and is known by its code.
    with suppress(Exception):
        if hasattr(value, "to_json"):
            return [kind, inner(value.to_json())]
        if not callable(value):
            return [kind, inner(value.__reduce_ex__(4)[1:3])]
    return [kind]


def _is_default(settings: Any, field: dataclasses.Field[Any]) -> bool:
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    value = getattr(settings, field.name)
    return value is default or (
        type(value) is type(default) and isinstance(value, str | int | tuple | dict) and value == default
    )
