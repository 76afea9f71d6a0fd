"""Keeping the rows that meet a condition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import PARAMETERS, TEXT, require
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch
    from airflow_tfrecord.steps.expressions import Expression


@dataclass(frozen=True, repr=False)
class Where(Step):
    """
    Keep the rows for which a condition is true. As in SQL, one that is NULL is not.

    :param condition: A DuckDB expression of one row's columns, such as ``"miles > 0 AND city = $city"``.
    :param parameters: A value for each ``$name`` in it. These are bound, so text stays text.
    """

    condition: str
    _: KW_ONLY
    parameters: Mapping[str, Any] | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("condition", "parameters")

    def __post_init__(self) -> None:
        require(self, condition=TEXT, parameters=PARAMETERS)

    def check(self) -> None:
        self._expression.check(self.parameters or {})

    def apply(self, batch: Batch) -> Batch:
        import pyarrow as pa

        from airflow_tfrecord.schema.arrays import mask_of

        flags = self._expression.evaluate(batch, self.parameters)
        if flags.type != pa.bool_():
            raise InvalidSpecError(f"{self._expression.name} gives {flags.type}, and not true or false.")
        return batch.where(mask_of(flags))

    def needs(self, column: str, afterwards: Needed) -> bool:
        return self._expression.uses(column) or afterwards(column)

    @property
    def _expression(self) -> Expression:
        from airflow_tfrecord.steps.expressions import parse

        return parse("Where", self.condition)
