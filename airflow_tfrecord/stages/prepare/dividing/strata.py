"""Where to cut each class, so that ``Stratified`` divides it by the ratios to within one row."""

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.shuffle.buckets import Buckets
from airflow_tfrecord.shuffle.keys import Ranks
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_CLASSES
from airflow_tfrecord.splitting.assignment import Strata
from airflow_tfrecord.stages.prepare.dividing.sorting import Items, Sorter
from airflow_tfrecord.staging.unit_rows import UnitReader

_NEVER = 2**64 - 1


def find_strata(sorter: Sorter) -> Strata:
    """Sort the rows by class and by draw, and note the draw at each cut."""
    assigner = sorter.prepared.assigner
    assert assigner is not None
    found = sorter.sort("strata", "Dividing the classes", _draws, partial(_cut, assigner.ends), Strata)
    strata = Strata(b"".join(each.classes for each in found), b"".join(each.starts for each in found))
    _check_count(len(strata.classes) // 8)
    if not strata.classes:
        return Strata(bytes(8), bytes(8 * len(assigner.ends)))
    return strata


def _draws(reader: UnitReader, unit: Unit) -> Iterator[Items]:
    assigner = reader.assigner
    assert assigner is not None

    def ranks_of(rows: Rows) -> Ranks:
        return np.stack([assigner.hashes(rows), assigner.draws(rows)], axis=1)

    for keyed in reader.keyed(unit, []):
        for fitted, _ in reader.fitted(keyed, unit, []):
            rows, ranks = reader.drawing(fitted, unit, [], ranks_of)
            yield Items(pa.repeat(pa.scalar(b"", BINARY), len(rows)), ranks, rows.numbers)


def _cut(ends: list[Fraction], buckets: Buckets, bucket: int) -> Strata:
    def distinct() -> Iterator[np.ndarray]:
        return (merged.entries[~merged.repeats] for merged in buckets.merger(bucket))

    counts: Counter[int] = Counter()
    for entries in distinct():
        classes, sizes = np.unique(entries["high"], return_counts=True)
        counts.update(dict(zip(classes.tolist(), sizes.tolist(), strict=True)))
        _check_count(len(counts))
    cuts, first = [], 0
    for name, count in counts.items():
        # Each class rounds in its own way, so that many small ones still add up to the ratios.
        ranks = (math.floor(count * end + Fraction(name % 65_536, 65_536)) for end in ends)
        cuts += [first + rank if rank < count else -1 for rank in ranks]
        first += count
    places, starts = np.array(cuts, np.int64), np.full(len(cuts), _NEVER, np.uint64)
    for entries in distinct():
        here = (places >= 0) & (places < len(entries))
        starts[here] = entries["low"][places[here]]
        places -= len(entries)
    return Strata(np.array(list(counts), np.uint64).tobytes(), starts.tobytes())


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise BadInputError(
            f"Stratified finds more than the limit of {MAX_CLASSES:,} classes. Derive fewer with Select."
        )
