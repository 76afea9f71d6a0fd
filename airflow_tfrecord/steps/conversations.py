"""What ``Chat`` does to a batch: reading its messages, and tokenizing them with a mask."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.binary import offsets_for
from airflow_tfrecord.schema.arrays import as_lists
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.steps.as_written import SYSTEM, TOOL_CALLS
from airflow_tfrecord.steps.chat_template import ChatTemplate, Message
from airflow_tfrecord.steps.tokenizers import BYTES_AT_ONCE, load_tokenizer
from airflow_tfrecord.steps.turns import ASSISTANT, Span, Turns
from airflow_tfrecord.storage.location import Location

_SHAREGPT = {
    "human": "user",
    "observation": "tool",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard"), ASSISTANT),
}


def tokenize_conversations(
    rows: Iterable[tuple[Any, Any, Any]],
    column: str,
    template: ChatTemplate,
    tokenizer: tuple[Location, str],
    roles: tuple[str, ...],
) -> tuple[pa.Array, pa.Array]:
    """Return the ids and mask of each row's messages, tools and system prompt."""
    loaded = load_tokenizer(*tokenizer, parses=True)
    if loaded.with_offsets is None:
        raise InvalidSpecError(f"Chat needs the model's tokenizer.json, and {tokenizer[0]} is none.")
    turns, parts, lengths, marked = (
        _turns(template, roles, tuple(loaded.special)),
        [],
        list[int](),
        list[tuple[int, int, int]](),
    )
    for some in _in_parts(_rendered(turns, *row, column) for row in rows):
        ids = list[int]()
        for encoding, (_, spans) in zip(loaded.with_offsets([text for text, _ in some]), some, strict=True):
            own = [(start, stop) for start, stop in map(_Tokens(encoding).within, spans) if start < stop]
            if not own:
                raise InvalidValueError(f'column "{column}" has nothing to train on')
            marked += [(len(lengths), *span) for span in own]
            lengths.append(len(encoding))
            ids += encoding.ids
        parts.append(pa.array(ids, pa.int32()))
    offsets = offsets_for(np.array(lengths, np.int64))
    mask = np.zeros(offsets[-1], np.int32)
    for row, start, stop in marked:
        mask[offsets[row] + start : offsets[row] + stop] = 1
    return as_lists(pa.concat_arrays(parts), np.diff(offsets)), as_lists(pa.array(mask), np.diff(offsets))


class _Tokens:
    """Finds tokens by their characters, without making a Python object of each one's offsets."""

    def __init__(self, encoding: Any) -> None:
        self._indexes, self._characters = range(len(encoding)), encoding.token_to_chars

    def within(self, span: Span) -> Span:
        """Return the range of the tokens that have any of some characters."""
        start, stop = span
        first = bisect_right(self._indexes, start, key=lambda index: self._characters(index)[1])
        last = bisect_left(self._indexes, stop, key=lambda index: self._characters(index)[0])
        return (first, last) if start < stop else (0, 0)


@lru_cache(maxsize=4)
def _turns(template: ChatTemplate, roles: Collection[str], special: tuple[str, ...]) -> Turns:
    pattern = "|".join(map(re.escape, sorted(special, key=len, reverse=True))) or "(?!)"
    return Turns(template, [_SHAREGPT.get(role.lower(), role.lower()) for role in roles], re.compile(pattern))


def _rendered(turns: Turns, row: Any, tools: Any, system: Any, column: str) -> tuple[str, list[Span]]:
    messages, tools = _messages(row, system, column), _parsed(tools) or None
    for text in _texts([messages, tools]):
        if found := turns.special.search(text):
            raise InvalidValueError(f"a message spells the special token {found[0]}, which would fake a turn")
    if not any(turns.is_trained(message) and _has_words(message) for message in messages):
        raise InvalidValueError(
            f'column "{column}" has nothing to train on: no words of {" or ".join(turns.roles)}'
        )
    return turns.find(messages, tools)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)


def _has_words(message: Message) -> bool:
    content = message["content"]
    return bool(content.strip() if isinstance(content, str) else content) or bool(message.get(TOOL_CALLS))


def _messages(row: Any, system: Any, column: str) -> list[Message]:
    if not isinstance(given := _parsed(row), list) or not all(isinstance(each, dict) for each in given):
        raise InvalidValueError(f'column "{column}" has no list of messages for Chat')
    messages: list[Message] = []
    for message in ({name: value for name, value in each.items() if value is not None} for each in given):
        role, content = message.pop("from", None), message.pop("value", None)
        role, content = message.get("role", role), message.get("content", content)
        if role == "function_call":
            calls = calls if isinstance(calls := _parsed(content), list) else [calls]
            role, content = ASSISTANT, ""
            message[TOOL_CALLS] = [{"type": "function", "function": call} for call in calls]
        elif isinstance(message.get(TOOL_CALLS), str):
            message[TOOL_CALLS] = _parsed(message[TOOL_CALLS])
        if not isinstance(role, str) or (content is None and TOOL_CALLS not in message):
            raise InvalidValueError(f'column "{column}" has a message without a role or without content')
        role = role.strip().lower()
        content = str(content) if isinstance(content, int | float) else content
        messages.append(message | {"role": _SHAREGPT.get(role, role), "content": content})
    # ShareGPT has the system's message in a column of its own.
    if system and given and given[0].get("from") and messages[0]["role"] != SYSTEM:
        messages.insert(0, {"role": SYSTEM, "content": _without_nulls(system)})
    return messages


def _parsed(value: Any) -> Any:
    """JSON text is as it was written. Arrow gives each struct the fields of all others, as nulls."""
    try:
        return json.loads(value or "null") if isinstance(value, str | bytes) else _without_nulls(value)
    except ValueError:
        raise InvalidValueError("its messages or its tools are text that is not JSON") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    if isinstance(value, bytes):
        # A version has its text as bytes.
        return value.decode(errors="replace")
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _in_parts(rendered: Iterator[tuple[str, list[Span]]]) -> Iterator[list[tuple[str, list[Span]]]]:
    held, size = [], 0
    for each in rendered:
        held.append(each)
        if (size := size + len(each[0])) >= BYTES_AT_ONCE:
            yield held
            held, size = [], 0
    yield held
