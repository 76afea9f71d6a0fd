"""Joining lists, and cutting them into rows of one length."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.limits import MAX_PACKED_LENGTH
from airflow_tfrecord.steps.base import Regrouper, Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch

SEGMENT_IDS = "segment_ids"


@dataclass(frozen=True, repr=False)
class Pack(Step):
    """
    Join each split's lists, and cut them into rows. Only the column and ``segment_ids`` are left.

    :param column: Lists of integers, such as those of ``Tokenize``.
    :param length: The length of each row.
    :param pad: The value that fills a split's last row. Without it, that row is dropped and counted.
    """

    column: str
    _: KW_ONLY
    length: int | str
    pad: int | str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "length", "pad")

    def __post_init__(self) -> None:
        self._require_names("column")
        self._require_whole(length=1, pad=-(2**31))
        if self.length is None or (isinstance(self.length, int) and self.length > MAX_PACKED_LENGTH):
            raise InvalidSpecError(
                f"Pack's length must be from 1 to {MAX_PACKED_LENGTH:,}, not {self.length}."
            )
        if self.column == SEGMENT_IDS:
            raise InvalidSpecError(
                f'Pack makes the column "{SEGMENT_IDS}", and so cannot pack one of that name.'
            )

    @property
    def regrouper(self) -> Regrouper:
        from airflow_tfrecord.steps.packing import Packer

        return Packer(self.column, SEGMENT_IDS, int(self.length), None if self.pad is None else int(self.pad))

    def apply(self, batch: Batch) -> Batch:
        """Keep only the lists. Where rows are cut depends on all before them, so ``Packer`` does that."""
        import pyarrow as pa

        from airflow_tfrecord.schema import arrays
        from airflow_tfrecord.schema.invalid import InvalidValueError

        batch.as_read("Pack", self.column)
        lists = arrays.plain(batch.typed([self.column]).column(0))
        if lists.null_count:
            raise InvalidValueError(f'column "{self.column}" has no list for Pack')
        items = lists.flatten() if arrays.is_list(lists.type) else None
        if items is None or not (pa.types.is_integer(items.type) or items.null_count == len(items)):
            raise BadInputError(
                f'Pack: column "{self.column}" of {batch.unit.path} is {lists.type}, not a list of integers. '
                "Text has to go through Tokenize first."
            )
        if items.null_count:
            raise InvalidValueError(f'column "{self.column}" has a null inside a list')
        try:
            items = items if items.type == pa.int32() else items.cast(pa.int64())
        except pa.ArrowInvalid:
            raise InvalidValueError(f'column "{self.column}" has a number that is not an int64') from None
        lengths = arrays.list_lengths(lists)
        return batch.select({self.column: arrays.as_lists(items, lengths)}).where(lengths > 0)

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column

    def names_for(self, column: str) -> list[str]:
        return []
