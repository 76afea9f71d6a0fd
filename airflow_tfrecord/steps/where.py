"""Keeping the rows that meet a condition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import PARAMETERS, TEXT, require
from airflow_tfrecord.spec.parameters import FRACTION, check_lists_after_in, plain_parameters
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
        parameters = plain_parameters(self.parameters)
        self._expression.check(parameters)
        check_lists_after_in(self.condition, parameters)
        try:
            msgspec.json.encode(parameters)
        except TypeError as error:
            raise InvalidSpecError(f"{self._expression.name} takes only plain values: {error}.") from None

    def describe(self) -> dict[str, Any]:
        described = super().describe()
        return described | ({"parameters": plain_parameters(self.parameters)} if self.parameters else {})

    def apply(self, batch: Batch) -> Batch:
        import pyarrow as pa

        from airflow_tfrecord.schema.arrays import mask_of

        parameters = plain_parameters(self.parameters)
        flags = self._expression.evaluate(batch, parameters)
        if flags.type != pa.bool_():
            raise InvalidSpecError(f"{self._expression.name} gives {flags.type}, and not true or false.")
        for name, value in parameters.items():
            if isinstance(value, str) and FRACTION.fullmatch(value):
                self._check_as_number(batch, parameters, name, flags)
        return batch.where(mask_of(flags))

    def _check_as_number(self, batch: Batch, parameters: dict[str, Any], name: str, flags: Any) -> None:
        """A template gives a number as text, and beside an integer DuckDB would round that in silence."""
        from airflow_tfrecord.schema.invalid import InvalidValueError

        try:
            others = self._expression.evaluate(batch, parameters | {name: Decimal(parameters[name])})
        except (InvalidSpecError, InvalidValueError):
            return
        if not others.equals(flags):
            raise InvalidSpecError(
                f'{self._expression.name} keeps other rows if ${name}, "{parameters[name]}", is a number '
                f"than if it is text. Write ${name}::DOUBLE or ${name}::VARCHAR."
            )

    def needs(self, column: str, afterwards: Needed) -> bool:
        return self._expression.uses(column) or afterwards(column)

    @property
    def _expression(self) -> Expression:
        from airflow_tfrecord.steps.expressions import parse

        return parse("Where", self.condition)
