"""Files that lie in a table's folder are its rows only as long as the table says so."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec

from airflow_tfrecord.errors import DatasetError, InvalidSpecError, StorageError
from airflow_tfrecord.sources.files.finding import is_hidden
from airflow_tfrecord.sources.lakehouse.markers import table_format_of
from airflow_tfrecord.sources.units import InputFile
from airflow_tfrecord.storage.location import Location

_LIBRARIES = {"Delta": "deltalake", "Iceberg": "pyiceberg"}


def check_not_stale(root: Location, files: Sequence[InputFile]) -> None:
    """Refuse files of a Delta or Iceberg table, unless they hold just the rows that it has in them now."""
    # A link may lead into a table.
    real = cache(lambda url: os.path.realpath(url) if root.is_local else url)
    places = [(root / file.name).url.rpartition("/") for file in files]
    urls = [f"{real(parent or '/').rstrip('/')}/{name}" for parent, _, name in places]
    urls += [os.path.realpath(url) for url in urls if root.is_local and os.path.islink(url)]
    parents = {url.rpartition("/")[0] for url in urls}
    folders = sorted({folder for parent in parents for folder in _with_ancestors(parent)}, reverse=True)
    for folder, kind in zip(folders, root.each(lambda url: _format_of(root.at(url)), folders), strict=True):
        if kind is None:
            continue
        table, own = root.at(folder), {url for url in urls if url.startswith(f"{folder}/")}
        # Files in a table within this one's folder are not this one's.
        urls = [url for url in urls if url not in own]
        # Whoever names such files, as those of the log or the change feed, does not mean the table's rows.
        data = sorted(url for url in own if not any(map(is_hidden, table.relative(url).split("/"))))
        if data and (reason := _why_not(kind, table, data)):
            raise InvalidSpecError(
                f"{table} is {'an' if kind == 'Iceberg' else 'a'} {kind} table, and {reason}. "
                f'Read it with sources.{kind}("{table}"), and choose partitions with steps.Where.'
            )


def _with_ancestors(url: str) -> Iterator[str]:
    while url and not url.endswith(":/"):
        yield url
        url = url.rpartition("/")[0]


def _format_of(folder: Location) -> str | None:
    try:
        return table_format_of(folder)
    except StorageError as error:
        # Credentials may reach the input's folder, and nothing above it.
        if error.retryable:
            raise
        return None


def _why_not(kind: str, table: Location, urls: list[str]) -> str | None:
    if find_spec(_LIBRARIES[kind]) is None:
        return f'only with this package\'s extra "{kind.lower()}" can its current files be told from old ones'
    try:
        if kind == "Delta":
            from airflow_tfrecord.sources.lakehouse import delta

            snapshot = delta.snapshot_of(table)
        else:
            from airflow_tfrecord.sources.lakehouse import iceberg, iceberg_tables

            snapshot = iceberg.snapshot_of(iceberg_tables.table_at(table))
    except DatasetError as error:
        if isinstance(error, StorageError) and error.retryable:
            raise
        return f"its current rows are not known ({str(error).rstrip('.')})"
    if snapshot.has_own_names:
        return "its files may have other columns than the table now has"
    # A table may have been reached through a link, or copied, and then knows its files by another path.
    files = {snapshot.root.relative(url): detail for url, detail in snapshot.files.items()}
    for name in map(table.relative, urls):
        if name not in files:
            return f"{name} is not among its current files"
        if files[name].deletes:
            return f"it has deleted rows of {name}"
    return None
