"""
Preprocessing that needs a full pass over the data, with tf.Transform's names and meanings.

A transform is a function from a dict of symbolic columns to a dict of output columns. Writing one imports
nothing heavy, so it is safe at the top of a DAG file.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_tfrecord.transform.analyzers import (
    combine_analyzer,
    count_per_key,
    histogram,
    max,
    mean,
    min,
    ptransform_analyzer,
    quantiles,
    size,
    sum,
    var,
    vocabulary,
)
from airflow_tfrecord.transform.columns import (
    Column,
    cast,
    exp,
    fill_missing,
    is_missing,
    log,
    log1p,
    sqrt,
    where,
)
from airflow_tfrecord.transform.mappers import (
    apply_buckets,
    apply_vocabulary,
    bucketize,
    bucketize_per_key,
    compute_and_apply_vocabulary,
    hash_strings,
    scale_by_min_max,
    scale_by_min_max_per_key,
    scale_to_0_1,
    scale_to_0_1_per_key,
    scale_to_z_score,
    scale_to_z_score_per_key,
)

if TYPE_CHECKING:
    import os

    from airflow_tfrecord.transform.fitted import FittedTransform

__all__ = [
    "Column",
    "apply_buckets",
    "apply_vocabulary",
    "bucketize",
    "bucketize_per_key",
    "cast",
    "combine_analyzer",
    "compute_and_apply_vocabulary",
    "count_per_key",
    "exp",
    "fill_missing",
    "hash_strings",
    "histogram",
    "is_missing",
    "load",
    "log",
    "log1p",
    "max",
    "mean",
    "min",
    "ptransform_analyzer",
    "quantiles",
    "scale_by_min_max",
    "scale_by_min_max_per_key",
    "scale_to_0_1",
    "scale_to_0_1_per_key",
    "scale_to_z_score",
    "scale_to_z_score_per_key",
    "size",
    "sqrt",
    "sum",
    "var",
    "vocabulary",
    "where",
]


def load(path: str | os.PathLike[str]) -> FittedTransform:
    """Return the fitted transform that was published with the version in this folder."""
    from airflow_tfrecord.storage.location import Location
    from airflow_tfrecord.transform.fitted import published_in

    return published_in(Location.parse(path))
