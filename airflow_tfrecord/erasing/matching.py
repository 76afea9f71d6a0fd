"""Finding the examples that have one of some values, and those values in a version's other files."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.catalog.columns import as_typed, decode_columns, in_batches
from airflow_tfrecord.catalog.tables import fitting
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.features_json import UNKNOWN
from airflow_tfrecord.schema.invalid import quote
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated, leaves

_ERASED = "(erased)"


@dataclass(frozen=True)
class Target:
    """The rows to erase: those with one of the ``values`` in a ``column``, or anywhere in its lists."""

    column: str
    values: Sequence[bytes] = field(repr=False)

    @classmethod
    def of(cls, column: Any, values: Any) -> Self:
        """Check what a user gives. No message quotes a value."""
        if not isinstance(column, str) or not column:
            raise InvalidSpecError(f"column must be a column's name, not {column!r}.")
        values = (
            [values] if isinstance(values, str | bytes) or not hasattr(values, "__iter__") else list(values)
        )
        values = [getattr(each, "item", lambda each=each: each)() for each in values]
        kinds = (str, bytes, int, float, date)
        if not values or not all(isinstance(each, kinds) and each not in ("", b"") for each in values):
            raise InvalidSpecError("values must be one or more texts, numbers or times, none of them empty.")
        return cls(column, [each if isinstance(each, bytes) else _spelled(each).encode() for each in values])

    @property
    def texts(self) -> list[str]:
        return [value.decode(errors="backslashreplace") for value in self.values]

    def leaf_in(self, version: Version) -> Leaf | None:
        """Return its column in a version, if that has one which can be searched."""
        found = (leaf for path, leaf, _ in leaves(version.stock_layout) if path == self.column)
        return next((leaf for leaf in found if leaf.type != UNKNOWN), None)

    def matches(self, version: Version, shard: str) -> Iterator[tuple[list[bytes], NDArray[np.bool_]]]:
        """Yield a shard's records, and which of them are to go."""
        layout, leaf = _only(version.stock_layout, self.column), self.leaf_in(version)
        assert isinstance(layout, Group)
        assert leaf is not None
        with fitting(version, shard):
            for payloads in in_batches(version.records(shard)):
                [values] = decode_columns(layout, payloads, as_typed).values()
                rows = np.arange(len(payloads))
                while pa.types.is_nested(values.type):
                    is_list = arrays.is_list(values.type)
                    rows = np.repeat(rows, arrays.list_lengths(values)) if is_list else rows
                    values = values.flatten() if is_list else values.flatten()[0]
                found = np.zeros(len(payloads), np.bool_)
                found[rows[arrays.mask_of(pc.is_in(values, self._as(values.type, leaf)))]] = True
                yield payloads, found

    def is_in(self, text: str) -> bool:
        """Tell whether some text has one of the values as a word. A short number may be there by chance."""
        return self._words.search(text) is not None

    def is_a_line_of(self, data: bytes) -> bool:
        return not set(data.splitlines()).isdisjoint(self.values)

    def blanked(self, line: bytes) -> bytes:
        """Take the values out of a line on a row that was set aside or dropped."""
        record, exact = json.loads(line), set(self.texts)
        starts = tuple(f'{each} in column "{self.column}"' for text in exact for each in (text, quote(text)))
        for name in record.keys() & {"key", "matched", "place", "reason"}:
            if (own := record[name]) in exact:
                record[name] = _ERASED
            elif own.startswith(starts):
                record[name] = _ERASED + own[own.rindex(" in column ") :]
            else:
                record[name] = self._words.sub(_ERASED, own)
        is_same = record == json.loads(line)
        return (
            line
            if is_same
            else json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
        )

    @property
    def _words(self) -> re.Pattern[str]:
        telling = (text for text in self.texts if len(text) > 6 or not re.fullmatch(r"[-.\d]+", text))
        return re.compile(rf"(?<![\w.@-])({'|'.join(map(re.escape, telling)) or '(?!)'})(?![\w@-]|\.\w)")

    def _as(self, kind: pa.DataType, leaf: Leaf) -> pa.Array:
        """Return the values that a column of this type can hold, as it would."""
        if kind == BINARY:
            return pa.array(self.values, BINARY)
        if leaf.names:
            texts = set(self.texts)
            return pa.array([number for number, name in enumerate(leaf.names) if name in texts], kind)
        held = []
        for text in self.texts:
            with suppress(ValueError):
                value = pa.array([text]).cast(kind)[0].as_py()
                # A float32 would take a large id for its neighbours.
                held += [value] * (not text.isdecimal() or not isinstance(value, float) or value == int(text))
        return pa.array(held, kind)


def _spelled(value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None).isoformat()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _only(node: Node, path: str) -> Node:
    """Return the part of a layout that leads to one leaf."""
    if isinstance(node, Repeated):
        return Repeated(_only(node.item, path), node.length)
    if isinstance(node, Leaf):
        return node
    name = max((name for name in node.fields if f"{path}/".startswith(f"{name}/")), key=len)
    return Group({name: _only(node.fields[name], path.removeprefix(f"{name}/"))})
