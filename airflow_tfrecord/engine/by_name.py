"""
Sending a ``functools.cache`` or a ``NewType`` by value where a function would be.

Both insist on being pickled by name, which no worker finds in a script, a notebook or a DAG file. They arrive
as the stand-ins here, which can be pickled again anywhere, as Beam's workers do with every DoFn.
"""

import copyreg
import sys
import threading
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from operator import attrgetter
from types import MethodType
from typing import Any

import cloudpickle

NewType: Any = typing.NewType
_BY_NAME = (type(cache(print)), NewType)
_lock = threading.Lock()
# An entry for each open ``like_functions``, in any thread.
_users: list[None] = []


@contextmanager
def like_functions() -> Iterator[None]:
    """Have every pickler, Beam's and Dask's too, send them by value unless a worker can import them."""
    with _lock:
        _users.append(None)
        for kind in _BY_NAME:
            copyreg.pickle(kind, _reduce)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            for kind in () if _users else _BY_NAME:
                del copyreg.dispatch_table[kind]


def _reduce(named: Any) -> Any:
    module = named.__module__
    is_by_value = module in ("__main__", *cloudpickle.list_registry_pickle_by_value())
    with suppress(AttributeError, KeyError):
        if not is_by_value and attrgetter(named.__qualname__)(sys.modules[module]) is named:
            return named.__qualname__
    if isinstance(named, NewType):
        return _SentType, (named.__name__, named.__supertype__)
    return _SentCache, (named.__wrapped__, named.cache_parameters())


class _SentType(NewType):
    def __reduce__(self) -> Any:
        return _SentType, (self.__name__, self.__supertype__)


class _SentCache:
    def __init__(self, function: Callable[..., Any], parameters: dict[str, Any]) -> None:
        self._cached: Any = lru_cache(**parameters)(function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._cached(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cached, name)

    def __reduce__(self) -> Any:
        return _SentCache, (self._cached.__wrapped__, self._cached.cache_parameters())
