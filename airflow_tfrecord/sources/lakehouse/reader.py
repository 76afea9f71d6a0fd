"""Reading a snapshot's data files as Parquet, and making the table's rows of them."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.schema.inference.profile import Profile, profile_batch
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.sources.base import Encoders, Listing, Needed, Reader
from airflow_tfrecord.sources.files import large_from
from airflow_tfrecord.sources.lakehouse.deletes import live_rows
from airflow_tfrecord.sources.lakehouse.projection import absent, is_converted, matched, projected
from airflow_tfrecord.sources.lakehouse.snapshot import REFUSAL, FileDetail, Snapshot, unpacked
from airflow_tfrecord.sources.parquet.dividing import row_ranges
from airflow_tfrecord.sources.parquet.footer import check_record_sizes, stand_ins_for
from airflow_tfrecord.sources.parquet.reading import open_parquet, read_rows
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.storage.location import Location


@dataclass(frozen=True)
class TableReader(Reader):
    """Reads some ``fields`` of a table. It knows no snapshot, so the cache serves one with another's work."""

    fields: list[pa.Field]

    rereadable: ClassVar[bool] = True

    @classmethod
    def of(cls, schema: str) -> Self:
        return cls(list(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema)))))

    def _describe(self) -> dict[str, Any]:
        return {"kind": "Table", "schema": base64.b64encode(pa.schema(self.fields).serialize()).decode()}

    def _narrowed(self, needed: Needed) -> Self:
        return dataclasses.replace(self, fields=[field for field in self.fields if needed(field.name)])

    def _numbered_rows(self, unit: Unit) -> int:
        return (unit.stop or 0) - unit.start

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Rows]:
        self._check_readable()
        with open_parquet(unit) as file:
            yield from _rows(file, unit, self.fields)

    def scan_metadata(self, unit: Unit, declared: Mapping[str, str]) -> tuple[Profile, int]:
        self._check_readable()
        detail, known, profile, count = _detail_of(unit), {}, Profile(), 0
        with open_parquet(unit) as file:
            # The footer also speaks of the rows that are deleted.
            stand_ins = {} if detail.deletes else stand_ins_for(file, unit)
            for field, own in zip(self.fields, matched(self.fields, list(file.schema_arrow)), strict=True):
                is_plain = own and own.name in stand_ins and not is_converted(own.type, field.type)
                if own and is_plain and field.name not in declared and field.name not in detail.values:
                    known[field.name] = projected(stand_ins[own.name], own.type, field.type)
            rest = [field for field in self.fields if field.name not in known]
            if rest or not known:
                for rows in _rows(file, unit, rest):
                    profile.add(profile_batch(rows.batch, unit.path, declared))
                    count += len(rows)
        if not known:
            return profile, count
        fields = profile_batch(pa.record_batch(known), unit.path, declared).fields or {}
        return Profile(fields=fields | (profile.fields or {})), self._numbered_rows(unit)

    def _check_readable(self) -> None:
        for field in (field for field in self.fields if REFUSAL in field.metadata):
            raise BadInputError(field.metadata[REFUSAL].decode())


def listing_of(snapshot: Snapshot, columns: Collection[str] | None) -> Listing:
    """Pin each of a snapshot's files, and divide it."""
    reader = TableReader([field for field in snapshot.schema if columns is None or field.name in columns])
    wholes = snapshot.root.each(lambda item: _whole(snapshot.root, *item), snapshot.files.items())
    large = large_from(sum(unit.size or 0 for unit in wholes))

    def divide(whole: Unit) -> list[Unit]:
        with open_parquet(whole) as file:
            stored = {field.name for field in matched(reader.fields, list(file.schema_arrow)) if field}
            check_record_sizes(file, whole.path, stored.__contains__)
            return row_ranges(file, whole, (whole.size or 0) > large)

    divided = snapshot.root.each(divide, sorted(wholes, key=lambda unit: unit.name))
    return Listing(
        [unit for units in divided for unit in units], snapshot.notes, reader, snapshot=snapshot.pinned
    )


def _whole(root: Location, url: str, detail: FileDetail) -> Unit:
    if (file := root.at(url).stat()) is None:
        raise MissingInputError(
            f"{url} is part of the snapshot, but does not exist. It may have been vacuumed."
        )
    # A table may also name files outside its folder, as a shallow clone does.
    if not url.startswith(f"{root.url}/"):
        root = root.at("/" if url.startswith("/") else "/".join(url.split("/")[:3]))
    name = root.relative(url)
    pinned = (InputFile(name, file.size, file.identity),)
    return Unit(
        name, file.size, root, pinned, detail=msgspec.json.decode(msgspec.json.encode(detail)) or None
    )


def _detail_of(unit: Unit) -> FileDetail:
    return msgspec.convert(unit.detail or {}, FileDetail)


def _rows(file: Any, unit: Unit, fields: list[pa.Field]) -> Iterator[Rows]:
    detail = _detail_of(unit)
    live = live_rows(unit, detail.deletes) if detail.deletes else None
    found = zip(fields, matched(fields, list(file.schema_arrow)), strict=True)
    stored = {field.name: own for field, own in found if own and field.name not in detail.values}
    for whole in read_rows(file, unit, [own.name for own in stored.values()]):
        rows = whole if live is None else whole.where(live[whole.numbers])
        columns = {}
        for field in fields:
            if own := stored.get(field.name):
                columns[field.name] = projected(rows.batch[own.name], own.type, field.type)
            elif field.name in detail.values:
                columns[field.name] = _repeated(unpacked(detail.values[field.name], field.type), len(rows))
            else:
                columns[field.name] = absent(field, len(rows))
        if len(rows):
            yield Rows.of_columns(columns, Spelling(), rows.numbers)


def _repeated(value: pa.Scalar, count: int) -> pa.Array:
    if value.is_valid and value.type in (pa.string(), pa.large_string()):
        return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.repeat(value, 1))
    return pa.repeat(value, count)
