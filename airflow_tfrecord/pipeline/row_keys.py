"""Finding each row's key: the one that its source gave, its key column's value, or its place."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.records import binary
from airflow_tfrecord.schema.encoder import conform_column
from airflow_tfrecord.schema.layout import TIME_UNITS, Group, Leaf, Node
from airflow_tfrecord.shuffle.keys import joined, key_bytes
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit


def key_layout(node: Node) -> Leaf | None:
    """Return how a column is read as a key, or None if it cannot be one."""
    if not isinstance(node, Leaf) or node.shape:
        return None
    # A label's id would change as classes are added, and its name does not.
    kind = "text" if node.type == "label" else node.type
    if not node.is_integer and kind not in ("text", "bytes", *TIME_UNITS):
        return None
    return replace(node, type=kind, encoding="none", optional=False, fill=None)


def key_group(key: Sequence[str], layout: Group) -> Group:
    """Return the layout that a row has to fit in order to have a key."""
    return Group({name: leaf for name in key if (leaf := key_layout(layout.fields[name]))})


def keys_of(rows: Rows, unit: Unit, group: Group) -> pa.Array:
    """Return the keys as integers, text or bytes. Raise InvalidValueError if a row has none."""
    keys = _own_keys(rows, unit, group)
    if not unit.numbering.copy:
        return keys
    copies = binary.join(key_bytes(keys), f"\0{unit.numbering.copy}".encode())
    return copies.cast(pa.string()) if pa.types.is_string(keys.type) else copies


def _own_keys(rows: Rows, unit: Unit, group: Group) -> pa.Array:
    if rows.keys is not None:
        return rows.keys
    parts = []
    for name, leaf in group.fields.items():
        assert isinstance(leaf, Leaf)
        keys = conform_column(rows.batch, name, leaf)
        parts.append(keys.view({"text": pa.large_string(), "uint64": pa.uint64()}.get(leaf.type, keys.type)))
    return joined(parts) if parts[1:] else parts[0] if parts else rows.place_keys(unit)
