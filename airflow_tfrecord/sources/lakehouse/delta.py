"""A Delta table's snapshot, as ``deltalake`` works it out from the log."""

import base64
import re
import uuid
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.lakehouse.delta_log import fetch_log
from airflow_tfrecord.sources.lakehouse.snapshot import (
    Deletes,
    FileDetail,
    Snapshot,
    location_of,
    packed_values,
    table_field,
    unsupported,
)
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


def snapshot_of(root: Location, version: int | None = None, as_of: datetime | None = None) -> Snapshot:
    """Return a version of the table in a folder."""
    with scratch_folder() as folder:
        version = fetch_log(root, version, as_of, folder)
        try:
            table = DeltaTable(folder, version=version)
            _check_features(root, table)
            mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
            schema = pa.schema([_field(field, mode) for field in pa.schema(table.schema().to_arrow())])
            actions = pa.table(table.get_add_actions())
        except (DeltaError, OSError) as error:
            reason = " ".join(str(error).replace(str(folder), root.url).split())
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
    return Snapshot(root, schema, files, {"version": version}, has_own_names=mode != "none")


def _check_features(root: Location, table: DeltaTable) -> None:
    protocol = table.protocol()
    if protocol.min_reader_version > _LATEST_READER_VERSION:
        raise unsupported(root, f"version {protocol.min_reader_version} of Delta's reader protocol")
    for feature in protocol.reader_features or ():
        if feature.removesuffix("-preview") not in _READER_FEATURES:
            raise unsupported(root, f'the feature "{feature}"')
    if re.search(r'[tT]ype":"variant"', table.schema().to_json()):
        raise unsupported(root, "the type variant")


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
