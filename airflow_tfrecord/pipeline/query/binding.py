"""Letting DuckDB bind a query to empty tables, which finds what is wrong with it before any row is read."""

import json
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.query.columns import Origin
from airflow_tfrecord.pipeline.query.lineage import Lineage, UnknownOperatorError, trace
from airflow_tfrecord.pipeline.query.syntax import FOR_CHANCE, Statement, parse
from airflow_tfrecord.pipeline.workspace import create_table
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.sources.query import Query
from airflow_tfrecord.spec.arguments import as_names
from airflow_tfrecord.spec.parameters import plain_parameters
from airflow_tfrecord.steps.database import CLOCKS, connect, quoted, reason_of
from airflow_tfrecord.steps.sql_values import as_literals

# The schemas that each table's batches have. One whose columns are not known has none.
Schemas = Mapping[str, list[pa.Schema]]

_MOST_SHOWN = 30
# What is wrong whatever the columns' types are, and of that what is so whichever other tables there are.
_NOT_IN_ITS_TABLE = re.compile(r"does not have a column named|Function with name .* does not exist")
_NOT_BY_TYPE = re.compile(r"Referenced column .* not found|Ambiguous reference|GROUP BY clause|not exist on")


class UnboundError(InvalidSpecError):
    """DuckDB cannot bind the query."""

    def holds_for_any_types(self, *, has_all_tables: bool) -> bool:
        message = str(self)
        return bool(_NOT_IN_ITS_TABLE.search(message) or (has_all_tables and _NOT_BY_TYPE.search(message)))


@dataclass(frozen=True)
class Binding:
    """The ``names`` of a query's columns, and the column by which each table is ``partitioned``, if it is."""

    names: list[str]
    lineage: Lineage
    partitioned: dict[str, str]


def parameters_of(query: Query) -> dict[str, Any]:
    """Return the values to bind."""
    return as_literals(plain_parameters(query.parameters), parse(query.query).tree)


def with_stand_ins(statement: Statement, schemas: Schemas) -> dict[str, list[pa.Schema]]:
    """Give each table whose columns are not known those that the query may look for in it."""
    known = {name.lower() for own in schemas.values() for schema in own for name in schema.names}
    aliases = {alias for table in schemas for alias in statement.aliases_of(table)}

    def stand_in(table: str) -> pa.Schema:
        own = statement.aliases_of(table)
        names = [path[1] for path in statement.paths if path[1:] and path[0].lower() in own]
        names += [name for name, *_ in statement.paths if name.lower() not in known | aliases | CLOCKS]
        distinct = {name.lower(): name for name in [*statement.joined_by, *names]}
        return pa.schema(dict.fromkeys(distinct.values() or ["?"], pa.null()))

    return {table: own or [stand_in(table)] for table, own in schemas.items()}


def bind(query: Query, schemas: Schemas, *, has_types: bool = True) -> Binding:
    """Check a query against the columns of its tables. Unless it ``has_types``, those are a sample's."""
    statement, parameters = parse(query.query), parameters_of(query)
    tables = with_stand_ins(statement, schemas)
    columns = {table: list(dict.fromkeys(n for s in own for n in s.names)) for table, own in tables.items()}
    _check_tables(statement, columns)
    with closing(connect()) as database:
        try:
            for table, own in tables.items():
                create_table(database, table, own)
            described = database.execute(f"DESCRIBE {query.query}", parameters or None).fetchall()
            plan = _plan_of(database, statement, parameters)
        except duckdb.Error as error:
            shown = "; ".join(f"{table}({_listed(names)})" for table, names in columns.items())
            raise UnboundError(f"The Query: {reason_of(error)}. It sees {shown}.") from None
    names, by = [name for name, *_ in described], (query.partition_by or "").lower()
    partitioned = {table: name for table, own in columns.items() for name in own if name.lower() == by}
    try:
        lineage = trace(plan, partitioned.items(), has_types=has_types)
    except UnknownOperatorError as error:
        everything: set[Origin] = {(table, name) for table, own in columns.items() for name in own}
        lineage = Lineage([frozenset()] * len(names), everything, [f"a {error}"] * bool(by))
    if all(schemas.values()) or has_types:
        _check_result(query, statement, names)
        if by and not partitioned:
            missing = no_such_column(query.partition_by or "", chain(*columns.values()), "partition_by")
            raise InvalidSpecError(str(missing))
        for crossing in lineage.crossings:
            raise InvalidSpecError(
                f"The Query has {crossing} that may bring rows with different values of "
                f'"{query.partition_by}" '
                "together, and partition_by sends those to different workers. Have every join, group and "
                "window go by that column as it is, with one type in all tables, or leave partition_by out."
            )
    return Binding(names, lineage, partitioned)


def _check_tables(statement: Statement, columns: Mapping[str, list[str]]) -> None:
    for table, names in columns.items():
        by_lower_case = {name.lower(): name for name in names}
        for name in (name for name in names if by_lower_case[name.lower()] != name):
            raise InvalidSpecError(
                f'The Query cannot tell "{name}" from "{by_lower_case[name.lower()]}" in its table '
                f'"{table}". '
                "Rename one with a Select in that table's steps."
            )
    there = {name.lower() for names in columns.values() for name in names}
    for name in (path[-1].lower() for path in statement.paths):
        if name in {*CLOCKS, "rowid"} - there:
            raise InvalidSpecError(f"The Query has {name}, which may differ each time. {FOR_CHANCE}.")


def _check_result(query: Query, statement: Statement, names: list[str]) -> None:
    if unnamed := statement.unnamed:
        raise InvalidSpecError(
            f"Item {unnamed} of the Query's SELECT has no name. End it with AS and a name."
        )
    lower = list(map(str.lower, names))
    for name in (name for name in names if lower.count(name.lower()) > 1):
        raise InvalidSpecError(
            f'The Query gives two columns the name "{name}". Join with USING, or leave one out with EXCLUDE.'
        )
    for name in (name for name in as_names(query.key) if name not in names and not query.steps):
        raise InvalidSpecError(str(no_such_column(name, names, "key", "The result of the Query")))


def _plan_of(database: duckdb.DuckDBPyConnection, statement: Statement, parameters: Mapping[str, Any]) -> Any:
    """A plan can be had only with the values in the text. That text is never run."""
    text = statement.text.encode()
    for node in sorted(statement.parameters, key=lambda node: -node["query_location"]):
        name, start = node["identifier"], node["query_location"]
        database.execute(f"SET VARIABLE {quoted(name)} = $1", [value := parameters[name]])
        literal = "'" + (value if isinstance(value, str) else name).replace("'", "''") + "'"
        literal = literal if isinstance(value, str) else f"getvariable({literal})"
        text = text[:start] + f"({literal})".encode() + text[start + node["query_location_length"] :]
    query = "SELECT json_serialize_plan($1, skip_null := true, skip_empty := true)"
    found = json.loads(database.execute(query, [text.decode()]).fetchall()[0][0])
    return {"type": "plan that DuckDB cannot show"} if found["error"] else found["plans"][0]


def _listed(names: list[str]) -> str:
    return ", ".join([*names[:_MOST_SHOWN], *["..."] * bool(names[_MOST_SHOWN:])])
