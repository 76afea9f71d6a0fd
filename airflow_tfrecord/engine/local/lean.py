"""
Starting faster, in a process of our own in which none of the user's code will run.

That code may want pandas, threads for linear algebra, or Beam's connectors.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_tfrecord.engine.beam_compat import CONNECTOR_LIBRARIES


class _Hidden:
    """Makes modules look as if they were not installed."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def find_spec(self, name: str, *arguments: Any) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"{name} is hidden from this process.", name=name)


def make_lean() -> None:
    """Go without pandas, which Arrow imports if it can, and without the threads that NumPy starts."""
    sys.meta_path.insert(0, _Hidden("pandas"))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def without_connectors() -> Iterator[None]:
    """Hide the libraries of Beam's connectors for a while."""
    connectors = _Hidden(*CONNECTOR_LIBRARIES)
    sys.meta_path.insert(0, connectors)
    try:
        yield
    finally:
        sys.meta_path.remove(connectors)
