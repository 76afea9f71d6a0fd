"""A segment: steps that run in one go, over the rows of units that have been scanned."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np

from airflow_tfrecord import steps
from airflow_tfrecord.pipeline.spool import read_scanned
from airflow_tfrecord.schema.arrays import is_list, list_lengths
from airflow_tfrecord.schema.class_names import ClassNames, with_class_names
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError, find_invalid_rows
from airflow_tfrecord.sources.base import Encoders, Needed, Reader
from airflow_tfrecord.sources.rows import Count, Rows
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.base import Step, needed_before, passed_on
from airflow_tfrecord.steps.batch import ADDED_ROWS, Batch, ColumnType, Passing
from airflow_tfrecord.storage.location import Location

# Starts the name under which the rows and tokens that a step gives are counted.
KEPT = "kept by step "


@dataclass(frozen=True, kw_only=True, repr=False)
class Segment(Reader):
    """
    Passes each batch of a unit through the steps. ``Batch`` describes the other fields.

    :param reader: Reads the units, unless they are in the ``spool``.
    :param columns: For each step, what the columns of its input mean.
    :param class_names: The labels that the steps are to see by name.
    :param tokens: For each step whose rows are to be counted, the column with their tokens, if there is one.
    """

    reader: Reader | None
    spool: Location
    steps: Sequence[Step]
    types: Mapping[str, ColumnType]
    columns: Sequence[Columns]
    class_names: ClassNames
    key: tuple[str, ...]
    kept: tuple[str, ...]
    keys_matter: bool = False
    attempt: str = ""
    tokens: Sequence[str | None] = ()

    @property
    def runs_code(self) -> bool:
        return any(step.functions for step in self.steps)

    @property
    def is_repeatable(self) -> bool:
        return all(
            step.is_repeatable(passed_on(self.steps[:at], self.types)) for at, step in enumerate(self.steps)
        )

    @property
    def rereadable(self) -> bool:  # type: ignore[override]
        """Later stages do the steps again, if those are plain data. That is cheaper than keeping the rows."""
        if self.reader is None or self.runs_code or any(step.is_costly for step in self.steps):
            return False
        if any(type(step) is not getattr(steps, type(step).__name__, None) for step in self.steps):
            return False
        return _is_json(
            [value for step in self.steps for value in step.describe().get("parameters", {}).values()]
        )

    def _describe(self) -> dict[str, Any]:
        return {
            "reader": self.reader and self.reader._describe(),
            "contents": [step.content for step in self.steps],
            "input": [self.types, self.columns, self.class_names],
        }

    def _narrowed(self, needed: Needed) -> Self:
        inner = self.reader and self.reader._narrowed(needed_before(self.steps, needed, self.kept))
        return replace(self, reader=inner)

    def scan_cost(self, unit: Unit) -> int:
        return unit.size or 0

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows | BadRecord | Count]:
        items: Iterator[Passing] = (
            Batch(rows, unit, self.types, {}, self.key, self.kept, self.keys_matter, self.attempt)
            for rows in read_scanned(self.reader, unit, self.spool)
        )
        items = _through(partial(_by_name, self.class_names), {}, items)
        for index, (step, columns) in enumerate(zip(self.steps, self.columns, strict=True)):
            items = step.run(partial(_through, step.apply, columns), items)
            items = _counted(f"{KEPT}{index}", self.tokens[index], items) if self.tokens else items
        for item in items:
            if isinstance(item, Batch):
                yield from item.rows.in_parts() if self.runs_code else [item.rows]
            else:
                yield item


def _through(
    apply: Callable[[Batch], Batch], columns: Columns, items: Iterator[Passing]
) -> Iterator[Passing]:
    """Yield what a step makes of each batch, its counts, and the rows on which it fails."""
    added = 0
    for item in items:
        if not isinstance(item, Batch):
            yield item
            continue
        # Rows keep their numbers, unless a function has added or dropped some before them.
        rows = replace(item.rows, numbers=item.rows.numbers + added) if added else item.rows
        batch = yield from _applied(apply, replace(item, rows=rows, columns=columns, counts=()))
        added += sum(count.amount for count in batch.counts if count.note == ADDED_ROWS)
        yield from batch.counts
        if len(batch.rows):
            yield batch


def _counted(name: str, tokens: str | None, items: Iterator[Passing]) -> Iterator[Passing]:
    for item in items:
        if isinstance(item, Batch):
            yield Count(f"{name} rows", len(batch := item.rows.batch))
            if tokens in batch.schema.names and is_list(batch[tokens].type):
                yield Count(f"{name} tokens", int(list_lengths(batch[tokens]).sum()))
        yield item


def _by_name(labels: ClassNames, batch: Batch) -> Batch:
    return replace(batch, rows=replace(batch.rows, batch=with_class_names(batch.rows.batch, labels)))


def _applied(apply: Callable[[Batch], Batch], batch: Batch) -> Generator[BadRecord, None, Batch]:
    """Yield the rows on which a step fails, and return what it makes of the rest."""
    try:
        return apply(batch)
    except InvalidValueError:
        keep = np.ones(len(batch.rows), np.bool_)

    def attempt(start: int, stop: int) -> Batch:
        return apply(replace(batch, rows=batch.rows.between(start, stop)))

    for index, reason in find_invalid_rows(attempt, 0, len(keep)):
        keep[index] = False
        yield batch.rows.bad_record(index, reason)
    return apply(batch.where(keep)) if keep.any() else batch.where(keep)


def _is_json(value: object) -> bool:
    try:
        return msgspec.json.decode(msgspec.json.encode(value)) == value
    except TypeError:
        return False
