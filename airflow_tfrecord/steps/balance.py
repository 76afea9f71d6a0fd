"""Keeping no more than so many rows of each value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import COLUMNS, as_names
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch

# The class of the rows that have no value.
NO_VALUE = 0
_SHOWN_CHARACTERS = 64


@dataclass(frozen=True, repr=False)
class Balance(Step):
    """
    Keep the same number of rows of each value, or no more than that. They are chosen by a hash of their keys.

    :param column: The class or the group of each row.
    :param at_most: How many rows to keep of each value. By default, as many as the rarest has.
    :param splits: The splits to balance, each on its own. The others keep all of their rows.
    """

    column: str
    _: KW_ONLY
    at_most: int | str | None = None
    splits: str | Sequence[str] = ("train",)

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "at_most", "splits")
    uses_keys: ClassVar[bool] = True
    chooses: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column")
        self._require_whole(at_most=1)
        if not COLUMNS.fits(self.splits):
            raise InvalidSpecError(f"Balance's splits must be a list of splits' names, not {self.splits!r}.")
        if not is_template(self.splits):
            object.__setattr__(self, "splits", as_names(self.splits))

    def apply(self, batch: Batch) -> Batch:
        """Mark each row with its value, and a hash of that."""
        import numpy as np
        import pyarrow as pa
        import pyarrow.compute as pc

        from airflow_tfrecord.schema import arrays
        from airflow_tfrecord.schema.class_names import with_class_names
        from airflow_tfrecord.shuffle.keys import quick_hashes, spelled

        batch.as_read("Balance", self.column)
        labels = {path: info.class_names for path, info in batch.columns.items() if info.class_names}
        values = arrays.plain(with_class_names(batch.typed([self.column]), labels).column(0))
        if pa.types.is_nested(values.type):
            raise batch.refusal(
                "Balance", f'"{self.column}" has several values in a row. Derive one with Select.'
            )
        if arrays.is_text(values.type):
            values = pc.utf8_trim_whitespace(values)
            values = pc.if_else(pc.equal(values, ""), None, values)
        distinct = values.dictionary_encode()
        hashes = np.append(quick_hashes(spelled(distinct.dictionary)) | np.uint64(1), np.uint64(NO_VALUE))
        names = pa.array(
            [str(each)[:_SHOWN_CHARACTERS] for each in distinct.dictionary.to_pylist()], pa.string()
        )
        classes = hashes[distinct.indices.fill_null(-1).to_numpy()]
        return batch.marked({"class": pa.array(classes), "name": names.take(distinct.indices)})

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column or afterwards(column)
