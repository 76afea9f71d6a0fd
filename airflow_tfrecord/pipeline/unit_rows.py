"""Reading the rows of a unit with their keys and their splits, and fitting them to their layout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from airflow_tfrecord.pipeline.readers import reader_from
from airflow_tfrecord.pipeline.row_keys import key_group, keys_of
from airflow_tfrecord.pipeline.spool import read_scanned
from airflow_tfrecord.schema.class_names import ClassNames, with_class_names
from airflow_tfrecord.schema.encoder import conform_batch, invalid_rows_in
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.integer_cells import with_cells
from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError, find_invalid_rows
from airflow_tfrecord.schema.layout import Group, leaves
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.fetching import fetched
from airflow_tfrecord.sources.rows import UNSTORED, Read, Rows
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit, input_changed
from airflow_tfrecord.splitting.assignment import LEFT_OUT, Assigner, Indexes
from airflow_tfrecord.staging.bad_records import MOST_SHOWN, check_limit, set_aside
from airflow_tfrecord.staging.division import StagedDivision
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.location import Location

T = TypeVar("T")
Columns = dict[str, pa.Array]

_ABSENT_BYTES = 4


@dataclass
class Unplaced:
    """The rows that are in no split: ``bad`` ones, and how many a rule has ``left_out``."""

    bad: list[BadRecord] = field(default_factory=list)
    left_out: int = 0

    def rows_among(self, items: Iterable[Read]) -> Iterator[Rows]:
        """Yield the rows that were read, and keep the bad records."""
        for item in items:
            if isinstance(item, Rows):
                yield item
            elif isinstance(item, BadRecord):
                self.bad.append(item)


@dataclass(frozen=True)
class UnitReader:
    """
    Reads the units of one source.

    :param columns: All that can be read, of which those of the ``layout`` are fitted to it.
    :param reader: Needed only for units that are not in the ``spool``.
    :param assigner: Divides the rows, unless they are all of one split, or each unit's are.
    """

    splits: list[str]
    columns: Group
    layout: Group
    key: Group
    reader: Reader | None
    spool: Location
    max_bad_records: int
    assigner: Assigner | None
    staged: StagedDivision
    class_names: ClassNames

    @classmethod
    def of(
        cls, area: Area, prepared: Prepared, pinned: PinnedSource, layout: Group, *also: str
    ) -> "UnitReader":
        """Read the columns of a ``layout``, those that identify or divide the rows, and some ``also``."""
        key, reader = key_group(pinned.key, prepared.columns), None
        assigner = None if pinned.is_divided else prepared.assigner
        if pinned.reader:
            dividing = [*assigner.columns, *assigner.content.fields] if assigner else []
            needed = frozenset([*layout.fields, *key.fields, *dividing, *also])
            reader = reader_from(pinned.reader, area.spool)
            reader = reader._narrowed(needed.__contains__)
        staged = StagedDivision(area.division(prepared.division) if prepared.division else None)
        most = prepared.settings.max_bad_records
        return cls(
            pinned.splits,
            prepared.columns,
            layout,
            key,
            reader,
            area.spool,
            most,
            assigner,
            staged,
            pinned.class_names,
        )

    def rule_for(self, unit: Unit) -> object:
        """Return all that decides the splits and the classes of a unit's rows, beside the rows themselves."""
        division = self.staged.location and (self.staged.location.name, unit.numbering.position)
        return self.assigner, division, self.class_names

    def keyed(self, unit: Unit, bad: list[BadRecord], given: Iterator[Rows] | None = None) -> Iterator[Rows]:
        """Yield the rows that have a key, with it. They are read, unless they are ``given``."""
        for rows in given or read_scanned(self.reader, unit, self.spool):
            names = rows.batch.schema.names
            if any(name.endswith(UNSTORED) for name in names):
                rows = replace(
                    rows, batch=rows.batch.rename_columns([n.removesuffix(UNSTORED) for n in names])
                )
            rows = replace(rows, batch=with_cells(rows.batch, self.columns))
            rows, batch = self.passing(rows, unit, bad, lambda r: with_class_names(r.batch, self.class_names))
            rows = Rows(batch, rows.numbers, rows.keys)
            rows, keys = self.passing(rows, unit, bad, lambda rows: keys_of(rows, unit, self.key), self.key)
            yield Rows(rows.batch, rows.numbers, keys)

    def assigned(
        self, unit: Unit, unplaced: Unplaced, given: Iterator[Rows] | None = None
    ) -> Iterator[tuple[Rows, Indexes]]:
        """Yield the rows that are in a split, with the index of that split."""
        assigner, division, split = self.assigner, self.staged.division, unit.numbering.split
        for rows in self.keyed(unit, unplaced.bad, given):
            indexes = np.full(len(rows), self.splits.index(split) if split else 0, np.intp)
            if assigner is None and not division.repeats:
                yield rows, indexes
                continue
            if assigner:
                rows, indexes = self.drawing(
                    rows, unit, unplaced.bad, lambda r: assigner.assign(r, division.strata)
                )
            unplaced.left_out += int(np.count_nonzero(indexes == LEFT_OUT))
            keep = (indexes != LEFT_OUT) & ~division.is_repeat(rows.numbers + unit.numbering.position)
            yield rows.where(keep), indexes[keep]

    def all_assigned(
        self, units: Sequence[Unit], unplaced: Unplaced, given: Iterator[Rows] | None = None
    ) -> Iterator[tuple[Rows, Indexes]]:
        """Do as ``assigned`` for several units, whose rows are numbered through all of them."""
        for index, unit in enumerate(fetched(units, self.spool)):
            own, first = Unplaced(), index * ROWS_OF_A_UNIT
            for rows, indexes in self.assigned(unit, own, given):
                yield Rows(rows.batch, rows.numbers + first, rows.keys), indexes
            unplaced.left_out += own.left_out
            unplaced.bad += [record._replace(row=record.row + first) for record in own.bad]
            if len(unplaced.bad) > self.max_bad_records:
                check_limit(set_aside(units, unplaced.bad), self.max_bad_records)

    def fitted(
        self, rows: Rows, unit: Unit | Sequence[Unit], bad: list[BadRecord], findings: Findings | None = None
    ) -> Iterator[tuple[Rows, Columns]]:
        """Yield the rows that fit the layout, with their columns as it stores them. Others go to ``bad``."""
        # A feature takes room in each row, whether this batch has it or not.
        absent = max(0, len(leaves(self.layout)) - rows.batch.num_columns)
        for part in rows.in_parts(_ABSENT_BYTES * absent) if len(rows) else [rows]:
            yield self.passing(
                part, unit, bad, lambda r: conform_batch(r.batch, self.layout, findings), self.layout
            )

    def rows(self, unit: Unit, splits: list[str]) -> Iterator[tuple[Rows, Columns]]:
        """Yield the fitted rows of some splits."""
        wanted, bad = np.isin(self.splits, splits), list[BadRecord]()
        for rows, indexes in self.assigned(unit, Unplaced()):
            yield from self.fitted(rows.where(wanted[indexes]), unit, bad)

    def row_at(self, unit: Unit, number: int) -> tuple[object, dict[str, str]]:
        """Read a unit again, for the key of one row and a digest of each of its columns."""
        for rows in self.keyed(unit, []):
            for row, columns in self.fitted(rows.where(rows.numbers == number), unit, []):
                if len(row) and row.keys is not None:
                    key = row.keys[0].as_py()
                    digests = {
                        name: content_hash(repr(column[0].as_py())) for name, column in columns.items()
                    }
                    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else key, digests
        raise input_changed(unit.path)

    def drawing(
        self, rows: Rows, unit: Unit, bad: list[BadRecord], draw: Callable[[Rows], T]
    ) -> tuple[Rows, T]:
        """Do as ``passing`` for what may hash all of a row's values, so that a bad one is named as usual."""
        with suppress(InvalidValueError):
            return rows, draw(rows)
        if self.assigner and (content := self.assigner.content).fields:
            rows, _ = self.passing(rows, unit, bad, lambda r: conform_batch(r.batch, content), content)
        return self.passing(rows, unit, bad, draw)

    def passing(
        self,
        rows: Rows,
        unit: Unit | Sequence[Unit],
        bad: list[BadRecord],
        convert: Callable[[Rows], T],
        layout: Group | None = None,
    ) -> tuple[Rows, T]:
        """Convert rows, and add those on which that fails to ``bad``. A ``layout`` finds those sooner."""
        try:
            return rows, convert(rows)
        except InvalidValueError:
            found = (
                invalid_rows_in(rows.batch, layout)
                if layout
                else find_invalid_rows(lambda start, stop: convert(rows.between(start, stop)), 0, len(rows))
            )
            invalid = dict(islice(found, self.max_bad_records + MOST_SHOWN))
        bad += [rows.bad_record(index, reason) for index, reason in invalid.items()]
        if len(bad) > self.max_bad_records:
            check_limit(set_aside(unit, bad), self.max_bad_records)
        rows = rows.without(invalid)
        return rows, convert(rows)
