"""Mappers: what is done to each row. They take scalars and lists, and a missing value stays missing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.analyzers import vocabulary
from airflow_tfrecord.transform.columns import Column, apply, as_column, cast, recording, sqrt, where
from airflow_tfrecord.transform.kinds import NUMBERS, STRINGS
from airflow_tfrecord.transform.recording import (
    analyze,
    as_tokens,
    ascending,
    check_file_format,
    dtype_of,
    float_dtype,
    grouped,
    quantiles_of,
    result,
    whole_number,
    width_of,
)


def scale_to_z_score(
    x: Column, elementwise: bool = False, name: str | None = None, output_dtype: Any = None
) -> Column:
    """Subtract the mean and divide by the standard deviation, unless that is 0."""
    return scale_to_z_score_per_key(x, None, elementwise, None, name, output_dtype)


def scale_to_z_score_per_key(
    x: Column,
    key: Column | None,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Column:
    """Like ``scale_to_z_score``, within each key. Under an unknown key, a value stays as it is."""
    mean, var = _statistics("sums", ["mean", "var"], x, key, elementwise, name or key_vocabulary_filename)
    deviation = sqrt(var)
    return cast(
        (cast(x, "float64") - mean) / where(deviation == 0, 1, deviation), float_dtype(x, output_dtype)
    )


def scale_to_0_1(x: Column, elementwise: bool = False, name: str | None = None) -> Column:
    """Scale so that the least value is 0 and the greatest 1. A constant column gives its sigmoid."""
    return scale_by_min_max(x, 0.0, 1.0, elementwise, name)


def scale_to_0_1_per_key(
    x: Column,
    key: Column,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
) -> Column:
    """Like ``scale_to_0_1``, within each key. An unknown key counts as a constant column."""
    return scale_by_min_max_per_key(x, key, 0.0, 1.0, elementwise, key_vocabulary_filename, name)


def scale_by_min_max(
    x: Column,
    output_min: float = 0.0,
    output_max: float = 1.0,
    elementwise: bool = False,
    name: str | None = None,
) -> Column:
    """Like ``scale_to_0_1``, to another range."""
    return scale_by_min_max_per_key(x, None, output_min, output_max, elementwise, None, name)


def scale_by_min_max_per_key(
    x: Column,
    key: Column | None,
    output_min: float = 0.0,
    output_max: float = 1.0,
    elementwise: bool = False,
    key_vocabulary_filename: str | None = None,
    name: str | None = None,
) -> Column:
    """Like ``scale_to_0_1_per_key``, to another range."""
    if not output_min < output_max:
        raise InvalidSpecError(
            f"output_min must be less than output_max, but they are {output_min} and {output_max}."
        )
    low, high = _statistics("extremes", ["min", "max"], x, key, elementwise, name or key_vocabulary_filename)
    x = cast(x, "float64")
    scaled = where(low < high, (x - low) / (high - low), apply("sigmoid", x))
    return cast(scaled * (output_max - output_min) + output_min, "float32")


def bucketize(
    x: Column,
    num_buckets: int,
    epsilon: float | None = None,
    weights: Column | None = None,
    elementwise: bool = False,
    name: str | None = None,
) -> Column:
    """Number each value by its quantile, from 0. The error in rank is by default at most 0.01."""
    return _bucketize(x, None, num_buckets, epsilon, weights, elementwise, name)


def bucketize_per_key(
    x: Column,
    key: Column,
    num_buckets: int,
    epsilon: float | None = None,
    weights: Column | None = None,
    name: str | None = None,
) -> Column:
    """Like ``bucketize``, within each key. An unknown key gives -1."""
    return _bucketize(x, key, num_buckets, epsilon, weights, False, name)


def apply_buckets(x: Column, bucket_boundaries: Any, name: str | None = None) -> Column:
    """Count the boundaries that each value is not below, so that a bucket includes its lower bound."""
    return apply("buckets", x, ascending(bucket_boundaries))


def apply_vocabulary(
    x: Column,
    deferred_vocab_filename_tensor: Column | Sequence[str] | str | os.PathLike[str],
    *,
    default_value: int = -1,
    num_oov_buckets: int = 0,
    file_format: str = "text",
    name: str | None = None,
) -> Column:
    """
    Replace each token by its position in a vocabulary.

    :param deferred_vocab_filename_tensor: What ``vocabulary`` returned, a list, or a file of tokens.
    :param default_value: What an unknown token gives, unless there are ``num_oov_buckets``.
    :param num_oov_buckets: An unknown token then gives the vocabulary's size plus its hash modulo this.
    """
    num_oov_buckets = whole_number("num_oov_buckets", num_oov_buckets, 0)
    check_file_format(file_format)
    given: Any = deferred_vocab_filename_tensor
    if isinstance(given, str | os.PathLike):
        given = Location.parse(given).read().splitlines()
    if not isinstance(given, Column):
        given = [token if isinstance(token, bytes) else str(token) for token in given]
        if not given or len(set(given)) < len(given):
            raise InvalidSpecError("A vocabulary must have at least one token, and none twice.")
    dtype_of(tokens := as_column(given), STRINGS)
    return apply("lookup", as_tokens(x), tokens, default=int(default_value), oov=num_oov_buckets)


def compute_and_apply_vocabulary(
    x: Column,
    *,
    default_value: int = -1,
    num_oov_buckets: int = 0,
    min_diff_from_avg: float | None = 0.0,
    **settings: Any,
) -> Column:
    """Make a ``vocabulary``, whose other arguments this takes too, and apply it."""
    tokens = vocabulary(x, min_diff_from_avg=min_diff_from_avg, **settings)
    return apply_vocabulary(x, tokens, default_value=default_value, num_oov_buckets=num_oov_buckets)


def hash_strings(
    strings: Column, hash_buckets: int, key: Sequence[int] | None = None, name: str | None = None
) -> Column:
    """Give each string's FarmHash fingerprint modulo ``hash_buckets``, or with a ``key`` its SipHash."""
    hash_buckets = whole_number("hash_buckets", hash_buckets, 1)
    if key is not None and (
        len(key) != 2 or not all(type(part) is int and 0 <= part < 2**63 for part in key)
    ):
        raise InvalidSpecError(f"key must be two whole numbers of up to 63 bits, not {key!r}.")
    return apply("hash", strings, buckets=hash_buckets, key=key and list(key))


