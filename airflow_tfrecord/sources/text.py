"""Plain text files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, filterfalse, groupby, islice
from typing import TYPE_CHECKING, ClassVar, Literal

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.files import COMPRESSED, TableSource
from airflow_tfrecord.sources.sizes import BATCH_BYTES, BATCH_ROWS
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import TEXT, require
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
from airflow_tfrecord.spec.templates import is_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Rows

_UNITS = ("line", "paragraph", "file")


@dataclass(frozen=True, kw_only=True, repr=False)
class Text(TableSource):
    """
    Text files, plain or compressed, as the feature ``text``. See ``TableSource`` for the other arguments.

    :param unit: What makes an example: a ``"line"``, a ``"paragraph"`` between blank lines, or a ``"file"``.
    :param encoding: The text encoding, if it is not UTF-8.
    """

    unit: Literal["line", "paragraph", "file"] = "line"
    encoding: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (*TableSource.templated_fields, "unit", "encoding")
    file_pattern: ClassVar[str] = rf"\.(txt|text|md){COMPRESSED}"
    _read_to_divide: ClassVar[float] = 1 / 32

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, encoding=TEXT)
        if self.unit not in _UNITS and not is_template(self.unit):
            raise InvalidSpecError(f'unit must be "line", "paragraph" or "file", not {self.unit!r}.')

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.sources.files.lines import divide_lines
        from airflow_tfrecord.sources.files.opening import codec_of, is_utf8

        if not is_large or self.unit == "file" or codec_of(whole.name) or not is_utf8(self.encoding):
            return [whole]
        return divide_lines(whole, bytes.isspace if self.unit == "paragraph" else None)

    def _fits(self, start: bytes, model: bytes) -> bool:
        return b"\0" not in start and not start.lstrip().startswith((b"{", b"[", b"<"))

    def read_file(self, unit: Unit) -> Iterator[Rows]:
        from airflow_tfrecord.sources.files.lines import line_blocks
        from airflow_tfrecord.sources.files.opening import not_text
        from airflow_tfrecord.sources.files.utf8 import open_utf8

        with open_utf8(unit, self.encoding) as read:
            lines = chain.from_iterable(
                block.splitlines(keepends=True) for block in line_blocks(read, unit.path)
            )
            first = list(islice(lines, 1))
            # UTF-16 without its mark is often valid UTF-8.
            if unit.start == 0 and first and b"\0" in first[0][:2]:
                raise not_text(unit, self.encoding, "it starts with zero bytes")
            yield from _batched(self._texts(chain(first, lines), unit))

    def _texts(self, lines: Iterator[bytes], unit: Unit) -> Iterator[bytes]:
        if self.unit == "line":
            return (line.rstrip(b"\r\n") for line in filterfalse(bytes.isspace, lines))
        if self.unit == "paragraph":
            groups = (group for is_blank, group in groupby(lines, bytes.isspace) if not is_blank)
            return (_joined(group, unit).rstrip(b"\n") for group in groups)
        return filter(bytes.strip, [_joined(lines, unit)])


def _joined(lines: Iterable[bytes], unit: Unit) -> bytes:
    text = bytearray()
    for line in lines:
        text += line.rstrip(b"\r\n") + b"\n" if line.endswith((b"\r", b"\n")) else line
        if len(text) > MAX_RECORD_BYTES:
            raise BadInputError(
                f"{unit.path} has a text longer than the limit of {MAX_RECORD_BYTES:,} bytes. "
                "Set a smaller unit."
            )
    return bytes(text)


def _batched(texts: Iterator[bytes]) -> Iterator[Rows]:
    import pyarrow as pa

    from airflow_tfrecord.sources.rows import Rows

    count = 0
    while True:
        held, size = [], 0
        for text in texts:
            held.append(text)
            if (size := size + len(text)) >= BATCH_BYTES or len(held) == BATCH_ROWS:
                break
        if not held:
            return
        yield Rows.counted_from(count, pa.record_batch({"text": pa.array(held, pa.large_string())}))
        count += len(held)
