"""Where to cut each class, so that it is divided by the ratios to within one row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.pipeline.draws import Draws
from airflow_tfrecord.pipeline.exchange import Exchange, Routed, by_hash
from airflow_tfrecord.pipeline.routes import Route, partitions_for, send_by
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.splitting.assignment import Strata
from airflow_tfrecord.staging.prepared import Prepared

_TITLE = "Dividing the classes"
_TOO_MANY = "Stratified finds more than the limit of # classes. Derive fewer with Select."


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
    ends, undivided = prepared.assigner.ends, [replace(prepared, sources=prepared.undivided)]
    sent = send_by(_Draws(partitions_for(exchange, undivided)), exchange, _TITLE, undivided)
    draws = Draws.count(exchange, _TITLE, list(sent.partitions.values()), _TOO_MANY)
    totals = draws.totals or {0: 0}
    # Each class rounds in its own way, so that many small ones still add up to the ratios.
    cuts = [
        [math.floor(size * end + Fraction(n % 65_536, 65_536)) for end in ends] for n, size in totals.items()
    ]
    return Strata(np.array(list(totals), np.uint64).tobytes(), draws.at(np.array(cuts, np.int64)).tobytes())
