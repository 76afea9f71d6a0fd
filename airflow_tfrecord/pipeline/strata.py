"""
Where to cut each class, so that it is divided by the ratios to within one row.

The rows are partitioned by their draws, and not by their classes, as one class may have nearly all of them.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.exchange import Exchange, Route, Routed, by_hash
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.limits import MAX_CLASSES
from airflow_tfrecord.splitting.assignment import Strata
from airflow_tfrecord.staging.prepared import Prepared

_TITLE = "Dividing the classes"
_NEVER = 2**64 - 1
_COUNT = f"SELECT class, count(DISTINCT draw) FROM partition GROUP BY class LIMIT {MAX_CLASSES + 1}"
_PICK = """
    SELECT cut, draw
    FROM (
        SELECT *, row_number() OVER (PARTITION BY class ORDER BY draw) - 1 AS rank
        FROM (SELECT DISTINCT class, draw FROM partition)
    )
    JOIN (SELECT unnest($cuts) AS cut, unnest($classes::UBIGINT[]) AS class, unnest($ranks) AS rank)
    USING (class, rank)
"""


@dataclass(frozen=True)
class _Draws(Route):
    partitions: int

    def rows(self, reader: UnitReader, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        assigner = reader.assigner
        assert assigner is not None
        for keyed in reader.keyed(unit, []):
            for fitted, _ in reader.fitted(keyed, unit, []):
                _, (classes, draws) = reader.drawing(
                    fitted, unit, [], lambda r: (assigner.hashes(r), assigner.draws(r))
                )
                yield pa.record_batch({"class": classes, "draw": draws}), by_hash(draws, self.partitions)


def find_strata(exchange: Exchange, prepared: Prepared) -> Strata:
    """Count each class in each partition, and then ask those in which a cut falls for the draw at it."""
    assert prepared.assigner is not None
    ends = prepared.assigner.ends
    partitions = exchange.send(
        _TITLE, [prepared], _Draws(exchange.partitions_for([prepared]))
    ).partitions.values()
    found = exchange.query(_TITLE, _COUNT, [(pieces, {}) for pieces in partitions])
    totals = Counter[int]()
    for counts in found:
        totals.update(dict(zip(counts[0].to_pylist(), counts[1].to_pylist(), strict=True)))
        if len(totals) > MAX_CLASSES:
            raise BadInputError(
                f"Stratified finds more than the limit of {MAX_CLASSES:,} classes. Derive fewer with Select."
            )
    names = sorted(totals) or [0]
    # Each class rounds in its own way, so that many small ones still add up to the ratios.
    cuts = [math.floor(totals[n] * end + Fraction(n % 65_536, 65_536)) for n in names for end in ends]
    classes, ranks = np.array(names, np.uint64), np.array(cuts, np.int64).reshape(len(names), len(ends))
    picks = []
    for pieces, counts in zip(partitions, found, strict=True):
        sizes = np.zeros((len(names), 1), np.int64)
        sizes[classes.searchsorted(counts[0].to_numpy()), 0] = counts[1].to_numpy()
        if len(here := np.flatnonzero((ranks >= 0) & (ranks < sizes))):
            wanted = {"cuts": here, "classes": classes[here // len(ends)], "ranks": ranks.ravel()[here]}
            picks.append((pieces, {name: values.tolist() for name, values in wanted.items()}))
        ranks -= sizes
    starts = np.full(len(cuts), _NEVER, np.uint64)
    for picked in exchange.query(_TITLE, _PICK, picks):
        starts[picked["cut"].to_numpy()] = picked["draw"].to_numpy()
    return Strata(classes.tobytes(), starts.tobytes())
