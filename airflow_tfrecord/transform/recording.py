"""What analyzers and mappers are recorded with, and the checks of their arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count
from numbers import Integral, Real
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.transform.columns import Column, apply, as_column, cast, dtype_named, recording
from airflow_tfrecord.transform.kinds import FLOATS, NUMBERS, TOKENS, require


def accumulate(op: str, params: dict[str, Any] | None = None, /, **columns: Column | None) -> Column:
    """Record an accumulator over the given columns, each under the name of its role."""
    given = {role: column for role, column in columns.items() if column is not None}
    return apply(op, *given.values(), roles=list(given), **params or {})


def analyze(how: str, inputs: Sequence[Column], name: str | None, **params: Any) -> Column:
    """Record an analyzer, which works its results out from accumulators."""
    analyzer = apply("analyze", *inputs, how=how, **params)
    if name is not None:
        if not re.fullmatch(r"\w[\w.-]{0,100}", str(name), re.ASCII):
            raise InvalidSpecError(f'The name {name!r} may hold only letters, digits, "_", "-" and ".".')
        # As in TensorFlow, a name that is taken gets a number.
        names = (f"{name}_{number}" if number else name for number in count())
        next(each for each in names if recording.get().names.setdefault(each, analyzer._id) == analyzer._id)
    return analyzer


def result(analyzer: Column, field: str, dtype: str, shape: Sequence[int | None]) -> Column:
    """Record one of an analyzer's results."""
    return apply("result", analyzer, field=field, dtype=dtype, shape=list(shape))


def grouped(
    op: str,
    x: Column,
    key: Column | None,
    elementwise: bool,
    params: dict[str, Any] | None = None,
    **more: Column | None,
) -> Column:
    """Record an accumulator of numbers, with a group for each key and each position that is asked for."""
    dtype_of(x, NUMBERS)
    position = apply("position", x) if shape_of(x, elementwise) else None
    role = "weight" if op == "sums" else "value"
    return accumulate(
        op, params, key=None if key is None else as_tokens(key), position=position, **{role: x}, **more
    )


def width_of(x: Column, elementwise: bool) -> int:
    """Return how many positions of a row are analyzed apart."""
    return x._kind.size if x._kind and shape_of(x, elementwise) else 1


def quantiles_of(
    x: Column,
    key: Column | None,
    num_buckets: int,
    epsilon: float,
    weights: Column | None,
    elementwise: bool,
    name: str | None,
) -> Column:
    """Record the analyzer of quantiles."""
    num_buckets = whole_number("num_buckets", num_buckets, 1)
    if not isinstance(epsilon, Real) or not 0 < float(epsilon) <= 1:
        raise InvalidSpecError(f"epsilon must be above 0 and at most 1, not {epsilon!r}.")
    if weights is not None:
        dtype_of(weights, NUMBERS)
    # Rounded, so that most changes of epsilon or num_buckets find the same accumulator in the cache.
    points = max(4096, 1 << int(2 / float(epsilon)).bit_length())
    summary = grouped("summary", x, key, elementwise, {"points": points}, weight=weights)
    return analyze("quantiles", [summary], name, num_buckets=num_buckets, width=width_of(x, elementwise))


def as_tokens(x: Column) -> Column:
    """Spell integers out, as tf.Transform does for vocabularies."""
    return x if dtype_of(x, TOKENS) in ("text", "bytes") else cast(x, "text")


def dtype_of(x: Column, allowed: Sequence[str]) -> str:
    """Check a column's type and return it. Before the types are known, any allowed one will do."""
    if not isinstance(x, Column):
        raise InvalidSpecError(f'{x!r:.80} is not a column. Give one such as inputs["name"].')
    require([x._kind] if x._kind else [], allowed)
    return x._kind.stored_dtype if x._kind else allowed[-1]


def float_dtype(x: Column, output_dtype: Any) -> str:
    """Return the type of a column's mean."""
    own = max(dtype_of(x, NUMBERS), "float32", key=NUMBERS.index)
    if (name := dtype_named(output_dtype or own)) not in FLOATS:
        raise InvalidSpecError(f"output_dtype must be float32 or float64, not {name}.")
    return name


def whole_number(setting: str, value: Any, least: int) -> int:
    """Refuse anything but a whole number of at least this."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InvalidSpecError(f"{setting} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_file_format(file_format: str) -> None:
    """Refuse tf.Transform's other formats for vocabularies."""
    if file_format != "text":
        raise InvalidSpecError(f'file_format can only be "text", not {file_format!r}.')


def ascending(boundaries: Any) -> Any:
    """Refuse boundaries that are given out of order, or as more than one row."""
    if not isinstance(boundaries, Column):
        as_column(boundaries)
        boundaries = list(
            boundaries[0] if len(boundaries) == 1 and hasattr(boundaries[0], "__len__") else boundaries
        )
        if not all(isinstance(edge, Real) for edge in boundaries) or boundaries != sorted(boundaries):
            raise InvalidSpecError("Boundaries must be one list of ascending numbers.")
        return [float(edge) for edge in boundaries]
    return boundaries


def shape_of(x: Column, elementwise: bool) -> list[int | None]:
    """Return the shape of a statistic of a column."""
    shape = list(x._kind.shape) if x._kind and elementwise else []
    if None in shape:
        raise InvalidSpecError("Only lists of a fixed length can be analyzed position by position.")
    return shape
