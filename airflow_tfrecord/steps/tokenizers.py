"""The two tokenizer libraries behind one function. Each worker loads a tokenizer once."""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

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

# A library holds some hundred bytes for each token until its call returns.
_BYTES_AT_ONCE = 256 << 10
_lock = threading.Lock()


def token_ids(
    location: Location, content: str, texts: pa.Array, before: list[int], after: list[int]
) -> pa.Array:
    """Return a list of ids for each text, from the tokenizer that has this ``content``."""
    with _lock:
        encode = _load(location, content)
    cuts = cuts_every(_BYTES_AT_ONCE, offsets_for(pc.binary_length(texts).to_numpy()))
    parts, lengths = [], []
    for start, stop in pairwise([0, *cuts.tolist(), len(texts)]):
        ids: list[int] = []
        for own in _encoded(encode, texts[start:stop].to_pylist()):
            lengths.append(len(before) + len(own) + len(after))
            ids += before
            ids += own
            ids += after
        parts.append(pa.array(ids, pa.int32()))
    return as_lists(pa.concat_arrays(parts), np.array(lengths, np.int64))


def _encoded(encode: _Encode, texts: list[str]) -> Iterable[list[int]]:
    try:
        return encode(texts)
    except MemoryError:
        raise
    except Exception as error:
        raise InvalidValueError(f"the tokenizer refuses its text ({error})") from None


@lru_cache(maxsize=4)
def _load(location: Location, content: str) -> _Encode:
    data = b""
    with suppress(NotFoundError):
        data = location.read()
    if xxhash.xxh3_128_hexdigest(data) != content:
        raise input_changed(location.url)
    is_json = data.lstrip().startswith(b"{")
    require_extra("text", "tokenizers" if is_json else "sentencepiece", "Tokenize")
    try:
        return _from_json(data) if is_json else _from_model(data)
    except Exception as error:
        # The libraries raise plain Exceptions.
        raise InvalidSpecError(
            f"{location} is neither a tokenizer.json nor a SentencePiece model: {error}"
        ) from None


def _from_json(data: bytes) -> _Encode:
    from tokenizers import Tokenizer

    # These would lose tokens, or make a text's ids depend on its batch or on chance.
    settings = json.loads(data) | {"truncation": None, "padding": None}
    settings["model"].pop("dropout", None)
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # From version 1 on, only a compiled tokenizer encodes.
    encode = (
        tokenizer.compile().encode_batch if hasattr(tokenizer, "compile") else tokenizer.encode_batch_fast
    )
    return lambda texts: (encoding.ids for encoding in encode(texts))


def _from_model(data: bytes) -> _Encode:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor()
    processor.LoadFromSerializedProto(data)
    return processor.encode
