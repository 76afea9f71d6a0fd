"""What the values of a column show about its type. Each trait is noted with one value that has it."""

from contextlib import suppress
from enum import StrEnum, auto

import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.dates import parse_dates, strptime
from airflow_tfrecord.schema.numbers import INTEGER, standardize
from airflow_tfrecord.schema.spelling import NULL_WORDS, Spelling

FLOAT32_EXACT = 2**24
_INT64_MAX = 2**63 - 1
_PROBE = 8
_LONG_TEXT = 1 << 20


class Trait(StrEnum):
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
    # Text that spells a value. Where such cells disagree, they are all text.
    CELL_BOOL = auto()
    CELL_INT = auto()
    CELL_FLOAT = auto()
    CELL_DATE = auto()
    CELL_TEXT = auto()
    NULL_WORD = auto()
    AMOUNT = auto()  # $5 or 12 kg, which is text too
    # JSON's strings, which are text whatever they spell, and its NaN.
    QUOTED_INT = auto()
    QUOTED_FLOAT = auto()
    QUOTED_BOOL = auto()
    QUOTED_TEXT = auto()
    JSON_NAN = auto()
    # Range and precision.
    NEGATIVE = auto()
    PAST_INT64 = auto()
    PAST_FLOAT32 = auto()
    ROUNDED = auto()
    NANOSECONDS = auto()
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


Traits = dict[Trait, object]
TYPES = (
    Trait.BOOL,
    Trait.INT64,
    Trait.FLOAT32,
    Trait.TEXT,
    Trait.BYTES,
    Trait.TIMESTAMP,
    Trait.TIME,
    Trait.DURATION,
)
_QUOTED = {
    Trait.CELL_INT: Trait.QUOTED_INT,
    Trait.CELL_BOOL: Trait.QUOTED_BOOL,
    **dict.fromkeys(
        (Trait.CELL_FLOAT, Trait.POINT_OR_THOUSANDS, Trait.COMMA_OR_THOUSANDS), Trait.QUOTED_FLOAT
    ),
}


def traits_of(values: pa.Array, spelling: Spelling, *, declared: bool) -> Traits:
    """Look at scalars, none of them null. A ``declared`` column is looked at in full even if it has text."""
    kind = values.type
    if arrays.is_text(kind) and values.nbytes > _LONG_TEXT:
        values = _without_long_text(values)
    if arrays.is_text(kind) and (spelling.origin in ("cells", "json") or declared):
        found = _spelled(values[:_PROBE], spelling, declared)
        if declared or not found.keys() & {Trait.CELL_TEXT, Trait.TEXT}:
            found = _spelled(pc.unique(values), spelling, declared)
        return found | _quoted(values) if spelling.origin == "json" and not declared else found
    traits: Traits = {}
    if spelling.origin == "json" and pa.types.is_floating(kind):
        _note(traits, Trait.JSON_NAN, values, pc.is_nan(values))
    if pa.types.is_integer(kind):
        _note_range(traits, values)
    elif pa.types.is_decimal(kind) or pa.types.is_float64(kind):
        _note_large(traits, values.cast(pa.float64(), safe=False))
        traits[Trait.ROUNDED] = None
    elif pa.types.is_temporal(kind) and getattr(kind, "unit", None) == "ns":
        ticks = values.view(pa.int64()).to_numpy()
        _note(traits, Trait.NANOSECONDS, pa.array(ticks), pa.array(ticks % 1000 != 0))
    elif arrays.is_bytes(kind) and spelling.origin in ("tensor", "example"):
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.large_string())
    trait = type_trait(values.type)
    # A type can be known from no value at all, and not every value has a Python form.
    traits[trait] = values.type
    with suppress(IndexError, ValueError, OverflowError):
        traits[trait] = values.type if trait is Trait.UNSUPPORTED else values[0].as_py()
    return traits


def type_trait(kind: pa.DataType) -> Trait:
    """Say what an Arrow type alone shows."""
    tests = {
        Trait.BOOL: [pa.types.is_boolean],
        Trait.INT64: [pa.types.is_integer],
        Trait.FLOAT32: [pa.types.is_floating, pa.types.is_decimal],
        Trait.TEXT: [arrays.is_text],
        Trait.BYTES: [arrays.is_bytes],
        Trait.TIMESTAMP: [pa.types.is_timestamp, pa.types.is_date],
        Trait.TIME: [pa.types.is_time],
        Trait.DURATION: [pa.types.is_duration],
    }
    return next((trait for trait in tests if any(test(kind) for test in tests[trait])), Trait.UNSUPPORTED)


def _without_long_text(values: pa.Array) -> pa.Array:
    """Put a few words in place of what can only be text, as each pattern that is tried would copy it."""
    is_long = pc.greater(pc.binary_length(values), _LONG_TEXT)
    if is_long.true_count == 0:
        return values
    return pa.concat_arrays([values.filter(pc.invert(is_long)), pa.array(["a very long text"], values.type)])


def _spelled(cells: pa.Array, spelling: Spelling, declared: bool) -> Traits:
    """Sort distinct cells into numbers, booleans, dates and text, each step passing on the rest."""
    traits: Traits = {}
    words = spelling.words(cells)
    _note(traits, Trait.NULL_WORD, cells, words.is_null())
    words = words.drop_null()
    if spelling.origin == "cells" or declared:
        words = _integers(traits, words, spelling)
        words = _note(traits, Trait.CELL_BOOL, words, _matches(words, "(?i)^(true|false)$"))
        words = _decimals(traits, words, spelling)
    words = _dates(traits, words, spelling)
    if len(words):
        _note_amounts(traits, words)
        traits[Trait.CELL_TEXT if spelling.origin == "cells" else Trait.TEXT] = words[0].as_py()
    return traits


