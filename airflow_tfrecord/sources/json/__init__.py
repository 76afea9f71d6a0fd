"""JSON Lines files, and files that hold a JSON array or document."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.sources.base import Listing, ListingContext, Output
from airflow_tfrecord.sources.files import COMPRESSED, TableSource
from airflow_tfrecord.sources.units import Found, Unit
from airflow_tfrecord.spec.arguments import TEXT, require

if TYPE_CHECKING:
    from airflow_tfrecord.schema.spelling import Spelling
    from airflow_tfrecord.sources.rows import Read

_ONLY_FILE = "only file"
_KEY = re.compile(rb'"([^"]+)"\s*:')


@dataclass(frozen=True, kw_only=True, repr=False)
class JSONLines(TableSource):
    """
    Files with a JSON object on each line, one array of objects, or a document. See also ``TableSource``.

    :param field: The list in each document that holds the rows, such as ``"data/rows"``. With ``""``, a
        document is one row even if it has such a list.
    :param encoding: The text encoding, if it is not UTF-8.
    :param date_format: A ``strptime`` format, for dates that are ambiguous or unusual.
    """

    field: str | None = None
    encoding: str | None = None
    date_format: str | None = None

    templated_fields: ClassVar[tuple[str, ...]] = (
        *TableSource.templated_fields,
        "field",
        "encoding",
        "date_format",
    )
    file_pattern: ClassVar[str] = rf"\.(jsonl|ndjson|json){COMPRESSED}"
    _read_to_divide: ClassVar[float] = 1 / 32
    _may_skip_spool: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, field=TEXT, encoding=TEXT, date_format=TEXT)

    def divide(self, whole: Unit, is_large: bool) -> list[Unit]:
        from airflow_tfrecord.sources.files.lines import divide_lines
        from airflow_tfrecord.sources.files.opening import codec_of, is_utf8

        if not is_large or codec_of(whole.name) or not is_utf8(self.encoding) or self._form(whole) != "lines":
            return [whole]
        return divide_lines(whole)

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        listing = super().listing(context)
        if len(listing.units) == 1 and re.search(rf"(?i)\.json{COMPRESSED}", listing.units[0].name):
            return Listing([replace(listing.units[0], detail=_ONLY_FILE)], listing.notes)
        return listing

    def find_at(self, path: Any, hidden: Callable[[str], bool], output: Output | None) -> Found:
        """Beside JSON Lines, a document that shares no key with them is about the data."""
        from airflow_tfrecord.sources.files import finding, strays

        root, files, notes = super().find_at(path, hidden, output)
        documents = [file for file in files if re.search(rf"(?i)\.json{COMPRESSED}", file.name)]
        lines = [file for file in sorted({*files} - {*documents}, key=lambda file: file.name) if file.size]
        others = (
            {*documents} - {*strays.could_be_data(root, documents, lines[0], self._fits)} if lines else ()
        )
        if names := sorted(file.name for file in others):
            notes.append(f"Passed over JSON files that are no rows: {finding.some_names(names, most=5)}.")
        return Found(root, [file for file in files if file not in others], notes)

    def _fits(self, start: bytes, model: bytes) -> bool:
        return start.lstrip().startswith((b"{", b"[")) and bool(
            {*_KEY.findall(start)} & {*_KEY.findall(model)}
        )

    def read_file(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.sources.batching import batch_examples
        from airflow_tfrecord.sources.files.opening import open_text
        from airflow_tfrecord.sources.json.values import from_array, from_documents

        form = self._form(unit) if unit.stop is None else "lines"
        if form == "lines":
            yield from self._read_lines(unit)
            return
        with open_text(unit, self.encoding) as text:
            if form == "array":
                values = from_array(text, unit.path)
            else:
                values = from_documents(text, unit.path, self.field)
            first = deque(map(self._chosen, islice(values, 2)))
            if form != "array":
                yield from self._notes_on_first(first, unit)
            rows = chain((first.popleft() for _ in range(len(first))), map(self._chosen, values))
            yield from batch_examples(rows, self._spelling, {})

    def _read_lines(self, unit: Unit) -> Iterator[Read]:
        from airflow_tfrecord.sources.batching import Batcher
        from airflow_tfrecord.sources.files.utf8 import open_utf8
        from airflow_tfrecord.sources.json.flat import batch_lines
        from airflow_tfrecord.sources.json.values import blocks_of_lines, by_lines, filled_lines

        def values_of(lines: Iterable[bytes]) -> Iterator[Any]:
            return map(self._chosen, by_lines(lines))

        with open_utf8(unit, self.encoding) as read:
            blocks, first = blocks_of_lines(read, unit.path), list[bytes]()
            while len(first) < 2 and (block := next(blocks, None)) is not None:
                first += filled_lines(block)
            if len(first) == 1:
                yield from self._notes_on_first(list(values_of(first)), unit)
            batcher = Batcher(self._spelling, {}, keyed=False)
            yield from batch_lines(chain([b"".join(first)], blocks), batcher, self.wants, values_of)

    def _notes_on_first(self, values: Sequence[Any], unit: Unit) -> Iterator[str]:
        if len(values) == 1 and unit.stop is None and self.field is None:
            yield from _notes_on_document(values[0], unit, is_wanted=bool(self._functions))

    @property
    def _spelling(self) -> Spelling:
        from airflow_tfrecord.schema.spelling import Spelling

        return Spelling("json", date_format=self.date_format)

    def _chosen(self, value: Any) -> Any:
        value = self._change(dict(value)) if self._change and isinstance(value, dict) else value
        if not self._chooses_columns or not isinstance(value, dict):
            return value
        return {name: item for name, item in value.items() if self.wants(name)}

    def _form(self, unit: Unit) -> Literal["lines", "array", "documents"]:
        from airflow_tfrecord.sources.files.opening import not_text, open_text

        with open_text(unit, self.encoding) as text:
            start = text.read(4096).lstrip()
        if "\0" in start[:2]:
            raise not_text(unit, self.encoding, "it starts with zero bytes")
        if self.field:
            return "documents"
        return "array" if start.startswith("[") else "documents" if _spans_lines(start) else "lines"


def _spans_lines(start: str) -> bool:
    """Tell an object that goes on in the next line from a first line that is whole, or broken."""
    first, _, rest = start.partition("\n")
    second = len(start) - len(rest.lstrip())
    try:
        return json.JSONDecoder().raw_decode(start)[1] > len(first)
    except json.JSONDecodeError as error:
        # The sample may end anywhere. An object that fills the second line is a row, whatever came before.
        goes_on = first.rstrip().endswith(("{", "[", ",")) and not rest.startswith('{"')
        return goes_on and bool(rest.strip()) and (error.pos > second or start[second] == '"')
    except (ValueError, RecursionError):
        return False


def _notes_on_document(document: Any, unit: Unit, *, is_wanted: bool) -> Iterator[str]:
    """Question a file that is one example. It ``is_wanted`` so if the user's function takes it apart."""
    from airflow_tfrecord.sources.json.values import lists_of_objects

    if is_wanted or not isinstance(document, dict):
        return
    if longest := max(lists_of_objects(document), default=None):
        option = f"set the source's field={json.dumps(longest[1], ensure_ascii=False)}"
        if unit.detail == _ONLY_FILE:
            raise BadInputError(
                f"{unit.path} is one JSON document, with a list of {longest[0]:,} objects. To make each "
                f'of those an example, {option}. To store the whole document as one example, set field="".'
            )
        yield f"Each document is one example. To make an example of each object in its list, {option}."
    elif unit.detail == _ONLY_FILE and _is_table(document):
        raise BadInputError(
            f"{unit.path} is one JSON document that looks like a table. Write an object for each row, as "
            'pandas does with orient="records". To store the whole document as one example, set field="".'
        )


def _is_table(document: dict[str, Any]) -> bool:
    """Tell columns of one length, rows by their ids, or names beside data, all of which pandas can write."""
    parts = [part for part in document.values() if isinstance(part, dict | list) and len(part) > 1]
    shapes = {frozenset(part) if isinstance(part, dict) else len(part) for part in parts}
    return {"columns", "data"} <= document.keys() or (len(parts) == len(document) and len(shapes) == 1)
