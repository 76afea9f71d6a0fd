"""The transform that both sides of the benchmark run."""

from typing import Any

NUMBERS = ("dep_delay", "arr_delay", "air_time", "distance")
WORDS = ("carrier", "tailnum", "origin", "dest")
BUCKETED = ("distance", "sched_dep_time")


def outputs(tft: Any, columns: dict[str, Any]) -> dict[str, Any]:
    """Make 4 z-scores, 4 vocabularies and 2 bucketizations, with either library."""
    return {
        **{f"{name}_z": tft.scale_to_z_score(columns[name]) for name in NUMBERS},
        **{f"{name}_id": tft.compute_and_apply_vocabulary(columns[name]) for name in WORDS},
        **{f"{name}_bucket": tft.bucketize(columns[name], 10) for name in BUCKETED},
    }


def ours(inputs: dict[str, Any]) -> dict[str, Any]:
    """Fill in what is missing, as the peer's input is, and transform."""
    from airflow_tfrecord import transform

    return outputs(
        transform, {name: transform.fill_missing(inputs[name]) for name in (*NUMBERS, *WORDS, *BUCKETED)}
    )