def _groups(analyzer: Column, x: Column, key: Column | None, elementwise: bool) -> Column | None:
    """Return each value's group in an analyzer's results, which is negative under an unknown key."""
    width = width_of(x, elementwise)
    position = apply("position", x) if width > 1 else None
    if key is None:
        return position
    index = apply("lookup", as_tokens(key), result(analyzer, "keys", "bytes", [None]), default=-1, oov=0)
    return index if position is None else index * width + position


def _statistics(
    op: str, fields: list[str], x: Column, key: Column | None, elementwise: bool, name: str | None
) -> list[Column]:
    analyzer = analyze(
        op, [grouped(op, x, key, elementwise)], name, fields=fields, width=width_of(x, elementwise)
    )
    if (groups := _groups(analyzer, x, key, elementwise)) is None:
        return [result(analyzer, field, "float64", []) for field in fields]
    return [apply("take", groups, result(analyzer, field, "float64", [None])) for field in fields]


def _bucketize(
    x: Column,
    key: Column | None,
    num_buckets: int,
    epsilon: float | None,
    weights: Column | None,
    elementwise: bool,
    name: str | None,
) -> Column:
    num_buckets = whole_number("num_buckets", num_buckets, 1)
    dtype_of(x, NUMBERS)
    epsilon = min(1 / num_buckets, 0.01) if epsilon is None else epsilon
    analyzer = quantiles_of(x, key, num_buckets, epsilon, weights, elementwise, name)
    boundaries = result(analyzer, "boundaries", "float64", [None])
    if x._kind and x._kind.dtype == "float64" and recording.get().nodes[x._id].op != "input":
        # A boundary is one of the values, and TensorFlow may work that value out a few bits lower.
        boundaries = boundaries - abs(boundaries) * 1e-13
    if (groups := _groups(analyzer, x, key, elementwise)) is None:
        return apply("buckets", x, boundaries)
    return where(groups < 0, -1, apply("buckets", x, boundaries, groups, width=num_buckets - 1))
