"""The work of the encode job: units of input become sorted runs of framed Examples."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.encoding.by_split import by_split
from airflow_tfrecord.pipeline.encoding.records import payloads_of, ranks_with_repeats
from airflow_tfrecord.pipeline.unit_rows import Columns, UnitReader, Unplaced
from airflow_tfrecord.records.tfrecord import frame
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.gaps import with_nan
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.schema.layout import Group, Leaf, leaves
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.keys import Ranks, ascending_ranks, shuffled_ranks
from airflow_tfrecord.shuffle.runs import Run, write_run
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import ROWS_OF_A_UNIT, Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, set_aside
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.names import Area, receipt_in, run_name, statistics_name
from airflow_tfrecord.staging.prepared import PinnedSource, Prepared
from airflow_tfrecord.staging.receipts import sign
from airflow_tfrecord.staging.settings import Ordering, RecordFormat
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.location import Location

# What sorting takes for each record, beside the record: its rank, its row and its entry.
_SORTING_BYTES = 96


class EncodedUnit(msgspec.Struct, frozen=True):
    """The receipt for a unit, or for a pack of small ones. ``classes`` has the number of each label's."""

    runs: list[Run]
    set_aside: list[SetAside]
    accumulators: Stored | None = msgspec.field(default=None, name="tallies")
    findings: dict[str, int] = {}
    left_out: int = 0
    classes: tuple[int, ...] = ()


class _Encoded(NamedTuple):
    records: pa.Array
    ranks: Ranks
    rows: NDArray[np.int64]


@dataclass
class _Output:
    """What becomes of one split's rows. Unless it ``is_due``, an earlier try has stored all that."""

    folder: Location
    name: str
    is_due: bool
    accumulator: SplitAccumulator | None
    classes: tuple[int, ...]
    pending: list[_Encoded] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    left_out: int = 0

    def flush(self) -> None:
        if self.pending and self.is_due:
            records, ranks, rows = zip(*self.pending, strict=True)
            name = run_name(self.name, len(self.runs))
            self.runs.append(
                write_run(self.folder, name, records, np.concatenate(ranks), np.concatenate(rows))
            )
        self.pending.clear()

    def receipt(self) -> EncodedUnit:
        self.flush()
        saved = [self.accumulator.saved()] if self.accumulator else []
        accumulators = write_checked(self.folder, statistics_name(self.name), saved) if saved else None
        return EncodedUnit(
            self.runs, self.set_aside, accumulators, dict(self.findings), self.left_out, self.classes
        )


