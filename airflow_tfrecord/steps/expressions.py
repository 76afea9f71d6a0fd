"""DuckDB's expressions of one row: which columns they use, what they may not do, and their values."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.privacy import without_private
from airflow_tfrecord.steps.batch import Batch
from airflow_tfrecord.steps.class_names import compared_by_name
from airflow_tfrecord.steps.database import (
    CLOCKS,
    database,
    functions,
    is_unstable,
    names_in,
    nodes_in,
    quoted,
    reason_of,
    syntax_of,
)
from airflow_tfrecord.steps.sql_values import as_literals, computable, with_nan_as_null

_TABLE = "airflow_tfrecord_rows"
_PLAIN_SELECT = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}
_OF_MANY_ROWS = "A step sees one row at a time"
_REFUSED = {
    "WINDOW": f"has a window function. {_OF_MANY_ROWS}",
    "SUBQUERY": f"has a subquery. {_OF_MANY_ROWS}, and no other table or file",
    "STAR": "has a * or COLUMNS(...) that Select cannot take apart. Name the columns",
    "POSITIONAL_REFERENCE": "has a column's number. Write its name",
}
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])


class Star(NamedTuple):
    """A ``*``. It gives the columns that are not ``excluded``, and these ``replacements`` for some."""

    name: str
    excluded: list[str]
    renamed: dict[str, str]
    replacements: list[Expression]

    @property
    def mentioned(self) -> list[str]:
        return [*self.excluded, *self.renamed]

    def name_for(self, column: str) -> str | None:
        if column.lower() in map(str.lower, self.excluded):
            return None
        return next((new for old, new in self.renamed.items() if old.lower() == column.lower()), column)


@dataclass(frozen=True)
class Expression:
    """One item of a SELECT list, with DuckDB's syntax ``tree`` of it."""

    step: str
    text: str
    tree: dict[str, Any]

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return _name(self.step, self.text)

    @property
    def alias(self) -> str | None:
        return self.tree.get("alias")

    @property
    def column(self) -> str | None:
        """The column, if it is nothing more than one."""
        names = self.tree.get("column_names", [])
        return names[0] if len(names) == 1 else None

    @property
    def output(self) -> str:
        """The name of the column that it makes. A struct's field keeps its own."""
        if not self.alias and "column_names" not in self.tree:
            raise InvalidSpecError(f"{self.name} has no name. End it with AS and a name.")
        return self.alias or self.tree["column_names"][-1]

    @cached_property
    def star(self) -> Star | None:
        tree = self.tree
        if tree["class"] != "STAR" or tree.keys() & {"columns", "relation_name", "qualified_exclude_list"}:
            return None
        replaced = {item["key"]: item["value"] for item in tree.get("replace_list", [])}
        return Star(
            self.name,
            [*tree.get("exclude_list", []), *replaced],
            {item["key"]["column"]: item["value"] for item in tree.get("rename_list", [])},
            [parse(self.step, _text_of({**value, "alias": name})) for name, value in replaced.items()],
        )

    def uses(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.identifiers)

    def check(self, parameters: Mapping[str, Any]) -> None:
        """Refuse whatever would make a row's result depend on other rows, on the time or on chance."""
        for node in nodes_in(self.tree):
            function = node.get("function_name", "").lower()
            if node["class"] in _REFUSED:
                raise InvalidSpecError(f"{self.name} {_REFUSED[node['class']]}.")
            if function in functions().of_many_rows:
                raise InvalidSpecError(
                    f"{self.name} has {function}(), which is not of one row. {_OF_MANY_ROWS}."
                )
            if is_unstable(node):
                raise self._unstable(f"{function}()")
        used = {node["identifier"] for node in nodes_in(self.tree) if node["class"] == "PARAMETER"}
        for name in sorted(used ^ parameters.keys()):
            problem = "has no value for" if name in used else "does not use"
            raise InvalidSpecError(f"{self.name} {problem} the parameter ${name}.")

    def evaluate(self, batch: Batch, parameters: Mapping[str, Any] | None = None) -> pa.Array:
        """Return its value for each row, or raise InvalidValueError if it fails on some."""
        found = {name: batch.find(name) for name in self.identifiers}
        for name in (name for name in found if name.lower() in CLOCKS and not found[name]):
            raise self._unstable(name)
        typed = batch.typed(sorted(set(filter(None, found.values()))))
        tree, by_name = compared_by_name(self.tree, batch, parameters or {})
        columns = {name: typed[name] for name in typed.schema.names} | by_name
        tree, columns = _told_apart(tree, columns, found)
        try:
            text = self._text if tree is self.tree else _text_of(with_nan_as_null(tree))
            # DuckDB takes no table without columns.
            columns = columns or {_TABLE: pa.array(batch.rows.numbers)}
            literals = as_literals(parameters, tree) if parameters else None
            try:
                values = _computed(text, columns, literals, pa.int64())
            except duckdb.BinderException:
                # Some functions take no BIGINT, such as the sum of a date and days.
                values = _computed(text, columns, literals, pa.int32())
        except (duckdb.DataError, duckdb.InvalidInputException) as error:
            raise InvalidValueError(f"{self.name} fails: {without_private(reason_of(error))}") from None
        except duckdb.Error as error:
            for name in (name for name in found if not found[name] and f'"{name}"' in reason_of(error)):
                raise batch.no_such_column(self.name, name) from None
            raise batch.refusal(self.name, f"{reason_of(error)}.") from None
        if len(values) != len(batch.rows):
            raise InvalidSpecError(f"{self.name} does not give one value for each row. {_OF_MANY_ROWS}.")
        return as_durations(values) if pa.types.is_interval(values.type) else values

    @cached_property
    def _text(self) -> str:
        tree = with_nan_as_null(self.tree)
        return self.text if tree == self.tree else _text_of(tree)

    @cached_property
    def identifiers(self) -> list[str]:
        return list(dict.fromkeys(path[0] for path in map(names_in, nodes_in(self.tree)) if path))

    def _unstable(self, what: str) -> InvalidSpecError:
        return InvalidSpecError(
            f"{self.name} has {what}, which would give another result each time. "
            "Pass a date as a parameter, and use steps.Sample for a random share."
        )