def _quoted(strings: pa.Array) -> Traits:
    """Tell strings that all spell numbers or booleans from text, which nearly always shows at once."""
    words = {word.strip().lower() for word in strings[:_PROBE].to_pylist()} - {*NULL_WORDS, "true", "false"}
    if any(word[0].isalpha() for word in words):
        return {Trait.QUOTED_TEXT: None}
    for some in (strings[:_PROBE], strings):
        cells = _spelled(pc.unique(some), Spelling("cells"), declared=False)
        if cells.keys() & {Trait.CELL_TEXT, Trait.CELL_DATE, Trait.DOTTED}:
            return {Trait.QUOTED_TEXT: None}
    return {quoted: cells[cell] for cell, quoted in _QUOTED.items() if cell in cells}


def _integers(traits: Traits, words: pa.Array, spelling: Spelling) -> pa.Array:
    whole = _matches(words, r"^(0|-?[1-9]\d{0,17})$")
    found = words.filter(whole)
    if len(found):
        pattern = spelling.date_format
        are_dates = pattern and all(strptime(word.as_py(), pattern) is not None for word in found)
        traits[Trait.DATE_OR_INT if are_dates else Trait.CELL_INT] = found[0].as_py()
        _note_range(traits, found.cast(pa.int64()))
    return words.filter(pc.invert(whole))


def _decimals(traits: Traits, words: pa.Array, spelling: Spelling) -> pa.Array:
    if len(words) == 0:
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
        traits[Trait.SEMICOLONS] = None
    either = pc.not_equal(point, comma).fill_null(False)
    has_comma = pc.match_substring(words, ",")
    dotted = pc.and_(_matches(words, r"^\d+(\.\d{3}){2,}$"), spelling.decimal is None)
    _note(traits, Trait.POINT_OR_THOUSANDS, words, pc.and_not(either, has_comma))
    _note(traits, Trait.COMMA_OR_THOUSANDS, words, pc.and_(either, has_comma))
    _note(traits, Trait.UNCLEAR_WITHOUT_SEMICOLONS, words, pc.and_(either, not spelling.semicolons))
    _note(traits, Trait.DOTTED, words, dotted)
    if spelling.decimal is None:
        _note(traits, Trait.DECIMAL_POINT, words, comma.is_null())
        _note(traits, Trait.DECIMAL_COMMA, words, pc.and_not(point.is_null(), dotted))
    numbers = pc.coalesce(point, comma).filter(pc.invert(either))
    whole = _matches(numbers, INTEGER)
    _note_large(traits, numbers.cast(pa.float64()))
    _note(traits, Trait.CELL_FLOAT, numbers, pc.invert(whole))
    if integers := [int(number[:40]) for number in numbers.filter(whole).to_pylist()]:
        fits = min(integers) >= -(2**63) and max(integers) < 2**64
        traits[Trait.CELL_INT if fits else Trait.CELL_TEXT] = str(max(integers, key=abs))
        _note_bounds(traits, min(integers), max(integers))
    return rest


def _dates(traits: Traits, words: pa.Array, spelling: Spelling) -> pa.Array:
    if len(words) == 0:
        return words
    day_first, month_first = parse_dates(words, spelling.date_format)
    _note(traits, Trait.DAY_OR_MONTH_FIRST, words, pc.not_equal(day_first, month_first).fill_null(False))
    _note(traits, Trait.DAY_FIRST, words, pc.and_(day_first.is_valid(), month_first.is_null()))
    _note(traits, Trait.MONTH_FIRST, words, pc.and_(day_first.is_null(), month_first.is_valid()))
    if spelling.date_format is None:
        is_short = pc.and_(
            _matches(words, r"^\d\d-\d\d-\d\d\b"), pc.coalesce(day_first, month_first).is_valid()
        )
        _note(traits, Trait.DAY_OR_YEAR_FIRST, words, is_short)
    _note(traits, Trait.NANOSECONDS, words, _matches(words, r":\d\d[.,]\d{6}0*[1-9]"))
    return _note(traits, Trait.CELL_DATE, words, pc.coalesce(day_first, month_first).is_valid())


def _note_amounts(traits: Traits, words: pa.Array) -> None:
    # The full pattern takes a millisecond to compile, in each batch and column.
    if len(likely := words.filter(_matches(words, r"^([^A-Za-z].*\d|\d)"))):
        amount = r"^[+-]?(\p{Sc} ?[+-]?\d[\d.,]*|\d[\d.,]*( ?[%\p{Sc}]| \pL{1,3}))$"
        _note(traits, Trait.AMOUNT, likely, _matches(likely, amount))


def _note_range(traits: Traits, integers: pa.Array) -> None:
    if len(integers):
        bounds = pc.min_max(integers).as_py()
        _note_bounds(traits, bounds["min"], bounds["max"])


def _note_bounds(traits: Traits, least: int, most: int) -> None:
    if least < 0:
        traits[Trait.NEGATIVE] = least
    if most > _INT64_MAX:
        traits[Trait.PAST_INT64] = most
    if max(-least, most) > FLOAT32_EXACT:
        traits[Trait.PAST_FLOAT32] = max(least, most, key=abs)


def _note_large(traits: Traits, floats: pa.Array) -> None:
    large = pc.and_(pc.greater(pc.abs(floats), float(FLOAT32_EXACT)), pc.is_finite(floats))
    _note(traits, Trait.PAST_FLOAT32, floats, large)


def _matches(words: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(words, pattern)


def _note(traits: Traits, trait: Trait, values: pa.Array, flags: pa.Array) -> pa.Array:
    """Note the trait if any value is flagged, and return those that are not."""
    if flags.true_count == 0:
        return values
    traits[trait] = values[pc.index(flags, True).as_py()].as_py()
    return values.filter(pc.invert(flags))
