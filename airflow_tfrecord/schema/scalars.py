"""Convert a column of scalars to a leaf's type, exactly or not at all. Nulls stay nulls."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.records.decimals import whole_numbers
from airflow_tfrecord.schema import arrays
from airflow_tfrecord.schema.dates import parse_dates
from airflow_tfrecord.schema.inference.evidence import Evidence, evidence_of_type
from airflow_tfrecord.schema.inference.labels import UNLABELLED, Meaning, meanings
from airflow_tfrecord.schema.invalid import InvalidValueError, quote
from airflow_tfrecord.schema.layout import FLOATS, TIME_UNITS, Leaf
from airflow_tfrecord.schema.numbers import (
    FLOAT64_EXACT,
    INTEGER,
    as_arrow_reads,
    parse_numbers,
    without_currency,
)
from airflow_tfrecord.schema.spelling import Spelling

_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_NUMBERS = (Evidence.BOOL, Evidence.INT64, Evidence.FLOAT32)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def arrow_type(leaf: Leaf) -> pa.DataType:
    """Return the type that ``convert`` gives."""
    if leaf.type in ("text", "bytes", "image"):
        return BINARY
    return pa.int64() if leaf.type == "label" or leaf.type in TIME_UNITS else pa.type_for_alias(leaf.type)


def convert(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array:
    """Convert scalars, or raise InvalidValueError if any of them would change."""
    if leaf.type not in FLOATS:
        values = arrays.nan_as_null(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), arrow_type(leaf))
    converter = _to_integers if leaf.is_integer else _CONVERTERS[leaf.type]
    try:
        converted = converter(values, leaf, spelling)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        converted = None
    if converted is not None:
        return converted
    if leaf.type == "label":
        raise InvalidValueError(f"is not one of its classes: {quote(leaf.names or range(leaf.num_classes))}")
    article = "" if leaf.type in ("text", "bytes") else "an " if leaf.type[0] == "i" else "a "
    raise InvalidValueError(f"is not {article}{leaf.type}")


def _to_integers(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    target = arrow_type(leaf)
    if arrays.is_text(values.type):
        words = values if _are_digits(values) else spelling.words(values)
        if words is values or _are_digits(words):
            return words.cast(target)
        numbers = pc.replace_substring_regex(_numbers(words, leaf, spelling), r"\.0*$", "")
        is_whole = pc.match_substring_regex(numbers, INTEGER)
        floats = pc.if_else(is_whole, None, numbers).cast(pa.float64())
        if pc.greater(pc.abs(floats), float(FLOAT64_EXACT)).true_count:
            return None
        return pc.coalesce(pc.if_else(is_whole, numbers, None).cast(target), floats.cast(target))
    if pa.types.is_floating(values.type):
        return values.cast(pa.float64()).cast(target)
    if pa.types.is_decimal(values.type):
        whole = whole_numbers(values)
        return whole.cast(target) if whole.null_count == values.null_count else None
    if pa.types.is_temporal(values.type):
        return _microseconds(values).cast(target)
    return values.cast(target) if evidence_of_type(values.type) in _NUMBERS else None


def _are_digits(words: pa.Array) -> bool:
    return bool(pc.ascii_is_decimal(pc.ascii_ltrim(words, "-")).false_count == 0)


def _to_floats(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    if values.type == arrow_type(leaf):
        return values
    if arrays.is_text(values.type):
        values, wide = _floats_in(values, leaf, spelling)
    elif pa.types.is_decimal(values.type):
        # Through text, as only that cast gives the nearest float.
        values = values.cast(pa.string())
        wide = values.cast(pa.float64())
    elif evidence_of_type(values.type) in _NUMBERS:
        wide = values.cast(pa.float64(), safe=leaf.type == "float64")
    else:
        return None
    if arrays.is_text(values.type) and not _are_kept(values, wide, exactly=leaf.type == "float64"):
        return None
    narrow = wide.cast(arrow_type(leaf), safe=False)
    overflows = pc.and_(pc.is_finite(wide), pc.is_inf(narrow.cast(pa.float64())))
    return None if overflows.true_count else narrow


def _floats_in(cells: pa.Array, leaf: Leaf, spelling: Spelling) -> tuple[pa.Array, pa.Array]:
    """Return the numbers as Arrow spells them, and their values."""
    floats = as_arrow_reads(cells, pa.float64()) if (spelling.decimal or leaf.decimal) == "." else None
    # Arrow has words of its own for what is not finite.
    if floats is not None and pc.is_finite(floats).false_count == 0:
        return cells, floats
    words = spelling.words(cells)
    try:
        numbers = _numbers(words, leaf, spelling)
    except pa.ArrowInvalid:
        # Booleans with gaps are stored as floats, so they have to fit that type.
        found = pc.index_in(pc.ascii_lower(words), pa.array(["false", "true"]))
        numbers = _numbers(pc.coalesce(found.cast(words.type), words), leaf, spelling)
    return numbers, numbers.cast(pa.float64())


def _are_kept(numbers: pa.Array, floats: pa.Array, *, exactly: bool) -> bool:
    """Tell whether no number became infinite and, ``exactly``, no whole number became another."""
    large = numbers.filter(pc.greater_equal(pc.abs(floats), float(FLOAT64_EXACT))).to_pylist()
    if any(math.isinf(float(number)) and "inf" not in number.lower() for number in large):
        return False
    return not exactly or all(int(n) == float(n) for n in large if n.lstrip("+-").isdecimal())


def _to_booleans(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    if pa.types.is_boolean(values.type):
        return values
    words = pc.ascii_lower(spelling.words(values))
    found = pc.index_in(words, pa.array([*_TRUE, *_FALSE]))
    return pc.less(found, len(_TRUE)) if found.null_count == words.null_count else None


def _to_bytes(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    if arrays.is_bytes(values.type) or arrays.is_text(values.type):
        return values.cast(BINARY)
    return values.cast(pa.large_string()).cast(BINARY) if leaf.type == "text" else None


def _to_times(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    if evidence_of_type(values.type) == leaf.type:
        return _microseconds(values)
    if leaf.type != "timestamp" or not (arrays.is_text(values.type) or spelling.date_format):
        return None
    words = spelling.words(values)
    day_first, month_first = parse_dates(words, spelling.date_format)
    dates = day_first if leaf.day_first else month_first
    return dates if dates.null_count == words.null_count else None


def _to_labels(values: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array | None:
    ids = pa.nulls(len(values), pa.int64())
    if leaf.names and (
        leaf.numbers_are_names or evidence_of_type(values.type) in (Evidence.TEXT, Evidence.BYTES)
    ):
        values = pc.utf8_trim_whitespace(values.cast(pa.string()))
        ids = pc.index_in(values, _class_names(leaf.names)).cast(pa.int64())
        if ids.null_count == values.null_count:
            return ids
        values = pc.if_else(ids.is_null(), values, None)
        if leaf.numbers_are_names:
            others = _respelled_labels(spelling.words(values), leaf.names)
            return None if others is None else pc.coalesce(ids, others)
    numbers = _to_integers(
        values.cast(pa.string()) if arrays.is_bytes(values.type) else values, leaf, spelling
    )
    if numbers is None:
        return None
    ids = pc.coalesce(ids, numbers)
    is_unknown = pc.or_(pc.less(ids, UNLABELLED), pc.greater_equal(ids, leaf.num_classes))
    return None if is_unknown.true_count else ids


def _respelled_labels(words: pa.Array, names: tuple[str, ...]) -> pa.Array | None:
    """Find the classes of numbers and booleans that are spelled otherwise than their names."""
    distinct = pc.unique(words).drop_null()
    ids = pa.array(map(_ids_by_meaning(names).get, meanings(distinct.to_pylist())), pa.int64())
    return None if ids.null_count else ids.take(pc.index_in(words, distinct))


@lru_cache(maxsize=16)
def _ids_by_meaning(names: tuple[str, ...]) -> dict[Meaning, int]:
    known = {
        meaning: index
        for index, meaning in enumerate(meanings(names))
        if not isinstance(meaning, str) or meaning in ("true", "false")
    }
    return {Decimal(UNLABELLED): UNLABELLED, **known}


@lru_cache(maxsize=16)
def _class_names(names: tuple[str, ...]) -> pa.Array:
    return pa.array(names, pa.string())


def _numbers(words: pa.Array, leaf: Leaf, spelling: Spelling) -> pa.Array:
    words = without_currency(words) if leaf.has_currency else words
    numbers = parse_numbers(words, spelling.decimal or leaf.decimal, only=spelling.decimal is not None)
    if numbers.null_count > words.null_count:
        raise pa.ArrowInvalid("not a number")
    return numbers


def _microseconds(values: pa.Array) -> pa.Array:
    if pa.types.is_date(values.type):
        return values.cast(pa.timestamp("us")).cast(pa.int64())
    ticks = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())
    per_second = _TICKS_PER_SECOND[values.type.unit]
    if per_second <= 10**6:
        return pc.multiply_checked(ticks, 10**6 // per_second)
    return pa.array(
        np.floor_divide(ticks.fill_null(0).to_numpy(), 1000), mask=arrays.mask_of(ticks.is_null())
    )


_CONVERTERS: dict[str, Callable[[pa.Array, Leaf, Spelling], pa.Array | None]] = {
    **dict.fromkeys(FLOATS, _to_floats),
    **dict.fromkeys(TIME_UNITS, _to_times),
    **dict.fromkeys(("text", "bytes", "image"), _to_bytes),
    "bool": _to_booleans,
    "label": _to_labels,
}
