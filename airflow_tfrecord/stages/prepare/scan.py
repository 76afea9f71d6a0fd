"""The scan of a source: a pass over its input, and one more for its function and for its steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.inference.evidence import TYPES, Evidence
from airflow_tfrecord.schema.inference.infer import column_types
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.sources.base import Listing, Needed, Reader, Source
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.sources.files import TableSource
from airflow_tfrecord.sources.files.window import Window
from airflow_tfrecord.sources.mapped import Mapped
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.stages.prepare.packing import units_to_pack
from airflow_tfrecord.stages.prepare.passes import Pass, Passes
from airflow_tfrecord.stages.prepare.pinning import Pinner
from airflow_tfrecord.stages.prepare.roles import Size, fixed_sizes, followed, informed, turning
from airflow_tfrecord.stages.prepare.scan_unit import Reading
from airflow_tfrecord.steps.base import Step, needed_before, passed_on
from airflow_tfrecord.steps.batch import ColumnType
from airflow_tfrecord.steps.pack import Pack
from airflow_tfrecord.steps.packed import Packed
from airflow_tfrecord.steps.resize import Resize
from airflow_tfrecord.steps.stepped import Stepped

# The declarations that also say how an expression is to see a column.
_READ_AS = ("int64", "float32", "float64", "bool", "text", "timestamp")


@dataclass(frozen=True)
class Scan:
    """
    What a source holds, or one of the sources in a ``Concat``.

    :param columns: Those of its input, before any function or step.
    :param encoded: The columns that are in their stored form already.
    :param images: The columns that are images unless they are declared otherwise, as only the scan shows.
    :param roles: Which columns or fields the input itself declares as boxes or masks.
    :param is_packed: Whether ``Pack`` has made new rows, which have none of the source's keys.
    :param sizes: The columns that are resized, each with the size of all its images if that is known.
    """

    source: Source
    listing: Listing
    description: dict[str, Any]
    found: Pass
    columns: list[str]
    encoded: frozenset[str]
    images: frozenset[str] = frozenset()
    roles: Mapping[str, str] = field(default_factory=dict)
    is_packed: bool = False
    sizes: Mapping[str, Size | None] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, ...]:
        return () if self.is_packed else self.source._key_columns


@dataclass(frozen=True)
class _Wanted:
    """What is wanted of a pass. ``Reading`` describes the fields, but for the ``later`` steps."""

    types: Mapping[str, str]
    needed: Needed | None = None
    is_last: bool = True
    later: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Scanner:
    """
    Scans the sources of one build.

    :param kept: The columns that divide the rows, which steps have to leave.
    :param accepted: The doubts that are not to stop the build.
    """

    pinner: Pinner
    passes: Passes
    declarations: Declarations
    kept: tuple[str, ...]
    accepted: tuple[str, ...]

    def scan(self, title: str, source: Source, listing: Listing) -> list[Scan]:
        """Return a scan for each source that it consists of. Their rows have one series of positions."""
        scans, position = [], 0
        for scan in self._scan(title, source, listing, _Wanted(self.declarations.types), ()):
            units = [msgspec.structs.replace(u, position=u.position + position) for u in scan.found.units]
            scans.append(replace(scan, found=replace(scan.found, units=units)))
            position += scan.found.count
        return scans

    def _scan(
        self, title: str, source: Source, listing: Listing, wanted: _Wanted, place: tuple[int, ...]
    ) -> list[Scan]:
        steps = (*source.steps, *([] if place else turning(source._all_steps, self.declarations)))
        before = self._before(steps, wanted, source) if steps else wanted
        # The first source keeps the keys that it has on its own.
        part = ".".join(map(str, place)) if set(place) - {1} else ""
        scans = [] if listing.parts else [self._read(title, source, listing, before, part)]
        for number, (inner, own) in enumerate(listing.parts, 1):
            scans += self._scan(f"{title}, source {number}", inner, own, before, (*place, number))
        while steps:
            # The steps up to a Pack, which needs a pass of its own.
            end = next((at for at, step in enumerate(steps, 1) if isinstance(step, Pack)), len(steps))
            some, steps, columns = steps[:end], steps[end:], _columns_of(scans, before)
            before = self._before(steps, wanted, source) if steps else wanted
            if isinstance(pack := some[-1], Pack):
                lists = [
                    self._stepped(title, scan, some, columns, _Wanted({}, is_last=False)) for scan in scans
                ]
                scans = [self._packed(title, scan, pack, before) for scan in lists]
            else:
                scans = [self._stepped(title, scan, some, columns, before) for scan in scans]
        return scans

    def _before(self, steps: tuple[Step, ...], wanted: _Wanted, source: Source) -> _Wanted:
        """Say what to read for some steps. A declaration holds for a column that they leave as it is."""
        has_code = any(step.functions for step in steps)
        types = {
            name: kind
            for name, kind in wanted.types.items()
            if kind in _READ_AS and self.declarations.layouts[name] == kind
            if passed_on(steps, {name: True}).get(name) and (kind == "text" or not has_code)
        }
        needed = needed_before(steps, wanted.needed, self._kept_with(source._key_columns))
        return _Wanted(types, needed, is_last=False, later=(*steps, *wanted.later))

    def _read(self, title: str, source: Source, listing: Listing, wanted: _Wanted, part: str) -> Scan:
        reader = listing.reader or source._for_workers()
        encoded = {*source.default_features, *listing.encoded}
        function = source.batch_function
        first = _Wanted({}, is_last=False) if function else wanted
        reading = self._reading(Collected() if isinstance(reader, Collected) else reader, first, encoded)
        if reader.yields_objects and not first.is_last:
            # Objects have no columnar form, and so have to be encoded before any step.
            own = Declarations.of(listing.features).objects
            reading = replace(reading, objects=own | self.declarations.objects_in(reader, encoded))
        if isinstance(reader, Collected):
            found = self.passes.collect(title, reader, reading)
        else:
            runs_code = source.user_function is not None and function is None
            units = self.pinner.pinned(title, reader, listing.units)
            found = self.passes.run(f"Reading {title}", reading, units, runs_code=runs_code)
        found = replace(found, notes=reader._notes_on(found.listed) + found.notes)
        if isinstance(window := getattr(source, "path", None), Window) and isinstance(source, TableSource):
            has_rows = dict.fromkeys([*listing.empty, *(unit.name for unit in listing.units)], False)
            has_rows |= dict.fromkeys((unit.name for unit in found.units), True)
            found = replace(found, notes=found.notes + window._notes_on_empty_days(has_rows))
        if not isinstance(reader, Collected):
            listing = msgspec.structs.replace(listing, units=found.listed)
        columns = [*(found.profile.fields or {}), *found.unread]
        encoded |= reading.objects.keys() & set(found.profile.paths())
        if function:
            found = self._mapped(title, function, found, wanted, encoded)
        found = replace(found, units=[msgspec.structs.replace(unit, part=part) for unit in found.units])
        description = describe_source(source) | ({"snapshot": listing.snapshot} if listing.snapshot else {})
        images, roles = frozenset(source._images_among(columns)), Declarations.of(listing.features).roles
        return Scan(source, listing, description, found, columns, frozenset(encoded), images, roles)

    def _mapped(self, title: str, function: Any, raw: Pass, wanted: _Wanted, encoded: set[str]) -> Pass:
        as_text = {name: "text" for name, layout in self.declarations.layouts.items() if layout == "text"}
        types = column_types(raw.profile, as_text).items()
        scalars = {name: node for name, node in types if isinstance(node, Leaf) and not node.shape}
        mapped = Mapped(reader=raw.reader, function=function, spool=self.passes.area.spool, columns=scalars)
        units = [msgspec.structs.replace(unit, is_mapped=True, first_row=0, position=0) for unit in raw.units]
        found = self.passes.run(
            f"Mapping {title}", self._reading(mapped, wanted, encoded), units, runs_code=True
        )
        return found.after(raw)

    def _stepped(
        self,
        title: str,
        scan: Scan,
        steps: tuple[Step, ...],
        columns: Mapping[str, ColumnType],
        wanted: _Wanted,
    ) -> Scan:
        raw, roles = scan.found, dict.fromkeys(sorted(scan.images), "image") | dict(scan.roles)
        stepped = Stepped(
            reader=raw.reader,
            spool=self.passes.area.spool,
            steps=informed(steps, wanted.later, list(raw.profile.paths()), roles, self.declarations),
            columns=columns,
            key=scan.key,
            kept=self._kept_with(scan.key),
            attempt=self.passes.attempt,
        )
        encoded = frozenset(passed_on(steps, dict.fromkeys(scan.encoded)))
        reading = self._reading(stepped, wanted, encoded)
        settled = {} if reading.keeps_rows else self._settled(raw.profile, steps)
        reading = replace(reading, needed=lambda name: name not in settled and (wanted.needed or bool)(name))
        units = raw.units
        if stepped.renumbers:
            units = [
                msgspec.structs.replace(unit, is_stepped=True, first_row=0, position=0) for unit in units
            ]
        images, reads_files = set(passed_on(steps, dict.fromkeys(scan.images))), False
        for at, step in enumerate(steps):
            if isinstance(step, Resize):
                images |= passed_on(steps[at:], {step.column: True}).keys()
                reads_files |= passed_on(steps[:at], columns).get(step.column) != Leaf("bytes")
        # Nothing has pinned the files that a column names.
        runs_code = reads_files or any(step.functions for step in steps)
        found = self.passes.run(f"Applying the steps to {title}", reading, units, runs_code=runs_code)
        if found.profile.fields is not None:
            found.profile.fields |= settled
        found = replace(
            found.after(raw),
            count=found.count if stepped.renumbers else raw.count,
            unread=set(passed_on(steps, dict.fromkeys(raw.unread))),
        )
        described = [*scan.description.get("steps", []), *(step.for_manifest() for step in steps)]
        return replace(
            scan,
            description=scan.description | {"steps": described},
            found=found,
            encoded=encoded,
            images=frozenset(images),
            roles=followed(steps, scan.roles),
            sizes=fixed_sizes(steps, scan.sizes),
        )

    def _packed(self, title: str, scan: Scan, pack: Pack, wanted: _Wanted) -> Scan:
        if scan.is_packed:
            raise InvalidSpecError(
                "A second Pack would take padding for tokens, and lose the segments. Keep one."
            )
        raw, pad = scan.found, None if pack.pad is None else int(pack.pad)
        packed = Packed(raw.reader, self.passes.area.spool, pack.column, int(pack.length), pad)
        units = units_to_pack(self.passes, title, packed, raw.units)
        found = self.passes.run(
            f"Packing {title}", self._reading(packed, wanted, set()), units, runs_code=False
        )
        # Its rows were there before the steps, even if they are too few to fill one of its own.
        found = replace(found.after(raw), count=found.count or raw.count)
        return replace(scan, found=found, is_packed=True)

    def _settled(self, profile: Profile, steps: tuple[Step, ...]) -> dict[str, Profile]:
        """Return the columns whose type is the same whichever rows are kept. They need no second look."""
        plain = {name: column for name, column in (profile.fields or {}).items() if _has_one_type(column)}
        outputs = passed_on(steps, {name: column for name, column in plain.items() if "/" not in name})
        return {name: column for name, column in outputs.items() if name not in self.declarations.layouts}

    def _kept_with(self, key: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*key, *self.kept]))

    def _reading(self, reader: Reader, wanted: _Wanted, encoded: frozenset[str] | set[str]) -> Reading:
        objects = self.declarations.objects_in(reader, encoded) if wanted.is_last else {}
        spool, most = self.passes.area.spool, self.passes.max_bad_records
        return Reading(
            reader, wanted.types, objects, spool, most, wanted.is_last, wanted.needed, self.accepted
        )


def _columns_of(scans: list[Scan], wanted: _Wanted) -> dict[str, ColumnType]:
    profile = Profile()
    for scan in scans:
        profile.add(scan.found.profile)
    unread = sorted(name for scan in scans for name in scan.found.unread)
    return dict.fromkeys(unread) | column_types(profile, wanted.types)


def _has_one_type(column: Profile) -> bool:
    signs = column.evidence.keys() - {Evidence.NEGATIVE}
    signs -= {Evidence.PAST_FLOAT32, Evidence.PAST_FLOAT64} if Evidence.INT64 in signs else set()
    is_scalar = column.fields is None and column.item is None and column.single is None
    return is_scalar and not column.missing and len(signs) == 1 and signs <= set(TYPES)
