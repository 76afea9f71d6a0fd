"""
Dictionary-encoded text: a column of a few short words, held as a dictionary and an index for each row.

Parquet stores most text so. Counting, looking up and encoding are then done for each word, not for each row.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records.binary import BINARY

_LONGEST_WORD = 64
_ROWS_FOR_A_WORD = 4
_PROBE = 1024


def is_encoded(array: Any) -> bool:
    """Tell whether this is an Arrow array with a dictionary."""
    return isinstance(array, pa.DictionaryArray)


def is_worth_keeping(array: pa.Array) -> bool:
    """Tell whether a column has a dictionary of short texts, which repeat."""
    if not is_encoded(array) or array.type.value_type not in (pa.string(), pa.large_string()):
        return False
    words = array.dictionary
    return (
        0 < _ROWS_FOR_A_WORD * len(words) <= len(array)
        and words.null_count == 0
        and pc.binary_length(words).to_numpy().max() <= _LONGEST_WORD
    )


def may_repeat(array: pa.Array) -> bool:
    """Tell from its first values whether a column may be worth a dictionary."""
    return len(array) <= 4 * _PROBE or len(pc.unique(array[:_PROBE])) < 0.95 * _PROBE


def is_its_own_dictionary(array: pa.Array) -> bool:
    """Tell whether each row has an entry of its own, in order, as when no value repeats."""
    is_as_long = len(array.dictionary) == len(array) and array.null_count == 0
    return is_as_long and np.array_equal(array.indices.to_numpy(), np.arange(len(array)))


def uses_every_word(array: pa.Array) -> bool:
    """Tell whether each entry of a column's dictionary is in some row."""
    if len(array.dictionary) > len(array):
        return False
    is_used = np.zeros(len(array.dictionary), np.bool_)
    is_used[array.indices.drop_null().to_numpy()] = True
    return bool(is_used.all())


def as_bytes(array: pa.Array) -> pa.Array:
    """Give the words the type that an Example's strings have, and leave room for more indexes."""
    return array.cast(pa.dictionary(pa.int32(), BINARY))


def decoded(array: Any) -> Any:
    """Spell a column out, if it is dictionary-encoded."""
    return array.dictionary_decode() if is_encoded(array) else array


def filled(array: pa.Array, word: bytes | None, where: Any = None) -> pa.Array:
    """Put a word in the rows that have none, or else ``where`` a flag is set."""
    words, last = array.dictionary, pa.scalar(len(array.dictionary), array.type.index_type)
    indexes = array.indices.fill_null(last) if where is None else pc.if_else(where, last, array.indices)
    return pa.DictionaryArray.from_arrays(
        indexes, pa.concat_arrays([words, pa.array([word], BINARY)]), safe=False
    )


def counted(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the distinct values of any column without nulls, and how often each occurs."""
    if not is_encoded(array):
        values, counts = pc.value_counts(array).flatten()
        return values, counts
    found = np.bincount(array.indices.to_numpy())
    used = np.flatnonzero(found)
    # A dictionary may have a word twice.
    words = array.dictionary.take(used).dictionary_encode()
    return words.dictionary, pa.array(np.bincount(words.indices.to_numpy(), found[used]).astype(np.int64))
