"""
Signatures, by which equal and near values find each other.

A signature has some ``bands``, of which near values are likely to share one, and a ``sketch`` of 256 bits, in
which they differ little. The first band is a hash of the value itself. Rows are compared only within a band,
and by their sketches.
"""

import math
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from airflow_tfrecord.records.binary import BINARY, cuts_every, offsets_for
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.shuffle.keys import quick_hashes, spelled
from airflow_tfrecord.steps.words import Hashes, words_of

SKETCH_BITS, SKETCH_WORDS = 256, 4
_SHINGLE_WORDS, _TEXT_BANDS, _IMAGE_BANDS = 5, 16, 24
# So many shingles stay in the processor's cache while all hash functions pass over them.
_SHINGLES_AT_ONCE = 1 << 16
_THUMBNAIL, _AVERAGED = 16, 4
# An image whose thumbnail changes by less than this from one pixel to the next, on average, is flat.
_FLAT = 0.25


class Signatures:
    """Those of some values, which match only equal ones until they are given sketches."""

    def __init__(self, values: pa.Array) -> None:
        digests = b"".join(map(xxhash.xxh3_128_digest, values.to_pylist()))
        exact = np.frombuffer(digests, "<u8").reshape(-1, 2)
        self._bands = np.zeros((len(values), 1 + max(_TEXT_BANDS, _IMAGE_BANDS)), np.uint64)
        self._bands[:, 0], self._counts = exact[:, 0], np.ones(len(values), np.int64)
        self._sketches = exact[:, 1:] * _constants(SKETCH_WORDS)

    def add_texts(self, texts: pa.Array, rows: NDArray[np.intp], similarity: float) -> None:
        """Sketch texts by MinHash. Two differ in a bit with half the chance that a shingle is not shared."""
        shingles, owners = words_of(texts).shingles(_SHINGLE_WORDS)
        counts = np.bincount(owners, minlength=len(texts))
        minima = _min_hashes((shingles >> np.uint64(32)).astype(np.uint32), counts[counts > 0])
        bits = (minima * np.uint32(0x9E3779B1)) >> np.uint32(31)
        self._set(rows[counts > 0], _bands_of(minima, similarity, _TEXT_BANDS), bits)

    def add_images(self, edges: list[NDArray[Any]], rows: NDArray[np.intp], similarity: float) -> None:
        """Sketch images by random projections. Two differ in a bit by the angle between their edges."""
        if edges:
            # These are whole numbers, which floats add up exactly in any order.
            bits = (_directions() @ np.stack(edges, axis=1) > 0).astype(np.uint32)
            order = np.argsort(_constants(4 * SKETCH_BITS).reshape(4, -1), axis=1).ravel()
            self._set(rows, _bands_of(bits[order], (1 + similarity) / 2, _IMAGE_BANDS), bits)

    def as_marks(self) -> dict[str, pa.Array]:
        used = np.arange(self._bands.shape[1]) < self._counts[:, None]
        sketches = {f"sketch{n}": pa.array(self._sketches[:, n]) for n in range(SKETCH_WORDS)}
        return {"bands": arrays.as_lists(pa.array(self._bands[used]), self._counts), **sketches}

    def _set(self, rows: NDArray[np.intp], bands: Hashes, bits: NDArray[np.uint32]) -> None:
        self._bands[rows, 1 : 1 + len(bands)], self._counts[rows] = bands.T, 1 + len(bands)
        self._sketches[rows] = np.ascontiguousarray(np.packbits(bits, axis=0).T).view("<u8")


def as_bytes(values: pa.Array) -> pa.Array:
    """Spell values so that equal ones, and no others, have the same bytes."""
    if not pa.types.is_nested(values.type):
        return spelled(values)
    return pa.array([None if each is None else repr(_in_order(each)) for each in values.to_pylist()], BINARY)


def most_differing_bits(similarity: float) -> int:
    """Say how far apart the sketches of two values of this similarity are, on average."""
    return math.floor(SKETCH_BITS * (1 - similarity) / 2 + 1e-9)


