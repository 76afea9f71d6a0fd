"""Scanning tiny files together. Opening one costs more than its rows do, so those may be kept."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from airflow_tfrecord.pipeline.spool import keep_together
from airflow_tfrecord.schema.inference.joined import profile_joined
from airflow_tfrecord.schema.inference.profile import Profile, profile_batch
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.storage.location import Location

_MOST_BYTES = BATCH_BYTES // 4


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

    def add(self, unit: Unit, parts: Iterator[Rows]) -> list[Unit]:
        """Return the units that hold its rows. Only after a flush do they say where in the spool."""
        own, size = list[Rows](), 0
        while size < _MOST_BYTES and (rows := next(parts, None)) is not None:
            own.append(rows)
            size += rows.batch.get_total_buffer_size()
        if self._bytes + size >= _MOST_BYTES:
            self.flush()
        if size >= _MOST_BYTES:
            return [replace(unit, num_rows=self._profile_alone(unit, chain(own, parts)))]
        for rows in own:
            if not self._alike or not self._alike[-1][0].rows.can_join(rows):
                self._alike.append([])
            self._alike[-1].append(_Read(rows, unit.path))
        count, self._bytes = sum(map(len, own)), self._bytes + size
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

    def _profile_alone(self, unit: Unit, parts: Iterable[Rows]) -> int:
        """Take a file that is large once it is decoded a batch at a time, and count its rows."""
        count = 0
        for rows in parts:
            self._total.add(profile_batch(rows.batch, unit.path, self._declared))
            count += len(rows)
        return count
