"""Rows on their way through the steps."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.records import dictionary
from airflow_tfrecord.schema.arrays import is_mixed, nan_as_null, plain, python_values
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError, invalid_reason
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.schema.typed import typed
from airflow_tfrecord.shuffle.keys import joined
from airflow_tfrecord.sources.rows import UNSTORED, Count, Rows
from airflow_tfrecord.sources.units import Unit

# A column's type in all of the data, or why it has none. None stands for that of its Arrow array.
ColumnType = Node | str | None
# What steps count for the plan: how many more rows they give than they get, and the labels that they change.
ADDED_ROWS, RECODED, RENAMED = "added rows", "recoded ", "renamed "
# The column of structs that a step adds, which chooses among all rows.
MARKS = "airflow_tfrecord_marks"
_MOST_SHOWN = 50


@dataclass(frozen=True)
class Batch:
    """
    Some rows of a ``unit``.

    :param types: Those of every column that exists at this point. The rows may lack some.
    :param columns: What is known of their meaning.
    :param key: The source's key columns.
    :param kept: The columns that identify or divide the rows. One that a step drops is only marked.
    :param keys_matter: Whether it makes a difference which of the rows has which key.
    :param attempt: Names the build, and the series of retries.
    :param counts: What the steps so far have counted in these rows.
    """

    rows: Rows
    unit: Unit
    types: Mapping[str, ColumnType]
    columns: Columns
    key: tuple[str, ...]
    kept: tuple[str, ...]
    keys_matter: bool
    attempt: str
    counts: tuple[Count, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in self.types if not name.endswith(UNSTORED)]

    @property
    def kept_columns(self) -> dict[str, str]:
        """Those that are there, each with the name that it has now."""
        marked = {name: name if name in self.types else name + UNSTORED for name in self.kept}
        return {name: now for name, now in marked.items() if now in self.types}

    def find(self, name: str) -> str | None:
        """Return the column that a name in an expression stands for. As in SQL, letter case may differ."""
        if name in self.types:
            return name
        return next((column for column in self.names if column.lower() == name.lower()), None)

    def no_such_column(self, step: str, name: str) -> InvalidSpecError:
        close = difflib.get_close_matches(name, self.names, 1)
        hint = "".join(f' Did you mean "{each}"?' for each in close)
        return self.refusal(step, f'there is no column "{name}".{hint}')

    def refusal(self, step: str, problem: str) -> InvalidSpecError:
        names = ", ".join(f'"{name}"' for name in self.names[:_MOST_SHOWN])
        return InvalidSpecError(
            f"{step}: {problem} The columns are {names}{', ...' if self.names[_MOST_SHOWN:] else '.'}"
        )

    def typed(self, names: Iterable[str]) -> pa.RecordBatch:
        """Return columns with the types that they have in every batch, such as numbers for digits."""
        columns = {name: self._typed(name) for name in names}
        return pa.record_batch(columns) if columns else self.rows.batch.select([])

    def as_read(self, step: str, name: str) -> pa.Array:
        """Return a column that a step needs, as the input has it."""
        if name not in self.types:
            raise self.no_such_column(step, name)
        batch = self.rows.batch
        return plain(batch[name]) if name in batch.schema.names else pa.nulls(len(batch))

    def with_columns(self, columns: Mapping[str, pa.Array]) -> Batch:
        """Add columns, in place of any that have their names."""
        return self.select({**{name: name for name in self.names}, **columns})

    def marked(self, marks: Mapping[str, pa.Array]) -> Batch:
        """Add what a step that chooses among all rows needs to know of each."""
        return self.with_columns({MARKS: pa.StructArray.from_arrays(list(marks.values()), list(marks))})

    def counting(self, note: str, amount: int) -> Batch:
        return replace(self, counts=(*self.counts, Count(note, amount)))

    def keys(self, step: str) -> pa.Array:
        """Return each row's key, which is null where a key column is."""
        if self.rows.keys is not None:
            return self.rows.keys
        for name in (name for name in self.key if name not in self.kept_columns):
            raise self.no_such_column(f"{step}, which needs the key", name)
        parts = [self._typed(self.kept_columns[name]) for name in self.key]
        return joined(parts) if parts else self.rows.place_keys(self.unit)

    def where(self, keep: NDArray[np.bool_]) -> Batch:
        return replace(self, rows=self.rows.where(keep))

    def select(self, outputs: Mapping[str, str | pa.Array]) -> Batch:
        """Make new columns, each of which is one that is passed on as it is, or new values."""
        dropped = {name + UNSTORED: now for name, now in self.kept_columns.items() if name not in outputs}
        batch, fields, arrays, types = self.rows.batch, [], [], {}
        for name, origin in {**outputs, **dict(sorted(dropped.items()))}.items():
            types[name] = self.types[origin] if isinstance(origin, str) else None
            if not isinstance(origin, str):
                fields.append(pa.field(name, origin.type))
                arrays.append(origin)
            elif (index := batch.schema.get_field_index(origin)) >= 0:
                fields.append(batch.schema.field(index).with_name(name))
                arrays.append(batch.column(index))
        made = pa.record_batch(arrays, pa.schema(fields)) if arrays else batch.select([])
        return replace(self, rows=replace(self.rows, batch=made), types=types)

    def _typed(self, name: str) -> pa.Array:
        if name not in self.types:
            raise self.no_such_column("A step", name)
        return nan_as_null(self.with_type(name, self.types[name]))

    def with_type(self, name: str, node: ColumnType) -> pa.Array:
        batch = self.rows.batch
        index = batch.schema.get_field_index(name)
        array = batch.column(index) if index >= 0 else pa.nulls(len(batch))
        spelling = Spelling.of(batch.schema.field(index)) if index >= 0 else Spelling()
        if isinstance(node, str) and (spelling.origin != "typed" or is_mixed(array.type)):
            raise BadInputError(node)
        if node is None or isinstance(node, str):
            return dictionary.decoded(array)
        try:
            return typed(array, node, spelling)
        except InvalidValueError as error:
            raise InvalidValueError(invalid_reason(python_values(array[:1])[0], name, str(error))) from None


# What one step hands to the next. Only the batches are for that step.
Passing = Batch | BadRecord | Count