def edges_of(data: bytes) -> NDArray[np.float64] | None:
    """Return how a small copy of an image changes from pixel to pixel, unless it is flat."""
    from PIL import Image, ImageOps

    from airflow_tfrecord.schema.media.images import opened
    from airflow_tfrecord.schema.media.pixels import on_white

    side = _THUMBNAIL * _AVERAGED
    with opened(data) as file:
        file.draft("RGB", (2 * side, 2 * side))
        image = on_white(ImageOps.exif_transpose(file))
        if image.mode.startswith(("I", "F")):
            deep = np.asarray(image, np.float64)
            image = Image.fromarray((255 * deep.clip(0) / max(deep.max(), 1)).astype(np.uint8))
        pixels = np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR), np.float64)
    small = pixels.reshape(_THUMBNAIL, _AVERAGED, _THUMBNAIL, _AVERAGED, 3).sum(axis=(1, 3))
    edges = np.concatenate([np.diff(small, axis=axis).ravel() for axis in (0, 1)])
    return edges if np.sqrt(np.mean(edges**2)) >= _FLAT * _AVERAGED**2 else None


def of_files(files: pa.Array, similarity: float) -> Signatures:
    """Sign values of bytes: as images or, where they are none, as text."""
    signatures, edges, texts = Signatures(files), {}, {}
    for row, data in enumerate(files.to_pylist()):
        try:
            edges[row] = edges_of(data)
        except InvalidValueError:
            with suppress(UnicodeDecodeError):
                texts[row] = data.decode()
    found = {row: own for row, own in edges.items() if own is not None}
    signatures.add_images(list(found.values()), np.array(list(found), np.intp), similarity)
    signatures.add_texts(
        pa.array(texts.values(), pa.large_string()), np.array(list(texts), np.intp), similarity
    )
    return signatures


def _in_order(value: Any) -> Any:
    """One file may lack a field that another has as null, or have its fields in another order."""
    if isinstance(value, dict):
        return [(name, _in_order(value[name])) for name in sorted(value) if value[name] is not None]
    return list(map(_in_order, value)) if isinstance(value, list | tuple) else value


def _min_hashes(shingles: NDArray[np.uint32], counts: NDArray[np.intp]) -> NDArray[np.uint32]:
    """Return, for each hash function, each text's least hash of a shingle."""
    offsets, minima = offsets_for(counts), np.empty((SKETCH_BITS, len(counts)), np.uint32)
    cuts = [0, *cuts_every(_SHINGLES_AT_ONCE, offsets).tolist(), len(counts)]
    for first, last in (pair for pair in pairwise(cuts) if pair[0] < pair[1]):
        block, starts = shingles[offsets[first] : offsets[last]], offsets[first:last] - offsets[first]
        hashed = np.empty_like(block)
        for factor, own in zip(_constants(SKETCH_BITS).astype(np.uint32), minima, strict=True):
            np.minimum.reduceat(np.multiply(block, factor, out=hashed), starts, out=own[first:last])
    return minima


def _bands_of(values: NDArray[np.uint32], agreement: float, count: int) -> Hashes:
    """Hash values in bands as long as they can be, if rows with this ``agreement`` are to share one."""
    lengths = range(len(values) // count, 0, -1)
    length = next((n for n in lengths if (1 - agreement**n) ** count < 0.1), 1)
    factors = _constants(count * length + count)
    weighted = values[: count * length] * factors[count:, None]
    return weighted.reshape(count, length, -1).sum(axis=1, dtype=np.uint64) + factors[:count, None]


@cache
def _constants(count: int) -> Hashes:
    """Return odd numbers that look random. Unlike those of a random generator, no release changes them."""
    return quick_hashes(pa.array([b"%d" % number for number in range(count)], BINARY)) | np.uint64(1)


@cache
def _directions() -> NDArray[np.float64]:
    width = 2 * 3 * _THUMBNAIL * (_THUMBNAIL - 1)
    signs = np.unpackbits(_constants(SKETCH_BITS * width // 8).astype("<u8").view(np.uint8)[7::8])
    return signs.reshape(SKETCH_BITS, width) * 2.0 - 1
