"""The work of the scan: profiling units, and keeping the rows of those that are not to be read again."""

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from airflow_tfrecord.engine.reporting import Advanced, listening, report
from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.pipeline.declarations import encoders_for
from airflow_tfrecord.pipeline.screening import screen, screened_types
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.spool import Spooler, read_scanned
from airflow_tfrecord.pipeline.tiny_units import TinyUnits
from airflow_tfrecord.schema.inference.profile import Profile, profile_batch
from airflow_tfrecord.schema.integer_cells import with_integers
from airflow_tfrecord.schema.invalid import BadRecord
from airflow_tfrecord.sources.base import Needed, Reader
from airflow_tfrecord.sources.batching import encode_columns
from airflow_tfrecord.sources.fetching import fetched
from airflow_tfrecord.sources.files import check_distinct
from airflow_tfrecord.sources.rows import Count, Doubt, Misreading, Read, Rows
from airflow_tfrecord.sources.sizes import TINY_ROWS
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.staging.bad_records import MOST_SHOWN, check_limit, set_aside
from airflow_tfrecord.storage.checked import Stored
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

MOST_HEADERS = 16
# The names of some columns, and the first file that has just those.
Header = tuple[list[str], str]
Encode = Callable[[Unit, Iterator[Rows]], None]


class UnitScan(msgspec.Struct, omit_defaults=True):
    """The ``units`` that now hold a unit's rows, and its ``count`` of rows with the bad ones."""

    units: list[Unit]
    count: int
    bad: list[BadRecord] = []
    notes: list[str] = []
    counts: dict[str, int] = {}


class ScanReceipt(msgspec.Struct):
    """
    The receipt for some units: one profile of them all, a part for each, and the columns left unread.

    :param divided: The units that the parts are about, if those are not the ones that were listed.
    """

    profile: Profile = msgspec.field(default_factory=Profile)
    parts: list[UnitScan] = []
    unread: set[str] = set()
    divided: list[Unit] | None = None
    headers: list[Header] = []

    @property
    def spooled(self) -> list[Stored]:
        return list(dict.fromkeys(unit.spool for part in self.parts for unit in part.units if unit.spool))

    def noting_headers(self, parts: Iterable[Rows], unit: Unit) -> Iterator[Rows]:
        for rows in parts:
            self.note_header(rows.batch.schema.names, unit)
            yield rows

    def note_header(self, names: Iterable[str], unit: Unit) -> None:
        header = sorted(names)
        if header and len(self.headers) <= MOST_HEADERS and all(header != known for known, _ in self.headers):
            self.headers.append((header, unit.path))


@dataclass(frozen=True)
class UnitScanner:
    """
    Scans units, on a worker.

    :param types: What each declared column is to be read as.
    :param objects: The connector of each column that has no columnar form.
    :param is_last: Whether its rows are those that are stored, with no step to come.
    :param needed: Which columns have to be read, if not all.
    :param encode: Encodes a range of a file as it is scanned, or raises BadInputError.
    """

    reader: Reader
    types: Mapping[str, str]
    objects: Mapping[str, Any]
    spool: Location
    max_bad_records: int
    is_last: bool = True
    needed: Needed | None = None
    accepted: tuple[str, ...] = ()
    encode: Encode | None = None

    @property
    def screened(self) -> dict[str, str]:
        return screened_types(self.types) if self.max_bad_records and self.is_last else {}

    @property
    def keeps_rows(self) -> bool:
        return not self.reader.rereadable or bool(self.objects or self.screened)

    @property
    def scans_metadata(self) -> bool:
        return not self.keeps_rows and not isinstance(self.reader, Segment)

    def __call__(self, units: Sequence[tuple[Unit, bool]]) -> ScanReceipt:
        """Scan units, each given with whether it is the first of its file."""
        total = ScanReceipt()

        def is_needed(column: str) -> bool:
            if self.needed is None or self.needed(column):
                return True
            total.unread.add(column)
            return False

        reader = self.reader._narrowed(is_needed) if self.needed else self.reader
        listed, divided = [unit for unit, _ in units], []
        # A unit in the spool is taken as it is, and steps that are run again would be passed over.
        tiny = TinyUnits(total.profile, self.types, self.spool if self.is_last else None)
        for whole, (_, is_first) in zip(fetched(listed, self.spool), units, strict=True):
            try:
                for unit in reader._divided(whole):
                    found = self._scan(reader, unit, total, tiny)
                    found.count = max(found.count, reader._numbered_rows(unit))
                    # In place, as the list of a tiny unit is completed when its rows are spooled.
                    found.units[:] = [replace(each, content=None) for each in found.units]
                    # Further into a file, a row's number is known only once the units before it are counted.
                    if is_first and unit.start == whole.start:
                        check_limit(set_aside(unit, found.bad), self.max_bad_records)
                    total.parts.append(found)
                    divided.append(replace(unit, content=None))
            except NotFoundError as error:
                raise changed_while_read(error.args[0]) from None
        tiny.flush()
        total.divided = None if divided == listed else divided
        return total

    def _scan(self, reader: Reader, unit: Unit, total: ScanReceipt, tiny: TinyUnits) -> UnitScan:
        if self.scans_metadata and _is_tiny(unit):
            units = tiny.add(unit, total.noting_headers(read_scanned(reader, unit, self.spool), unit))
            return UnitScan(units, sum(each.num_rows for each in units))
        tiny.flush()
        if self.scans_metadata:
            profile, count = reader.scan_metadata(unit, self.types)
            total.profile.add(profile)
            total.note_header(profile.fields or (), unit)
            return UnitScan([replace(unit, num_rows=count)] * (profile.fields is not None), count)
        if not (collector := self._encoded(reader, unit)):
            collector = RowCollector(self, unit)
            collector.add(self._read(reader, unit, collector.counts))
        found = collector.finish()
        total.profile.add(found.profile)
        total.note_header(found.profile.fields or (), unit)
        return found.parts[0]

    def _encoded(self, reader: Reader, unit: Unit) -> "RowCollector | None":
        """Try to scan and encode a unit in one pass. At any bad row, leave it all to the usual two."""
        if self.encode is None or unit.stop is None or self.objects:
            return None
        collector = RowCollector(self, unit, spools=False)

        def all_rows() -> Iterator[Rows]:
            yield from collector.taking(self._read(reader, unit, collector.counts))
            if collector.bad:
                raise BadInputError(collector.bad[0].reason)

        try:
            with listening(lambda _: None):
                self.encode(unit, all_rows())
        except BadInputError:
            return None
        report(Advanced(collector.rows))
        return collector

    def _read(self, reader: Reader, unit: Unit, counts: Counter[str]) -> Iterator[Read]:
        encoders = encoders_for(self.objects, unit, counts)
        for item in reader.read(unit, encoders):
            if isinstance(item, Rows) and not reader.yields_objects:
                check_distinct(item.batch.schema.names, unit)
                yield from encode_columns(item, encoders)
            else:
                yield item


