"""Numbers as people write them: with a decimal point or comma, and with or without thousands grouped."""

import pyarrow as pa
import pyarrow.compute as pc

INTEGER = r"^[+-]?\d+$"


def standardize(words: pa.Array, decimal: str) -> pa.Array:
    """Respell the words that are numbers with this decimal mark as Arrow reads them, and null the rest."""
    if decimal == "." and pc.match_substring_regex(words, r"^-?\d+(\.\d+)?$").false_count == 0:
        return words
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
