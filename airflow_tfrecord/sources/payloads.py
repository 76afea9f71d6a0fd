"""What an export takes in place of rows: records that are already made."""

from collections.abc import Mapping
from typing import Any

from airflow_tfrecord.schema.invalid import InvalidValueError, show

# The one column of a source whose rows are whole records.
RECORD = "__record__"


def is_payload(item: Any) -> bool:
    """Tell a record from a key."""
    return isinstance(item, Mapping | list) or hasattr(item, "SerializeToString")


def as_row(payload: Any) -> Mapping[str, Any]:
    """Return a dict of features as it is, and anything else as a row that holds its bytes."""
    if isinstance(payload, Mapping):
        return payload
    if isinstance(payload, bytes | bytearray | memoryview):
        return {RECORD: bytes(payload)}
    if isinstance(payload, list | tuple) and payload and all(_kind(item) == "Example" for item in payload):
        merged = type(payload[0])()
        for example in payload:
            # A map's entry is replaced whole, so the last feature of a name wins.
            merged.MergeFromString(example.SerializeToString())
        payload = merged
    if _kind(payload) not in ("Example", "SequenceExample"):
        raise InvalidValueError(
            f"{show(payload)} is not a dict, an Example, a list of them, a SequenceExample or bytes"
        )
    return {RECORD: payload.SerializeToString(deterministic=True)}


def _kind(item: Any) -> str | None:
    return getattr(getattr(item, "DESCRIPTOR", None), "name", None)
