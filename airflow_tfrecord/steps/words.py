"""Texts as hashes of their words, whatever their letter case and punctuation, and hashes of runs of those."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.records.binary import BINARY, offsets_for
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.shuffle.keys import quick_hashes

Hashes = NDArray[np.uint64]

_SILENT = r"['’ʼ`\p{Cf}\x{FE0F}]+"  # noqa: RUF001
_PUNCTUATION = r"[^\p{L}\p{N}\p{M}\p{So}]+"
# These scripts have no spaces, so each character counts as a word. So does an emoji.
_ON_ITS_OWN = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{So}]\p{M}*)"
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    """The ``hashes`` of the words of some texts, one after another, and how many each text has."""

    hashes: Hashes
    lengths: NDArray[np.int64]

    @property
    def owners(self) -> NDArray[np.intp]:
        """The index of each word's text."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def remaining(self) -> NDArray[np.int64]:
        """How many words its text has from each word on."""
        return np.repeat(self.lengths.cumsum(), self.lengths) - np.arange(len(self.hashes))

    def runs(self, longest: int) -> Iterator[tuple[int, Hashes]]:
        """Yield each length, with a hash of so many words from each word on. The next overwrites those."""
        hashes = np.zeros_like(self.hashes)
        for length in range(1, min(longest, int(self.lengths.max(initial=0))) + 1):
            hashes *= _FACTOR
            hashes[: len(hashes) - length + 1] += self.hashes[length - 1 :]
            yield length, hashes

    def shingles(self, length: int) -> tuple[Hashes, NDArray[np.intp]]:
        """Return each run of a length, or a shorter text as a whole, with the index of its text."""
        owners, shingles = self.owners, np.zeros_like(self.hashes)
        sizes = np.minimum(self.lengths, length)
        own, wanted = sizes[owners], set(np.unique(sizes).tolist())
        for size, hashes in self.runs(length):
            if size in wanted:
                np.copyto(shingles, hashes, where=own == size)
        are_whole = self.remaining >= own
        return shingles[are_whole], owners[are_whole]


def words_of(texts: pa.Array, *, punctuation: str = " ") -> Words:
    """Split texts into words. Apostrophes are left out, and other ``punctuation`` becomes this."""
    pieces = pc.utf8_split_whitespace(texts.fill_null(""))
    # Most pieces come many times, and only the distinct ones go through the patterns.
    distinct = pieces.flatten().dictionary_encode()
    folded = pc.utf8_lower(pc.utf8_normalize(distinct.dictionary, "NFKD"))
    folded = pc.replace_substring(pc.replace_substring(folded, "ß", "ss"), "ς", "σ")  # noqa: RUF001
    for pattern, replacement in ((_SILENT, ""), (_PUNCTUATION, punctuation), (_ON_ITS_OWN, r" \1 ")):
        folded = pc.replace_substring_regex(folded, pattern, replacement)
    parts = pc.ascii_split_whitespace(folded)
    are_words = pc.not_equal(parts.flatten(), "")
    words = parts.flatten().filter(are_words).dictionary_encode()
    hashes = quick_hashes(words.dictionary.cast(BINARY))[words.indices.to_numpy()]
    by_piece = arrays.as_lists(pa.array(hashes), _sums(arrays.mask_of(are_words), parts)).take(
        distinct.indices
    )
    return Words(by_piece.flatten().to_numpy(), _sums(arrays.list_lengths(by_piece), pieces))


def texts_in(values: pa.Array) -> Iterator[tuple[pa.Array, NDArray[np.intp]]]:
    """Yield the texts in a column, also within lists and structs, with the index of each one's row."""
    values = arrays.plain(values)
    if arrays.is_text(values.type):
        yield values.cast(pa.large_string()), np.arange(len(values))
    elif pa.types.is_struct(values.type):
        names = {field.name for field in values.type}
        # Who speaks is no part of what a message says.
        speaker = {role for role, words in (("role", "content"), ("from", "value")) if words in names}
        for field, own in zip(values.type, values.flatten(), strict=True):
            yield from () if field.name in speaker else texts_in(own)
    elif arrays.is_list(values.type):
        rows = np.repeat(np.arange(len(values)), arrays.list_lengths(values))
        yield from ((texts, rows[owners]) for texts, owners in texts_in(values.flatten()))


def text_of(values: pa.Array) -> pa.Array | None:
    """Return all of each row's text as one, unless the column is of a type that has none."""
    if arrays.is_text(values.type) or pa.types.is_null(values.type):
        return values.cast(pa.large_string())
    space = pa.scalar(" ", pa.large_string())
    fields = [
        pc.binary_join(arrays.as_lists(texts.fill_null(""), np.bincount(rows, minlength=len(values))), space)
        for texts, rows in texts_in(values)
    ]
    return pc.binary_join_element_wise(*fields, space) if fields else None


def _sums(values: NDArray[Any], lists: pa.Array) -> NDArray[np.int64]:
    """Add up the values that belong to the items of each list."""
    return np.diff(offsets_for(values)[offsets_for(arrays.list_lengths(lists))])
