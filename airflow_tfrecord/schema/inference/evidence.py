"""Type evidence: what a column's values show about its type. Each sign is noted with a value that has it."""

from contextlib import suppress
from enum import StrEnum, auto

import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records.decimals import whole_numbers
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.dates import parse_dates, strptime
from airflow_tfrecord.schema.inference.thinning import thinned
from airflow_tfrecord.schema.numbers import (
    FLOAT32_EXACT,
    FLOAT32_LEAST,
    FLOAT64_EXACT,
    INTEGER,
    standardize,
    without_currency,
)
from airflow_tfrecord.schema.spelling import NULL_WORDS, Spelling

_INT64_MAX = 2**63 - 1
_PROBE = 8
_NUMBER = r"^-?(0|[1-9]\d{0,18})(\.\d+)?$"
_LONG_TEXT = 1 << 20


class Evidence(StrEnum):
    """Something seen in a column."""

    # Typed values.
    BOOL = auto()
    INT64 = auto()
    FLOAT32 = auto()
    TEXT = auto()
    BYTES = auto()
    TIMESTAMP = auto()
    TIME = auto()
    DURATION = auto()
    UNSUPPORTED = auto()
    WHOLE_DECIMAL = auto()  # 5.00
    # Text that spells a value. Where such cells disagree, they are all text.
    CELL_BOOL = auto()
    CELL_INT = auto()
    CELL_FLOAT = auto()
    CELL_DATE = auto()
    CELL_TEXT = auto()
    NULL_WORD = auto()
    ODD_CELL = auto()  # The first that does not even look like a value
    # JSON's strings, which are text whatever they spell.
    QUOTED_INT = auto()
    QUOTED_FLOAT = auto()
    QUOTED_BOOL = auto()
    QUOTED_TEXT = auto()
    # Range and precision.
    NEGATIVE = auto()
    PAST_INT64 = auto()
    PAST_FLOAT32 = auto()
    PAST_FLOAT64 = auto()
    BELOW_FLOAT32 = auto()
    NANOSECONDS = auto()
    ZONED = auto()
    ZONELESS = auto()
    DEEP_IMAGE = auto()
    # Cells that show a convention, and cells that wait for one.
    DECIMAL_POINT = auto()
    DECIMAL_COMMA = auto()
    SEMICOLONS = auto()
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    UNCLEAR_WITHOUT_SEMICOLONS = auto()
    DOTTED = auto()  # 192.168.100.200, unless commas are the decimal mark
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    DAY_OR_MONTH_FIRST = auto()
    DAY_OR_YEAR_FIRST = auto()  # 24-01-15
    DATE_OR_INT = auto()  # 20240131, under date_format="%Y%m%d"


Signs = dict[Evidence, object]
TYPES = (
    Evidence.BOOL,
    Evidence.INT64,
    Evidence.FLOAT32,
    Evidence.TEXT,
    Evidence.BYTES,
    Evidence.TIMESTAMP,
    Evidence.TIME,
    Evidence.DURATION,
)
_QUOTED = {
    Evidence.CELL_INT: Evidence.QUOTED_INT,
    Evidence.CELL_BOOL: Evidence.QUOTED_BOOL,
    **dict.fromkeys(
        (Evidence.CELL_FLOAT, Evidence.POINT_OR_THOUSANDS, Evidence.COMMA_OR_THOUSANDS), Evidence.QUOTED_FLOAT
    ),
}


