"""From an example's key to its rank in the split, a 128-bit number held as (high, low), as TFDS ranks it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.decimals import whole_numbers
from airflow_tfrecord.shuffle.md5 import digests

Ranks = NDArray[np.uint64]


def key_bytes(keys: pa.Array) -> pa.Array:
    """Spell keys as TFDS does before it hashes them."""
    if pa.types.is_integer(keys.type):
        keys = keys.cast(pa.large_string())
    elif pa.types.is_string(keys.type) or pa.types.is_large_string(keys.type):
        keys = keys.cast(binary.BINARY)
        if (np.frombuffer(binary.content_of(keys), np.uint8) == ord("\\")).any():
            keys = pc.replace_substring(keys, "\\", "/")
    return keys.cast(binary.BINARY)


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    """Make one key of each row's values, with commas between them. Different values give different keys."""
    parts = list(map(spelled, columns))
    if not parts[1:]:
        return parts[0]
    escaped = (pc.replace_substring(pc.replace_substring(part, "%", "%25"), ",", "%2C") for part in parts)
    return pc.binary_join_element_wise(*escaped, pa.scalar(b",", binary.BINARY))


def spelled(values: pa.Array) -> pa.Array:
    """Spell scalars as bytes, the same whichever of Arrow's types holds them: 2.0 as 2, a date as a time."""
    kind = values.type
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        values = values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False).cast(pa.int64())
    elif pa.types.is_decimal(kind):
        values = pc.coalesce(
            whole_numbers(values).cast(pa.string()), values.cast(pa.float64(), safe=False).cast(pa.string())
        )
    elif pa.types.is_floating(kind):
        floats = values.cast(pa.float64(), safe=False)
        is_whole = pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**63))
        whole = pc.if_else(is_whole, floats, None).cast(pa.int64(), safe=False)
        values = pc.coalesce(whole.cast(pa.string()), floats.cast(pa.string()))
    is_bytes = pa.types.is_binary(kind) or kind == binary.BINARY or pa.types.is_fixed_size_binary(kind)
    return (values if is_bytes else values.cast(pa.large_string())).cast(binary.BINARY)


def quick_hashes(values: pa.Array) -> NDArray[np.uint64]:
    """Hash bytes where TFDS's order does not call for MD5. Stored data depends on these, too."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, binary.views_of(values)), np.uint64, len(values))


def shuffled_ranks(keys: pa.Array, split: str) -> Ranks:
    """Rank by the MD5 of the split's name and the key."""
    salted = binary.join(split.encode(), key_bytes(keys))
    return np.frombuffer(digests(salted), ">u8").astype(np.uint64).reshape(-1, 2)


def ascending_ranks(keys: pa.Array) -> Ranks:
    """Rank integer keys by their value."""
    ranks = np.zeros((len(keys), 2), np.uint64)
    if pa.types.is_unsigned_integer(keys.type):
        ranks[:, 0] = keys.to_numpy()
    else:
        ranks[:, 0] = keys.to_numpy().astype(np.int64).view(np.uint64) ^ np.uint64(1 << 63)
    return ranks


def sort_order(high: Ranks, low: Ranks, rows: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the order of ascending rank and, among equal ranks, of ascending row."""
    # Sorting is faster than finding an order, so each rank's last bits give way to its index.
    index_bits = np.uint64((1 << len(high).bit_length()) - 1)
    marked = np.sort(high & ~index_bits | np.arange(len(high), dtype=np.uint64))
    # Hashes all but never tie in the bits that are left, which spares the slower sorts.
    if ((marked[1:] ^ marked[:-1]) > index_bits).all():
        return (marked & index_bits).astype(np.intp)
    # Where a key repeats, its rows have nearly always come in order.
    order = np.argsort(high, stable=True)
    ties = np.diff(high[order]) == 0
    lows, places = low[order], rows[order]
    is_misplaced = ties & ((lows[1:] != lows[:-1]) | (places[1:] < places[:-1]))
    return np.lexsort((rows, low, high)) if is_misplaced.any() else order
