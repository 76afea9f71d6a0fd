"""DuckDB, as it is used on users' rows."""

import threading
from collections.abc import Iterator
from typing import Any

import duckdb

_SANDBOX = {
    "threads": 1,
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
}
NAN_AS_NULL = "airflow_tfrecord_number"
_local = threading.local()


def database() -> duckdb.DuckDBPyConnection:
    """Return this thread's own. It reaches no file or network, and its time zone is not the machine's."""
    if not hasattr(_local, "database"):
        _local.database = duckdb.connect(config=dict(_SANDBOX))
        # Through the list, x is computed once. Otherwise the work would treble with each level of nesting.
        _local.database.execute(
            f"CREATE MACRO {NAN_AS_NULL}(x) AS list_transform([x], lambda {NAN_AS_NULL}: CASE WHEN "
            f"typeof({NAN_AS_NULL}) IN ('DOUBLE', 'FLOAT') AND isnan(TRY_CAST({NAN_AS_NULL} AS DOUBLE)) "
            f"THEN NULL ELSE {NAN_AS_NULL} END)[1]"
        )
        _local.database.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
    return _local.database


def nodes_in(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every expression in a syntax tree."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes_in(child)