def changed_while_read(url: str) -> MissingInputError:
    """Say that a file is no longer the one that was listed."""
    return MissingInputError(f"{url} was changed or removed while it was being read.")


def _is_tiny(unit: Unit) -> bool:
    """Tell whether reading a unit's rows costs less than asking its footer about each column."""
    return unit.content is not None and (unit.stop or 0) - unit.start <= TINY_ROWS


class RowCollector:
    """Profiles the rows of one unit and, unless they can be read again, puts them in the spool."""

    def __init__(self, scanning: UnitScanner, unit: Unit, *, spools: bool = True) -> None:
        self._scanning, self._unit = scanning, unit
        self._spooler = Spooler(scanning.spool, unit) if spools and scanning.keeps_rows else None
        self._profile, self._count, self.rows = Profile(), 0, 0
        self._notes: list[str] = []
        self.bad: list[BadRecord] = []
        self.counts: Counter[str] = Counter()

    def add(self, items: Iterable[Read]) -> None:
        """Take in what was read, but stop when there are enough bad records to fail with."""
        deque(self.taking(items), maxlen=0)

    def taking(self, items: Iterable[Read]) -> Iterator[Rows]:
        """Do that, and yield the rows as they are kept."""
        limit, screened = self._scanning.max_bad_records, self._scanning.screened
        if screened:
            items = chain.from_iterable(
                screen(item, screened, limit + MOST_SHOWN) if isinstance(item, Rows) else [item]
                for item in items
            )
        for item in items:
            if isinstance(item, str):
                self._notes.append(item)
            elif isinstance(item, Count):
                self.counts[item.note] += item.amount
            elif isinstance(item, Doubt):
                raise_doubt(*item, self._scanning.accepted)
            elif isinstance(item, Misreading):
                # A step may be there to drop that row.
                if self._scanning.is_last and self._scanning.types.keys().isdisjoint(item.columns):
                    raise BadInputError(item.message)
            elif isinstance(item, BadRecord):
                self.bad.append(item)
                self._count = max(self._count, item.row + 1)
            elif len(item) and len(self.bad) <= limit:
                yield self._keep(item)
            if len(self.bad) > limit + (MOST_SHOWN if isinstance(item, BadRecord) else 0):
                break

    def _keep(self, rows: Rows) -> Rows:
        types = self._scanning.types
        # A step would have to spell them again.
        if self._scanning.keeps_rows and self._scanning.is_last:
            rows = dataclasses.replace(rows, batch=with_integers(rows.batch, types))
        self._profile.add(profile_batch(rows.batch, self._unit.path, types))
        if self._spooler:
            self._spooler.add(rows)
        self.rows += len(rows)
        self._count = max(self._count, int(rows.numbers[-1]) + 1)
        report(Advanced(len(rows)))
        return rows

    def finish(self) -> ScanReceipt:
        units = self._spooler.finish() if self._spooler else [replace(self._unit, num_rows=self.rows)]
        found = UnitScan(units if self.rows else [], self._count, self.bad, self._notes, dict(self.counts))
        return ScanReceipt(self._profile, [found])
