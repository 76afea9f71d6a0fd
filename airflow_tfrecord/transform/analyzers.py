"""Analyzers: what takes a full pass over the data. Missing values, NaN and infinities are left out."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from numbers import Real
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.transform.columns import Column, apply, cast, dtype_named, recording
from airflow_tfrecord.transform.kinds import NUMBERS, TOKENS
from airflow_tfrecord.transform.recording import (
    accumulate,
    analyze,
    as_tokens,
    ascending,
    check_file_format,
    dtype_of,
    float_dtype,
    grouped,
    quantiles_of,
    result,
    shape_of,
    whole_number,
    width_of,
)


def min(x: Column, reduce_instance_dims: bool = True, name: str | None = None) -> Column:
    """Return the least value, or without ``reduce_instance_dims`` that of each position in a tensor."""
    return _statistic("extremes", "min", x, not reduce_instance_dims, name, dtype_of(x, NUMBERS))


def max(x: Column, reduce_instance_dims: bool = True, name: str | None = None) -> Column:
    """Return the greatest value."""
    return _statistic("extremes", "max", x, not reduce_instance_dims, name, dtype_of(x, NUMBERS))


def sum(x: Column, reduce_instance_dims: bool = True, name: str | None = None) -> Column:
    """Return the sum, rounded only once."""
    dtype = builtins.max(dtype_of(x, NUMBERS), "int64", key=NUMBERS.index)
    return _statistic("sums", "sum", x, not reduce_instance_dims, name, dtype)


def size(x: Column, reduce_instance_dims: bool = True, name: str | None = None) -> Column:
    """Return the number of values that are not missing, whether or not they are finite."""
    return _statistic("sums", "size", apply("position", x), not reduce_instance_dims, name, "int64")


def mean(
    x: Column, reduce_instance_dims: bool = True, name: str | None = None, output_dtype: Any = None
) -> Column:
    """Return the mean."""
    return _statistic("sums", "mean", x, not reduce_instance_dims, name, float_dtype(x, output_dtype))


def var(
    x: Column, reduce_instance_dims: bool = True, name: str | None = None, output_dtype: Any = None
) -> Column:
    """Return the population's variance."""
    return _statistic("sums", "var", x, not reduce_instance_dims, name, float_dtype(x, output_dtype))


def quantiles(
    x: Column,
    num_buckets: int,
    epsilon: float,
    weights: Column | None = None,
    reduce_instance_dims: bool = True,
    name: str | None = None,
) -> Column:
    """Return the ``num_buckets - 1`` boundaries of equal buckets, within ``epsilon`` in rank."""
    analyzer = quantiles_of(x, None, num_buckets, epsilon, weights, not reduce_instance_dims, name)
    shape = [*(shape_of(x, not reduce_instance_dims) or [1]), int(num_buckets) - 1]
    return result(
        analyzer, "boundaries", "float32" if x._kind and x._kind.dtype == "float32" else "float64", shape
    )


def count_per_key(
    key: Column, key_vocabulary_filename: str | None = None, name: str | None = None
) -> tuple[Column, Column]:
    """Return the distinct keys, in ascending order, and how often each occurs."""
    dtype = dtype_of(key, TOKENS)
    analyzer = analyze("count_per_key", [accumulate("counts", x=key)], name or key_vocabulary_filename)
    return result(analyzer, "keys", dtype, [None]), result(analyzer, "counts", "int64", [None])


def histogram(
    x: Column, boundaries: Any = None, categorical: bool = False, name: str | None = None
) -> tuple[Column, Column]:
    """
    Return counts, and the boundaries or categories that they belong to.

    :param boundaries: Ascending numbers, or how many to spread from the least value to the greatest.
        By default 0, 0.1 and so on to 1. As in tf.Transform, each is lowered by 0.0001.
    """
    if categorical:
        return count_per_key(x, name=name)[::-1]
    x = cast(x, "float32")
    if isinstance(boundaries, int):
        whole_number("boundaries", boundaries, 2)
        low, high = min(x), max(x)
        boundaries = low + (high - low) * [step / (boundaries - 1) for step in range(boundaries)]
    edges = (
        cast(ascending([step / 10 for step in range(11)] if boundaries is None else boundaries), "float32")
        - 0.0001
    )
    counts = accumulate("counts", x=apply("buckets", x, edges), finite=x)
    analyzer = analyze("histogram", [counts, edges], name)
    return result(analyzer, "counts", "int64", [None]), result(analyzer, "boundaries", "float32", [1, None])


