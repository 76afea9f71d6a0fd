"""Dropping the rows that quote a benchmark."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed, Source
from airflow_tfrecord.spec.shared import check_source
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_tfrecord.steps.batch import Batch

_MOST_WORDS = 100


@dataclass(frozen=True, repr=False)
class Decontaminate(Step):
    """
    Drop the rows that share a run of words with a benchmark, whatever their letter case and punctuation.

    :param column: The text.
    :param against: The benchmark. Each text in any of its columns counts, but for its key.
    :param words: The length of such a run. A shorter text of the benchmark has to be there whole.
    """

    column: str
    _: KW_ONLY
    against: Source
    words: int | str = 13

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "against", "words")
    uses_keys: ClassVar[bool] = True
    chooses: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column")
        self._require_whole(words=1)
        if self.words is None or (isinstance(self.words, int) and self.words > _MOST_WORDS):
            raise InvalidSpecError(
                f"Decontaminate's words must be from 1 to {_MOST_WORDS}, not {self.words}."
            )
        check_source(self.against)

    @property
    def lookup(self) -> Source:
        return self.against

    @property
    def content(self) -> str | None:
        return vars(self).get("_content")

    def searching(self, search: Callable[[pa.Array], dict[str, pa.Array]], content: str) -> Self:
        """Return it with the benchmark, now that this was read, and without the source of that."""
        bound = copy.copy(self)
        vars(bound).update(against=None, _search=search, _content=content)
        return bound

    def describe(self) -> dict[str, Any]:
        # The manifest has the benchmark among its inputs.
        return {name: value for name, value in super().describe().items() if name != "against"}

    def apply(self, batch: Batch) -> Batch:
        """Mark each row with the text of the benchmark that it quotes, if any."""
        from airflow_tfrecord.steps.words import text_of

        batch.as_read("Decontaminate", self.column)
        if (texts := text_of(batch.typed([self.column]).column(0))) is None:
            raise batch.refusal(
                "Decontaminate", f'"{self.column}" has no text. If it is text, declare it so.'
            )
        return batch.marked(vars(self)["_search"](texts))

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column or afterwards(column)
