"""What the plans of one build share, and how a segment is bound to its input and scanned."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import msgspec

from airflow_tfrecord.pipeline.binding import bind_segment, columns_found, differing_classes
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scan import Scanner, ScanResult
from airflow_tfrecord.pipeline.scan_unit import UnitScanner
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.step_types import StepTypes
from airflow_tfrecord.pipeline.tally import Tally
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.schema.inference.infer import check_spellings
from airflow_tfrecord.schema.inference.profile import Profile, total_profile
from airflow_tfrecord.schema.layout import is_within
from airflow_tfrecord.sources.base import Reader
from airflow_tfrecord.steps.base import Step, needed_before, passed_on

# The declarations that also say how an expression is to see a column.
_READ_AS = ("int64", "float32", "float64", "bool", "text", "timestamp")
# Runs the plan of a source whose rows only serve others, with the types that are declared for its columns.
# Returns its inputs, and for each the segment of one more step.
RunTable = Callable[[Plan, Step, Mapping[str, str]], tuple[list[ScannedSource], list[Segment]]]


def _is_used(steps: Sequence[Step], column: str) -> bool:
    return any(step.needs(column, lambda _: False) for step in steps)


def _tokens_among(columns: Columns) -> str | None:
    return next((name for name, info in reversed(columns.items()) if info.is_tokens), None)


@dataclass(frozen=True)
class PlanContext:
    """
    All that running a plan needs.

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
    tally: Tally

    def demand_before(self, steps: Sequence[Step], after: Demand, key: tuple[str, ...]) -> Demand:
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

    def with_encoded(self, columns: Columns, scanning: UnitScanner, found: ScanResult) -> Columns:
        """Note which columns a scan has put into their stored form."""
        paths = sorted(scanning.objects.keys() & set(found.profile.paths()))
        return columns | {
            p: msgspec.structs.replace(columns.get(p, ColumnInfo()), is_encoded=True) for p in paths
        }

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
            tokens=[_tokens_among(scan.columns)],
        )
        return self.scan_segment(title, segment, scan, scan.columns, demand)

    def segments(
        self,
        steps: tuple[Step, ...],
        scans: list[ScannedSource],
        before: Demand,
        after: Demand,
        by_name: Sequence[str] = (),
    ) -> Iterator[tuple[Segment, ScannedSource, Columns]]:
        """
        Bind steps to some inputs, which see one type for each column. Yield each with its new columns.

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
                tokens=list(map(_tokens_among, [*inputs[1:], columns])),
            )
            yield segment, scan, columns

    def scan_segment(
        self, title: str, segment: Segment, scan: ScannedSource, columns: Columns, demand: Demand
    ) -> ScannedSource:
        scanning, raw = self.scanning(segment, demand, columns), scan.found
        known = {} if scanning.keeps_rows else self._known_profiles(raw.profile, segment.steps)
        scanning = replace(scanning, needed=lambda name: name not in known and (demand.needed or bool)(name))
        found = self.scanner.scan(title, scanning, raw.units, not segment.is_repeatable, known)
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
        objects = {} if demand.later else self.objects_in(reader, columns)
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

    def objects_in(self, reader: Reader, columns: Columns) -> dict[str, object]:
        encoded = [path for path, info in columns.items() if info.is_encoded]
        objects = self.declarations.objects_in(reader)
        return {path: kind for path, kind in objects.items() if not is_within(path, encoded)}