def vocabulary(
    x: Column,
    *,
    top_k: int | None = None,
    frequency_threshold: float | None = None,
    vocab_filename: str | None = None,
    store_frequency: bool = False,
    reserved_tokens: Sequence[str] | None = None,
    weights: Column | None = None,
    labels: Column | None = None,
    use_adjusted_mutual_info: bool = False,
    min_diff_from_avg: float | None = None,
    file_format: str = "text",
    name: str | None = None,
) -> Column:
    """
    Return the distinct tokens, by descending score and then by descending bytes, for ``apply_vocabulary``.

    The score is a token's count, or its sum of ``weights``, or its mutual information with ``labels``.

    :param top_k: Keep only this many.
    :param frequency_threshold: Keep only those whose score is at least this.
    :param vocab_filename: Publish it as ``VOCAB_FILENAME.vocab.txt``, with scores if ``store_frequency``.
    :param reserved_tokens: Put these first.
    :param use_adjusted_mutual_info: Take off the mutual information that chance alone would give.
    :param min_diff_from_avg: Pass over a label whose count with the token is nearer than this to what chance
        would give. By default it is from 2 to 25, by the size of the data.
    """
    if top_k is not None:
        top_k = whole_number("top_k", top_k, 0)
    for setting, value in (
        ("frequency_threshold", frequency_threshold),
        ("min_diff_from_avg", min_diff_from_avg),
    ):
        if value is not None and not (isinstance(value, Real) and float(value) >= 0):
            raise InvalidSpecError(f"{setting} must be a number of at least 0, not {value!r}.")
    if labels is None and use_adjusted_mutual_info:
        raise InvalidSpecError("use_adjusted_mutual_info needs labels.")
    reserved = [token.decode() if isinstance(token, bytes) else str(token) for token in reserved_tokens or ()]
    if isinstance(reserved_tokens, str) or len({t for t in reserved if t.splitlines() == [t]}) < len(
        reserved
    ):
        raise InvalidSpecError("reserved_tokens must be a list of distinct strings, each of one line.")
    check_file_format(file_format)
    if weights is not None:
        dtype_of(weights, NUMBERS)

    def counted(**columns: Column | None) -> Column:
        return (
            accumulate("counts", **columns)
            if weights is None
            else accumulate("sums", weight=weights, **columns)
        )

    counts = [counted(x=as_tokens(x), label=labels)]
    if labels is not None:
        dtype_of(labels, TOKENS)
        counts.append(counted(label=labels))
    settings = {
        "top_k": top_k,
        "threshold": frequency_threshold and float(frequency_threshold),
        "reserved": reserved,
        "adjusted": use_adjusted_mutual_info,
        "min_diff": min_diff_from_avg and float(min_diff_from_avg),
        "store_frequency": store_frequency,
    }
    return result(
        analyze("vocabulary", counts, vocab_filename or name, **settings), "tokens", "bytes", [None]
    )


def combine_analyzer(
    inputs: Sequence[Column],
    combine_fn: Any,
    output_dtypes: Sequence[Any],
    output_shapes: Sequence[Sequence[int | None]],
    name: str | None = None,
) -> list[Column]:
    """
    Analyze with a Beam ``CombineFn``, and return its outputs.

    It is given each row's value or, with several inputs, a tuple of them. It gives one output, or a tuple.
    """
    if isinstance(combine_fn, type) or not hasattr(combine_fn, "merge_accumulators"):
        raise InvalidSpecError(f"combine_fn must be an instance of a Beam CombineFn, not {combine_fn!r}.")
    return _own("combine", inputs, combine_fn, output_dtypes, output_shapes, name)


def ptransform_analyzer(
    inputs: Sequence[Column],
    ptransform: Any,
    output_dtypes: Sequence[Any],
    output_shapes: Sequence[Sequence[int | None]],
    name: str | None = None,
) -> list[Column]:
    """
    Analyze with a Beam ``PTransform``, and return its outputs.

    It is given a PCollection of batches, each a tuple with an array for each input. It returns, for each
    output, a PCollection of one element.
    """
    if isinstance(ptransform, type) or not hasattr(ptransform, "expand"):
        raise InvalidSpecError(f"ptransform must be an instance of a Beam PTransform, not {ptransform!r}.")
    return _own("gather_all", inputs, ptransform, output_dtypes, output_shapes, name)


def _own(
    op: str,
    inputs: Sequence[Column],
    own: Any,
    dtypes: Sequence[Any],
    shapes: Sequence[Sequence[int | None]],
    name: str | None,
) -> list[Column]:
    inputs = [inputs] if isinstance(inputs, Column) else inputs
    if not inputs or not dtypes or len(dtypes) != len(shapes):
        raise InvalidSpecError("Give at least one input, and a type and a shape for each output.")
    objects = recording.get().objects
    # Nothing else about the user's object is the same in every process.
    number = len(objects) if op == "combine" else None
    gathered = accumulate(op, {"number": number}, **{f"x{index}": x for index, x in enumerate(inputs)})
    outputs = [(dtype_named(dtype), list(shape)) for dtype, shape in zip(dtypes, shapes, strict=True)]
    analyzer = analyze(op, [gathered], name, outputs=outputs, number=len(objects))
    objects[gathered._id if op == "combine" else analyzer._id] = own
    return [result(analyzer, str(index), *output) for index, output in enumerate(outputs)]


def _statistic(op: str, field: str, x: Column, elementwise: bool, name: str | None, dtype: str) -> Column:
    analyzer = analyze(
        op,
        [grouped(op, x, None, elementwise)],
        name,
        fields=[field],
        is_whole=dtype == "int64",
        width=width_of(x, elementwise),
    )
    return result(analyzer, field, dtype, shape_of(x, elementwise))
