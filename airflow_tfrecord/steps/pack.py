"""Joining lists into rows of one length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.arguments import COLUMNS, FLAG, as_names
from airflow_tfrecord.spec.limits import MAX_PACKED_LENGTH
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Regrouper, Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch

SEGMENT_IDS = "segment_ids"
# The label that PyTorch's cross entropy passes over.
_IGNORED = -100
_TOO_LONG = ("error", "drop", "truncate")


@dataclass(frozen=True, repr=False)
class Pack(Step):
    """
    Join each split's lists into rows of one length. Only the columns and ``segment_ids`` are left.

    :param column: Lists of integers, such as those of ``Tokenize``, or several columns whose lists are as
        long.
    :param length: The length of each row.
    :param pad: The token that fills what is left of a row. Without it, a split's last row is dropped or, with
        ``whole``, it is 0. Any other column is filled with 0, and ``labels`` with -100.
    :param whole: Cut no list, and fill the rows best fit first.
    :param too_long: With ``whole``, what becomes of a list above the length: ``"error"``, ``"drop"`` or
        ``"truncate"``.
    """

    column: str | Sequence[str]
    _: KW_ONLY
    length: int | str
    pad: int | str | None = None
    whole: bool | str = False
    too_long: str = "error"

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "length", "pad", "whole", "too_long")
    _literal_fields: ClassVar[tuple[str, ...]] = ("whole",)

    def __post_init__(self) -> None:
        if not (self.column and COLUMNS.fits(self.column)):
            raise InvalidSpecError(f"Pack's column must be {COLUMNS.name}, not {self.column!r}.")
        self._require_whole(length=1, pad=-(2**31))
        if self.length is None or (isinstance(self.length, int) and self.length > MAX_PACKED_LENGTH):
            raise InvalidSpecError(
                f"Pack's length must be from 1 to {MAX_PACKED_LENGTH:,}, not {self.length}."
            )
        if not is_template(self.column) and SEGMENT_IDS in as_names(self.column):
            raise InvalidSpecError(
                f'Pack makes the column "{SEGMENT_IDS}", and so cannot pack one of that name.'
            )
        if not (FLAG.fits(self.whole) or is_template(self.whole)):
            raise InvalidSpecError(f"Pack's whole must be True or False, not {self.whole!r}.")
        if self.too_long not in (_TOO_LONG if self.whole else _TOO_LONG[:1]) and not is_template(
            self.too_long
        ):
            raise InvalidSpecError(
                f'Pack\'s too_long needs whole=True, and is "error", "drop" or "truncate", not '
                f"{self.too_long!r}."
            )

    @property
    def regrouper(self) -> Regrouper:
        from airflow_tfrecord.steps.fitting import Fitter
        from airflow_tfrecord.steps.packing import Packer

        tokens, *others = self._columns
        pads = {tokens: int(self.pad or 0)} | {name: _IGNORED if name == "labels" else 0 for name in others}
        if self.whole:
            return Fitter(pads, SEGMENT_IDS, int(self.length), True)
        return Packer(pads, SEGMENT_IDS, int(self.length), self.pad is not None)

    def apply(self, batch: Batch) -> Batch:
        """Keep only the lists. Which row each goes into depends on the others, so the regrouper does that."""
        from airflow_tfrecord.steps.packable import lists_to_pack, within_length

        batch = lists_to_pack(batch, self._columns)
        return within_length(batch, self._columns, int(self.length), self.too_long) if self.whole else batch

    def needs(self, column: str, afterwards: Needed) -> bool:
        """Any other column may turn out to be a mask that would be lost."""
        return True

    def names_for(self, column: str) -> list[str]:
        return []

    def gives_from(self, column: str) -> list[str]:
        return [column] if column in self._columns else []

    @property
    def _columns(self) -> list[str]:
        """The tokens first."""
        return sorted(as_names(self.column), key=lambda name: "mask" in name.lower() or name == "labels")
