"""A scanned source's rows after some steps."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import msgspec
import numpy as np

from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError, find_invalid_rows
from airflow_tfrecord.sources.base import Encoders, Needed, Reader
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.spool import read_scanned
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Step, needed_before
from airflow_tfrecord.steps.batch import Batch, ColumnType
from airflow_tfrecord.storage.location import Location


@dataclass(frozen=True, kw_only=True, repr=False)
class Stepped(Reader):
    """
    Passes each batch of a unit through the steps. ``Batch`` describes the other fields.

    :param reader: Reads the units, unless they are in the ``spool``.
    """

    reader: Reader | None
    spool: Location
    steps: tuple[Step, ...]
    columns: Mapping[str, ColumnType]
    key: tuple[str, ...]
    kept: tuple[str, ...]
    attempt: str = ""

    @property
    def rereadable(self) -> bool:  # type: ignore[override]
        """Later stages do the steps again, if those are plain data. That is cheaper than keeping the rows."""
        if self.reader is None or any(step.functions or step.is_costly for step in self.steps):
            return False
        described = [step.describe() for step in self.steps]
        values = [value for step in described for value in step.get("parameters", {}).values()]
        return _is_json(values)

    @property
    def renumbers(self) -> bool:
        """Whether a step may add or drop rows unseen. Only a key column then says which row is which."""
        return bool(self.key) and any(step.functions for step in self.steps)

    def _narrowed(self, needed: Needed) -> Self:
        inner = self.reader and self.reader._narrowed(needed_before(self.steps, needed, self.kept))
        return replace(self, reader=inner)

    def scan_cost(self, unit: Unit) -> int:
        return unit.size or 0

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows | BadRecord | Count]:
        count = 0
        for rows in read_scanned(self.reader, unit, self.spool):
            for item in self._through_steps(
                Batch(rows, unit, self.columns, self.key, self.kept, self.attempt)
            ):
                if self.renumbers and isinstance(item, Rows):
                    item, count = replace(item, numbers=np.arange(len(item)) + count), count + len(item)
                elif self.renumbers and isinstance(item, BadRecord):
                    item, count = item._replace(row=count), count + 1
                yield item

    def _through_steps(self, batch: Batch) -> Iterator[Rows | BadRecord | Count]:
        for step in self.steps:
            if len(batch.rows):
                batch = yield from _applied(step, batch)
        yield from batch.counts
        if len(batch.rows):
            yield from batch.rows.in_parts() if any(step.functions for step in self.steps) else [batch.rows]


def _applied(step: Step, batch: Batch) -> Generator[BadRecord, None, Batch]:
    """Yield the rows on which a step fails, and return what it makes of the rest."""
    try:
        return step.apply(batch)
    except InvalidValueError:
        keep = np.ones(len(batch.rows), np.bool_)

    def attempt(start: int, stop: int) -> Batch:
        return step.apply(replace(batch, rows=batch.rows.between(start, stop)))

    for index, reason in find_invalid_rows(attempt, 0, len(keep)):
        keep[index] = False
        yield batch.rows.bad_record(index, reason)
    return step.apply(batch.where(keep)) if keep.any() else batch.where(keep)


def _is_json(value: object) -> bool:
    try:
        return msgspec.json.decode(msgspec.json.encode(value)) == value
    except TypeError:
        return False
