"""TFRecord files."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from airflow_tfrecord.errors import BadInputError, CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.files import TableSource, byte_ranges
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Found, Unit
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read, Rows


@dataclass(frozen=True, kw_only=True, repr=False)
class TFRecord(TableSource):
    """
    TFRecord files, plain or compressed, whatever their suffix. See ``TableSource``.

    :param payload: ``"example"`` reads the features as columns. For an export, ``"sequence_example"`` checks
        each record and keeps it as it is, and ``"bytes"`` only keeps it, which an export does by default.
    """

    payload: Literal["example", "sequence_example", "bytes"] | None = None

    file_pattern: ClassVar[str] = r"(tfrec|\.record|\d-of-\d)(?!.*\.(json|crc|txt|pbtxt)$)"
    _read_to_divide: ClassVar[float] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.payload not in (None, "example", "sequence_example", "bytes"):
            raise InvalidSpecError(
                f'payload must be "example", "sequence_example" or "bytes", not {self.payload!r}.'
            )
        if self._is_whole and (self.key or self.columns):
            raise InvalidSpecError(
                f'With payload="{self.payload}", a record has no columns to choose or to be its key.'
            )

    def verbatim(self) -> Self:
        """Return the source for an export, which need not take apart what it only passes on."""
        is_changed = self.payload or self.key or self.columns or self.map_batches or self.steps
        return self if is_changed else replace(self, payload="bytes")

    @property
    def _is_whole(self) -> bool:
        return self.payload in ("sequence_example", "bytes")

    def finish(self, rows: Rows, unit: Unit) -> Rows:
        return rows if self._is_whole else super().finish(rows, unit)

    def find_at(self, path: Any, hidden: Callable[[str], bool], output: Output | None) -> Found:
        """Read an export's shards in their own order, which that of their names need not be."""
        from airflow_tfrecord.catalog.manifest import MARKER, read_manifest

        root, files, notes = super().find_at(path, hidden, output)
        with suppress(CorruptDatasetError, InvalidSpecError):
            if marker := read_manifest(root, MARKER):
                order = {file.name: index for index, file in enumerate(marker.all_files)}
                files.sort(key=lambda file: order.get(file.name, len(order)))
        return Found(root, files, notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        from airflow_tfrecord.records.tfrecord import starts_with_record

        return starts_with_record(start)

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.records.tfrecord import FRAMING_BYTES, HEADER, starts_with_record
        from airflow_tfrecord.sources.files.opening import open_range

        if not is_large or _codec(whole):
            return [whole]
        cuts, position = [0], 0
        with open_range(whole, None) as file:
            while position < whole.files[0].size and starts_with_record(header := file.read(HEADER.size)):
                if position - cuts[-1] >= UNIT_BYTES // 2:
                    cuts.append(position)
                position = file.seek(position + FRAMING_BYTES + HEADER.unpack(header)[0], io.SEEK_SET)
        return byte_ranges(whole, cuts)

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.batching import batch_examples

        return batch_examples(self._examples(unit), Spelling("typed" if self._is_whole else "example"), {})

    def _examples(self, unit: Unit) -> Iterator[Any]:
        from airflow_tfrecord.records.parsing import NotAnExampleError
        from airflow_tfrecord.records.tfrecord import FRAMING_BYTES, DamagedRecordError, read_records
        from airflow_tfrecord.schema.invalid import InvalidValueError
        from airflow_tfrecord.sources.files.opening import open_range

        position = unit.start
        with open_range(unit, _codec(unit)) as file:
            try:
                for payload in read_records(file, MAX_RECORD_BYTES):
                    position += len(payload) + FRAMING_BYTES
                    try:
                        yield self._row(payload)
                    except NotAnExampleError as error:
                        yield InvalidValueError(f"the record {error}")
            except DamagedRecordError as error:
                raise BadInputError(
                    f"{unit.path}: the record at byte {position:,} {error}. Write or copy the file again."
                ) from None

    def _row(self, payload: bytes) -> dict[str, Any]:
        if self.payload == "bytes":
            return {RECORD: payload}
        from airflow_tfrecord.records import parsing

        if self.payload == "sequence_example":
            parsing.check_sequence_example(payload)
            return {RECORD: payload}
        return {name: values for name, values in parsing.parse_example(payload).items() if self.wants(name)}


def _codec(unit: Unit) -> str | None:
    from airflow_tfrecord.records.files import ARROW_CODECS, compression_of
    from airflow_tfrecord.sources.files.opening import open_file

    return ARROW_CODECS.get(compression_of(open_file(unit, as_stored=True), unit.path))
