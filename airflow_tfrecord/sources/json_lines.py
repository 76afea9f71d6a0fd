"""JSON Lines files, and files that hold one JSON array."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.limits import MAX_RECORD_BYTES
from airflow_tfrecord.sources.base import UNIT_BYTES, Unit
from airflow_tfrecord.sources.files import COMPRESSED, TableSource, byte_ranges

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read


@dataclass(frozen=True, kw_only=True, repr=False)
class JSONLines(TableSource):
    """
    Files with a JSON object on each line, or with one array of objects. See also ``TableSource``.

    :param encoding: The text encoding, if it is not UTF-8.
    :param date_format: A ``strptime`` format, for dates that are ambiguous or unusual.
    """

    encoding: str | None = None
    date_format: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (*TableSource.templated_fields, "encoding", "date_format")
    file_pattern: ClassVar[str] = rf"\.(jsonl|ndjson|json){COMPRESSED}"

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.sources.opening import codec_of, is_utf8, open_range

        if not is_large or codec_of(whole.name) or not is_utf8(self.encoding) or self._is_array(whole):
            return [whole]
        size = whole.files[0].size
        parts = -(-size // UNIT_BYTES)
        cuts = []
        with open_range(whole, None) as file:
            for part in range(1, parts):
                file.seek(size * part // parts)
                if file.readline(UNIT_BYTES).endswith(b"\n"):
                    cuts.append(file.tell())
        return byte_ranges(whole, cuts)

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.batching import batch_examples
        from airflow_tfrecord.sources.opening import open_text

        parse = _items if unit.stop is None and self._is_array(unit) else _lines
        with open_text(unit, self.encoding) as text:
            values = map(self._chosen, parse(text, unit))
            yield from batch_examples(values, Spelling("json", date_format=self.date_format), {})

    def _chosen(self, value: Any) -> Any:
        if self.columns is None or not isinstance(value, dict):
            return value
        return {name: item for name, item in value.items() if self.wants(name)}

    def _is_array(self, unit: Unit) -> bool:
        from airflow_tfrecord.sources.opening import not_text, open_text

        with open_text(unit, self.encoding) as text:
            start = text.read(4096).lstrip()
        if "\0" in start[:2]:
            raise not_text(unit, self.encoding, "it starts with zero bytes")
        return start.startswith("[")


def _lines(text: IO[str], unit: Unit) -> Iterator[Any]:
    from airflow_tfrecord.schema.misfits import MisfitError, show

    while line := text.readline(MAX_RECORD_BYTES):
        if len(line) == MAX_RECORD_BYTES:
            raise BadInputError(
                f"{unit.path} has a line longer than the limit of {MAX_RECORD_BYTES:,} bytes."
            )
        if not line.isspace():
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                yield MisfitError(
                    f"{show(line.strip())} is not one JSON object ({getattr(error, 'msg', error)})"
                )


def _items(text: IO[str], unit: Unit) -> Iterator[Any]:
    import ijson

    chunks = iter(lambda: text.read(1 << 16).encode(), b"")
    try:
        yield from ijson.items(ijson.from_iter(chunks), "item")
    except ijson.JSONError as error:
        reason = " ".join(str(error).split())
        raise BadInputError(f"{unit.path} is not one whole JSON array of objects: {reason}") from None