def evidence_in(values: pa.Array, spelling: Spelling, *, declared: bool) -> Signs:
    """Look at scalars, none of them null. A ``declared`` column is looked at in full even if it has text."""
    kind = values.type
    if arrays.is_text(kind) and values.nbytes > _LONG_TEXT:
        values = _without_long_text(values)
    if arrays.is_text(kind) and (spelling.origin in ("cells", "json") or declared):
        found = (
            {}
            if declared or _start_as_numbers(values, spelling)
            else _spelled(values[:_PROBE], spelling, False)
        )
        if not found.keys() & {Evidence.CELL_TEXT, Evidence.TEXT}:
            are_numbers = spelling.origin == "cells" or declared
            found = _spelled(
                pc.unique(thinned(values, spelling) if are_numbers else values), spelling, declared
            )
        return found | _quoted(values) if spelling.origin == "json" and not declared else found
    evidence: Signs = {}
    if pa.types.is_timestamp(kind) and len(values):
        evidence[Evidence.ZONED if kind.tz else Evidence.ZONELESS] = "a time"
    if pa.types.is_decimal(kind) and len(values) and (whole := whole_numbers(values)).null_count == 0:
        return _of_whole_decimals(whole, has_scale=kind.scale > 0)
    if pa.types.is_integer(kind):
        _note_range(evidence, values)
    elif pa.types.is_decimal(kind) or pa.types.is_float64(kind):
        _note_large(evidence, values.cast(pa.float64(), safe=False))
    elif pa.types.is_temporal(kind) and getattr(kind, "unit", None) == "ns":
        ticks = values.view(pa.int64()).to_numpy()
        _note(evidence, Evidence.NANOSECONDS, pa.array(ticks), pa.array(ticks % 1000 != 0))
    elif arrays.is_bytes(kind) and spelling.origin in ("tensor", "example"):
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.large_string())
    sign = evidence_of_type(values.type)
    # A type can be known from no value at all, and not every value has a Python form.
    evidence[sign] = values.type
    with suppress(IndexError, ValueError, OverflowError):
        evidence[sign] = values.type if sign is Evidence.UNSUPPORTED else values[0].as_py()
    return evidence


def evidence_of_type(kind: pa.DataType) -> Evidence:
    """Say what an Arrow type alone shows."""
    if pa.types.is_decimal(kind) and kind.scale <= 0:
        return Evidence.INT64
    tests = {
        Evidence.BOOL: [pa.types.is_boolean],
        Evidence.INT64: [pa.types.is_integer],
        Evidence.FLOAT32: [pa.types.is_floating, pa.types.is_decimal],
        Evidence.TEXT: [arrays.is_text],
        Evidence.BYTES: [arrays.is_bytes],
        Evidence.TIMESTAMP: [pa.types.is_timestamp, pa.types.is_date],
        Evidence.TIME: [pa.types.is_time],
        Evidence.DURATION: [pa.types.is_duration],
    }
    return next((sign for sign in tests if any(test(kind) for test in tests[sign])), Evidence.UNSUPPORTED)


def _start_as_numbers(values: pa.Array, spelling: Spelling) -> bool:
    """Tell whether the first cells are plain numbers, so that all of them have to be looked at anyway."""
    return (
        spelling.origin == "cells"
        and spelling.decimal != ","
        and not _matches(values[:_PROBE], _NUMBER).false_count
    )


def _of_whole_decimals(whole: pa.Array, *, has_scale: bool) -> Signs:
    """As in a CSV file, they are text if no integer type holds them."""
    least, most = map(int, pc.min_max(whole).as_py().values())
    fits = least >= -(2**63) and most < 2**64
    sign = Evidence.WHOLE_DECIMAL if has_scale else Evidence.CELL_INT if fits else Evidence.CELL_TEXT
    evidence: Signs = {sign: max(least, most, key=abs)}
    if fits or has_scale:
        _note_bounds(evidence, least, most)
    return evidence | ({Evidence.FLOAT32: most} if has_scale and not fits else {})


def _without_long_text(values: pa.Array) -> pa.Array:
    """Put a few words in place of what can only be text, as each pattern that is tried would copy it."""
    is_long = pc.greater(pc.binary_length(values), _LONG_TEXT)
    if is_long.true_count == 0:
        return values
    return pa.concat_arrays([values.filter(pc.invert(is_long)), pa.array(["a very long text"], values.type)])


