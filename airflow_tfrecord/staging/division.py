"""What only a look at all rows can say of how a rule divides them. Prepare finds it, and workers load it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.errors import StagingError
from airflow_tfrecord.splitting.assignment import Strata
from airflow_tfrecord.storage.checked import read_sealed
from airflow_tfrecord.storage.location import Location


class Division(msgspec.Struct, frozen=True):
    """Where classes are cut, and the sorted positions of rows that are dropped for repeating a key."""

    strata: Strata = Strata()
    repeats: bytes = b""

    def is_repeat(self, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        repeats = np.frombuffer(self.repeats, np.int64)
        return repeats.searchsorted(positions, "right") > repeats.searchsorted(positions)


@dataclass(frozen=True)
class StagedDivision:
    """Where it is staged, if there is one. It may be large, so each worker reads it for itself."""

    location: Location | None

    @cached_property
    def division(self) -> Division:
        found = read_sealed(self.location, Division) if self.location else Division()
        if found is None:
            raise StagingError(f"The staged file {self.location} is gone or damaged.")
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)
