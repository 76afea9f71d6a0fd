"""The analyzers' arithmetic, against NumPy and exact fractions, however the data is cut."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord.statistics.accumulators import accumulate, compress, merge
from airflow_tfrecord.transform.results import results_of

NUMBERS = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1)).map(lambda values: np.array(values, np.int64)),
    st.lists(st.floats(width=32)).map(lambda values: np.array(values, np.float32)),
    st.lists(st.floats(-1e150, 1e150) | st.just(np.nan)).map(lambda values: np.array(values, np.float64)),
)


def analyzed(how, tables, **params):
    return {
        k: v.to_pylist() for k, v in results_of({"how": how, "width": 1, **params}, [merge(tables)]).items()
    }


@given(NUMBERS, st.integers(1, 4))
def test_mean_variance_and_extremes_are_exact_and_leave_out_what_is_not_finite(values, parts):
    pieces = np.array_split(values, parts)
    exact = [Fraction(value) for value in values[np.isfinite(values)].tolist()] or [Fraction()]
    mean = sum(exact) / len(exact)
    assert analyzed("sums", [accumulate("sums", {"weight": p}) for p in pieces], fields=["mean", "var"]) == {
        "mean": [float(mean)],
        "var": [float(sum((value - mean) ** 2 for value in exact) / len(exact))],
    }
    found = analyzed(
        "extremes", [accumulate("extremes", {"value": p}) for p in pieces], fields=["min", "max"]
    )
    assert found == {"min": [min(exact)], "max": [max(exact)]}


@given(st.lists(st.tuples(st.sampled_from([b"", b"a", b"b"]), st.integers(-99, 99)), min_size=1))
def test_statistics_for_each_key_are_numpys(rows):
    keys, values = (
        pa.array([key for key, _ in rows], pa.large_binary()),
        np.array([value for _, value in rows]),
    )
    found = analyzed("sums", [accumulate("sums", {"key": keys, "weight": values})], fields=["var"])
    assert found["keys"] == sorted(set(keys.to_pylist()))
    assert found["var"] == pytest.approx([np.var([v for k, v in rows if k == key]) for key in found["keys"]])


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 12), st.booleans())
def test_quantiles_stay_within_their_error_in_rank(seed, parts, num_buckets, is_sorted):
    random, points = np.random.default_rng(seed), 64
    values = np.append(random.lognormal(0, 3, 3000), np.ones(random.integers(2000)))
    values, weights = np.sort(values) if is_sorted else random.permutation(values), random.random(len(values))
    pieces = zip(np.array_split(values, parts), np.array_split(weights, parts), strict=True)
    tables = [compress(accumulate("summary", {"value": v, "weight": w}), points) for v, w in pieces]
    assert all(len(table) <= points + 1 for table in tables)
    for step, boundary in enumerate(analyzed("quantiles", tables, num_buckets=num_buckets)["boundaries"], 1):
        below, up_to = (
            weights[side].sum() / weights.sum() for side in (values < boundary, values <= boundary)
        )
        assert below - 1 / points <= step / num_buckets <= up_to + 1 / points


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2))), st.booleans(), st.integers(1, 3))
def test_counts_of_text_and_of_pairs_are_pythons(rows, is_encoded, parts):
    words = [b"a", b"", b"a", b"b"]
    indexes, labels = np.array(rows, np.int64).reshape(-1, 2).T
    text = pa.DictionaryArray.from_arrays(pa.array(indexes, pa.int32()), pa.array(words, pa.large_binary()))
    text = text if is_encoded else text.dictionary_decode()
    pieces = np.array_split(np.arange(len(rows)), parts)

    def counts(**columns):
        tables = [accumulate("counts", {role: c.take(p) for role, c in columns.items()}) for p in pieces]
        return sorted((tuple(row.values())[:-1], row["count"]) for row in merge(tables).to_pylist())

    assert counts(x=text) == sorted(Counter((words[index],) for index in indexes).items())
    assert counts(x=text, label=labels) == sorted(Counter((words[i], label) for i, label in rows).items())
