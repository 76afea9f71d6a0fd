"""Finding an Iceberg table's current metadata: through its catalog, or in its folder."""

import gzip
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil

from airflow_tfrecord.errors import (
    BadInputError,
    DatasetError,
    InvalidSpecError,
    MissingInputError,
    StorageUnavailableError,
)
from airflow_tfrecord.sources.connections import connection_of, is_secret, redacted
from airflow_tfrecord.sources.lakehouse.iceberg_io import CONN_ID, StorageIO
from airflow_tfrecord.sources.lakehouse.markers import ICEBERG_METADATA
from airflow_tfrecord.storage.location import Location

_UNKNOWN_TYPES = ("variant",)


@dataclass(frozen=True)
class IcebergTable:
    """A table's ``metadata``, and the Connection of its storage. Some columns have ``unknown`` types."""

    name: str
    metadata: TableMetadata
    conn_id: str | None
    notes: list[str] = field(default_factory=list)
    unknown: dict[int, str] = field(default_factory=dict)


def io_for(conn_id: str | None) -> StorageIO:
    """Return what reads a table's files of metadata."""
    return StorageIO({CONN_ID: conn_id or ""})


@contextmanager
def reading_metadata(table: object) -> Iterator[None]:
    """Name the table in an error from its files. PyIceberg raises those of many kinds."""
    try:
        yield
    except (DatasetError, MemoryError):
        raise
    except Exception as error:
        raise BadInputError(
            f"The metadata of the Iceberg table {table} cannot be read: {_reason(error)}"
        ) from None


def _reason(error: BaseException) -> str:
    """Say where metadata is wrong, without the report of the library that checks it."""
    for cause in (error, error.__cause__):
        if isinstance(cause, ValidationError):
            first = cause.errors()[0]
            return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    return " ".join(str(error).split())[:500] or type(error).__name__


def table_at(path: Location) -> IcebergTable:
    """Read one file of metadata, or the latest in a table's folder."""
    file, notes = (path, []) if path.stat() else _latest_in(path)
    with reading_metadata(path):
        data = file.store.read(file.url)
        document = json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
        unknown: dict[int, str] = {}
        for schema in [*document.get("schemas", []), document.get("schema", {})]:
            for column in schema.get("fields", []):
                unknown |= dict.fromkeys([column["id"]], kind) if (kind := _replace_unknown(column)) else {}
        metadata = TableMetadataUtil.parse_obj(document)
    return IcebergTable(path.url, metadata, path.conn_id, notes, unknown)


def _replace_unknown(node: Any) -> str | None:
    """Call the types within a column that PyIceberg refuses binary, and return one of them, if any."""
    found = None
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            found = _replace_unknown(value) or found
        elif key in ("type", "element", "key", "value") and value in _UNKNOWN_TYPES:
            node[key], found = "binary", value
    return found


def table_in_catalog(name: str, given: Mapping[str, Any] | None, conn_id: str | None) -> IcebergTable:
    """Ask a catalog. With neither its properties nor a Connection, PyIceberg's own config says which."""
    properties = dict(given or {})
    if given is None and conn_id:
        properties, conn_id = _properties_of(connection_of(conn_id)), None
    secrets = [value for key, value in properties.items() if is_secret(key)]
    secrets += [str(secret).partition(":")[2] for secret in secrets]
    own = {"py-io-impl": f"{StorageIO.__module__}.{StorageIO.__name__}", CONN_ID: conn_id or ""}
    try:
        with load_catalog(properties.pop("name", None), **own | properties) as catalog:
            return IcebergTable(name, catalog.load_table(name).metadata, conn_id)
    except (DatasetError, MemoryError):
        raise
    except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
        raise MissingInputError(f"The Iceberg catalog has no table {name}.", is_absent=True) from None
    except Exception as error:
        if ValidationError in (type(error), type(error.__cause__)):
            reason = redacted(_reason(error), secrets)
            raise BadInputError(
                f"The catalog's metadata of {name} cannot be read: {reason}. If that is about a column "
                "which you do not need, give the path of the table's metadata file."
            ) from None
        # The library's own error may quote a secret, so it is left out.
        reason = f"{type(error).__name__}: {' '.join(redacted(str(error), secrets).split())}"
        is_lasting = type(error) in (
            ValueError,
            exceptions.NotInstalledError,
            exceptions.NoSuchPropertyException,
        )
        kind = InvalidSpecError if is_lasting else StorageUnavailableError
        raise kind(f"The Iceberg catalog did not give the table {name}. {reason}") from None


def _properties_of(connection: Any) -> dict[str, Any]:
    """Read a Connection as Airflow's Iceberg provider fills it in. Its extras are further properties."""
    credential = ":".join(filter(None, [connection.login, connection.password]))
    given = {"uri": connection.host, "credential": credential if connection.password else None}
    return {name: value for name, value in given.items() if value} | connection.extra_dejson


def _latest_in(table: Location) -> tuple[Location, list[str]]:
    folder = table / "metadata"
    files = folder.files()
    numbers = {name: int(found[1]) for name in files if (found := ICEBERG_METADATA.fullmatch(name))}
    if not numbers:
        raise MissingInputError(
            f"{table} is neither an Iceberg table's folder nor its *.metadata.json file. "
            'A table in a catalog is named "namespace.table".',
            is_absent=True,
        )
    highest = max(numbers.values())
    latest = sorted(name for name, number in numbers.items() if number == highest)
    # A table that was dropped and made again counts from the start, beside the files of the old one.
    firsts = [name for name, number in numbers.items() if number == 0]
    for rivals in (names for names in (latest, sorted(firsts)) if names[1:]):
        raise InvalidSpecError(
            f"Only a catalog knows the current state of {table}, which has both {rivals[0]} and {rivals[1]}. "
            "Give sources.Iceberg the table's name and its catalog, or one *.metadata.json file."
        )
    note = (
        f"The table was read from {latest[0]}, the latest metadata in its folder. A commit that failed can "
        "leave such a file. To be sure of the current one, name the table's catalog."
    )
    # Where versions are named like v3, writing that file is the commit.
    return folder / latest[0], [] if latest[0].startswith("v") else [note]
