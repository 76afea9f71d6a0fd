"""The roster: one small entry for each row, from which a step that looks across rows makes its choice."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from airflow_tfrecord.pipeline.exchange import Exchange, Partition, Piece, Routed, Sender
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.schema.arrays import fields_of
from airflow_tfrecord.shuffle.keys import key_bytes, shuffled_ranks
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.steps.batch import MARKS

# No split can have this name, so a row's draw says nothing about its split or its place.
_SALT = "choice:"
_GROUP_ROWS = 1 << 16
# SQL for the text of a key.
NAME = "coalesce(try(decode(replace({0}::VARCHAR, '\\x00', '')::BLOB)), hex({0}))"


@dataclass(frozen=True)
class Roster:
    """
    The entries of a source's rows, in ``groups`` of neighbouring units.

    An entry has the marks that the step has made, and these:

    - ``row``: tells it from all others, and ``home``: the number of its group.
    - ``input``: the number of its source within a ``Concat``, and ``split``: the index of its split.
    - ``draw``: a hash of its key.
    - ``position``: its place in the input or, if that has no order, its draw.
    - ``key``: what to call it, if the step lists the rows that it drops.

    :param counts: The number of rows of each split.
    """

    exchange: Exchange
    title: str
    splits: Sequence[str]
    groups: Mapping[int, list[Piece]]
    counts: Mapping[str, int]

    def partitions(self, **parameters: object) -> list[Partition]:
        """Return each group as the table ``roster``."""
        return [Partition({"roster": pieces}, parameters) for pieces in self.groups.values()]


class Choice(NamedTuple):
    """
    What becomes of each row.

    :param sql: Gives, for one of the ``partitions``, each entry's ``row``, ``split`` and ``position``, how
        many ``copies`` of it to keep and, as a struct or NULL, its line among those ``dropped``.
    """

    sql: str
    partitions: list[Partition]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Enroller(Sender):
    """
    Makes the entries of one input.

    :param segment: Gives the rows with their marks, and ``reader`` finds their keys and splits.
    :param homes: The group of each unit of all inputs.
    :param names: How rows are named, if they are: by their ``key``, or else by their ``place``.
    """

    segment: Segment
    reader: UnitReader
    number: int
    homes: Sequence[int] = field(repr=False)
    is_unordered: bool
    names: str | None

    def rows(self, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        marked = unplaced.rows_among(self.segment.read(unit, {}))
        for rows, splits in self.reader.assigned(unit, unplaced, marked):
            draws, home = (
                shuffled_ranks(rows.keys, _SALT)[:, 0],
                np.full(len(rows), self.homes[index], np.int32),
            )
            positions = (rows.numbers + unit.numbering.position).astype(np.uint64)
            entries = {
                "row": rows.numbers + index * ROWS_OF_A_UNIT,
                "home": home,
                "input": np.full(len(rows), self.number, np.int32),
                "split": splits.astype(np.int32),
                "draw": draws,
                "position": draws if self.is_unordered else positions,
                "key": self._names(rows, unit, draws),
            }
            marks = fields_of(rows.batch[MARKS]) if MARKS in rows.batch.schema.names else {}
            yield pa.record_batch(entries | marks), home

    def identity(self, unit: Unit) -> object:
        reader, steps = self.reader, [step.describe() for step in self.segment.steps]
        own = self.number, self.homes[-1], self.is_unordered, self.names
        return own, steps, self.segment._describe(), reader.splits, reader.key, reader.rule_for(unit)

    def counts(self, batch: pa.RecordBatch) -> Mapping[str, int]:
        counts = np.bincount(batch["split"].to_numpy(), minlength=len(self.reader.splits))
        return dict(zip(self.reader.splits, counts.tolist(), strict=True))

    def _names(self, rows: Rows, unit: Unit, draws: np.ndarray) -> pa.Array:
        if self.names is None:
            return pa.nulls(len(rows), BINARY)
        if self.names == "place":
            return key_bytes(pa.array(draws) if unit.is_unordered else rows.place_keys(unit))
        return key_bytes(rows.keys)


def homes_of(units: Sequence[Unit]) -> list[int]:
    """Put neighbouring units into groups that are worth a query each."""
    return [before // _GROUP_ROWS for before in accumulate((unit.num_rows for unit in units[:-1]), initial=0)]
