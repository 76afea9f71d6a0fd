"""Passing each batch through the user's own function."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch, ColumnType, Passing

_lock = threading.Lock()


@dataclass(frozen=True, repr=False)
class Map(Step):
    """
    Call a function with each Arrow record batch, and go on with the batch or table that it returns.

    :param function: ``function(batch)``, or with a ``setup``, ``function(batch, state)``.
    :param setup: Called once in each worker. What it returns, such as a model, is the ``state``.
    :param batch_size: The number of rows in each batch. Only the last of each unit of input has fewer.
    :param version: Your promise that the same rows give the same result until you change this. The cache then
        keeps the result, and the function does not see those rows again.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    setup: Callable[[], Any] | None = None
    batch_size: int | str | None = None
    version: str | int | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("batch_size", "version")

    def __post_init__(self) -> None:
        self._require_whole(batch_size=1)
        if self.version is not None and (type(self.version) not in (str, int) or self.version == ""):
            raise InvalidSpecError(f"Map's version must be text or a whole number, not {self.version!r}.")
        for name, value in (("function", self.function), ("setup", self.setup or self.function)):
            if not callable(value):
                raise InvalidSpecError(f"Map's {name} must be a function, not {value!r}.")
        # A worker unpickles the step again for each job, and knows it by this.
        object.__setattr__(self, "_token", secrets.token_hex())

    @property
    def functions(self) -> list[Callable[..., Any]]:
        return [self.function, *filter(None, [self.setup])]

    def is_repeatable(self, types: Mapping[str, ColumnType]) -> bool:
        return self.version is not None

    def bind(self, columns: Columns) -> Columns:
        return {path: replace(info, size=None) for path, info in columns.items()}

    def run(
        self, apply_to_each: Callable[[Iterator[Passing]], Iterator[Passing]], items: Iterator[Passing]
    ) -> Iterator[Passing]:
        from airflow_tfrecord.steps.rebatching import enlarged, in_batches_of

        if self.batch_size is None:
            return apply_to_each(items)
        return enlarged(apply_to_each(in_batches_of(int(self.batch_size), items)))

    def apply(self, batch: Batch) -> Batch:
        from airflow_tfrecord.steps.mapping import map_batch

        state = self._state(batch.attempt)
        return map_batch(batch, lambda rows: self.function(rows, *state), self.describe()["function"])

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
        return (
            super()._rendered(render) if is_template(self.batch_size) or is_template(self.version) else self
        )


@lru_cache(maxsize=2)
def _states_in(attempt: str) -> dict[str, Any]:
    """Keep states for the latest builds only, as a cluster's worker outlives them."""
    return {}
