"""A Delta table's snapshot, as ``deltalake`` works it out from the log."""

import base64
import json
import re
import uuid
from collections.abc import Container
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from airflow_tfrecord.errors import BadInputError, DatasetError
from airflow_tfrecord.sources.lakehouse.delta_log import fetch_log, partition_values
from airflow_tfrecord.sources.lakehouse.snapshot import (
    LEAVE_OUT,
    NAMES,
    Deletes,
    FileDetail,
    Snapshot,
    location_of,
    packed_values,
    table_field,
    unsupported,
    with_refusals,
)
from airflow_tfrecord.spec.doubts import doubt
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.scratch import scratch_folder

# Those about variants matter only to a table that has such a column.
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint"),
    *("vacuumProtocolCheck", "variantType", "variantShredding"),
}
_LATEST_READER_VERSION = 3
# Z85 is base 85 with other characters.
_FROM_Z85 = str.maketrans(
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)
_UUID_LENGTH = 20
_ZONELESS = re.compile(r"[\d-]+[ T][\d:.]+")


def snapshot_of(
    root: Location, version: int | None = None, as_of: datetime | None = None, accepted: Container[str] = ()
) -> Snapshot:
    """Return a version of the table in a folder."""
    with scratch_folder() as folder:
        version = fetch_log(root, version, as_of, folder)
        try:
            table = DeltaTable(folder, version=version)
            _check_features(root, table)
            mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
            schema = pa.schema([_field(field, mode) for field in pa.schema(table.schema().to_arrow())])
            actions = pa.table(table.get_add_actions())
            refusals = _variants(root, table)
            if "partition_zone" not in accepted:
                refusals |= _zoneless_partitions(root, folder, schema, table.metadata().partition_columns)
        except BaseException as error:
            # A panic in the library's Rust is no Exception, and its errors may end in a backtrace.
            is_foreign = isinstance(error, Exception) and not isinstance(error, DatasetError | MemoryError)
            if not is_foreign and type(error).__name__ != "PanicException":
                raise
            reason = re.split(r"(?i)\n\s*(stack backtrace|backtrace|0: )", str(error))[0]
            reason = " ".join(reason.replace(str(folder), root.url).split())
            raise BadInputError(f"The Delta table {root} cannot be read: {reason}") from None
    used = [name for name in ("path", "partition", "deletion_vector") if name in actions.schema.names]
    files = {
        _url(root, action["path"]): FileDetail(
            packed_values(action.get("partition") or {}, schema),
            _deletes(root, action.get("deletion_vector")),
        )
        for batch in actions.select(used).to_batches(10_000)
        for action in batch.to_pylist()
    }
    return Snapshot(
        root, with_refusals(schema, refusals), files, {"version": version}, has_own_names=mode != "none"
    )


def _check_features(root: Location, table: DeltaTable) -> None:
    protocol = table.protocol()
    if protocol.min_reader_version > _LATEST_READER_VERSION:
        raise unsupported(root, f"version {protocol.min_reader_version} of Delta's reader protocol")
    for feature in protocol.reader_features or ():
        if feature.removesuffix("-preview") not in _READER_FEATURES:
            raise unsupported(root, f'the feature "{feature}"')


def _variants(root: Location, table: DeltaTable) -> dict[str, BadInputError]:
    fields = json.loads(table.schema().to_json())["fields"]
    return {
        field["name"]: unsupported(root, f'the type variant in "{field["name"]}"', LEAVE_OUT)
        for field in fields
        if re.search(r'[tT]ype": "variant"', json.dumps(field))
    }


def _zoneless_partitions(
    root: Location, folder: Path, schema: pa.Schema, partitions: list[str]
) -> dict[str, BadInputError]:
    """Such a value is in its writer's zone, which the log does not record."""
    fields = [field for field in schema if field.name in partitions and getattr(field.type, "tz", None)]
    if not fields:
        return {}
    # With column mapping, the log has other names, so any time without a zone counts for these columns.
    is_mapped = any(json.loads(field.metadata.get(NAMES, "[]")) != [field.name] for field in fields)
    found = {}
    for name, value in partition_values(folder):
        for field in fields if _ZONELESS.fullmatch(value or "") else ():
            if field.name not in found and (is_mapped or name == field.name):
                found[field.name] = doubt(
                    "partition_zone",
                    f'The partition column "{field.name}" of {root} has the time {value}, in a zone that '
                    "the table does not record. It would be taken as UTC, which is right if its writer ran "
                    "in that.",
                )
    return found


def _field(field: pa.Field, mode: str) -> pa.Field:
    metadata, kind = field.metadata or {}, _type(field.type, mode)
    if mode == "id":
        return table_field(field.name, kind, int(metadata[b"delta.columnMapping.id"]), None)
    stored = metadata[b"delta.columnMapping.physicalName"].decode() if mode == "name" else field.name
    return table_field(field.name, kind, None, [stored])


def _type(kind: pa.DataType, mode: str) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([_field(field, mode) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_type(kind.key_type, mode), _type(kind.item_type, mode))
    return pa.list_(_type(kind.value_type, mode)) if kind.num_fields else kind


def _url(root: Location, path: str) -> str:
    is_whole = re.match(r"/|\w+:/", path)
    return location_of(unquote(path), root.conn_id).url if is_whole else (root / unquote(path)).url


def _deletes(root: Location, vector: dict[str, Any] | None) -> list[Deletes]:
    if vector is None:
        return []
    kind, text = vector["storageType"], vector["pathOrInlineDv"]
    if kind == "i":
        return [Deletes(inline=base64.b64encode(_from_z85(text)[: vector["sizeInBytes"]]).decode())]
    if kind == "u":
        prefix, name = text[:-_UUID_LENGTH], uuid.UUID(bytes=_from_z85(text[-_UUID_LENGTH:]))
        text = f"{prefix}/deletion_vector_{name}.bin".removeprefix("/")
    # The first byte of such a file is the version of its format.
    return [Deletes(_url(root, text), vector["offset"] or 1)]


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_FROM_Z85))
