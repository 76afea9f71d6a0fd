"""The two tokenizer libraries behind one function. Each worker loads a tokenizer once."""

import json
import re
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.binary import cuts_every, offsets_for
from airflow_tfrecord.schema.arrays import as_lists
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.sources.extras import require_extra
from airflow_tfrecord.sources.units import input_changed
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

_Encode = Callable[[list[str]], Iterable[list[int]]]


class Loaded(NamedTuple):
    """
    How to ``encode`` texts, how ``special`` tokens are spelled, and the ids that it puts around a text.

    :param with_offsets: Gives the library's encodings, with nothing put around them, if it has such.
    """

    encode: _Encode
    special: list[str]
    before: list[int]
    after: list[int]
    with_offsets: Callable[[list[str]], Iterable[Any]] | None = None


# A library holds some hundred bytes for each token until its call returns.
BYTES_AT_ONCE = 64 << 10
_lock = threading.Lock()


def token_ids(
    location: Location,
    content: str,
    texts: pa.Array,
    before: list[int],
    after: list[int],
    special_tokens: str | None,
) -> pa.Array:
    """Return a list of ids for each text, from the tokenizer that has this ``content``."""
    tokenizer = load_tokenizer(location, content, parses=special_tokens == "parse")
    if special_tokens is None and tokenizer.special:
        _check_no_special_token(texts, tokenizer.special)
    before = [token for token in before if token not in tokenizer.before]
    after = [token for token in after if token not in tokenizer.after]
    cuts = cuts_every(BYTES_AT_ONCE, offsets_for(pc.binary_length(texts).to_numpy()))
    ids, lengths = bytearray(), []
    for start, stop in pairwise([0, *cuts.tolist(), len(texts)]):
        for own in _encoded(tokenizer.encode, texts[start:stop].to_pylist()):
            lengths.append(len(before) + len(own) + len(after))
            ids += struct.pack(f"{lengths[-1]}i", *before, *own, *after)
    return as_lists(pa.array(np.frombuffer(ids, np.int32)), np.array(lengths, np.int64))


def load_tokenizer(location: Location, content: str, *, parses: bool) -> Loaded:
    """Return the tokenizer that has this ``content``. If it ``parses``, text may spell special tokens."""
    with _lock:
        return _load(location, content, parses)


def _check_no_special_token(texts: pa.Array, special: list[str]) -> None:
    pattern = "|".join(f"\\Q{token}\\E" for token in special)
    for text in texts.filter(pc.match_substring_regex(texts, pattern))[:1].to_pylist():
        token = next(token for token in special if token in text)
        raise InvalidValueError(
            f"its text spells the special token {token}. To take that as plain text, give Tokenize "
            "special_tokens=text, or for the token itself special_tokens=parse"
        )


def _encoded(encode: _Encode, texts: list[str]) -> Iterable[list[int]]:
    try:
        return encode(texts)
    except MemoryError:
        raise
    except Exception as error:
        raise InvalidValueError(f"the tokenizer refuses its text ({error})") from None


@lru_cache(maxsize=4)
def _load(location: Location, content: str, parses: bool) -> Loaded:
    data = b""
    with suppress(NotFoundError):
        data = location.read()
    if xxhash.xxh3_128_hexdigest(data) != content:
        raise input_changed(location.url)
    is_json = data.lstrip().startswith(b"{")
    require_extra("text", "tokenizers" if is_json else "sentencepiece", "A tokenizer")
    try:
        return (_from_json if is_json else _from_model)(data, parses)
    except Exception as error:
        # The libraries raise plain Exceptions.
        raise InvalidSpecError(
            f"{location} is neither a tokenizer.json nor a SentencePiece model: {error}"
        ) from None


def _from_json(data: bytes, parses: bool) -> Loaded:
    from tokenizers import Tokenizer

    # These would lose tokens, or make a text's ids depend on its batch or on chance.
    settings = json.loads(data) | {"truncation": None, "padding": None}
    settings["model"].pop("dropout", None)
    special = [token["content"] for token in settings.get("added_tokens", []) if token.get("special")]
    if not parses:
        _hide_from_model(settings, special)
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    tokenizer.encode_special_tokens = not parses
    # From version 1 on, only a compiled tokenizer encodes.
    compiled = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    encode = compiled.encode_batch_fast if compiled is tokenizer else compiled.encode_batch
    # What it gives for no text is what it adds. A word shows how much of that comes first.
    added, word = encode([""])[0].ids, list[int]()
    with suppress(Exception):
        word = encode(["a"])[0].ids
    first = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(added, word, strict=False))))
    return Loaded(
        lambda texts: (each.ids for each in encode(texts)),
        special,
        added[:first],
        added[first:],
        partial(compiled.encode_batch, add_special_tokens=False),
    )


def _hide_from_model(settings: dict[str, Any], special: list[str]) -> None:
    """A model that looks up whole pieces would find special tokens in plain text, so they get other names."""
    model = settings["model"]
    if "merges" in model:
        return
    hidden = {token: f"\0{token}\0" for token in special if token != model.get("unk_token")}
    if isinstance(model["vocab"], dict):
        model["vocab"] = {hidden.get(piece, piece): number for piece, number in model["vocab"].items()}
    else:
        model["vocab"] = [[hidden.get(piece, piece), score] for piece, score in model["vocab"]]
    for token in settings.get("added_tokens", []):
        token["content"] = hidden.get(token["content"], token["content"])


def _from_model(data: bytes, parses: bool) -> Loaded:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor()
    processor.LoadFromSerializedProto(data)
    ids = (n for n in range(len(processor)) if processor.is_control(n) or processor.is_unknown(n))
    special = {processor.id_to_piece(n): n for n in ids}
    spelled = re.compile(f"({'|'.join(map(re.escape, sorted(special, key=len, reverse=True)))})")

    def parsed(text: str) -> list[int]:
        """The library itself takes every text as plain."""
        parts = (
            [special[part]] if part in special else processor.encode(part) for part in spelled.split(text)
        )
        return list(chain.from_iterable(parts))

    return Loaded((lambda texts: map(parsed, texts)) if parses else processor.encode, list(special), [], [])