def _spelled(cells: pa.Array, spelling: Spelling, declared: bool) -> Signs:
    """Sort distinct cells into numbers, booleans, dates and text, each step passing on the rest."""
    evidence: Signs = {}
    words = spelling.words(cells)
    _note(evidence, Evidence.NULL_WORD, cells, words.is_null())
    words = words.drop_null()
    if spelling.origin == "cells" or declared:
        words = _integers(evidence, _amounts(evidence, words, spelling), spelling)
        words = _note(evidence, Evidence.CELL_BOOL, words, _matches(words, "(?i)^(true|false)$"))
        words = _decimals(evidence, words, spelling)
    words = _dates(evidence, words, spelling)
    if len(words):
        evidence[Evidence.CELL_TEXT if spelling.origin == "cells" else Evidence.TEXT] = words[0].as_py()
    return evidence


def _quoted(strings: pa.Array) -> Signs:
    """Tell strings that all spell numbers or booleans from text, which nearly always shows at once."""
    words = {word.strip().lower() for word in strings[:_PROBE].to_pylist()} - {*NULL_WORDS, "true", "false"}
    if any(word[0].isalpha() for word in words):
        return {Evidence.QUOTED_TEXT: None}
    for some in (strings[:_PROBE], strings):
        cells = _spelled(pc.unique(thinned(some, Spelling())), Spelling("cells"), declared=False)
        if cells.keys() & {Evidence.CELL_TEXT, Evidence.CELL_DATE, Evidence.DOTTED}:
            return {Evidence.QUOTED_TEXT: None}
    return {quoted: cells[cell] for cell, quoted in _QUOTED.items() if cell in cells}


def _integers(evidence: Signs, words: pa.Array, spelling: Spelling) -> pa.Array:
    whole = _matches(words, r"^(0|-?[1-9]\d{0,17})$")
    found = words.filter(whole)
    if len(found):
        pattern = spelling.date_format
        are_dates = pattern and all(strptime(word.as_py(), pattern) is not None for word in found)
        evidence[Evidence.DATE_OR_INT if are_dates else Evidence.CELL_INT] = found[0].as_py()
        _note_range(evidence, found.cast(pa.int64()))
    return words.filter(pc.invert(whole))


def _decimals(evidence: Signs, words: pa.Array, spelling: Spelling) -> pa.Array:
    # No number has these letters, and the full patterns take a millisecond to compile.
    if len(words) == 0 or _matches(words, "[b-dghj-mo-su-xz]").false_count == 0:
        return words
    nothing = pa.nulls(len(words), pa.string())
    point, comma = (standardize(words, m) if spelling.decimal in (None, m) else nothing for m in ".,")
    # Codes such as 007 and 12E567, and phone numbers, would not survive as numbers.
    is_number = pc.and_not(
        pc.coalesce(point, comma).is_valid(),
        _matches(words, r"^[+-]?0\d|^\+\d{7,}$|[eE]\+?(3[1-9]\d|[4-9]\d\d|[1-9]\d{3,})$"),
    )
    rest = words.filter(pc.invert(is_number))
    words, point, comma = (part.filter(is_number) for part in (words, point, comma))
    if len(words) and spelling.semicolons:
        evidence[Evidence.SEMICOLONS] = None
    either = pc.not_equal(point, comma).fill_null(False)
    has_comma = pc.match_substring(words, ",")
    dotted = pc.and_(_matches(words, r"^\d+(\.\d{3}){2,}$"), spelling.decimal is None)
    _note(evidence, Evidence.POINT_OR_THOUSANDS, words, pc.and_not(either, has_comma))
    _note(evidence, Evidence.COMMA_OR_THOUSANDS, words, pc.and_(either, has_comma))
    _note(evidence, Evidence.UNCLEAR_WITHOUT_SEMICOLONS, words, pc.and_(either, not spelling.semicolons))
    _note(evidence, Evidence.DOTTED, words, dotted)
    if spelling.decimal is None:
        _note(evidence, Evidence.DECIMAL_POINT, words, comma.is_null())
        _note(evidence, Evidence.DECIMAL_COMMA, words, pc.and_not(point.is_null(), dotted))
    numbers = pc.coalesce(point, comma).filter(pc.invert(either))
    whole = _matches(numbers, INTEGER)
    _note_large(evidence, numbers.cast(pa.float64()))
    _note(evidence, Evidence.CELL_FLOAT, numbers, pc.invert(whole))
    if integers := [int(number[:40]) for number in numbers.filter(whole).to_pylist()]:
        fits = min(integers) >= -(2**63) and max(integers) < 2**64
        evidence[Evidence.CELL_INT if fits else Evidence.CELL_TEXT] = str(max(integers, key=abs))
        _note_bounds(evidence, min(integers), max(integers))
    return rest


