"""From a published version's Examples back to columns, which hold just what was stored."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from airflow_tfrecord.catalog.decoding import decode_rows
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.records.files import read_file
from airflow_tfrecord.records.parsing import NotAnExampleError, features_of
from airflow_tfrecord.records.tfrecord import DamagedRecordError
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Node, Repeated
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders, Needed, Reader
from airflow_tfrecord.sources.files.opening import open_file
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.units import Unit

_TYPES = {
    **dict.fromkeys(("text", "bytes", "image"), pa.large_binary()),
    "float16": pa.float32(),
    "label": pa.int64(),
    "timestamp": pa.timestamp("us"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
}
# Python objects take many times the memory of a record.
_BATCH_RECORD_BYTES = BATCH_BYTES // 4


@dataclass(frozen=True)
class ShardReader(Reader):
    """Reads shards whose examples have a ``layout``. A unit's detail is the number that it should have."""

    layout: Group
    file_format: str
    compression: str

    def _narrowed(self, needed: Needed) -> Self:
        return replace(self, layout=Group({n: node for n, node in self.layout.fields.items() if needed(n)}))

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        examples, size, count = [], 0, 0
        try:
            for payload in read_file(
                open_file(unit, as_stored=self.compression == "gzip"), self.file_format, self.compression
            ):
                examples.append(features_of(payload))
                size, count = size + len(payload) + 64, count + 1
                if size >= _BATCH_RECORD_BYTES:
                    yield from self._rows(examples, count)
                    examples, size = [], 0
            yield from self._rows(examples, count)
        except (DamagedRecordError, NotAnExampleError) as error:
            raise CorruptDatasetError(f"{unit.path}: record {count + 1} {error}.") from None
        except (ValueError, TypeError, IndexError, OverflowError, zlib.error) as error:
            raise CorruptDatasetError(f"{unit.path}: a record does not fit the features ({error}).") from None
        if count != unit.detail:
            raise CorruptDatasetError(f"{unit.path} has {count:,} examples, and should have {unit.detail:,}.")

    def _rows(self, examples: list[Any], stop: int) -> Iterator[Rows]:
        rows = Rows.of_columns({}, Spelling(), range(stop - len(examples), stop))
        for name, node in self.layout.fields.items():
            column = pa.array(decode_rows(node, examples, _as_stored, name), _type_of(node))
            # TFDS has one type for text and bytes, so only the values tell a step which it is.
            is_bytes = isinstance(node, Leaf) and node.type in ("bytes", "image")
            rows = rows.with_columns({name: column}, Spelling("typed" if is_bytes else "tensor"))
        return rows.in_parts()


def _as_stored(values: Any, leaf: Leaf) -> list[Any]:
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if leaf.type == "bool":
        return [None if value is None else bool(value) for value in values]
    return [value and value % 2**64 for value in values] if leaf.type == "uint64" else values


def _type_of(node: Node) -> pa.DataType:
    if isinstance(node, Group):
        return pa.struct({name: _type_of(child) for name, child in node.fields.items()})
    if isinstance(node, Repeated):
        return pa.large_list(_type_of(node.item))
    kind = _TYPES.get(node.type) or pa.from_numpy_dtype(np.dtype(node.type))
    if node.type in FLOATS and node.encoding == "none":
        kind = pa.float32()
    for _ in node.shape:
        kind = pa.large_list(kind)
    return kind
