"""Carrying out a choice: the rows that are kept become units of their own, each within one split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.pipeline.choosing.roster import Choice, Roster
from airflow_tfrecord.pipeline.exchange import Piece, read_piece
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.storage.checked import FORMAT, content_hash
from airflow_tfrecord.storage.location import Location

_DROPPED = -1
_SORT_OUT = f"""
    WITH chosen AS ({{0}})
    SELECT
        (copy * {{1}} + split) * {{2}} + row // {ROWS_OF_A_UNIT} AS partition,
        (row % {ROWS_OF_A_UNIT})::UBIGINT AS number,
        NULL AS line
    FROM (SELECT row, split, unnest(range(copies)) AS copy FROM chosen)
    UNION ALL
    SELECT {_DROPPED}, position, json_merge_patch({{{{'format': {FORMAT}}}}}::JSON, dropped::JSON)::VARCHAR
    FROM chosen WHERE dropped IS NOT NULL
"""


@dataclass(frozen=True, repr=False)
class Keep(Step):
    """Keeps, of each unit, the rows whose numbers are in its ``pieces``."""

    folder: Location
    pieces: Mapping[str, tuple[Piece, ...]] = field(repr=False)

    @property
    def content(self) -> str:
        return content_hash(self.pieces)

    def apply(self, batch: Batch) -> Batch:
        kept = _numbers(self.folder, self.pieces[_name_of(batch.unit)])
        return batch.where(
            kept.take(kept.searchsorted(batch.rows.numbers), mode="clip") == batch.rows.numbers
        )


@dataclass(frozen=True)
class Kept:
    """
    What is kept of one input.

    :param units: Its units, once for each split and copy that they have rows of.
    :param count: How many positions those take.
    """

    step: Keep
    units: list[Unit]
    count: int


def sort_out(
    roster: Roster, choice: Choice, scans: Sequence[ScannedSource], level: int
) -> tuple[list[Kept], list[Piece]]:
    """
    Return what is kept of each input, and the lines of the rows that are listed as dropped.

    :param level: Sets these copies apart from those that a ``Concat`` within this one has made.
    """
    units = [(number, unit) for number, scan in enumerate(scans) for unit in scan.found.units]
    sql = _SORT_OUT.format(choice.sql, len(roster.splits), len(units))
    partitions = roster.exchange.resend(roster.title, sql, choice.partitions).partitions
    dropped = partitions.pop(_DROPPED, [])
    chosen, copies = [dict[str, tuple[Unit, list[Piece]]]() for _ in scans], [1] * len(scans)
    for partition, pieces in partitions.items():
        (copy, split), index = divmod(partition // len(units), len(roster.splits)), partition % len(units)
        number, unit = units[index]
        position = unit.numbering.position + copy * scans[number].found.count
        unit = unit.renumbered(split=roster.splits[split], position=position)
        unit = unit.renumbered(copy=f"{unit.numbering.copy}#{level}.{copy}") if copy else unit
        chosen[number][_name_of(unit)], copies[number] = (unit, pieces), max(copies[number], copy + 1)
    return [
        Kept(
            Keep(roster.exchange.area.exchange, {name: tuple(pieces) for name, (_, pieces) in own.items()}),
            [unit for unit, _ in own.values()],
            scan.found.count * most,
        )
        for scan, own, most in zip(scans, chosen, copies, strict=True)
    ], dropped


def _name_of(unit: Unit) -> str:
    return content_hash(unit.name, unit.start, unit.numbering, unit.spool and unit.spool.name)


@lru_cache(maxsize=2)
def _numbers(folder: Location, pieces: tuple[Piece, ...]) -> NDArray[np.int64]:
    return np.sort(np.concatenate([read_piece(folder, piece)["number"].to_numpy() for piece in pieces])).view(
        np.int64
    )
