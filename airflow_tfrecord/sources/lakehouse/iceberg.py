"""An Iceberg table's snapshot, as PyIceberg plans it from the manifests."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.table import DataScan
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import ListType, MapType, StructType

from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.lakehouse.iceberg_tables import IcebergTable, io_for, reading_metadata
from airflow_tfrecord.sources.lakehouse.snapshot import (
    LEAVE_OUT,
    Deletes,
    FileDetail,
    Snapshot,
    location_of,
    packed_values,
    table_field,
    unsupported,
    with_refusals,
)

_REWRITE = "Rewrite its data files, as Spark's rewrite_data_files does"


def snapshot_of(
    table: IcebergTable, snapshot_id: int | None = None, as_of: datetime | None = None
) -> Snapshot:
    """Return the current snapshot, or an earlier one with the schema that the table had then."""
    metadata, io = table.metadata, io_for(table.conn_id)
    if as_of is not None:
        earlier = [entry for entry in metadata.snapshot_log if entry.timestamp_ms <= as_of.timestamp() * 1000]
        if not earlier:
            raise InvalidSpecError(f"{table.name} has no snapshot from as early as {as_of.isoformat()}.")
        snapshot_id = earlier[-1].snapshot_id
    if snapshot_id is not None and metadata.snapshot_by_id(snapshot_id) is None:
        raise MissingInputError(f"{table.name} has no snapshot {snapshot_id}. It may have expired.")

    @cache
    def vectors_in(path: str) -> dict[str | None, Any]:
        blobs = PuffinFile(io.new_input(path).open().read()).footer.blobs
        return {blob.properties.get("referenced-data-file"): blob for blob in blobs}

    with reading_metadata(table.name):
        scan = DataScan(table_metadata=metadata, io=io, snapshot_id=snapshot_id)
        own, mapping = scan.projection(), metadata.name_mapping()
        schema = pa.schema(_fields(own.as_struct(), None if mapping is None else list(mapping)))
        names = {field.field_id: field.name for field in own.fields}
        try:
            tasks = list(scan.plan_files())
        except ValueError as error:
            if "equality deletes" not in str(error):
                raise
            raise unsupported(table.name, "equality deletes", f"{_REWRITE}, and drop those") from None
        files = {
            location_of(task.file.file_path, table.conn_id).url: FileDetail(
                packed_values(_partition_values(task.file, metadata, names), schema),
                _deletes(table, task, vectors_in),
            )
            for task in tasks
        }
    has_own_names = any(
        own.find_column_name(field_id) != earlier.find_column_name(field_id)
        for earlier in metadata.schemas
        for field_id in earlier.field_ids
    )
    refusals = {
        name: unsupported(table.name, f'the type {table.unknown[field_id]} in "{name}"', LEAVE_OUT)
        for field_id, name in names.items()
        if field_id in table.unknown
    }
    schema = with_refusals(schema, refusals)
    # As text, because many readers of JSON would round the number.
    pinned = {
        "snapshot_id": str(snapshot_id or metadata.current_snapshot_id),
        "table_uuid": str(metadata.table_uuid),
    }
    return Snapshot(
        location_of(metadata.location, table.conn_id), schema, files, pinned, has_own_names, table.notes
    )


def _fields(struct: StructType, mapping: list[Any] | None) -> list[pa.Field]:
    """``mapping`` has the names of the fields in files that were written without ids."""
    by_id, fields = {each.field_id: each for each in mapping or ()}, []
    for field in struct.fields:
        mapped = by_id.get(field.field_id, MappedField(names=[]))
        names, inner = (None, None) if mapping is None else (mapped.names, mapped.fields)
        kind = _type(field.field_type, inner)
        fields.append(table_field(field.name, kind, field.field_id, names, _plain(field.initial_default)))
    return fields


def _type(kind: Any, mapping: list[Any] | None) -> pa.DataType:
    def within(field_id: int) -> list[Any] | None:
        found = (each.fields for each in mapping or () if each.field_id == field_id)
        return None if mapping is None else next(found, [])

    if isinstance(kind, StructType):
        return pa.struct(_fields(kind, mapping))
    if isinstance(kind, ListType):
        return pa.list_(_type(kind.element_type, within(kind.element_id)))
    if isinstance(kind, MapType):
        return pa.map_(
            _type(kind.key_type, within(kind.key_id)), _type(kind.value_type, within(kind.value_id))
        )
    return schema_to_pyarrow(kind)


def _plain(value: Any) -> Any:
    return value.bytes if isinstance(value, UUID) else value


def _partition_values(file: Any, metadata: Any, names: dict[int, str]) -> dict[str, Any]:
    """Return the columns that have one value in a file. One that came from Hive does not hold them."""
    return {
        names[field.source_id]: _plain(file.partition[index])
        for index, field in enumerate(metadata.specs()[file.spec_id].fields)
        if isinstance(field.transform, IdentityTransform) and field.source_id in names
    }


def _deletes(
    table: IcebergTable, task: Any, vectors_in: Callable[[str], dict[str | None, Any]]
) -> list[Deletes]:
    for file in (task.file, *task.delete_files):
        if file.key_metadata:
            raise unsupported(table.name, "encrypted files")
        if file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise unsupported(table.name, f"{file.file_format.name} files", f"{_REWRITE}, as Parquet")
    deletes = []
    for file in sorted(task.delete_files, key=lambda file: file.file_path):
        url = location_of(file.file_path, table.conn_id).url
        if file.file_format == FileFormat.PARQUET:
            deletes.append(Deletes(url, listed_as=task.file.file_path))
        elif vector := vectors_in(file.file_path).get(task.file.file_path):
            deletes.append(Deletes(url, vector.offset))
    return deletes
