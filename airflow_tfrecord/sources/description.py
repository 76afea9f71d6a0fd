"""A source as plain data: to tell a later stage how to read it, and the manifest how it was read."""

import dataclasses
from typing import Any

from airflow_tfrecord import sources
from airflow_tfrecord.sources.base import Source
from airflow_tfrecord.sources.lakehouse import is_table_path

# Where the input lay must not show in the result, and arguments, parameters and addresses may be secrets.
_UNPUBLISHED: tuple[str, ...] = (
    "path",
    "conn_id",
    "args",
    "transform",
    "steps",
    "url",
    "parameters",
    "catalog",
    "manual_dir",
)
_UNPUBLISHED += ("annotations", "images", "tables")


def describe_source(source: Source) -> dict[str, Any]:
    """Return the kind of a source and the options that it was given, but for its steps."""
    if isinstance(source, sources.CustomSource):
        # Nothing says which of its fields are secrets.
        return {"kind": type(source).__name__, "key": source.key}
    options = {
        field.name: getattr(value, "__name__", type(value).__name__) if callable(value) else value
        for field in dataclasses.fields(source)
        if (value := getattr(source, field.name)) != field.default and field.name not in _UNPUBLISHED
    }
    if isinstance(source, sources.Iceberg) and is_table_path(source.table):
        del options["table"]
    if "as_of" in options:
        options["as_of"] = str(options["as_of"])
    return {"kind": type(source).__name__, **options}