def _dates(evidence: Signs, words: pa.Array, spelling: Spelling) -> pa.Array:
    if len(words) == 0:
        return words
    day_first, month_first = parse_dates(words, spelling.date_format)
    _note(evidence, Evidence.DAY_OR_MONTH_FIRST, words, pc.not_equal(day_first, month_first).fill_null(False))
    _note(evidence, Evidence.DAY_FIRST, words, pc.and_(day_first.is_valid(), month_first.is_null()))
    _note(evidence, Evidence.MONTH_FIRST, words, pc.and_(day_first.is_null(), month_first.is_valid()))
    if spelling.date_format is None:
        is_short = pc.and_(
            _matches(words, r"^\d\d-\d\d-\d\d\b"), pc.coalesce(day_first, month_first).is_valid()
        )
        _note(evidence, Evidence.DAY_OR_YEAR_FIRST, words, is_short)
    _note(evidence, Evidence.NANOSECONDS, words, _matches(words, r":\d\d[.,]\d{6}0*[1-9]"))
    is_date = pc.coalesce(day_first, month_first).is_valid()
    if is_date.true_count:
        times = words.filter(pc.and_(is_date, pc.match_substring(words, ":")))
        has_zone = _matches(times, r"(?i)\d:\d\d.*(z|utc|gmt|[+-]\d\d(:?\d\d)?)$")
        _note(evidence, Evidence.ZONED, times, has_zone)
        _note(evidence, Evidence.ZONELESS, times, pc.invert(has_zone))
    return _note(evidence, Evidence.CELL_DATE, words, is_date)


def _amounts(evidence: Signs, words: pa.Array, spelling: Spelling) -> pa.Array:
    """Return the words without any currency signs."""
    plain = without_currency(words)
    if plain is not words and not spelling.semicolons:
        # Who writes $1,234 groups thousands so.
        _note(evidence, Evidence.DECIMAL_POINT, words, _matches(words, r"^[(-]?[$£¥₹] ?-?\d{1,3},\d{3}\)?$"))
    return plain


def _note_range(evidence: Signs, integers: pa.Array) -> None:
    if len(integers):
        bounds = pc.min_max(integers).as_py()
        _note_bounds(evidence, bounds["min"], bounds["max"])


def _note_bounds(evidence: Signs, least: int, most: int) -> None:
    if least < 0:
        evidence[Evidence.NEGATIVE] = least
    if most > _INT64_MAX:
        evidence[Evidence.PAST_INT64] = most
    if max(-least, most) > FLOAT32_EXACT:
        evidence[Evidence.PAST_FLOAT32] = max(least, most, key=abs)
    if max(-least, most) > FLOAT64_EXACT:
        evidence[Evidence.PAST_FLOAT64] = max(least, most, key=abs)


def _note_large(evidence: Signs, floats: pa.Array) -> None:
    large = pc.and_(pc.greater(pc.abs(floats), float(FLOAT32_EXACT)), pc.is_finite(floats))
    _note(evidence, Evidence.PAST_FLOAT32, floats, large)
    tiny = pc.and_(pc.less(pc.abs(floats), FLOAT32_LEAST), pc.not_equal(floats, 0.0))
    _note(evidence, Evidence.BELOW_FLOAT32, floats, tiny)


def _matches(words: pa.Array, pattern: str) -> pa.Array:
    # A pattern is compiled for each call.
    return pc.match_substring_regex(words, pattern) if len(words) else words.is_valid()


def _note(evidence: Signs, sign: Evidence, values: pa.Array, flags: pa.Array) -> pa.Array:
    """Note the sign if any value is flagged, and return those that are not."""
    if flags.true_count == 0:
        return values
    evidence[sign] = values[pc.index(flags, True).as_py()].as_py()
    return values.filter(pc.invert(flags))
