"""What a ``Concat`` with weights does before its own steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from airflow_tfrecord.steps.base import Step

if TYPE_CHECKING:
    from airflow_tfrecord.steps.batch import Batch


@dataclass(frozen=True, repr=False)
class Mix(Step):
    """Takes from each source its share of the ``total``. A row's source is all that it needs to know."""

    weights: Sequence[float]
    total: int | None

    uses_keys: ClassVar[bool] = True
    chooses: ClassVar[bool] = True

    def apply(self, batch: Batch) -> Batch:
        return batch
