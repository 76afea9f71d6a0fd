"""
A sketch of text that has too many values to list, and how far two of them are apart.

It has the exact counts of the values with the lowest hashes. Those are the same values in every version, and
so a fair sample to compare. The counts of all values by a few bits of their hash show the frequent ones,
which a sample would miss.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.shuffle.keys import quick_hashes
from airflow_tfrecord.statistics.model import Sketch

_SAMPLE, _BINS, _HASH_BITS = 1024, 256, 48
# What chance may add is taken off, as this many standard errors.
_ERRORS = 3


def sketch_of(values: pa.Array, counts: NDArray[np.int64]) -> Sketch:
    """Sketch some bytes, each with how often it occurs."""
    return sketch_and_distinct(hashes_of(values), counts)[0]


def hashes_of(values: pa.Array) -> NDArray[np.int64]:
    """Hash bytes as a sketch does."""
    return (quick_hashes(values) >> np.uint64(64 - _HASH_BITS)).view(np.int64)


def sketch_and_distinct(hashes: NDArray[np.int64], counts: NDArray[np.int64]) -> tuple[Sketch, int]:
    """Sketch values that may be listed twice, and say how many of them differ at the least."""
    return _lowest(hashes, counts, np.bincount(hashes & (_BINS - 1), counts, _BINS))


def merged(sketches: Sequence[Sketch]) -> Sketch:
    """Return the sketch of all their values, which does not depend on how those were divided."""
    hashes, counts = (
        np.concatenate(each) for each in zip(*((s.hashes, s.counts) for s in sketches), strict=True)
    )
    return _lowest(hashes, counts, np.sum([sketch.bins for sketch in sketches], axis=0))[0]


def distance(old: Sketch, new: Sketch) -> float:
    """Return a share of the values that has to change for the one to be a sample of the same as the other."""
    return max(0.0, _sampled_distance(old, new), _binned_distance(old, new))


def _lowest(
    hashes: NDArray[np.int64], counts: NDArray[np.int64], bins: NDArray[np.number]
) -> tuple[Sketch, int]:
    ordered = np.sort(hashes)
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    sample = distinct[:_SAMPLE]
    is_sampled = hashes <= sample.max(initial=0)
    sums = np.bincount(sample.searchsorted(hashes[is_sampled]), counts[is_sampled]).astype(np.int64)
    return Sketch(sample.tolist(), sums.tolist(), bins.astype(np.int64).tolist()), len(distinct)


def _sampled_distance(old: Sketch, new: Sketch) -> float:
    """
    Go by how often two rows with one value lie in different versions, beside how often chance would have it.

    A value that occurs once says nothing, so ids and free text, which are new in every sample, have no drift.
    """
    end = min(
        sketch.hashes[-1] if len(sketch.hashes) == _SAMPLE else 1 << _HASH_BITS for sketch in (old, new)
    )
    counts = [dict(zip(sketch.hashes, sketch.counts, strict=True)) for sketch in (old, new)]
    shared = [each for each in sorted(counts[0].keys() | counts[1].keys()) if each <= end]
    a, b = (np.array([own.get(each, 0) for each in shared], np.float64) for own in counts)
    rows, share = sum(old.bins) + sum(new.bins), sum(old.bins) / (sum(old.bins) + sum(new.bins))
    a, b = a[a + b > 1], b[a + b > 1]
    apart = a * b / ((a + b) * (a + b - 1)) / (share * (1 - share))
    changed = (a + b) * (1 - apart)
    return float(changed.sum() - _ERRORS * np.sqrt((changed**2).sum())) / (rows * end / (1 << _HASH_BITS))


def _binned_distance(old: Sketch, new: Sketch) -> float:
    a, b = np.array(old.bins, np.float64), np.array(new.bins, np.float64)
    chance = _ERRORS * np.sqrt((a + b) / (a.sum() * b.sum()))
    return float(np.maximum(0, np.abs(a / a.sum() - b / b.sum()) - chance).sum() / 2)
