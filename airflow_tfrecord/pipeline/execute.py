"""Running a plan: a scan of each input, and then one of what each segment makes of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import msgspec

from airflow_tfrecord.pipeline.binding import bind_segment, columns_found, differing_classes
from airflow_tfrecord.pipeline.choosing.running import choose
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.query.running import run_query
from airflow_tfrecord.pipeline.regroup import regroup
from airflow_tfrecord.pipeline.scan import Scanner, ScanResult
from airflow_tfrecord.pipeline.scan_unit import UnitScanner
from airflow_tfrecord.pipeline.scanned import ScannedSource, numbered_through
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.step_types import StepTypes
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.schema.inference.infer import check_spellings
from airflow_tfrecord.schema.inference.profile import Profile, total_profile
from airflow_tfrecord.schema.layout import is_within
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.steps.base import Step, needed_before, passed_on

# The declarations that also say how an expression is to see a column.
_READ_AS = ("int64", "float32", "float64", "bool", "text", "timestamp")


def _is_used(steps: Sequence[Step], column: str) -> bool:
    return any(step.needs(column, lambda _: False) for step in steps)


@dataclass(frozen=True)
class Executor:
    """
    Runs the plans of one build.

    :param labels: The labels whose classes have to be gathered, beside those that are declared so.
    :param splits: Those of the whole dataset.
    :param stores_all: Whether all columns that the steps leave are stored, and so may be quoted.
    """

    scanner: Scanner
    divider: Divider
    declarations: Declarations
    labels: Collection[str]
    step_types: StepTypes
    splits: Sequence[str]
    stores_all: bool

    def run(self, plan: Plan) -> list[ScannedSource]:
        """Return what each of a plan's inputs gives. Their rows have one series of positions."""
        demand = Demand(self.declarations.types | dict.fromkeys(self.labels, "label"))
        return numbered_through(self._run(plan.with_turning(self.declarations), demand))

    def run_table(
        self, plan: Plan, step: Step, types: Mapping[str, str]
    ) -> tuple[list[ScannedSource], list[Segment]]:
        """Run the plan of a source whose rows only serve others. Return its inputs, and a ``step`` for each."""
        settings = msgspec.structs.replace(self.divider.settings, ratios={}, shuffle=True)
        own = replace(
            self, divider=Divider(self.divider.exchange, settings, None, Checks()), stores_all=False
        )
        keys, after = tuple(name for each in plan.inputs for name in each.source._key_columns), Demand(types)
        before = own._demand_before([step], after, keys)
        scans = own._run(plan, before)
        labels = [path for scan in scans for path, info in scan.columns.items() if info.class_names]
        return scans, [
            each._narrowed(bool) for each, _, _ in own.segments((step,), scans, before, after, labels)
        ]

    def _run(self, plan: Plan, last: Demand) -> list[ScannedSource]:
        demands, keys = [last], tuple(name for each in plan.inputs for name in each.source._key_columns)
        for steps in reversed(plan.segments):
            demands.insert(0, self._demand_before(steps, demands[0], keys))
        scans = [scan for part in plan.parts for scan in self._run(part, demands[0])]
        scans = scans or [run_query(self, plan, demands[0]) if plan.tables else self._read(plan, demands[0])]
        for steps, before, after in zip(plan.segments, demands, demands[1:], strict=False):
            if steps[0].chooses:
                scans = choose(self, plan, steps[0], scans, before, after)
            else:
                scans = self._apply(plan, steps, scans, before, after)
        described = [step.for_manifest() for step in plan.steps if step.chooses or step in plan.source.steps]
        return [replace(scan, steps=[*scan.steps, *described]) for scan in scans]

    def _demand_before(self, steps: Sequence[Step], after: Demand, key: tuple[str, ...]) -> Demand:
        """A declaration holds for a column that the steps leave as it is."""
        has_code = any(step.functions for step in steps)
        types = {
            name: kind
            for name, kind in after.types.items()
            if kind in _READ_AS and self.declarations.layouts[name] == kind
            if name in passed_on(steps, {name: True}) and (kind == "text" or not has_code)
        }
        needed = needed_before(steps, after.needed, (*key, *self.divider.columns))
        return Demand(types, needed, (*steps, *after.later))

    def _read(self, plan: Plan, demand: Demand) -> ScannedSource:
        source, listing, columns = plan.source, plan.listing, plan.input_columns
        scanning = self.scanning(listing.reader or source._for_workers(), demand, columns)
        if scanning.reader.yields_objects and demand.later:
            # Objects have no columnar form, and so have to be encoded before any step.
            own = Declarations.of(listing.features).objects
            scanning = replace(scanning, objects=own | self._objects(scanning.reader, columns))
        found = self.scanner.scan_input(plan.title, scanning, listing.units, source.user_function is not None)
        names = [*(found.profile.fields or {}), *found.unread]
        columns = dict.fromkeys(source._images_among(names), ColumnInfo("image", role="image")) | columns
        columns = self.with_encoded(columns, scanning, found)
        listing = msgspec.structs.replace(listing, units=found.listed)
        notes = source._notes_on(listing, {unit.name for unit in found.units}) + found.notes
        units = [unit.renumbered(part=plan.part) for unit in found.units] if plan.part else found.units
        description = describe_source(source) | ({"snapshot": listing.snapshot} if listing.snapshot else {})
        return ScannedSource(
            source, listing, description, names, replace(found, notes=notes, units=units), columns
        )

    def with_encoded(self, columns: Columns, scanning: UnitScanner, found: ScanResult) -> Columns:
        """Note which columns a scan has put into their stored form."""
        paths = sorted(scanning.objects.keys() & set(found.profile.paths()))
        return columns | {
            p: msgspec.structs.replace(columns.get(p, ColumnInfo()), is_encoded=True) for p in paths
        }

    def _apply(
        self, plan: Plan, steps: tuple[Step, ...], scans: list[ScannedSource], before: Demand, after: Demand
    ) -> list[ScannedSource]:
        regrouper = steps[-1].regrouper
        demand = Demand({}, later=steps[-1:]) if regrouper else after
        results = [
            self._scan_segment(f"Applying the steps to {plan.title}", *each, demand)
            for each in self.segments(steps, scans, before, after)
        ]
        if regrouper is None:
            return results
        return regroup(
            plan, results, regrouper, self.divider, self.scanner, lambda r: self.scanning(r, after, {})
        )

    def filtered(self, title: str, step: Step, scan: ScannedSource, demand: Demand) -> ScannedSource:
        """Run a step that only drops rows, and looks at none of their columns."""
        segment = Segment(
            reader=scan.found.reader,
            spool=self.scanner.area.spool,
            steps=[step],
            types={},
            columns=[{}],
            class_names={},
            key=scan.key,
            kept=(*scan.key, *self.divider.columns),
        )
        return self._scan_segment(title, segment, scan, scan.columns, demand)

    def segments(
        self,
        steps: tuple[Step, ...],
        scans: list[ScannedSource],
        before: Demand,
        after: Demand,
        by_name: Sequence[str] = (),
    ) -> Iterator[tuple[Segment, ScannedSource, Columns]]:
        """
        Bind steps to some inputs, which see one type for each column. Yield each with the columns it then has.

        :param by_name: The labels to see by name, beside those whose ids differ among the inputs.
        """
        by_name = sorted({*by_name, *differing_classes(scans)})
        profile = total_profile(scan.found.profile for scan in scans)
        # Only a function can join such columns, and no step before it may read them.
        plain = list(takewhile(lambda step: not step.functions, before.later))
        is_used = partial(_is_used, plain) if len(plain) < len(before.later) else bool
        check_spellings({name: column for name, column in (profile.fields or {}).items() if is_used(name)})
        declared = {**before.types, **dict.fromkeys(by_name, "text")}
        types = dict.fromkeys(
            sorted(name for scan in scans for name in scan.found.unread)
        ) | self.step_types.of(profile, declared, partial(_is_used, steps))
        keys_matter = self.divider.keys_matter or any(step.uses_keys for step in after.later)
        labels = {
            p: ColumnInfo(classes=i.classes) for s in scans for p, i in s.columns.items() if i.class_names
        }
        for own in scans:
            # An input that lacks a label sees it too, as one that is missing.
            absent = {path: info for path, info in labels.items() if not any(own.found.profile.at(path))}
            scan = replace(own, columns=absent | own.columns)
            kept = tuple(dict.fromkeys([*scan.key, *self.divider.columns]))
            *inputs, columns = bind_segment(steps, after.later, scan, kept, self.declarations.roles)
            segment = Segment(
                reader=scan.found.reader,
                spool=self.scanner.area.spool,
                steps=steps,
                types=types,
                columns=inputs,
                class_names=scan.class_names(by_name),
                key=scan.key,
                kept=kept,
                keys_matter=keys_matter,
                attempt=self.scanner.attempt,
            )
            yield segment, scan, columns

    def _scan_segment(
        self, title: str, segment: Segment, scan: ScannedSource, columns: Columns, demand: Demand
    ) -> ScannedSource:
        scanning, raw = self.scanning(segment, demand, columns), scan.found
        known = {} if scanning.keeps_rows else self._known_profiles(raw.profile, segment.steps)
        scanning = replace(scanning, needed=lambda name: name not in known and (demand.needed or bool)(name))
        found = self.scanner.scan(title, scanning, raw.units, not segment.is_repeatable)
        if found.profile.fields is not None:
            found.profile.fields |= known
        unread = set(passed_on(segment.steps, dict.fromkeys(raw.unread)))
        found = replace(found.after(raw), count=raw.count + found.count, unread=unread)
        return replace(
            scan, found=found, columns=columns_found(columns, found) if segment.runs_code else columns
        )

    def _known_profiles(self, profile: Profile, steps: Sequence[Step]) -> dict[str, Profile]:
        """Return the columns whose type is the same whichever rows are kept. They need no second look."""
        plain = {
            n: column for n, column in (profile.fields or {}).items() if column.has_one_type and "/" not in n
        }
        return {
            n: column for n, column in passed_on(steps, plain).items() if n not in self.declarations.layouts
        }

    def scanning(self, reader: Reader, demand: Demand, columns: Columns) -> UnitScanner:
        objects = {} if demand.later else self._objects(reader, columns)
        spool, settings = self.scanner.area.spool, self.divider.settings
        return UnitScanner(
            reader,
            demand.types,
            objects,
            spool,
            settings.max_bad_records,
            is_last=not demand.later,
            needed=demand.needed,
            accepted=tuple(settings.accept),
        )

    def _objects(self, reader: Reader, columns: Columns) -> dict[str, object]:
        encoded = [path for path, info in columns.items() if info.is_encoded]
        objects = self.declarations.objects_in(reader)
        return {path: kind for path, kind in objects.items() if not is_within(path, encoded)}