@lru_cache(maxsize=4096)
def parse(step: str, text: str) -> Expression:
    """Read what has to be one expression, and nothing more."""
    parsed = syntax_of(_query(text))
    if parsed["error"]:
        raise InvalidSpecError(
            f"{_name(step, text)} is not a DuckDB expression: {parsed['error_message']}. "
            "Text goes in single quotes, and a column's name in double ones if it is a keyword or has spaces."
        )
    [node, *others] = (statement["node"] for statement in parsed["statements"])
    if others or node.keys() != _PLAIN_SELECT or node["select_list"][1:]:
        raise InvalidSpecError(f"{_name(step, text)} is more than one expression. Give each on its own.")
    return Expression(step, text, node["select_list"][0])


def _computed(
    text: str, columns: Mapping[str, pa.Array], literals: dict[str, Any] | None, integer: pa.DataType
) -> pa.Array:
    table = pa.table({name: computable(each, integer) for name, each in columns.items()})
    # DuckDB would divide whole decimals as floats.
    whole = [field.name for field in table.schema if getattr(field.type, "scale", None) == 0]
    if whole:
        casts = ", ".join(f"{name}::HUGEINT AS {name}" for name in map(quoted, whole))
        table = database().from_arrow(table).select(f"* REPLACE ({casts})")
    database().register(_TABLE, table)
    try:
        return database().sql(_query(text), params=literals).to_arrow_table()[0].combine_chunks()
    finally:
        database().unregister(_TABLE)


def _told_apart(
    tree: dict[str, Any], columns: dict[str, pa.Array], found: Mapping[str, str | None]
) -> tuple[dict[str, Any], dict[str, pa.Array]]:
    """Number the columns if some differ only in letter case, as DuckDB would take one for the other."""
    if len(set(map(str.lower, columns))) == len(columns):
        return tree, columns
    tree, numbered = copy.deepcopy(tree), {name: f"{name} ({n})" for n, name in enumerate(columns)}
    for path in filter(None, map(names_in, nodes_in(tree))):
        path[0] = numbered.get(found.get(path[0]) or path[0], path[0])
    return tree, {numbered[name]: column for name, column in columns.items()}


def _name(step: str, text: str) -> str:
    return f"{step}({json.dumps(text, ensure_ascii=False)})"


def _query(text: str) -> str:
    # The line break ends any comment.
    return f"SELECT {text}\nFROM {_TABLE}"


def _text_of(tree: dict[str, Any]) -> str:
    statement = syntax_of(_query("1"))
    statement["statements"][0]["node"]["select_list"] = [tree]
    [(query,)] = database().execute("SELECT json_deserialize_sql($1)", [json.dumps(statement)]).fetchall()
    return query.removeprefix("SELECT ").removesuffix(f" FROM {_TABLE}")


def as_durations(intervals: pa.Array) -> pa.Array:
    """Count a month as 30 days, as DuckDB does when it compares intervals."""
    parts = np.frombuffer(
        intervals.buffers()[1], _INTERVAL, len(intervals), intervals.offset * _INTERVAL.itemsize
    )
    days = parts["months"].astype(np.int64) * 30 + parts["days"]
    missing = intervals.is_null().to_numpy(zero_copy_only=False)
    return pa.array(days * 86_400 * 10**6 + parts["nanoseconds"] // 1000, pa.duration("us"), missing)
