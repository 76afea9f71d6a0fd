"""From accumulators to the results of the analyzers."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.statistics.accumulators import in_order, ranked, totals
from airflow_tfrecord.transform.evaluation import Results
from airflow_tfrecord.transform.ranking import ranked_tokens


def results_of(params: Mapping[str, Any], inputs: Sequence[Any]) -> Results:
    """Work out a built-in analyzer. A group that has no values gets zeros."""
    how, table = params["how"], inputs[0]
    if how == "vocabulary":
        return ranked_tokens(inputs, params)
    if how == "count_per_key":
        table = in_order(table)
        return {"keys": table["x"].combine_chunks(), "counts": table["count"].combine_chunks()}
    if how == "histogram":
        edges = np.ravel(inputs[1])
        # As in tf.Transform, the first bin is open below, and values past the last edge add one.
        bins = np.maximum(table["x"].to_numpy() - 1, 0)
        counts = np.bincount(bins, table["count"].to_numpy(), len(edges) - 1).astype(np.int64)
        return {"counts": pa.array(counts), "boundaries": pa.array(edges)}
    keys = pc.unique(table["key"]).sort() if "key" in table.column_names else None
    layout = _Groups(keys, params["width"])
    found = {"sums": _moments, "extremes": _extremes, "quantiles": _quantiles}[how](table, layout, params)
    return found if keys is None else {"keys": keys.cast(BINARY), **found}


class _Groups:
    """Numbers the groups: key by key, and within a key position by position."""

    def __init__(self, keys: pa.Array | None, width: int) -> None:
        self._keys, self._width = keys, width
        self.count = (1 if keys is None else len(keys)) * width

    def of(self, table: pa.Table) -> Any:
        index = np.zeros(len(table), np.int64)
        if self._keys is not None:
            index += pc.index_in(table["key"], self._keys).to_numpy().astype(np.int64) * self._width
        return index + table["position"].to_numpy() if "position" in table.column_names else index


def _moments(table: pa.Table, groups: _Groups, params: Mapping[str, Any]) -> dict[str, pa.Array]:
    sums = totals(table.append_column("group", pa.array(groups.of(table))), ["group"])
    rows = [sums.get((group,), [Fraction()] * 3) for group in range(groups.count)]
    formulas = {
        "size": lambda n, total, squares: n,
        "sum": lambda n, total, squares: total,
        "mean": lambda n, total, squares: n and total / n,
        "var": lambda n, total, squares: n and squares / n - (total / n) ** 2,
    }
    found = {}
    for field in params["fields"]:
        exact = [formulas[field](*row) for row in rows]
        is_whole = params.get("is_whole")
        try:
            found[field] = (
                pa.array(map(int, exact), pa.int64())
                if is_whole
                else pa.array(map(float, exact), pa.float64())
            )
        except OverflowError:
            raise BadInputError(
                f"The {field} of a column is too large for its type. Scale the column down first."
            ) from None
    return found


def _extremes(table: pa.Table, groups: _Groups, params: Mapping[str, Any]) -> dict[str, pa.Array]:
    table = table.drop_null()
    found = {}
    for field in params["fields"]:
        values = table[field].to_numpy()
        dense = np.zeros(groups.count, values.dtype)
        # Which of 0.0 and -0.0 is kept would depend on the order.
        dense[groups.of(table)] = values + 0 if values.dtype.kind == "f" else values
        found[field] = pa.array(dense)
    return found


def _quantiles(table: pa.Table, groups: _Groups, params: Mapping[str, Any]) -> dict[str, pa.Array]:
    count = params["num_buckets"]
    boundaries = np.zeros((groups.count, count - 1))
    if len(table):
        table, edges, before = ranked(table)
        targets = before[edges[:-1], None] + np.diff(before[edges])[:, None] * np.arange(1, count) / count
        # A boundary belongs to the bucket above it, so it is the first value past the target.
        picks = np.minimum(before.searchsorted(targets, "right") - 1, edges[1:, None] - 1)
        boundaries[groups.of(table)[edges[:-1]]] = table["value"].to_numpy()[picks]
    return {"boundaries": pa.array(boundaries.ravel())}
