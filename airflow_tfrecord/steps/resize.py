"""Turning images upright, and scaling them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.sources.base import Needed
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS
from airflow_tfrecord.spec.templates import holds_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch, ColumnType


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """
    Turn each image upright and scale it. Declared boxes and masks are turned with it.

    :param column: The images: their bytes, or their paths.
    :param max_side: Scale down those with a longer side, keeping their shape.
    :param size: Or else, give all of them this ``(height, width)``. One number stands for a square.
    :param quality: That of a JPEG which is written anew, from 1 to 100. Other formats become PNG.
    """

    column: str
    _: KW_ONLY
    max_side: int | str | None = None
    size: int | str | Sequence[int] | None = None
    quality: int | str = 90

    templated_fields: ClassVar[tuple[str, ...]] = ("column", "max_side", "size", "quality")
    _literal_fields: ClassVar[tuple[str, ...]] = ("size",)
    is_costly: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_names("column")
        self._require_whole(max_side=1, quality=1)
        if (self.max_side is None) == (self.size is None):
            raise InvalidSpecError("Resize needs either max_side or size.")
        if self.quality is None or (isinstance(self.quality, int) and self.quality > 100):
            raise InvalidSpecError(f"Resize's quality must be from 1 to 100, not {self.quality}.")
        if self.size is not None and not holds_template(self.size):
            sides = self._sides
            is_size = len(sides) == 2 and all(type(side) is int and side > 0 for side in sides)
            if not is_size or sides[0] * sides[1] > MAX_IMAGE_PIXELS:
                raise InvalidSpecError(
                    f"Resize's size must be (height, width), with up to {MAX_IMAGE_PIXELS:,} pixels, "
                    f"not {self.size!r}."
                )

    @property
    def roles(self) -> dict[str, str]:
        return {self.column: "image"}

    def bind(self, columns: Columns) -> Columns:
        own = columns.get(self.column, ColumnInfo())
        for path, info in columns.items() if own.role != "mask" else ():
            if info.role == "mask" and info.is_resized:
                raise InvalidSpecError(
                    f'Resize "{self.column}" before its mask "{path}", which may have to turn with it.'
                )
        size = None if self.size is None else (self._sides[0], self._sides[1])
        return columns | {self.column: replace(own, is_resized=True, size=size)}

    def is_repeatable(self, types: Mapping[str, ColumnType]) -> bool:
        # Nothing has pinned the files that a column names.
        return types.get(self.column) == Leaf("bytes")

    def apply(self, batch: Batch) -> Batch:
        from airflow_tfrecord.steps.resizing import resize_column

        roles = {path: info.role for path, info in batch.columns.items() if info.role}
        return resize_column(batch, self.column, self._size_for, int(self.quality), roles)

    def needs(self, column: str, afterwards: Needed) -> bool:
        return column == self.column or afterwards(column)

    @property
    def _sides(self) -> list[Any]:
        return list(self.size) if isinstance(self.size, list | tuple) else [self.size] * 2

    def _size_for(self, size: tuple[int, int]) -> tuple[int, int]:
        if self.max_side is None:
            return self._sides[1], self._sides[0]
        scale = min(1, int(self.max_side) / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
