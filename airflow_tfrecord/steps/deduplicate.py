"""Keeping one row of each set of equal or near values."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_tfrecord.steps.batch import Batch

_LEAST_SIMILARITY = 0.5


@dataclass(frozen=True, repr=False)
class Deduplicate(Step):
    """
    Drop each row whose value an earlier row has. A copy outside ``train`` counts as earlier than one in it.

    :param column: The values to compare.
    :param similarity: Also drop near copies: texts that share this part of their runs of five words, and
        images that look as alike. From 0.5 to 1.
    """

    column: str
    _: KW_ONLY
    similarity: float | str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "similarity")
    _literal_fields: ClassVar[tuple[str, ...]] = ("similarity",)
    uses_keys: ClassVar[bool] = True
    chooses: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column")
        given = self.similarity
        is_share = isinstance(given, int | float) and given is not True and _LEAST_SIMILARITY <= given <= 1
        if not (given is None or is_share or is_template(given)):
            raise InvalidSpecError(
                f"similarity must be a number from {_LEAST_SIMILARITY} to 1, not {given!r}."
            )

    def apply(self, batch: Batch) -> Batch:
        """Mark each row with its signature. One without a value has none, and so stays."""
        import numpy as np
        import pyarrow as pa

        from airflow_tfrecord.records.binary import BINARY
        from airflow_tfrecord.steps.signatures import Signatures, as_bytes, of_files

        values = self._values(batch)
        is_text = values.type == pa.large_string()
        distinct = as_bytes(values).dictionary_encode()
        if self.similarity is not None and not is_text:
            signatures = of_files(distinct.dictionary.cast(BINARY), float(self.similarity))
        else:
            signatures = Signatures(distinct.dictionary)
        if self.similarity is not None and is_text:
            texts = distinct.dictionary.view(pa.large_string())
            signatures.add_texts(texts, np.arange(len(texts)), float(self.similarity))
        return batch.marked({name: own.take(distinct.indices) for name, own in signatures.as_marks().items()})

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column or afterwards(column)

    def _values(self, batch: Batch) -> pa.Array:
        import pyarrow as pa
        import pyarrow.compute as pc

        from airflow_tfrecord.schema import arrays
        from airflow_tfrecord.schema.class_names import with_class_names
        from airflow_tfrecord.steps.resizing import files_in
        from airflow_tfrecord.steps.words import text_of

        batch.as_read("Deduplicate", self.column)
        if (info := batch.columns.get(self.column)) and info.role == "image":
            return files_in(batch, self.column)
        labels = {path: info.class_names for path, info in batch.columns.items() if info.class_names}
        values = arrays.plain(with_class_names(batch.typed([self.column]), labels).column(0))
        if self.similarity is None or arrays.is_bytes(values.type):
            return values
        if (texts := text_of(values)) is None:
            raise batch.refusal(
                "Deduplicate", f'"{self.column}" is neither text nor an image, and so has no similarity.'
            )
        return pc.if_else(values.is_valid(), texts, pa.scalar(None, pa.large_string()))
