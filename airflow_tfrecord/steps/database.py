"""DuckDB, as it is used on users' rows."""

import json
import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import duckdb

Tree = dict[str, Any]

NAN_AS_NULL = "airflow_tfrecord_number"
# SQL's functions that are written without parentheses.
CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# These tell of the machine, or of how the work was divided.
_OF_THE_MACHINE = {"current_setting", "getvariable", "stats", "vector_type", "version", "json_serialize_plan"}
_SANDBOX: dict[str, Any] = {
    "threads": 1,
    "async_threads": 0,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}
_local = threading.local()


class Functions(NamedTuple):
    """The names of the functions that are not of one row, and of those that give changing results."""

    of_many_rows: set[str]
    unstable: set[str]


def connect(**settings: str) -> duckdb.DuckDBPyConnection:
    """Return a new one. It reaches no file or network, and its time zone is not the machine's."""
    connection = duckdb.connect(config=settings | _SANDBOX)
    return connection.execute(
        "SET enable_external_access = false; SET TimeZone = 'UTC'; SET enable_progress_bar = false"
    )


def database() -> duckdb.DuckDBPyConnection:
    """Return this thread's own, for work that stores nothing in it."""
    if not hasattr(_local, "database"):
        _local.database = connect()
        # Through the list, x is computed once. Otherwise the work would treble with each level of nesting.
        _local.database.execute(
            f"CREATE MACRO {NAN_AS_NULL}(x) AS list_transform([x], lambda {NAN_AS_NULL}: CASE WHEN "
            f"typeof({NAN_AS_NULL}) IN ('DOUBLE', 'FLOAT') AND isnan(TRY_CAST({NAN_AS_NULL} AS DOUBLE)) "
            f"THEN NULL ELSE {NAN_AS_NULL} END)[1]"
        )
        _local.database.execute("SET lock_configuration = true")
    return _local.database


def syntax_of(sql: str) -> Tree:
    """Return DuckDB's syntax tree of some statements, or its ``error`` and ``error_message``."""
    query = "SELECT json_serialize_sql($1, skip_null := true, skip_empty := true, skip_default := true)"
    try:
        return json.loads(database().execute(query, [sql]).fetchall()[0][0])
    except (duckdb.Error, RuntimeError, RecursionError) as error:
        return {"error": True, "error_message": reason_of(error)}


def dicts_in(tree: Any) -> Iterator[Tree]:
    """Yield every node of a syntax tree or a plan."""
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from dicts_in(child)


def nodes_in(tree: Any) -> Iterator[Tree]:
    """Yield every expression in a syntax tree."""
    return (node for node in dicts_in(tree) if "class" in node)


def names_in(node: Tree) -> list[str] | None:
    """Return the names that may lead to a column. In ``city.lower()``, the column looks like a schema."""
    path = node.get("qualified_name", {}).get("path", [])
    return node.get("column_names") or (path if path[1:] else None)


def is_unstable(node: Tree) -> bool:
    """Tell whether an expression is a call whose result depends on the time, on chance or on the machine."""
    function = node.get("function_name", "").lower()
    # Given one time, age() counts up to today. In "born.age()", that one is in the name.
    given = len(node.get("arguments", [])) + ("schema" in node)
    return function in functions().unstable or (function == "age" and given < 2)


@cache
def functions() -> Functions:
    """Ask DuckDB about its functions."""
    found = (
        database()
        .execute(
            "SELECT function_name, bool_and(function_type = 'aggregate'), "
            "bool_and(stability != 'CONSISTENT'), "
            "coalesce(string_agg(macro_definition), '') FROM duckdb_functions() GROUP BY function_name"
        )
        .fetchall()
    )
    unstable = {name for name, _, changes, _ in found if changes} - {"error"}
    in_macro = re.compile(rf"\b({'|'.join(unstable | CLOCKS)})\b")
    return Functions(
        {"unnest", "unlist", *(name for name, is_aggregate, _, _ in found if is_aggregate)},
        unstable | _OF_THE_MACHINE | {name for name, _, _, macro in found if in_macro.search(macro)},
    )


def quoted(name: str) -> str:
    """Spell the name of a table or a column for SQL."""
    return '"' + name.replace('"', '""') + '"'


def reason_of(error: Exception) -> str:
    """Return the first line of DuckDB's message. The others quote the query."""
    return str(error).partition("\n")[0].partition("Error: ")[2].rstrip(".!") or type(error).__name__