@dataclass(frozen=True)
class UnitEncoder:
    """
    Encodes the units of one source, into the ``layout`` that the ``transform``, if any, gives them.

    It returns the receipt for one ``split``, and stores those for the source's others, which then have
    nothing left to do. It always encodes all of them, so that a run's bytes do not depend on who wrote it.

    :param with_gaps: The columns after the transform, if their gaps are to be stored as NaN.
    :param folders: Where the runs and receipts of each of the reader's splits go.
    """

    split: str
    reader: UnitReader
    transform: StagedTransform | None
    with_gaps: Group
    layout: Group
    ordering: Ordering
    record_format: RecordFormat
    with_statistics: bool
    folders: list[Location]
    budget: Budget

    @classmethod
    def of(
        cls,
        area: Area,
        prepared: Prepared,
        source: PinnedSource,
        split: str,
        budget: Budget,
        transform: StagedTransform | None = None,
        cache: DatasetCache | None = None,
    ) -> "UnitEncoder":
        settings = prepared.settings
        return cls(
            split,
            UnitReader.of(area, prepared, source, prepared.stored_inputs),
            transform,
            Group({}) if settings.export else prepared.output_layout,
            prepared.stored_layout,
            settings.ordering,
            settings.record_format,
            settings.statistics,
            [cache.entries if cache else area.runs(name) for name in source.splits],
            budget,
        )

    @cached_property
    def labels(self) -> dict[str, Leaf]:
        """All that it reads, whether to store them or to divide the rows."""
        assigner = self.reader.assigner
        dividing = {**assigner.content.fields, **assigner.columns} if assigner else {}
        read = Group(dividing | self.reader.layout.fields)
        return {path: leaf for path, leaf, _ in leaves(read) if leaf.type == "label"}

    def __call__(
        self, task: tuple[list[str], list[Unit]], given: Iterator[Rows] | None = None
    ) -> EncodedUnit:
        """Encode some units, under a name for each split. The rows of a single one may be ``given``."""
        names, units = task
        outputs = self.folders[0].each(lambda each: self._output(*each), enumerate(names))
        held, unplaced, bad = 0, Unplaced(), [list[BadRecord]() for _ in outputs]
        for split, assigned in by_split(self.reader.all_assigned(units, unplaced, given), len(outputs)):
            output = outputs[split]
            for rows, columns in self.reader.fitted(assigned, units, bad[split], output.findings):
                if len(rows):
                    records, ranks = self._encode(units, split, rows, columns, output.accumulator)
                    output.pending.append(_Encoded(records, ranks, rows.numbers))
                    held += records.nbytes + len(rows) * _SORTING_BYTES
                report(Advanced(len(rows)))
                if held >= self.budget.run_bytes:
                    for each in outputs:
                        each.flush()
                    held = 0
        # The first split answers for the rows that are in none.
        outputs[0].left_out = unplaced.left_out
        for output, own in zip(outputs, [unplaced.bad + bad[0], *bad[1:]], strict=True):
            output.set_aside = set_aside(units, own)
        check_limit([each for output in outputs for each in output.set_aside], self.reader.max_bad_records)
        own_output = outputs.pop(self.reader.splits.index(self.split))
        for output in (output for output in outputs if output.is_due):
            sign(output.folder, output.name, output.receipt())
        return own_output.receipt()

    def statistics_without(self, units: list[Unit], dropped: NDArray[np.int64]) -> bytes:
        """Return the accumulators of the split's rows, but for those with some sorted numbers."""
        accumulator, splits = SplitAccumulator(self.layout), self.reader.splits
        if len(dropped) == sum(unit.num_rows for unit in units):
            return accumulator.saved()
        for split, assigned in by_split(self.reader.all_assigned(units, Unplaced()), len(splits)):
            is_kept = dropped.take(dropped.searchsorted(assigned.numbers), mode="clip") != assigned.numbers
            if splits[split] == self.split and is_kept.any():
                for rows, columns in self.reader.fitted(assigned.where(is_kept), units, []):
                    accumulator.add(self._as_stored(columns, len(rows)), len(rows))
        return accumulator.saved()

    def _as_stored(self, columns: Columns, count: int) -> Columns:
        if self.transform:
            columns = self.transform.fitted._stored(columns, count)
        return columns | {name: with_nan(columns[name], n, name) for name, n in self.with_gaps.fields.items()}

    def _output(self, split: int, name: str) -> _Output:
        folder, splits = self.folders[split], self.reader.splits
        is_due = splits[split] == self.split or receipt_in(folder, name).stat() is None
        accumulator = SplitAccumulator(self.layout, len(splits)) if self.with_statistics and is_due else None
        return _Output(
            folder, name, is_due, accumulator, tuple(leaf.num_classes for leaf in self.labels.values())
        )

    def _encode(
        self,
        units: list[Unit],
        split: int,
        rows: Rows,
        columns: Columns,
        accumulator: SplitAccumulator | None,
    ) -> tuple[pa.Array, Ranks]:
        columns = self._as_stored(columns, len(rows))
        if accumulator:
            accumulator.add(columns, len(rows))
        payloads = payloads_of(columns, self.layout, len(rows), self.record_format)
        _check_sizes(payloads.lengths, rows, units)
        records = frame(payloads)
        assert rows.keys is not None
        if self.ordering.is_by_key_alone:
            return records, shuffled_ranks(rows.keys, self.reader.splits[split])
        indexes, numbers = np.divmod(rows.numbers, ROWS_OF_A_UNIT)
        own, edges = replace(rows, numbers=numbers), [0, *np.flatnonzero(np.diff(indexes)) + 1, len(rows)]
        ranks = [self._ranks(own.between(a, b), records[a:b], units[indexes[a]]) for a, b in pairwise(edges)]
        return records, np.concatenate(ranks)

    def _ranks(self, rows: Rows, records: pa.Array, unit: Unit) -> Ranks:
        """Rank rows whose order may depend on their unit."""
        assert rows.keys is not None
        if self.ordering.repeats == "keep":
            return ranks_with_repeats(rows, records, unit, shuffle=self.ordering.shuffle)
        if pa.types.is_integer(rows.keys.type):
            return ascending_ranks(rows.keys)
        if rows.has_place_keys or unit.files:
            return ascending_ranks(pa.array(rows.numbers + unit.numbering.position))
        raise BadInputError(
            f"{unit.path} yields keys that are not 64-bit integers. With shuffling off, examples are stored "
            "by ascending integer key: number them with enumerate()."
        )


def _check_sizes(sizes: NDArray[np.int64], rows: Rows, units: list[Unit]) -> None:
    if sizes.max() > MAX_RECORD_BYTES:
        index, row = divmod(int(rows.numbers[sizes.argmax()]), ROWS_OF_A_UNIT)
        raise BadInputError(
            f"{units[index].place(row)} takes {sizes.max():,} bytes as an Example, "
            f"past the limit of {MAX_RECORD_BYTES:,}. Divide it among several rows."
        )
