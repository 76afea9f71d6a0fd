"""Stopping for data that does not fit the type that it takes over from an earlier version."""

import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.unit_rows import UnitReader
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.earlier import EarlierSchema, stored_types
from airflow_tfrecord.schema.encoder import conform_column
from airflow_tfrecord.schema.gaps import layout_with_nan
from airflow_tfrecord.schema.inference.keeping import KeptType
from airflow_tfrecord.schema.inference.profile import profile_batch
from airflow_tfrecord.schema.invalid import InvalidValueError, find_invalid_rows, invalid_reason
from airflow_tfrecord.schema.layout import (
    Group,
    Node,
    describe,
    is_within,
    leaves,
    with_leaves,
)
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.prepare.ways_on import ways_on
from airflow_tfrecord.staging.bad_records import MOST_SHOWN, set_aside
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.storage.fingerprint import fingerprint

_AFRESH = (
    "To infer all types and class ids anew, set schema_from=None, or --schema-from none, for one version."
)
# The path of a column or a field, where one of its rows does not fit, and whether that is for a gap.
_Misfit = tuple[str, str, bool]


def check_rows_fit(
    engine: Engine, area: Area, prepared: Prepared, kept: Mapping[str, KeptType], origin: str
) -> None:
    """Read the columns that have ``kept`` the type that they have in ``origin``, and stop at a misfit."""
    read = prepared.read_layout.fields
    columns = {path: name for path in kept for name in read if is_within(path, [name])}
    layout = Group({name: prepared.layout.fields[name] for name in columns.values()})
    first: dict[str, _Misfit] = {}
    for source in (source for source in prepared.sources if source.units and columns):
        search = _Search(
            UnitReader.of(area, prepared, replace(source, key=[]), _with_optional(layout, source.key)),
            kept,
            columns,
        )
        folder = area.fit(fingerprint(layout, kept, source.class_names, source.reader))
        receipts, sizes = (
            Receipts(folder, list[list[_Misfit]], "prepare"),
            [u.size or 0 for u in source.units],
        )
        found = map_over(engine, f"Fitting the input to {origin}", receipts, search, source.units, sizes)
        first = {misfit[0]: misfit for some in found[::-1] for misfit in some} | first
    lines = [
        f'{place} {"is missing, and so " * is_gap}does not fit. In {origin}, "{path}" is '
        f"{_described(kept[path].kept)}. {ways_on(path, kept[path], is_gap=is_gap)}"
        for path, place, is_gap in sorted(first.values())[:MOST_SHOWN]
    ]
    if lines:
        raise BadInputError("\n".join([*lines, _AFRESH]))


def check_types_stay(
    prepared: Prepared, earlier: EarlierSchema, declared: Mapping[str, object], origin: str
) -> None:
    """Stop for a type that the input itself states, and that its values cannot be converted from."""
    before, after = earlier.types, stored_types(prepared.read_layout)
    old, new = ({path: leaf for path, leaf, _ in leaves(each)} for each in (earlier.layout, prepared.layout))
    for path in sorted(path for path in before.keys() & after.keys() if before[path] != after[path]):
        was, kind = old[path], new[path].open_kind
        # A short name that leaves the shape or the rate open says nothing new of what had it before.
        by_user = [
            name for name, feature in declared.items() if not was.open_kind or feature != was.open_kind
        ]
        # Integers that are given the names of their classes are stored as they were.
        if not is_within(path, by_user) and (was.type, kind) != ("int64", "label"):
            raise every_row_differs(
                prepared,
                path,
                describe(new[path]),
                describe(was),
                origin,
                kind if kind != was.open_kind else None,
            )


def every_row_differs(
    prepared: Prepared, path: str, found: str, earlier: str, origin: str, kind: str | None = None
) -> BadInputError:
    """Say that a column is not of the same ``kind`` as before."""
    place = next(unit.place(0) for source in prepared.sources for unit in source.units)
    declaration = (
        f"features={json.dumps({path: kind})}" if kind else "a tfds.features connector for it in features"
    )
    return BadInputError(
        f'{place}, and all other rows: "{path}" is {found}, but in {origin} it is {earlier}. Convert the '
        f"input, or to change the type, declare {declaration}.\n{_AFRESH}"
    )


def _with_optional(layout: Group, key: Container[str]) -> Group:
    """A row without its key is a bad record, as in any version."""
    return with_leaves(layout, lambda path, leaf: replace(leaf, optional=True) if path in key else leaf)


@dataclass(frozen=True)
class _Search:
    """Finds, in each unit, the first row that does not fit each type. ``columns`` has that of each path."""

    reader: UnitReader
    kept: Mapping[str, KeptType]
    columns: Mapping[str, str]

    def __call__(self, units: Sequence[Unit]) -> list[list[_Misfit]]:
        due = set(self.columns)
        return [list(self._misfits(unit, due)) if due else [] for unit in units]

    def _misfits(self, unit: Unit, due: set[str]) -> Iterator[_Misfit]:
        for rows in self.reader.keyed(unit, []):
            for path in sorted(due):
                if found := self._first(rows.batch, path):
                    index, problem = found
                    [record] = set_aside(unit, [rows.bad_record(index, self._value(rows.batch, path, index))])
                    due.remove(path)
                    yield path, f"{record.full_place}: {record.reason}", "is missing" in problem

    def _first(self, batch: pa.RecordBatch, path: str) -> tuple[int, str] | None:
        name, kept = self.columns[path], self.kept[path]

        def attempt(start: int, stop: int) -> None:
            if not (kept.signs or kept.values):
                conform_column(batch, name, self.reader.layout.fields[name], slice(start, stop))
            elif name in batch.schema.names:
                declared = {path: "label"} if kept.values else {}
                parts = list(profile_batch(batch.select([name])[start:stop], "", declared).at(path))
                if any(
                    (part.evidence.keys() & kept.signs and part.proven) or part.distinct & kept.values
                    for part in parts
                ):
                    raise InvalidValueError

        return next(find_invalid_rows(attempt, 0, len(batch)), None)

    def _value(self, batch: pa.RecordBatch, path: str, index: int) -> str:
        value, name = None, self.columns[path]
        with suppress(KeyError, ValueError, OverflowError):
            [value] = arrays.python_values(batch.column(name)[index : index + 1])
        return invalid_reason(None if isinstance(value, bytes) else value, name, "").rstrip()


def _described(kept: Node) -> str:
    """Its labels have today's classes too, so their number is left out."""
    return re.sub(r"label of \d+ class(es)?", "a label", describe(layout_with_nan(kept)))
