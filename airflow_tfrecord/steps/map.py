"""Passing each batch through the user's own function."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch

_lock = threading.Lock()


@dataclass(frozen=True, repr=False)
class Map(Step):
    """
    Call a function with each Arrow record batch, and go on with the batch or table that it returns.

    :param function: ``function(batch)``, or with a ``setup``, ``function(batch, state)``.
    :param setup: Called once in each worker. What it returns, such as a model, is the ``state``.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    setup: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        for name, value in (("function", self.function), ("setup", self.setup or self.function)):
            if not callable(value):
                raise InvalidSpecError(f"Map's {name} must be a function, not {value!r}.")
        # A worker unpickles the step again for each job, and knows it by this.
        object.__setattr__(self, "_token", secrets.token_hex())

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [self.function, *filter(None, [self.setup])]

    def apply(self, batch: Batch) -> Batch:
        import pyarrow as pa

        from airflow_tfrecord.schema.extensions import interpreted
        from airflow_tfrecord.sources.files import check_distinct

        name = f"Map({self.describe()['function']})"
        made = self.function(batch.typed(batch.names), *self._state(batch.attempt))
        if not isinstance(made, pa.RecordBatch | pa.Table):
            raise BadInputError(
                f"{name} must give a pyarrow RecordBatch or Table, not {type(made).__name__}."
            )
        check_distinct(made.schema.names, batch.unit)
        if isinstance(made, pa.Table):
            made = pa.record_batch([column.combine_chunks() for column in made.columns], made.schema)
        made = interpreted(made)
        columns = dict(zip(made.schema.names, made.columns, strict=True))
        if len(made) == len(batch.rows):
            return batch.select(columns)
        if batch.rows.keys is not None or not batch.key or not batch.kept_columns <= columns.keys():
            raise BadInputError(
                f"{name} made {len(made):,} rows of {len(batch.rows):,}, so nothing says which is which. "
                "Filter with Where, or give the source a key and return its columns, and any that split it."
            )
        return batch.with_other_rows(made)

    def needs(self, column: str, afterwards: Needed) -> bool:
        return True

    def _state(self, attempt: str) -> list[Any]:
        if self.setup is None:
            return []
        with _lock:
            states, token = _states_in(attempt), vars(self)["_token"]
            if token not in states:
                states[token] = self.setup()
            return [states[token]]

    def _rendered(self, render: Callable[[Any], Any]) -> Map:
        return self


@lru_cache(maxsize=2)
def _states_in(attempt: str) -> dict[str, Any]:
    """Keep states for the latest builds only, as a cluster's worker outlives them."""
    return {}
