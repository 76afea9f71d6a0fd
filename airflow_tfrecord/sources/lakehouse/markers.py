"""Telling the folder of a table from one that only has files."""

import re

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.storage.location import Location

DELTA_LOG = "_delta_log"
ICEBERG_METADATA = re.compile(r"v?(\d+)(-[^/]*)?(\.gz)?\.metadata\.json(\.gz)?")


def table_format_of(folder: Location) -> str | None:
    """Name the source for the table whose root this is, if it is one. Refuse one that has none."""
    if any(name[:20].isdecimal() for name in (folder / DELTA_LOG).files()):
        return "Delta"
    if (folder / ".hoodie/hoodie.properties").stat():
        raise InvalidSpecError(
            f"{folder} is a Hudi table, whose files also hold rows that have since been changed or deleted. "
            "Export a snapshot of it as Parquet, or read it with sources.SQL."
        )
    return "Iceberg" if any(map(ICEBERG_METADATA.fullmatch, (folder / "metadata").files())) else None
