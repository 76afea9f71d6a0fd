"""
Importing Beam without its optional libraries, which is half of the time that starting the workers takes.

This is only for processes in which none of the user's code will run, as that may want Beam's connectors.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_CONNECTORS = (
    "azure",
    "boto3",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "hdfs",
    "pymongo",
    "redis",
)


class _Hidden:
    """Makes modules look as if they were not installed."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *arguments: Any) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"{name} is hidden from this process.", name=name)


@contextmanager
def without_optional_libraries() -> Iterator[None]:
    """Hide the connectors' libraries for a while, and pandas, which Arrow would import later, for good."""
    connectors = _Hidden(*_CONNECTORS)
    sys.meta_path[:0] = [connectors, _Hidden("pandas")]
    try:
        yield
    finally:
        sys.meta_path.remove(connectors)
