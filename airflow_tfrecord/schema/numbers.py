"""Numbers as people write them: with a decimal point or comma, and with or without thousands grouped."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records import binary

INTEGER = r"^[+-]?\d+$"
_PLAIN = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"
# Up to these, a float holds every whole number. Below the last, a float32 loses digits, and then all of them.
FLOAT32_EXACT, FLOAT64_EXACT, FLOAT32_LEAST = 2**24, 2**53, 2.0**-126
_PROBE = 32
# Such as $, € or R$.
_SIGN = r"[A-Z]{0,2}\p{Sc}"
_SPACE = r"[ \x{a0}\x{202f}]*"
_DIGITS = r"[+-]?\.?\d[\d.,' \x{a0}\x{202f}]*?"
_AMOUNT = rf"^[(+-]?({_SIGN}{_SPACE}(\(?{_DIGITS}|-)|{_DIGITS}{_SPACE}{_SIGN})\)?$"


def as_arrow_reads(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Return the numbers, if Arrow's own cast takes every cell. That is far quicker than any pattern."""
    try:
        # The cast goes on after a cell that it refuses, and is then slow.
        cells[:_PROBE].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """Return the integers, if every cell is just how Arrow spells one. Its cast also takes 007 and 0x1F."""
    integers = as_arrow_reads(cells, pa.int64())
    return integers if integers is not None and integers.cast(cells.type).equals(cells) else None


def _may_have_a_sign(words: pa.Array) -> bool:
    """Look at the bytes alone, as the full pattern takes a millisecond even to compile."""
    data = np.frombuffer(binary.content_of(words.cast(binary.BINARY)), np.int8)
    return bool((data < 0).any() or (data == ord("$")).any())


def _are_amounts(words: pa.Array) -> pa.Array | None:
    if not _may_have_a_sign(words):
        return None
    is_amount = pc.match_substring_regex(words, _AMOUNT)
    return is_amount if is_amount.true_count else None


def currencies_in(words: pa.Array) -> set[str]:
    """Return the signs of the words that are amounts of money."""
    if (
        not _may_have_a_sign(words)
        or (is_amount := _are_amounts(words := pc.utf8_trim_whitespace(words))) is None
    ):
        return set()
    return set(
        pc.unique(pc.extract_regex(words.filter(is_amount), f"(?P<sign>{_SIGN})").field(0)).to_pylist()
    )


def without_currency(words: pa.Array) -> pa.Array:
    """Leave the numbers of amounts. An accountant writes ($5) for a loss, and "$ -" for nothing."""
    if (is_amount := _are_amounts(words)) is None:
        return words
    plain = pc.replace_substring_regex(words, f"{_SPACE}{_SIGN}{_SPACE}", "")
    plain = pc.replace_substring_regex(pc.replace_substring_regex(plain, r"^\((.*)\)$", r"-\1"), "^-$", "0")
    return pc.if_else(is_amount, plain, words)


def standardize(words: pa.Array, decimal: str) -> pa.Array:
    """Respell the words that are numbers with this decimal mark as Arrow reads them, and null the rest."""
    if decimal != ".":
        return _respelled(words, decimal)
    is_odd = pc.invert(pc.match_substring_regex(words, _PLAIN)).fill_null(False)
    if not is_odd.true_count:
        return words
    return pc.replace_with_mask(words, is_odd, _respelled(words.filter(is_odd), decimal).cast(words.type))


def _respelled(words: pa.Array, decimal: str) -> pa.Array:
    if pc.string_is_ascii(words).false_count:
        # Full-width digits, a typeset minus, and typographers' ways to group thousands.
        words = pc.replace_substring_regex(words, r"[\x{a0}\x{202f}\x{2019}]", "'")
        # Normalizing would turn an exponent in superscript into one more digit.
        words = pc.if_else(pc.match_substring_regex(words, r"\p{No}"), "text", words)
        words = pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "\u2212", "-")
    # Accountants' negatives. Without a fraction, (1) is more often a footnote.
    words = pc.replace_substring_regex(words, r"^\((.*[.,]\d+)\)$|^(.*[.,]\d+)-$", r"-\1\2")
    mark, separator = (r"\.", ",") if decimal == "." else (",", r"\.")
    group = f"[{separator}']"
    # Digits with plain spaces between them are more often a phone number, unless a fraction follows.
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)({mark}\d*)?|[1-9]\d{{0,2}}( \d{{3}})+{mark}\d+"
    number = rf"(?i)^[+-]?(({whole}|{mark}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
    digits = pc.replace_substring_regex(words, rf"{group}| |^\+", "")
    return pc.if_else(pc.match_substring_regex(words, number), pc.replace_substring(digits, ",", "."), None)


def parse_numbers(words: pa.Array, decimal: str, *, only: bool) -> pa.Array:
    """Standardize with the given decimal mark and, unless it is the ``only`` one, then with the other."""
    numbers = standardize(words, decimal)
    if only or numbers.null_count == words.null_count:
        return numbers
    return pc.coalesce(numbers, standardize(words, "," if decimal == "." else "."))
