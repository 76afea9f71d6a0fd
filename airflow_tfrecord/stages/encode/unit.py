"""The work of the encode job: units of input become sorted runs of framed Examples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.engine.reporting import Advanced, report
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.binary import lengths_of
from airflow_tfrecord.records.tfrecord import frame
from airflow_tfrecord.schema.findings import Findings
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.keys import Ranks, ascending_ranks, shuffled_ranks
from airflow_tfrecord.shuffle.runs import Run, write_run
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.stages.encode.records import payloads_of, ranks_with_repeats
from airflow_tfrecord.staging.bad_records import SetAside, check_limit, set_aside
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.names import run_name, statistics_name
from airflow_tfrecord.staging.settings import Ordering, RecordFormat
from airflow_tfrecord.staging.unit_rows import UnitReader
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.checked import Stored, write_checked
from airflow_tfrecord.storage.location import Location

# An entry's row is its unit's index times this, plus its number within the unit.
ROWS_OF_A_UNIT = 1 << 36
# What sorting takes for each record, beside the record: its rank, its row and its entry.
_SORTING_BYTES = 96


class EncodedUnit(msgspec.Struct, frozen=True):
    """The receipt for a unit, or for a pack of small ones."""

    runs: list[Run]
    set_aside: list[SetAside]
    accumulators: Stored | None = msgspec.field(default=None, name="tallies")
    findings: dict[str, int] = {}


class _Encoded(NamedTuple):
    records: pa.Array
    ranks: Ranks
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class UnitEncoder:
    """Encodes the units of one split, into the ``layout`` that the ``transform``, if any, gives them."""

    reader: UnitReader
    transform: StagedTransform | None
    layout: Group
    ordering: Ordering
    record_format: RecordFormat
    with_statistics: bool
    runs: Location
    budget: Budget

    @property
    def split(self) -> str:
        return self.reader.splits[0]

    def __call__(self, task: tuple[str, list[Unit]]) -> EncodedUnit:
        name, units = task
        runs: list[Run] = []
        pending: list[_Encoded] = []
        aside: list[SetAside] = []
        accumulator = SplitAccumulator(self.layout) if self.with_statistics else None

        def flush() -> None:
            records = [part.records for part in pending]
            ranks, rows = (
                np.concatenate([p.ranks for p in pending]),
                np.concatenate([p.rows for p in pending]),
            )
            pending.clear()
            runs.append(write_run(self.runs, run_name(name, len(runs)), records, ranks, rows))

        held, findings = 0, Findings()
        for index, unit in enumerate(units):
            bad: list[BadRecord] = []
            for encoded in self._encode(unit, self.reader.rows(unit, bad, findings), accumulator):
                pending.append(encoded._replace(rows=encoded.rows + index * ROWS_OF_A_UNIT))
                held += encoded.records.nbytes + len(encoded.rows) * _SORTING_BYTES
                if held >= self.budget.run_bytes:
                    flush()
                    held = 0
            aside += set_aside(unit, bad)
            check_limit(aside, self.reader.selection.max_bad_records)
        if pending:
            flush()
        accumulators = (
            write_checked(self.runs, statistics_name(name), [accumulator.saved()]) if accumulator else None
        )
        return EncodedUnit(runs, aside, accumulators, dict(findings))

    def _encode(
        self,
        unit: Unit,
        batches: Iterable[tuple[Rows, dict[str, pa.Array]]],
        accumulator: SplitAccumulator | None,
    ) -> Iterator[_Encoded]:
        for rows, columns in batches:
            if len(rows):
                if self.transform:
                    columns = self.transform.fitted._stored(columns, len(rows))
                if accumulator:
                    accumulator.add(columns, len(rows))
                payloads = payloads_of(columns, self.layout, len(rows), self.record_format)
                _check_sizes(payloads, rows, unit)
                yield _Encoded(frame(payloads), self._ranks(rows, payloads, unit), rows.numbers)
            report(Advanced(len(rows)))

    def _ranks(self, rows: Rows, payloads: pa.Array, unit: Unit) -> Ranks:
        assert rows.keys is not None
        if self.ordering.repeats == "keep":
            return ranks_with_repeats(rows, payloads, unit, shuffle=self.ordering.shuffle)
        if self.ordering.shuffle:
            return shuffled_ranks(rows.keys, self.split)
        if pa.types.is_integer(rows.keys.type):
            return ascending_ranks(rows.keys)
        if rows.has_place_keys or unit.row_per_file:
            return ascending_ranks(pa.array(rows.numbers + unit.position))
        raise BadInputError(
            f"{unit.path} yields keys that are not 64-bit integers. With shuffling off, examples are stored "
            "by ascending integer key: number them with enumerate()."
        )


def _check_sizes(payloads: pa.Array, rows: Rows, unit: Unit) -> None:
    sizes = lengths_of(payloads)
    if sizes.max() > MAX_RECORD_BYTES:
        raise BadInputError(
            f"{unit.place(int(rows.numbers[sizes.argmax()]))} takes {sizes.max():,} bytes as an Example, "
            f"past the limit of {MAX_RECORD_BYTES:,}. Divide it among several rows."
        )
