"""From a published version's Examples back to columns, which hold just what was stored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from airflow_tfrecord.catalog.columns import as_typed, decode_columns, in_batches
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.records.files import read_file
from airflow_tfrecord.records.parsing import NotAnExampleError
from airflow_tfrecord.records.tfrecord import DamagedRecordError
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders, Needed, Reader
from airflow_tfrecord.sources.files.opening import open_file
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import Unit


@dataclass(frozen=True)
class ShardReader(Reader):
    """Reads shards whose examples have a ``layout``. A unit's detail is the number that it should have."""

    layout: Group
    file_format: str
    compression: str

    def _narrowed(self, needed: Needed) -> Self:
        return replace(self, layout=Group({n: node for n, node in self.layout.fields.items() if needed(n)}))

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        count = 0

        def counted() -> Iterator[bytes]:
            nonlocal count
            file = open_file(unit, as_stored=self.compression == "gzip")
            for count, payload in enumerate(read_file(file, self.file_format, self.compression), 1):  # noqa: B007
                yield payload

        try:
            for payloads in in_batches(counted()):
                yield from self._rows(payloads, count)
        except NotAnExampleError as error:
            raise CorruptDatasetError(f"{unit.path}: a record {error}.") from None
        except DamagedRecordError as error:
            raise CorruptDatasetError(f"{unit.path}: record {count + 1} {error}.") from None
        except (ValueError, IndexError) as error:
            raise CorruptDatasetError(f"{unit.path}: a record does not fit the features ({error}).") from None
        if count != unit.detail:
            raise CorruptDatasetError(f"{unit.path} has {count:,} examples, and should have {unit.detail:,}.")

    def _rows(self, payloads: list[bytes], stop: int) -> Iterator[Rows]:
        rows = Rows.of_columns({}, Spelling(), range(stop - len(payloads), stop))
        for name, column in decode_columns(self.layout, payloads, as_typed).items():
            # TFDS has one type for text and bytes, so only the values tell a step which it is.
            is_bytes = isinstance(node := self.layout.fields[name], Leaf) and node.type in ("bytes", "image")
            rows = rows.with_columns({name: column}, Spelling("typed" if is_bytes else "tensor"))
        return rows.in_parts()
