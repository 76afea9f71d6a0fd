"""Reading the rows of a unit that belong to some splits and fit their layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from airflow_tfrecord.schema.encoder import conform_batch, invalid_rows_in
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError
from airflow_tfrecord.schema.layout import Group, leaves
from airflow_tfrecord.shuffle.keys import in_splits
from airflow_tfrecord.sources.base import Reader, Unit
from airflow_tfrecord.sources.rows import UNSTORED, Rows
from airflow_tfrecord.sources.spool import input_changed, read_scanned
from airflow_tfrecord.staging.bad_records import MOST_SHOWN, check_limit, set_aside
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.staging.readers import reader_from
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.row_keys import key_group, keys_of
from airflow_tfrecord.staging.settings import Selection
from airflow_tfrecord.storage.checked import fingerprint
from airflow_tfrecord.storage.location import Location

T = TypeVar("T")

_ABSENT_BYTES = 4


@dataclass(frozen=True)
class UnitReader:
    """Reads the units of one source. ``source`` is needed only for those that are not in the ``spool``."""

    selection: Selection
    splits: list[str]
    layout: Group
    key: Group
    source: Reader | None
    spool: Location

    @classmethod
    def of(
        cls, build: Build, prepared: Prepared, pinned: PinnedSource, splits: list[str], layout: Group
    ) -> "UnitReader":
        key = key_group(pinned.key, prepared.columns)
        needed = frozenset(layout.fields | key.fields)
        source = None
        if not pinned.units[0].spool:
            source = reader_from(pinned.reader or pinned.description, build.area.spool)
            source = source._narrowed(needed.__contains__)
        return cls(prepared.settings.selection, splits, layout, key, source, build.area.spool)

    def rows(
        self, unit: Unit, bad: list[BadRecord], findings: Findings | None = None
    ) -> Iterator[tuple[Rows, dict[str, pa.Array]]]:
        """Yield rows with their keys, and their columns as the layout stores them. Others go to ``bad``."""
        ratios = self.selection.ratios
        # A row without a key is in no split, so the first one answers for it.
        keyless = bad if not ratios or min(ratios) in self.splits else []
        for rows in self._batches(unit):
            rows, keys = self._fit(rows, unit, self.key, keyless, lambda rows: keys_of(rows, unit, self.key))
            rows = Rows(rows.batch, rows.numbers, keys)
            if ratios:
                rows = rows.where(in_splits(keys, ratios, self.splits))
            yield self._fit(
                rows, unit, self.layout, bad, lambda rows: conform_batch(rows.batch, self.layout, findings)
            )

    def row_at(self, unit: Unit, number: int) -> tuple[object, dict[str, str]]:
        """Read a unit again, for the key of one row and a digest of each of its columns."""
        for rows, columns in self.rows(unit, []):
            for index in np.flatnonzero(rows.numbers == number):
                assert rows.keys is not None
                key = rows.keys[index].as_py()
                digests = {name: fingerprint(repr(column[index].as_py())) for name, column in columns.items()}
                return key.decode(errors="backslashreplace") if isinstance(key, bytes) else key, digests
        raise input_changed(unit.path)

    def _batches(self, unit: Unit) -> Iterator[Rows]:
        width = len(leaves(self.layout))
        for rows in read_scanned(self.source, unit, self.spool):
            names = rows.batch.schema.names
            if any(name.endswith(UNSTORED) for name in names):
                rows = replace(
                    rows, batch=rows.batch.rename_columns([n.removesuffix(UNSTORED) for n in names])
                )
            # A feature takes room in each row, whether this batch has it or not.
            yield from rows.in_parts(_ABSENT_BYTES * max(0, width - rows.batch.num_columns))

    def _fit(
        self, rows: Rows, unit: Unit, layout: Group, bad: list[BadRecord], convert: Callable[[Rows], T]
    ) -> tuple[Rows, T]:
        """Convert the rows that fit a layout, and add the others to ``bad``."""
        try:
            return rows, convert(rows)
        except InvalidValueError:
            limit = self.selection.max_bad_records
            invalid = dict(islice(invalid_rows_in(rows.batch, layout), limit + MOST_SHOWN))
        bad += [rows.bad_record(index, reason) for index, reason in invalid.items()]
        if len(bad) > limit:
            check_limit(set_aside(unit, bad), limit)
        rows = rows.without(invalid)
        return rows, convert(rows)
