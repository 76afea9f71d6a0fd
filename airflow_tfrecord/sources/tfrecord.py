"""TFRecord files."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from airflow_tfrecord.errors import BadInputError, CorruptDatasetError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.base import Output
from airflow_tfrecord.sources.files import TableSource, byte_ranges
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.sizes import UNIT_BYTES
from airflow_tfrecord.sources.units import Found, InputFile, Unit
from airflow_tfrecord.spec.arguments import FLAG, require
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read, Rows

_SHARD = re.compile(r"(.*?)(\d+)(-of-(\d+)[^/]*)", re.DOTALL)


@dataclass(frozen=True, kw_only=True, repr=False)
class TFRecord(TableSource):
    """
    TFRecord files, plain or compressed, whatever their suffix. See ``TableSource``.

    :param allow_missing_shards: Read shards named like ``00000-of-00004`` even if some of their set are gone.
    :param payload: ``"example"`` reads the features as columns. For an export, ``"sequence_example"`` checks
        each record and keeps it as it is, and ``"bytes"`` only keeps it, which an export does by default.
    """

    allow_missing_shards: bool = False
    payload: Literal["example", "sequence_example", "bytes"] | None = None

    file_pattern: ClassVar[str] = r"(tfrec|\.record|\d-of-\d)(?!.*\.(json|crc|txt|pbtxt)$)"
    _read_to_divide: ClassVar[float] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, allow_missing_shards=FLAG)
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

    def check_files(self, root: Location, files: list[InputFile]) -> None:
        if self.allow_missing_shards:
            return
        sets: dict[tuple[str, int, str, int], set[int]] = defaultdict(set)
        for file in files:
            if match := _SHARD.fullmatch(file.name):
                sets[match[1], len(match[2]), match[3], int(match[4])].add(int(match[2]))
        for (prefix, digits, suffix, count), found in sets.items():
            first = 1 if count in found and 0 not in found else 0
            names = (f"{prefix}{n:0{digits}}{suffix}" for n in range(first, first + count) if n not in found)
            # A glob may pick some shards on purpose, so only those that do not exist count as missing.
            if missing := list(islice((name for name in names if not (root / name).stat()), 6)):
                raise MissingInputError(
                    f"{root} lacks shards of a set of {count}: {', '.join(missing[:5])}"
                    f"{', ...' if missing[5:] else '.'} To read the rest alone, set allow_missing_shards."
                )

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
