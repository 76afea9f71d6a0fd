"""Running a plan: a scan of each input, and then one of what each segment makes of it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import msgspec

from airflow_tfrecord.pipeline.choosing.running import choose
from airflow_tfrecord.pipeline.context import PlanContext
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.query.running import run_query
from airflow_tfrecord.pipeline.regroup import regroup
from airflow_tfrecord.pipeline.scanned import ScannedSource, numbered_through
from airflow_tfrecord.pipeline.segment import Segment
from airflow_tfrecord.pipeline.tally import count_rows
from airflow_tfrecord.schema.columns import ColumnInfo
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.steps.as_written import AsWritten
from airflow_tfrecord.steps.base import Step
from airflow_tfrecord.steps.chat import Chat


def run_plan(context: PlanContext, plan: Plan) -> list[ScannedSource]:
    """Return what each of a plan's inputs gives. Their rows have one series of positions."""
    demand = Demand(context.declarations.types | dict.fromkeys(context.labels, "label"))
    return numbered_through(_run(context, plan.with_turning(context.declarations), demand))


def _run_table(
    context: PlanContext, plan: Plan, step: Step, types: Mapping[str, str]
) -> tuple[list[ScannedSource], list[Segment]]:
    """Its rows are in no split, and its labels are seen by name."""
    settings = msgspec.structs.replace(context.divider.settings, ratios={}, shuffle=True)
    own = replace(
        context, divider=Divider(context.divider.exchange, settings, None, Checks()), stores_all=False
    )
    keys, after = tuple(name for each in plan.inputs for name in each.source._key_columns), Demand(types)
    before = own.demand_before([step], after, keys)
    scans = _run(own, plan, before)
    labels = [path for scan in scans for path, info in scan.columns.items() if info.class_names]
    return scans, [each._narrowed(bool) for each, _, _ in own.segments((step,), scans, before, after, labels)]


def _run(context: PlanContext, plan: Plan, last: Demand) -> list[ScannedSource]:
    demands, keys = [last], tuple(name for each in plan.inputs for name in each.source._key_columns)
    for steps in reversed(plan.segments):
        demands.insert(0, context.demand_before(steps, demands[0], keys))
    scans = [scan for part in plan.parts for scan in _run(context, part, demands[0])]
    scans = scans or [
        run_query(context, partial(_run_table, context), plan, demands[0])
        if plan.tables
        else _read(context, plan, demands[0])
    ]
    for steps, before, after in zip(plan.segments, demands, demands[1:], strict=False):
        if steps[0].chooses:
            scans = choose(context, partial(_run_table, context), plan, steps[0], scans, before, after)
        else:
            scans = _apply(context, plan, steps, scans, before, after)
    described = [step.for_manifest() for step in plan.steps if step.chooses or step in plan.source.steps]
    return [replace(scan, steps=[*scan.steps, *described]) for scan in scans]


def _read(context: PlanContext, plan: Plan, demand: Demand) -> ScannedSource:
    source, listing, columns = plan.source, plan.listing, plan.input_columns
    reader = listing.reader or source._for_workers()
    for at, chat in ((at, step) for at, step in enumerate(demand.later) if isinstance(step, Chat)):
        reader = reader._changing(AsWritten(chat.column, demand.later[:at]))
    scanning = replace(context.scanning(reader, demand, columns), encode=plan.encode)
    if scanning.reader.yields_objects and demand.later:
        # Objects have no columnar form, and so have to be encoded before any step.
        own = Declarations.of(listing.features).objects
        scanning = replace(scanning, objects=own | context.objects_in(scanning.reader, columns))
    found = context.scanner.scan_input(plan.title, scanning, listing.units, source.user_function is not None)
    names = [*(found.profile.fields or {}), *found.unread]
    columns = dict.fromkeys(source._images_among(names), ColumnInfo("image", role="image")) | columns
    columns = context.with_encoded(columns, scanning, found)
    listing = msgspec.structs.replace(listing, units=found.listed)
    notes = source._notes_on(listing, {unit.name for unit in found.units}) + found.notes
    units = [unit.renumbered(part=plan.part) for unit in found.units] if plan.part else found.units
    description = describe_source(source) | ({"snapshot": listing.snapshot} if listing.snapshot else {})
    return ScannedSource(
        source, listing, description, names, replace(found, notes=notes, units=units), columns
    )


def _apply(
    context: PlanContext,
    plan: Plan,
    steps: tuple[Step, ...],
    scans: list[ScannedSource],
    before: Demand,
    after: Demand,
) -> list[ScannedSource]:
    regrouper = steps[-1].regrouper
    demand = Demand({}, later=steps[-1:]) if regrouper else after
    results = [
        context.scan_segment(f"Applying the steps to {plan.title}", *each, demand)
        for each in context.segments(steps, scans, before, after)
    ]
    context.tally.add(plan, steps, count_rows(scans), results)
    if regrouper is None:
        return results
    made = regroup(
        plan, results, regrouper, context.divider, context.scanner, lambda r: context.scanning(r, after, {})
    )
    context.tally.note(plan, steps[-1], f"made {count_rows(made):,} rows of {count_rows(results):,}")
    return made
