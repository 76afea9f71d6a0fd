"""Scoring and ordering the tokens of a vocabulary."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.statistics.accumulators import in_order, merge, totals

# tf.Transform keeps a label's share of a token this far from 0 and 1.
_LEAST_SHARE = 1e-6


def ranked_tokens(tables: Sequence[pa.Table], params: Mapping[str, Any]) -> dict[str, pa.Array]:
    """Return the ``tokens`` of a vocabulary and their ``scores``, from the counts of tokens and of labels."""
    pairs, *labels = map(_as_counts, tables)
    reserved = pa.array([token.encode() for token in params["reserved"]], BINARY)
    # A vocabulary's file has a line for each token.
    pairs = pairs.filter(pc.invert(pc.match_substring_regex(pairs["x"], r"^$|[\n\r]")))
    tokens = merge([pairs.select(["x", "count"])]) if labels else pairs
    scores = _mutual_information(tokens, pairs, labels[0], params) if labels else tokens["count"]
    table = pa.table({"tokens": tokens["x"], "scores": scores})
    if params["threshold"] is not None:
        table = table.filter(pc.greater_equal(table["scores"], params["threshold"]))
    table = table.sort_by([("scores", "descending"), ("tokens", "descending")])[: params["top_k"]]
    table = table.filter(pc.invert(pc.is_in(table["tokens"], reserved)))
    return {
        "tokens": pa.concat_arrays([reserved, *table["tokens"].chunks]),
        "scores": pa.array(np.append(np.full(len(reserved), -1.0), table["scores"].to_numpy())),
    }


def _as_counts(table: pa.Table) -> pa.Table:
    """Turn counts, or exact sums of weights, into a float for each group, in a fixed order."""
    groups = [name for name in ("x", "label") if name in table.column_names]
    if "count" in table.column_names:
        counts = pa.table(
            {name: table[name] for name in groups} | {"count": table["count"].cast(pa.float64(), safe=False)}
        )
    else:
        sums = totals(table, groups)
        columns = {
            name: pa.array([group[at] for group in sums], table[name].type) for at, name in enumerate(groups)
        }
        counts = pa.table(
            columns | {"count": pa.array([float(row[1]) for row in sums.values()], pa.float64())}
        )
    return in_order(counts) if "label" in groups else counts


def _mutual_information(
    tokens: pa.Table, pairs: pa.Table, labels: pa.Table, params: Mapping[str, Any]
) -> NDArray[np.float64]:
    """Give each token's mutual information with the labels, in bits, times the number of examples."""
    x, n = tokens["count"].to_numpy(), math.fsum(labels["count"].to_pylist())
    if (np.round(x) > round(n)).any():
        raise BadInputError(
            "A token occurs more often than there are rows. For labels, a row may have it only once."
        )
    least = params["min_diff"]
    if least is None:
        least = int(np.interp(n, [10_000, 1_000_000], [2, 25]))
    token_of = pc.index_in(pairs["x"], tokens["x"].combine_chunks()).to_numpy()
    label_of = pc.index_in(pairs["label"], labels["label"].combine_chunks()).to_numpy()
    counts, scores = pairs["count"].to_numpy(), np.zeros(len(x))
    expected = cache(_expected_information)
    for label, y in enumerate(labels["count"].to_pylist()):
        together = np.zeros(len(x))
        together[token_of[label_of == label]] = counts[label_of == label]
        together = np.clip(together, _LEAST_SHARE * x, (1 - _LEAST_SHARE) * x)
        tells = (x > 0) & (y > 0) & (np.round(x) != round(n)) & (abs(x * y / (n or 1) - together) >= least)
        scores[tells] += together[tells] * np.log2(together[tells] * n / (x[tells] * y))
        if params["adjusted"]:
            scores[tells] -= np.array([expected(n, count, y) for count in x[tells].tolist()])
    return scores


def _expected_information(n: float, x: float, y: float) -> float:
    """Average the same term over the hypergeometric distribution, that of a token that tells nothing."""
    mean = x * y / n
    # Further out than this, the distribution has no mass that a float could hold.
    reach = 40 + 12 * math.sqrt(mean)
    k = np.arange(
        round(max(0, x + y - n, mean - reach)), round(min(x, y, mean + reach)) + 1, dtype=np.float64
    )
    steps = np.log((x - k[:-1]) * (y - k[:-1])) - np.log((k[:-1] + 1) * (n - x - y + k[:-1] + 1))
    logs = np.append(0.0, steps.cumsum())
    chances = np.exp(logs - logs.max())
    return float((chances * k * np.log2(np.maximum(k, 1) / mean)).sum() / chances.sum())
