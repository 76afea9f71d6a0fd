"""Finding the keys, or the values of any columns, that are in two splits or in two rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.exchange import Exchange, Partition, Routed, by_hash
from airflow_tfrecord.pipeline.routes import Route, partitions_for, send_by
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.schema.arrays import mask_of
from airflow_tfrecord.schema.invalid import show_key
from airflow_tfrecord.shuffle.keys import joined, key_bytes, shuffled_ranks
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.splitting.assignment import Indexes
from airflow_tfrecord.splitting.values import leaf_for, values_or_nulls
from airflow_tfrecord.staging.prepared import Prepared

_MOST_SHOWN, _SHOWN_BYTES = 5, 64
_FIND = f"""
    WITH firsts AS (
        SELECT high, low, min(position) AS earliest, arg_min(split, position) AS own
        FROM partition GROUP BY high, low HAVING count(*) > 1
    ), repeats AS (
        SELECT min(text) AS text, min(own) AS own, min(split) AS other,
            list(position) FILTER ($lists) AS later
        FROM partition JOIN firsts USING (high, low)
        WHERE split != own OR ($within_splits AND position > earliest)
        GROUP BY high, low
    )
    SELECT
        count(*) AS total,
        min({{'text': text, 'own': own, 'other': other}}, {_MOST_SHOWN}) AS examples,
        flatten(list(later)) AS later
    FROM repeats
"""


class Repeats(NamedTuple):
    """How many values repeat, some of them, and the sorted positions of the rows that repeat one."""

    total: int
    shown: str
    later_rows: NDArray[np.int64]


@dataclass(frozen=True)
class _Values(Route):
    """Sends a hash of each row's ``columns`` or, if there are none, of its key, which it may have to have."""

    partitions: int
    splits: list[str]
    columns: tuple[str, ...]
    needs_keys: bool
    has_positions: bool

    def rows(self, reader: UnitReader, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        of_all = np.array([self.splits.index(name) for name in reader.splits], np.intp)
        for assigned, indexes in reader.assigned(unit, Unplaced()):
            for rows, _ in reader.fitted(assigned, unit, []):
                if not self.columns and rows.has_place_keys and self.needs_keys:
                    raise InvalidSpecError(
                        f'The check disjoint_splits needs a key for the source of "{reader.splits[0]}", '
                        "or else a list of the columns to compare."
                    )
                if not self.columns and rows.has_place_keys:
                    return
                rows, values = reader.passing(rows, unit, [], lambda r: self._values(reader, r))
                splits = of_all[indexes[assigned.numbers.searchsorted(rows.numbers)]]
                first = unit.numbering.position if self.has_positions else index * ROWS_OF_A_UNIT
                yield self._routed(values, splits, rows.numbers + first)

    def _values(self, reader: UnitReader, rows: Rows) -> pa.Array:
        if not self.columns:
            return key_bytes(rows.keys)
        leaves = {name: leaf_for(name, reader.columns, "the check disjoint_splits") for name in self.columns}
        return joined([values_or_nulls(rows.batch, *column) for column in leaves.items()])

    def _routed(self, values: pa.Array, splits: Indexes, positions: NDArray[np.int64]) -> Routed:
        if self.columns:
            # Once for each split is enough.
            codes = pc.dictionary_encode(values).indices
            pairs = codes.fill_null(0).to_numpy().astype(np.int64) * len(self.splits) + splits
            present = np.flatnonzero(mask_of(codes.is_valid()))
            firsts = present[np.unique(pairs[present], return_index=True)[1]]
            values, splits, positions = values.take(firsts), splits[firsts], positions[firsts]
        high, low = shuffled_ranks(values, "").T
        text = pc.binary_slice(values, 0, _SHOWN_BYTES)
        batch = pa.record_batch(
            {"high": high, "low": low, "split": splits, "position": positions, "text": text}
        )
        return batch, by_hash(high, self.partitions)


def repeated_keys(exchange: Exchange, inputs: Sequence[Prepared], *, within_splits: bool) -> Repeats:
    """Find the keys that are in two splits, and perhaps those that are twice in one."""
    # Only the rows of one input have one series of positions.
    splits, is_one = sorted({split for each in inputs for split in each.splits}), len(inputs) == 1
    route = _Values(partitions_for(exchange, inputs), splits, (), needs_keys=False, has_positions=is_one)
    lists = is_one and inputs[0].settings.on_duplicate == "first"
    return _find(exchange, inputs, route, lists=lists, within_splits=within_splits)


def shared_values(exchange: Exchange, inputs: Sequence[Prepared], columns: tuple[str, ...]) -> Repeats:
    """Find the values of some columns, or else the keys, that are in two splits."""
    splits = sorted({split for each in inputs for split in each.splits})
    route = _Values(partitions_for(exchange, inputs), splits, columns, needs_keys=True, has_positions=False)
    return _find(exchange, inputs, route, lists=False, within_splits=False)


def _find(exchange: Exchange, inputs: Sequence[Prepared], route: _Values, **parameters: bool) -> Repeats:
    title = "Looking for repeats"
    partitions = send_by(route, exchange, title, inputs, route.columns).partitions.values()
    found = exchange.query(
        title, _FIND, [Partition({"partition": pieces}, parameters) for pieces in partitions]
    )
    examples = sorted(
        tuple(each.values()) for some in found for each in some["examples"].flatten().to_pylist()
    )
    shown = (
        show_key(text) + " in " + " and ".join(f'"{route.splits[split]}"' for split in sorted(set(both)))
        for text, *both in examples[:_MOST_SHOWN]
    )
    later = np.concatenate([np.empty(0, np.int64), *(some["later"].flatten().to_numpy() for some in found)])
    return Repeats(sum(some["total"][0].as_py() for some in found), ", ".join(shown), np.sort(later))
