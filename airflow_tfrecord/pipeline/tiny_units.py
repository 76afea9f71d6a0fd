"""Scanning tiny files together. Opening one costs more than its rows do, so none is opened again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from airflow_tfrecord.pipeline.spool import keep_together
from airflow_tfrecord.schema.inference.joined import profile_joined
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.location import Location


class _Read(NamedTuple):
    rows: Rows
    path: str


class TinyUnits:
    """Adds their rows to a ``total`` profile, and keeps them in the ``spool`` if one is given."""

    def __init__(self, total: Profile, declared: Mapping[str, str], spool: Location | None) -> None:
        self._total, self._declared, self._spool = total, declared, spool
        self._alike: list[list[_Read]] = []
        self._placed: list[list[Unit]] = []
        self._bytes = 0

    def add(self, unit: Unit, parts: Sequence[Rows]) -> list[Unit]:
        """Return the units that hold its rows. Only after a flush do they say where in the spool."""
        if self._bytes >= BATCH_BYTES // 4:
            self.flush()
        for rows in parts:
            if not self._alike or not self._alike[-1][0].rows.can_join(rows):
                self._alike.append([])
            self._alike[-1].append(_Read(rows, unit.path))
            self._bytes += rows.batch.get_total_buffer_size()
        count = sum(map(len, parts))
        self._placed += [placed := [replace(unit, num_rows=count, content=None)] * bool(count)]
        return placed

    def flush(self) -> None:
        joined = [Rows.joined([read.rows for read in reads]) for reads in self._alike]
        for rows, reads in zip(joined, self._alike, strict=True):
            parts = [(read.path, len(read.rows)) for read in reads]
            profile_joined(self._total, rows.batch, parts, self._declared)
        if self._spool and len(placed := list(filter(None, self._placed))) > 1:
            file, first = keep_together(self._spool, joined), 0
            for own in placed:
                own[0] = replace(own[0], spool=file, spool_row=first)
                first += own[0].num_rows
        self._alike, self._placed, self._bytes = [], [], 0
