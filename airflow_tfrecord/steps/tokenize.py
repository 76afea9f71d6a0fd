"""Turning text into token ids."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import xxhash

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import PATH
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    import pyarrow as pa

    from airflow_tfrecord.steps.batch import Batch


@dataclass(frozen=True, repr=False)
class Tokenize(Step):
    """
    Add a column with the ids that a tokenizer gives for each row's text. Nothing is cut off or padded.

    :param column: The text.
    :param tokenizer: The path of a ``tokenizer.json`` or of a SentencePiece model, on disk or in a bucket.
    :param output: The name of the new column.
    :param bos: An id to put before each text's, unless the tokenizer does.
    :param eos: An id to put after them, likewise.
    :param special_tokens: For text that spells a special token: ``"text"`` to take it as plain text, or
        ``"parse"`` to give that token's id. By default, such a row is a bad record.
    """

    column: str
    _: KW_ONLY
    tokenizer: str | os.PathLike[str]
    output: str = "tokens"
    bos: int | str | None = None
    eos: int | str | None = None
    special_tokens: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        "column",
        "tokenizer",
        "output",
        "bos",
        "eos",
        "special_tokens",
    )
    is_costly: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column", "output")
        self._require_whole(bos=0, eos=0)
        if self.special_tokens not in (None, "text", "parse") and not is_template(self.special_tokens):
            raise InvalidSpecError(f'special_tokens must be "text" or "parse", not {self.special_tokens!r}.')
        check_tokenizer(self)

    @property
    def locations(self) -> list[Location]:
        return [Location.parse(self.tokenizer)]

    @property
    def content(self) -> str | None:
        return vars(self).get("_content")

    def check(self) -> None:
        object.__setattr__(self, "_content", content_of_tokenizer(self.locations[0]))

    def describe(self) -> dict[str, Any]:
        # Where it lay must not show in the result.
        return super().describe() | {"tokenizer": self.content}

    def bind(self, columns: Columns) -> Columns:
        return super().bind(columns) | {self.output: ColumnInfo(is_tokens=True)}

    def apply(self, batch: Batch) -> Batch:
        from airflow_tfrecord.steps.tokenizers import token_ids

        assert self.content is not None
        before, after = ([int(token)] if token is not None else [] for token in (self.bos, self.eos))
        ids = token_ids(
            self.locations[0], self.content, self._texts(batch), before, after, self.special_tokens
        )
        return batch.with_columns({self.output: ids})

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column or (column != self.output and afterwards(column))

    def names_for(self, column: str) -> list[str]:
        return [] if column == self.output else [column]

    def gives_from(self, column: str) -> list[str]:
        return [*self.names_for(column), *[self.output] * (column == self.column)]

    def _texts(self, batch: Batch) -> pa.Array:
        import pyarrow as pa

        from airflow_tfrecord.schema import arrays
        from airflow_tfrecord.schema.invalid import InvalidValueError

        texts = batch.as_read("Tokenize", self.column)
        if arrays.is_mixed(texts.type):
            texts = pa.array(
                [each if isinstance(each, str) else None for each in arrays.python_values(texts)]
            )
        if arrays.nan_as_null(texts).null_count:
            raise InvalidValueError(f'column "{self.column}" has no text for Tokenize')
        if not arrays.is_text(texts.type) and not arrays.is_bytes(texts.type):
            raise InvalidValueError(f'column "{self.column}" is {texts.type}, not text for Tokenize')
        try:
            return texts.cast(pa.large_string())
        except pa.ArrowInvalid:
            raise InvalidValueError(f'column "{self.column}" is not UTF-8 text') from None


def check_tokenizer(step: Any) -> None:
    """Refuse a step's tokenizer if it is no path."""
    if not (PATH.fits(step.tokenizer) and step.tokenizer):
        raise InvalidSpecError(
            f"{type(step).__name__}'s tokenizer must be the path of a tokenizer.json or a SentencePiece "
            f"model, not a {type(step.tokenizer).__name__}. Save it to a file first."
        )


def content_of_tokenizer(location: Location) -> str:
    """Name what a tokenizer's file holds."""
    if location.stat() is None:
        raise MissingInputError(
            f"There is no tokenizer at {location}. Give the path of a tokenizer.json or a SentencePiece "
            "model, and not a folder or a model's name."
        )
    return xxhash.xxh3_128_hexdigest(location.read())
