"""Parsing JSON text into values, one at a time: by lines, from an array, or from documents."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import IO, Any

import ijson

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.invalid import InvalidValueError, quote, show
from airflow_tfrecord.sources.files.lines import line_blocks
from airflow_tfrecord.sources.files.utf8 import ReadUtf8
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES

_CHUNK_CHARACTERS = 1 << 16
_TEXT_OR_CONSTANT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|NaN|Infinity')
_HIGH, _LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rf"\\\\|{_HIGH}{_LOW}|({_HIGH}|{_LOW})")
_UNFINISHED = re.compile(rf"({_HIGH})?(\\(u[0-9a-fA-F]{{0,3}})?)?$")
# These are no characters, and so in no text. They mark what the parser would change without a word.
_HALF, _TWICE = "\ufdd0\ufdef", "\ufdef\ufdd0"
_CONSTANTS = {"NaN": "null", "Infinity": "1e999"}
_TO_FIELD = "If it holds the examples in a list, name that with the source's field."


def blocks_of_lines(read: ReadUtf8, path: str) -> Iterator[bytes]:
    """Yield JSON Lines in blocks of whole lines."""
    return line_blocks(read, path, f" {_TO_FIELD}")


def filled_lines(block: bytes) -> list[bytes]:
    """Return the lines that are not blank, with their ends."""
    return list(filterfalse(bytes.isspace, block.splitlines(keepends=True)))


def _two_values(key: str) -> str:
    return f"an object has two values for {quote(key)}"


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key with two values, of which a parser would keep the last."""
    if len(found := dict(pairs)) < len(pairs):
        for key in (key for key, value in pairs if found[key] != value):
            raise ValueError(_two_values(key))
    return found


def by_lines(lines: Iterable[bytes]) -> Iterator[Any]:
    """Yield each line's value, or an InvalidValueError."""
    decode = json.JSONDecoder(object_pairs_hook=_as_dict).decode
    for line in map(bytes.decode, lines):
        if not line.isspace():
            try:
                yield decode(line)
            except (ValueError, RecursionError) as error:
                yield InvalidValueError(
                    f"{show(line.strip())} is not one JSON object ({getattr(error, 'msg', error)})"
                )


def from_array(text: IO[str], path: str) -> Iterator[Any]:
    """Yield the items of the one array that a file is."""
    feed = _Feed(text, path)
    return feed.checked(
        ijson.items(feed.file, "item", map_type=feed.object_type), "one whole JSON array of objects"
    )


def from_documents(text: IO[str], path: str, field: str | None) -> Iterator[Any]:
    """Yield each document of a file or, with a ``field``, the items of that list in each."""
    feed = _Feed(text, path)
    if not field:
        return feed.checked(
            ijson.items(feed.file, "", map_type=feed.object_type, multiple_values=True), "whole JSON"
        )
    events = _requiring(field, ijson.parse(feed.file, multiple_values=True), path)
    return feed.checked(
        ijson.items(events, f"{field.replace('/', '.')}.item", map_type=feed.object_type), "whole JSON"
    )


def lists_of_objects(document: Any, path: str = "") -> Iterator[tuple[int, str]]:
    """Yield the length and the path of each list of objects that is in no other list."""
    if isinstance(document, dict):
        for name, value in document.items():
            yield from lists_of_objects(value, f"{path}/{name}" if path else name)
    elif isinstance(document, list) and document and isinstance(document[0], dict):
        yield len(document), path


def _requiring(field: str, events: Iterable[tuple[str, str, Any]], path: str) -> Iterator[Any]:
    wanted, is_found = field.replace("/", "."), False
    for event in events:
        is_found |= event[0] == wanted and event[1] == "start_array"
        if not event[0] and event[1] not in ("start_map", "start_array", "map_key"):
            if not is_found:
                raise BadInputError(f'{path} has a document without a list "{field}", which field names.')
            is_found = False
        yield event


class _Feed:
    """Text for the streaming parser, which knows neither Python's NaN nor a limit on a value's size."""

    def __init__(self, text: IO[str], path: str) -> None:
        self._text, self._path = text, path
        self._since_last_value, self._is_marked = 0, False
        feed = self

        class Object(dict[str, Any]):
            """Marks itself if a key has two values. To raise here would crash the parser."""

            def __setitem__(self, key: str, value: Any) -> None:
                if self.setdefault(key, value) is not value and self[key] != value:
                    feed._is_marked = True
                    self.setdefault(_TWICE, key)

        self.object_type = Object
        self.file = ijson.from_iter(self._chunks())

    def checked(self, values: Iterable[Any], what: str) -> Iterator[Any]:
        try:
            for value in values:
                self._since_last_value = 0
                yield _unless_marked(value) if self._is_marked else value
        except ijson.JSONError as error:
            raise BadInputError(f"{self._path} is not {what}: {' '.join(str(error).split())}") from None

    def _chunks(self) -> Iterator[bytes]:
        opening = held = ""
        while more := self._text.read(_CHUNK_CHARACTERS):
            self._since_last_value += len(more)
            if self._since_last_value > MAX_RECORD_BYTES + _CHUNK_CHARACTERS:
                raise BadInputError(
                    f"{self._path} has a value longer than the limit of {MAX_RECORD_BYTES:,} bytes. "
                    + _TO_FIELD
                )
            # A chunk never ends within a constant or an escape.
            chunk = (whole := held + more)[:-16] + whole[-16:].rstrip("\\NaInfity")
            chunk = chunk[:-16] + _UNFINISHED.sub("", chunk[-16:], count=1)
            chunk = chunk[:-1] if (len(chunk) - len(chunk.rstrip("\\"))) % 2 else chunk
            held = whole[len(chunk) :]
            if "NaN" in chunk or "Infinity" in chunk:
                chunk = _respelled(opening + chunk)[len(opening) :]
            if "\\ud" in chunk or "\\uD" in chunk:
                chunk = _ESCAPE.sub(self._marked, chunk)
            if chunk.replace("\\\\", "").replace('\\"', "").count('"') % 2:
                opening = "" if opening else '"'
            if chunk:
                yield chunk.encode()
        yield _ESCAPE.sub(self._marked, held).encode()

    def _marked(self, escape: re.Match[str]) -> str:
        """The parser would make a question mark of half a surrogate pair."""
        self._is_marked |= bool(escape[1])
        return _HALF if escape[1] else escape[0]


def _unless_marked(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False, default=str)
    if found := re.search(f'"{_TWICE}": "(.*?)"', text):
        return InvalidValueError(_two_values(found[1]))
    if _HALF in text:
        return InvalidValueError("a text holds half of a surrogate pair, which is not valid Unicode")
    return value


def _respelled(text: str) -> str:
    return _TEXT_OR_CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), text)
