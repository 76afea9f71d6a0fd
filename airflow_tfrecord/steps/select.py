"""Picking, renaming and deriving columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import LIST
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch
    from airflow_tfrecord.steps.expressions import Expression, Star


@dataclass(frozen=True, repr=False, init=False)
class Select(Step):
    """
    Keep only the given columns. One that is named takes the place of a column of that name in ``*``.

    :param expressions: Each is a column, a DuckDB expression ``AS`` a name, or ``*`` with any ``EXCLUDE``,
        ``REPLACE`` and ``RENAME``.
    """

    expressions: Sequence[str]

    templated_fields: ClassVar[tuple[str, ...]] = ("expressions",)

    def __init__(self, *expressions: str) -> None:
        if not expressions or not LIST.fits(expressions):
            raise InvalidSpecError(
                f'Select takes strings, as in Select("id", "a / b AS c"), not {expressions!r}.'
            )
        object.__setattr__(self, "expressions", expressions)

    @classmethod
    def of(cls, **fields: Any) -> Self:
        return cls(*fields["expressions"])

    def check(self) -> None:
        names = [expression.output for expression in self._named]
        for expression in self._named:
            expression.check({})
            if names.count(expression.output) > 1:
                raise InvalidSpecError(f'Select gives two columns the name "{expression.output}".')

    def apply(self, batch: Batch) -> Batch:
        named, at_hand = {}, batch
        for expression in self._named:
            if (column := expression.column and batch.find(expression.column)) is not None:
                named[expression.alias or column] = column
            else:
                named[expression.output] = values = expression.evaluate(at_hand)
                # As in DuckDB, a later expression may use this one, unless a column has its name.
                if batch.find(expression.output) is None:
                    at_hand = at_hand.select({**{n: n for n in at_hand.names}, expression.output: values})
        return batch.select(dict(self._starred(batch)) | named)

    def needs(self, column: str, afterwards: Needed) -> bool:
        derived = (expression for expression in self._named if expression.column is None)
        return any(each.uses(column) for each in derived) or any(map(afterwards, self.names_for(column)))

    def names_for(self, column: str) -> list[str]:
        picked = [e.alias or column for e in self._named if e.column and e.uses(column)]
        taken = {expression.output for expression in self._named}
        starred = (star.name_for(column) for star in self._stars)
        return [*picked, *(name for name in starred if name is not None and name not in taken)]

    def made_of(self, column: str) -> list[str]:
        named = [name for each in self._named if each.output == column for name in each.identifiers]
        return named or [
            column,
            *(old for star in self._stars for old, new in star.renamed.items() if new == column),
        ]

    def gives_from(self, column: str) -> list[str]:
        return [*self.names_for(column), *(each.output for each in self._named if each.uses(column))]

    def _starred(self, batch: Batch) -> Iterator[tuple[str, str]]:
        for star in self._stars:
            for name in star.mentioned:
                if batch.find(name) is None:
                    raise batch.no_such_column(star.name, name)
            pairs = [(new, old) for old in batch.names if (new := star.name_for(old)) is not None]
            if len(dict(pairs)) < len(pairs):
                raise InvalidSpecError(f"{star.name} gives two columns one name.")
            yield from pairs

    def _rendered(self, render: Callable[[Any], Any]) -> Self:
        return type(self)(*(render(each) if is_template(each) else each for each in self.expressions))

    def __repr__(self) -> str:
        return f"Select({', '.join(map(repr, self.expressions))})"

    @property
    def _named(self) -> list[Expression]:
        from airflow_tfrecord.steps.expressions import parse

        parsed = [parse("Select", text) for text in self.expressions]
        return [each for e in parsed for each in (e.star.replacements if e.star else [e])]

    @property
    def _stars(self) -> list[Star]:
        from airflow_tfrecord.steps.expressions import parse

        return [star for text in self.expressions if (star := parse("Select", text).star)]
