"""Running a step that makes new rows out of many: each split's on their own, once repeats are dropped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.exchange import Piece, Routed, read_piece
from airflow_tfrecord.pipeline.identities import divide_now
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.routes import Route, send_by
from airflow_tfrecord.pipeline.scan import Scanner
from airflow_tfrecord.pipeline.scan_unit import UnitScanner
from airflow_tfrecord.pipeline.scanned import ScannedSource, numbered_through
from airflow_tfrecord.pipeline.unit_rows import UnitReader, Unplaced
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.rows import Read
from airflow_tfrecord.sources.units import Numbering, Unit
from airflow_tfrecord.splitting.assignment import left_out_notes
from airflow_tfrecord.splitting.balance import check_ratios
from airflow_tfrecord.steps.base import Regrouper
from airflow_tfrecord.storage.location import Location


@dataclass(frozen=True)
class _BySplit(Route):
    """Makes a partition of each unit's rows in each split."""

    regrouper: Regrouper
    columns: list[str]

    def rows(self, reader: UnitReader, unit: Unit, index: int, unplaced: Unplaced) -> Iterator[Routed]:
        for rows, splits in reader.assigned(unit, unplaced):
            yield rows.batch.select(self.columns), index * len(reader.splits) + splits

    def count_items(self, batch: pa.RecordBatch) -> int:
        return self.regrouper.count_items(batch)


@dataclass(frozen=True)
class _Groups(Reader):
    """Reads units whose detail has the pieces of some partitions, each with a range of their items."""

    regrouper: Regrouper
    folder: Location

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        return self.regrouper.combine(
            ((read_piece(self.folder, piece) for piece in pieces), start, stop)
            for pieces, start, stop in unit.detail
        )

    def _describe(self) -> dict[str, object]:
        return {"regrouper": self.regrouper}


def regroup(
    plan: Plan,
    scans: list[ScannedSource],
    regrouper: Regrouper,
    divider: Divider,
    scanner: Scanner,
    scanning: Callable[[Reader], UnitScanner],
) -> list[ScannedSource]:
    """Return the inputs with their new rows. A row belongs to the input in which it starts."""
    scans = numbered_through(scans)
    units = [(number, unit) for number, scan in enumerate(scans) for unit in scan.found.units]
    counted, is_regrouped = total_of(scan.found.counts for scan in scans), any(scan.origin for scan in scans)
    regrouper.check([unit for _, unit in units], counted, divider.settings.accept, is_regrouped=is_regrouped)
    columns = list(regrouper.columns)
    before = divide_now(plan.splits, scans, divider, {}, columns)
    sent = send_by(
        _BySplit(regrouper, columns), divider.exchange, f"Dividing {plan.title}", [before], columns
    )
    partitions = defaultdict[int, list[tuple[int, Unit, list[Piece]]]](list)
    for partition, pieces in sent.partitions.items():
        index, split = divmod(partition, len(plan.splits))
        partitions[split].append((*units[index], pieces))
    if before.may_miss_ratios:
        counts = Counter(dict.fromkeys(plan.splits, 0))
        for piece in sent.pieces:
            counts[plan.splits[piece.partition % len(plan.splits)]] += piece.rows
        check_ratios(counts, divider.settings.ratios, divider.settings.accept)

    groups: list[list[Unit]] = [[] for _ in scans]
    for split, own in sorted(partitions.items()):
        sizes = [sum(piece.items for piece in pieces) for _, _, pieces in own]
        for index, slices in sorted(regrouper.group([unit for _, unit, _ in own], sizes).items()):
            number, unit, _ = own[index]
            numbering = Numbering(0, 0, unit.numbering.part, plan.splits[split], unit.numbering.copy, True)
            size, detail = 8 * sum(b - a for _, a, b in slices), [(own[i][2], a, b) for i, a, b in slices]
            groups[number].append(Unit(unit.name, size, unit.root, detail=detail, numbering=numbering))

    results, reading = list[ScannedSource](), scanning(_Groups(regrouper, divider.exchange.area.exchange))
    for scan, own_units in zip(scans, groups, strict=True):
        found = scanner.scan(f"Regrouping {plan.title}", reading, own_units, runs_code=False).after(
            scan.found
        )
        if not results:
            found.set_aside.extend(sent.set_aside)
            found.notes.extend([*before.notes, *left_out_notes(sent.left_out)])
        # Its rows were there before the step, even if they are too few to make a new one.
        found = replace(found, count=found.count or scan.found.count)
        results.append(replace(scan, found=found, columns={}, origin=(scan, before)))
    return results
