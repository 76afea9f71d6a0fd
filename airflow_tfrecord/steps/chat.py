"""Turning conversations into token ids, and a mask of those to train on."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import COLUMNS, PATH, as_names
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.as_written import SYSTEM, TOOLS
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.steps.tokenize import check_tokenizer, content_of_tokenizer
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch

TOKENS, LOSS_MASK = "tokens", "loss_mask"


@dataclass(frozen=True, repr=False)
class Chat(Step):
    """
    Turn each conversation into ``tokens``, in a model's chat template, and a ``loss_mask`` for those.

    :param column: The messages, each with a ``role`` and ``content``, or with ShareGPT's ``from`` and
        ``value``.
    :param tokenizer: The path of a ``tokenizer.json``, on disk or in a bucket.
    :param template: The path of a Jinja file or a ``tokenizer_config.json``. By default, that beside the
        tokenizer.
    :param train_on: The roles whose words and end tokens have 1 in the mask.
    """

    column: str
    _: KW_ONLY
    tokenizer: str | os.PathLike[str]
    template: str | os.PathLike[str] | None = None
    train_on: str | Sequence[str] = ("assistant",)

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "tokenizer", "template", "train_on")
    is_costly: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column")
        check_tokenizer(self)
        is_jinja = isinstance(self.template, str) and re.search(r"(?s)\n|\{[{%].*\bmessages\b", self.template)
        if is_jinja or not (self.template is None or PATH.fits(self.template)):
            raise InvalidSpecError(
                "Chat's template must be the path of a Jinja file or a tokenizer_config.json, and not its "
                "text, which Airflow would render. Save it to a file first."
            )
        if not COLUMNS.fits(self.train_on):
            raise InvalidSpecError(f"train_on must be a list of roles, not {self.train_on!r}.")
        if not is_template(self.train_on):
            object.__setattr__(self, "train_on", as_names(self.train_on))

    @property
    def locations(self) -> list[Location]:
        return [Location.parse(path) for path in (self.tokenizer, self.template) if path]

    @property
    def content(self) -> str | None:
        return content_hash(vars(self).get("_content"), vars(self).get("_template"))

    def check(self) -> None:
        from airflow_tfrecord.steps.chat_template import find_template

        tokenizer, *given = self.locations
        vars(self).update(
            _content=content_of_tokenizer(tokenizer), _template=find_template(tokenizer, *given)
        )

    def describe(self) -> dict[str, Any]:
        # Where they lay must not show in the result.
        own = vars(self)
        return super().describe() | {
            "tokenizer": own.get("_content"),
            "template": content_hash(own.get("_template")),
        }

    def bind(self, columns: Columns) -> Columns:
        return super().bind(columns) | {TOKENS: ColumnInfo(is_tokens=True)}

    def apply(self, batch: Batch) -> Batch:
        from airflow_tfrecord.schema.arrays import python_values
        from airflow_tfrecord.steps.conversations import tokenize_conversations

        beside = (
            python_values(batch.as_read("Chat", name)) if name in batch.types else [None] * len(batch.rows)
            for name in (TOOLS, SYSTEM)
        )
        rows = zip(python_values(batch.as_read("Chat", self.column)), *beside, strict=True)
        template, tokenizer = vars(self)["_template"], (self.locations[0], vars(self)["_content"])
        ids, mask = tokenize_conversations(rows, self.column, template, tokenizer, as_names(self.train_on))
        others = {name: name for name in batch.names if self.names_for(name)}
        return batch.select(others | {TOKENS: ids, LOSS_MASK: mask})

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column in (self.column, TOOLS, SYSTEM) or (
            column not in (TOKENS, LOSS_MASK) and afterwards(column)
        )

    def names_for(self, column: str) -> list[str]:
        return [] if column in (self.column, TOOLS, TOKENS, LOSS_MASK) else [column]

    def gives_from(self, column: str) -> list[str]:
        return [TOKENS] if column == self.column else self.names_for(column)
