"""Finding the examples that have one of some values, and those values in a version's other files."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Any, Self
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from airflow_tfrecord.catalog.columns import as_typed, decode_columns, in_batches
from airflow_tfrecord.catalog.decoding import STRINGS
from airflow_tfrecord.catalog.tables import fitting
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.features_json import UNKNOWN
from airflow_tfrecord.schema.invalid import InvalidValueError, without_values
from airflow_tfrecord.schema.layout import TIME_UNITS, Group, Leaf, Node, Repeated, is_within, leaves
from airflow_tfrecord.schema.scalars import convert
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.transform.fitted import has_transform, published_in

_ERASED = "(erased)"
_PLACE = re.compile(r"(\.\w+:|, row )\d+$")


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
        is_one = isinstance(values, str | bytes) or not hasattr(values, "__iter__")
        if isinstance(values, Mapping) or hasattr(values, "columns"):
            raise InvalidSpecError("values must be a list, such as one column, and not a table.")
        values = list(map(_plain, [values] if is_one else values))
        kinds = (str, bytes, int, float, Decimal, UUID, date, time)
        if not values or not all(isinstance(each, kinds) and each not in ("", b"") for each in values):
            raise InvalidSpecError("values must be one or more texts, numbers or times, none of them empty.")
        return cls(column, [each if isinstance(each, bytes) else _spelled(each).encode() for each in values])

    @property
    def texts(self) -> list[str]:
        return [value.decode(errors="backslashreplace") for value in self.values]

    def leaf_in(self, version: Version) -> Leaf | None:
        """Return its column in a version, if that has one with the input's values which can be searched."""
        if has_transform(version):
            unchanged = published_in(version.folder)._graph.passed_through()
            if not is_within(self.column, unchanged):
                return None
        found = (leaf for path, leaf, _ in leaves(version.stock_layout) if path == self.column)
        return next((leaf for leaf in found if leaf.type != UNKNOWN), None)

    def readable_as(self, leaf: Leaf) -> set[bytes]:
        """Return the values that a column of this type could hold."""
        return {value for value in self.values if leaf.names or self._held(value, leaf) is not None}

    def matches(self, version: Version, shard: str) -> Iterator[tuple[list[bytes], NDArray[np.bool_]]]:
        """Yield a shard's records, and which of them are to go."""
        layout, leaf = _only(version.stock_layout, self.column), self.leaf_in(version)
        assert isinstance(layout, Group)
        assert leaf is not None
        plain = replace(leaf, type="int64") if leaf.type in TIME_UNITS else leaf
        wanted = self._as_stored(leaf)
        with fitting(version, shard):
            for payloads in in_batches(version.records(shard)):
                [values] = decode_columns(layout, payloads, lambda own, _: as_typed(own, plain)).values()
                rows = np.arange(len(payloads))
                while pa.types.is_nested(values.type):
                    is_list = arrays.is_list(values.type)
                    rows = np.repeat(rows, arrays.list_lengths(values)) if is_list else rows
                    values = values.flatten() if is_list else values.flatten()[0]
                found = np.zeros(len(payloads), np.bool_)
                found[rows[arrays.mask_of(pc.is_in(values, pa.array(wanted, values.type)))]] = True
                yield payloads, found

    def is_in(self, text: str) -> bool:
        """Tell whether some text has one of the values as a word. A short number may be there by chance."""
        return self._words.search(text) is not None

    def is_among(self, names: Iterable[str], *, of_its_column: bool) -> bool:
        """Tell whether a class or a token is one of the values."""
        texts = set(self.texts)
        return any((of_its_column and name in texts) or self.is_in(name) for name in names)

    def blanked(self, line: bytes, *, is_key: bool) -> bytes:
        """
        Take the values out of a line on a row that was set aside or dropped.

        Only by its key can such a row be told to be someone else's, so of any other all values go.
        """
        record, exact = json.loads(line), set(self.texts)
        for name in record.keys() & {"key", "matched", "place", "reason"}:
            own = without_values(record[name]) if name == "reason" else record[name]
            is_value = name in ("key", "matched") and not _PLACE.search(own)
            record[name] = (
                _ERASED if is_value and (own in exact or not is_key) else self._words.sub(_ERASED, own)
            )
        if record == json.loads(line):
            return line
        return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"

    @cached_property
    def _words(self) -> re.Pattern[str]:
        telling = (text for text in self.texts if len(text) > 6 or not re.fullmatch(r"[-.\d]+", text))
        return re.compile(rf"(?<![\w.@-])({'|'.join(map(re.escape, telling)) or '(?!)'})(?![\w@-])")

    def _as_stored(self, leaf: Leaf) -> list[Any]:
        if leaf.names:
            texts = set(self.texts)
            return [number for number, name in enumerate(leaf.names) if name in texts]
        return [held for value in self.values if (held := self._held(value, leaf)) is not None]

    def _held(self, value: bytes, leaf: Leaf) -> Any:
        """Read a value as a build would read a cell of that column, if that has only one result."""
        if leaf.type in STRINGS:
            return value
        text, found = value.decode(errors="replace"), set[Any]()
        for day_first in (False, True):
            with suppress(InvalidValueError, ValueError):
                own = Leaf("int64" if leaf.type == "label" else leaf.type, day_first=day_first)
                cell = pa.array([time.fromisoformat(text) if leaf.type == "time" and ":" in text else text])
                found.add(convert(cell, own, Spelling("cells"))[0].as_py())
        held: Any = found.pop() if len(found) == 1 else None
        # "007" is another id than 7, and a float32 would take a large id for its neighbours.
        is_other = (
            text.isdecimal() and isinstance(held, int | float) and leaf.type not in ("bool", *TIME_UNITS)
        )
        return None if is_other and str(int(held)) != text else held


def _plain(value: Any) -> Any:
    """Unwrap a value of Arrow or NumPy."""
    if isinstance(value, pa.Scalar):
        return value.as_py()
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    return value.item() if isinstance(value, np.generic) else value


def _spelled(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _only(node: Node, path: str) -> Node:
    """Return the part of a layout that leads to one leaf."""
    if isinstance(node, Repeated):
        return Repeated(_only(node.item, path), node.length)
    if isinstance(node, Leaf):
        return node
    name = max((name for name in node.fields if f"{path}/".startswith(f"{name}/")), key=len)
    return Group({name: _only(node.fields[name], path.removeprefix(f"{name}/"))})
