"""Running a step that chooses among all rows: divide them, make the roster, choose, and keep those rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.choosing import quotas
from airflow_tfrecord.pipeline.choosing.copies import drop_copies
from airflow_tfrecord.pipeline.choosing.keeping import sort_out
from airflow_tfrecord.pipeline.choosing.passages import AsTexts, drop_quotes, send_benchmark
from airflow_tfrecord.pipeline.choosing.roster import Choice, Enroller, Roster, homes_of
from airflow_tfrecord.pipeline.context import PlanContext, RunTable
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.exchange import Sender
from airflow_tfrecord.pipeline.identities import divide_now
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scanned import ScannedSource, numbered_through
from airflow_tfrecord.pipeline.tally import count_rows
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.schema.columns import ColumnInfo
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.schema.privacy import KEY, is_hidden
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.splitting.assignment import left_out_notes
from airflow_tfrecord.splitting.balance import check_ratios
from airflow_tfrecord.steps.balance import Balance
from airflow_tfrecord.steps.base import Step, passed_on
from airflow_tfrecord.steps.decontaminate import Decontaminate
from airflow_tfrecord.steps.deduplicate import Deduplicate
from airflow_tfrecord.steps.mix import Mix
from airflow_tfrecord.storage.checked import content_hash

_KEPT_OUTSIDE = (
    "Of the copies that Deduplicate finds, it keeps one outside train, and there are many. Remove them in a "
    "build before this one, or keep them in one split with split_by."
)


def choose(
    context: PlanContext,
    run_table: RunTable,
    plan: Plan,
    step: Step,
    scans: list[ScannedSource],
    before: Demand,
    after: Demand,
) -> list[ScannedSource]:
    """Return the inputs with the rows that a step keeps, each of which now has its split for good."""
    if isinstance(step, Balance):
        # An export has one split, whatever its name.
        step = replace(step, splits=plan.splits) if context.divider.settings.export else step
        _check_splits(step, plan, context.splits)
        if set(step.splits).isdisjoint(plan.splits):
            return scans
    if not any(scan.found.units for scan in scans):
        return scans
    title, divider = f"{type(step).__name__} in {plan.title}", context.divider
    marking, choice_of, scans = _for_step(context, run_table, plan, step, scans, after)
    numbered = numbered_through(scans)
    divided = divide_now(plan.splits, numbered, divider, before.types)
    units = [unit for scan in numbered for unit in scan.found.units]
    homes, is_unordered = homes_of(units), any(unit.is_unordered for unit in units)
    senders = list[tuple[Sender, Sequence[Unit]]]()
    for number, (segment, _, _) in enumerate(
        context.segments((marking,), [_with_roles(context, s, after) for s in scans], before, after)
    ):
        pinned = msgspec.structs.replace(divided.sources[number], reader=None)
        reader = UnitReader.of(divider.exchange.area, divided, pinned, Group({}))
        segment = segment._narrowed(divided.columns.fields.__contains__)
        senders.append(
            (
                Enroller(segment, reader, number, homes, is_unordered, _names(plan, step, scans[number])),
                pinned.units,
            )
        )
    sent = divider.exchange.send(title, senders)
    roster = Roster(divider.exchange, title, plan.splits, sent.partitions, sent.counts)
    given, accepted = {split: sent.counts.get(split, 0) for split in plan.splits}, divider.settings.accept
    if divided.may_miss_ratios and not isinstance(step, Deduplicate):
        check_ratios(given, divider.settings.ratios, accepted)

    choice = choice_of(roster)
    kept, dropped = sort_out(roster, choice, scans, len(list(plan.walk())))
    results = []
    for scan, own in zip(scans, kept, strict=True):
        raw = replace(scan, found=replace(scan.found, units=own.units, count=own.count))
        results.append(context.filtered(title, own.step, raw, after))
    if isinstance(step, Deduplicate) and plan.splits[1:] and any(given.values()):
        left = dict.fromkeys(plan.splits, 0)
        for unit in (unit for scan in results for unit in scan.found.units):
            left[unit.numbering.split] += unit.num_rows
        check_ratios(
            left, divider.settings.ratios if divided.may_miss_ratios else given, accepted, _KEPT_OUTSIDE
        )
    context.tally.add(plan, [step], count_rows(scans), results)
    context.tally.notes.extend(f"{plan.title}: {note}" for note in choice.notes)
    context.tally.dropped.append(dropped)
    first = results[0].found
    notes = [*first.notes, *divided.notes, *left_out_notes(sent.left_out)]
    results[0] = replace(
        results[0], found=replace(first, notes=notes, set_aside=first.set_aside + sent.set_aside)
    )
    return results


def _for_step(
    context: PlanContext,
    run_table: RunTable,
    plan: Plan,
    step: Step,
    scans: list[ScannedSource],
    after: Demand,
) -> tuple[Step, Callable[[Roster], Choice], list[ScannedSource]]:
    """Return the step that marks the rows, what chooses by those marks, and the inputs with its own."""
    settings = context.divider.settings
    if isinstance(step, Mix):
        parts = [number for number, part in enumerate(plan.parts) for _ in part.inputs]
        return step, partial(quotas.mix, step, parts=parts, may_repeat=settings.shuffle), scans
    if isinstance(step, Balance):
        is_passed_on = passed_on(after.later, {step.column: True}) and not any(
            s.functions for s in after.later
        )
        return (
            step,
            partial(
                quotas.balance,
                step,
                is_published=context.stores_all and bool(is_passed_on) and not is_hidden(step.column),
            ),
            scans,
        )
    if isinstance(step, Deduplicate):
        return step, partial(drop_copies, step), scans
    assert isinstance(step, Decontaminate)
    lookup = next(plan.lookups[index] for index, own in enumerate(plan.steps) if own is step)
    inputs, segments = run_table(lookup, AsTexts(), {})
    units = [(segment, scan.found.units) for segment, scan in zip(segments, inputs, strict=True)]
    benchmark = send_benchmark(context.divider.exchange, lookup.title, units, int(step.words))
    choice_of = partial(drop_quotes, benchmark, words=int(step.words), accepted=settings.accept)
    read = [scans[0].having_read("benchmark", inputs), *scans[1:]]
    return step.searching(benchmark, content_hash(benchmark.runs)), choice_of, read


def _with_roles(context: PlanContext, scan: ScannedSource, after: Demand) -> ScannedSource:
    """A column that is declared as an image is one, also while it holds paths."""
    origins = passed_on(after.later, {name: name for name in scan.found.profile.fields or {}})
    images = (
        origins[name]
        for name, role in context.declarations.roles.items()
        if role == "image" and name in origins
    )
    return replace(scan, columns=scan.columns | {name: ColumnInfo(role="image") for name in images})


def _names(plan: Plan, step: Step, scan: ScannedSource) -> str | None:
    """A key that the compared text is made of, or a private one, must not be listed."""
    if not isinstance(step, Deduplicate | Decontaminate):
        return None
    return "place" if plan.origins_of([step.column]).intersection(scan.key) or is_hidden(KEY) else "key"


def _check_splits(step: Balance, plan: Plan, splits: Sequence[str]) -> None:
    if not set(plan.splits) <= set(splits):
        raise InvalidSpecError(
            f"Balance works within a split, and the rows of {plan.title} have none yet. Move it to the "
            f"Query's steps."
        )
    for name in (name for name in step.splits if name not in splits):
        raise InvalidSpecError(f'Balance\'s splits has "{name}", and the splits are {", ".join(splits)}.')
