"""A version as one Arrow table."""

import os
from collections.abc import Sequence

import pyarrow as pa

from airflow_tfrecord.catalog.tables import as_batch, batches_of, narrowed, table_layout
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import COLUMNS, as_names
from airflow_tfrecord.storage.location import Location


def read_table(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    columns: Sequence[str] | None = None,
    where: str | None = None,
) -> pa.Table:
    """
    Return a version's or an export's examples in stored order, with real nulls, class names and timestamps.

    :param split: One, several as ``"a+b"``, or ``"all"``. By default ``train``, or the only one.
    :param columns: Those to decode. By default all.
    :param where: A condition in DuckDB's SQL, which may use any column.
    """
    if columns is not None and not COLUMNS.fits(columns):
        raise InvalidSpecError(f"columns must be {COLUMNS.name}, not {columns!r}.")
    version = Version.open(Location.parse(path))
    shards, layout = version.shards(split), table_layout(version)
    stored = getattr(version.stock_layout, "fields", {})
    names = as_names(columns) or tuple(stored)
    for name in (name for name in names if name not in layout.fields):
        why = " that can be read without its connector's class" * (name in stored)
        raise InvalidSpecError(
            f'{version.folder} has no column "{name}"{why}. Give columns from: {", ".join(layout.fields)}.'
        )
    schema = as_batch(narrowed(layout, names), []).schema
    if where is None:
        return pa.Table.from_batches(batches_of(version, narrowed(layout, names), shards), schema)
    from airflow_tfrecord.querying.sql import Condition

    condition = Condition.of(where, layout)
    batches = batches_of(version, narrowed(layout, dict.fromkeys([*names, *condition.columns])), shards)
    return pa.Table.from_batches((batch.select(names).filter(condition(batch)) for batch in batches), schema)
