"""Counting the records that repeat a key, and those among them that differ from the first with that key."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.shuffle.merging import Merged, Merger


@dataclass
class DifferenceCounter:
    """Is shown what a merger yields, in order. Only keys that repeat cost a read."""

    merger: Merger
    count: int = 0
    _last_kept: tuple[Merged, NDArray[np.intp]] | None = None

    def add(self, merged: Merged) -> None:
        repeats = merged.repeats
        if repeats.any():
            picks = np.flatnonzero(repeats | np.append(repeats[1:], False))
            checksums, is_kept = self.merger.checksums(merged, picks), ~repeats[picks]
            if repeats[0] and self._last_kept:
                checksums = np.append(self.merger.checksums(*self._last_kept), checksums)
                is_kept = np.append(True, is_kept)
            self.count += int((checksums != checksums[is_kept][np.cumsum(is_kept) - 1]).sum())
        if not repeats.all():
            self._last_kept = merged, np.flatnonzero(~repeats)[-1:]
