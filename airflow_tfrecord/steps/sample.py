"""Keeping a share of the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch


@dataclass(frozen=True, repr=False)
class Sample(Step):
    """
    Keep rows by a hash of their key. A row that is kept stays so as the data, or the fraction, grows.

    :param fraction: About what share to keep, above 0 and up to 1.
    :param seed: Another seed keeps other rows.
    """

    fraction: float | str
    _: KW_ONLY
    seed: int | str = 0

    templated_fields: ClassVar[tuple[str, ...]] = ("fraction", "seed")
    uses_keys: ClassVar[bool] = True

    def __post_init__(self) -> None:
        # A template is rendered as text.
        for name, kind in (("fraction", float), ("seed", int)):
            with suppress(ValueError):
                if isinstance(value := getattr(self, name), str):
                    object.__setattr__(self, name, kind(value))
        is_share = (
            isinstance(self.fraction, int | float) and self.fraction is not True and 0 < self.fraction <= 1
        )
        if not is_share and not is_template(self.fraction):
            raise InvalidSpecError(f"fraction must be a number above 0 and up to 1, not {self.fraction!r}.")
        if type(self.seed) is not int and not is_template(self.seed):
            raise InvalidSpecError(f"seed must be a whole number, not {self.seed!r}.")

    def apply(self, batch: Batch) -> Batch:
        from airflow_tfrecord.schema.arrays import mask_of
        from airflow_tfrecord.shuffle.keys import key_bytes, shuffled_ranks

        keys = key_bytes(batch.keys("Sample"))
        # No split can have this name, so the sample says nothing about a row's split or place.
        draws = shuffled_ranks(keys.fill_null(b""), f"sample:{self.seed}:")[:, 0]
        # A row without its key goes on, to be reported as a bad record.
        return batch.where((draws < int(float(self.fraction) * 2**64)) | mask_of(keys.is_null()))
