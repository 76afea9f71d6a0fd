"""Running a step that chooses among all rows: divide them, make the roster, choose, and keep those rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.choosing import quotas
from airflow_tfrecord.pipeline.choosing.keeping import sort_out
from airflow_tfrecord.pipeline.choosing.roster import Choice, Enroller, Roster, homes_of
from airflow_tfrecord.pipeline.demand import Demand
from airflow_tfrecord.pipeline.exchange import Sender
from airflow_tfrecord.pipeline.identities import divide_now
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scanned import ScannedSource, numbered_through
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.splitting.assignment import left_out_notes
from airflow_tfrecord.splitting.balance import check_ratios
from airflow_tfrecord.steps.balance import Balance
from airflow_tfrecord.steps.base import Step, passed_on
from airflow_tfrecord.steps.mix import Mix

if TYPE_CHECKING:
    from airflow_tfrecord.pipeline.execute import Executor


def choose(
    executor: Executor, plan: Plan, step: Step, scans: list[ScannedSource], before: Demand, after: Demand
) -> list[ScannedSource]:
    """Return the inputs with the rows that a step keeps, each of which now has its split for good."""
    if isinstance(step, Balance):
        _check_splits(step, plan, executor.splits)
        if set(step.splits).isdisjoint(plan.splits):
            return scans
    if not any(scan.found.units for scan in scans):
        return scans
    title, divider, numbered = (
        f"{type(step).__name__} in {plan.title}",
        executor.divider,
        numbered_through(scans),
    )
    divided = divide_now(plan.splits, numbered, divider, before.types)
    units = [unit for scan in numbered for unit in scan.found.units]
    homes, is_unordered = homes_of(units), any(unit.is_unordered for unit in units)
    senders = list[tuple[Sender, Sequence[Unit]]]()
    for number, (segment, _, _) in enumerate(executor.segments((step,), scans, before, after)):
        pinned = msgspec.structs.replace(divided.sources[number], reader=None)
        reader = UnitReader.of(divider.exchange.area, divided, pinned, Group({}))
        segment = segment._narrowed(divided.columns.fields.__contains__)
        senders.append((Enroller(segment, reader, number, homes, is_unordered, None), pinned.units))
    sent = divider.exchange.send(title, senders)
    roster = Roster(divider.exchange, title, plan.splits, sent.partitions, sent.counts)
    if divided.may_miss_ratios:
        check_ratios(
            {s: sent.counts.get(s, 0) for s in plan.splits}, divider.settings.ratios, divider.settings.accept
        )

    choice = _choice(executor, plan, step, roster, after)
    kept, _ = sort_out(roster, choice, scans, len(list(plan.walk())))
    results = []
    for scan, own in zip(scans, kept, strict=True):
        raw = replace(scan, found=replace(scan.found, units=own.units, count=own.count))
        results.append(executor.filtered(title, own.step, raw, after))
    first = results[0].found
    first.set_aside.extend(sent.set_aside)
    notes = [
        *divided.notes,
        *left_out_notes(sent.left_out),
        *(f"{plan.title}: {note}" for note in choice.notes),
    ]
    results[0] = replace(results[0], found=replace(first, notes=[*first.notes, *notes]))
    return results


def _choice(executor: Executor, plan: Plan, step: Step, roster: Roster, after: Demand) -> Choice:
    if isinstance(step, Mix):
        parts = [number for number, part in enumerate(plan.parts) for _ in part.inputs]
        return quotas.mix(step, roster, parts, may_repeat=executor.divider.settings.shuffle)
    assert isinstance(step, Balance)
    is_passed_on = passed_on(after.later, {step.column: True}) and not any(s.functions for s in after.later)
    return quotas.balance(step, roster, is_published=executor.stores_all and bool(is_passed_on))


def _check_splits(step: Balance, plan: Plan, splits: Sequence[str]) -> None:
    if not set(plan.splits) <= set(splits):
        raise InvalidSpecError(
            f"Balance works within a split, and the rows of {plan.title} have none yet. Move it to the Query's steps."
        )
    for name in (name for name in step.splits if name not in splits):
        raise InvalidSpecError(f'Balance\'s splits has "{name}", and the splits are {", ".join(splits)}.')
