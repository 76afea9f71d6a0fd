import json
from collections import Counter
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord.statistics.value_accumulator import ValueAccumulator
from tests.support.building import files_of
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

NUMBERS = st.one_of(
    st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9), min_size=1).map(
        lambda v: np.array(v, np.int64)
    ),
    st.lists(st.integers(0, 2**64 - 1), min_size=1).map(lambda v: np.array(v, np.uint64)),
    *(
        st.lists(st.floats(width=width, allow_nan=False, allow_infinity=False), min_size=1).map(
            lambda v, width=width: np.array(v, f"float{width}") + np.float32(0)
        )
        for width in (32, 64)
    ),
)


def statistics(dataset, split="train"):
    return json.loads(files_of(dataset)["statistics.json"])["splits"][split]["features"]


@given(NUMBERS, st.integers(1, 4), st.integers(1, 6))
def test_accumulator_is_exact_and_the_same_however_the_values_are_cut(values, parts, most):
    whole, merged = ValueAccumulator(most), ValueAccumulator(most)
    whole.add(values)
    for piece in np.array_split(values[::-1], parts):
        part = ValueAccumulator(most)
        part.add(piece)
        merged.take_in([part.saved()])
    assert (merged.numbers(), merged.most_common(9)) == (whole.numbers(), whole.most_common(9))
    found, exact = whole.numbers(), list(map(Fraction, values.tolist()))
    assert (found.min, found.max, found.mean) == (min(exact), max(exact), float(sum(exact) / len(exact)))
    assert whole.distinct == (len(set(exact)) if len(set(exact)) <= most else None)
    if values.dtype != np.float64:
        bins = [value // Fraction(2) ** found.histogram.exponent for value in exact]
        assert found.histogram.by_index == {
            index: bins.count(index) for index in range(min(bins), max(bins) + 1)
        }


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.lists(st.integers(0, 30), max_size=9), max_size=4), max_size=4), st.integers(1, 20)
)
def test_strings_are_counted_or_sketched_alike_however_they_are_cut(units, most):
    total = ValueAccumulator(most)
    for batches in units:
        part = ValueAccumulator(most)
        for index, numbers in enumerate(batches):
            strings = pa.array([b"%d" % number for number in numbers], pa.large_binary())
            part.add(strings.dictionary_encode() if index == 2 else strings)
        total.take_in([part.saved()])
    counts = Counter(b"%d" % number for batches in units for numbers in batches for number in numbers)
    is_counted = len(counts) <= most
    assert total.distinct == (len(counts) if is_counted else None)
    assert dict(total.most_common(99)) == (counts if is_counted else {})
    hashes = sorted((xxhash.xxh3_64_intdigest(value) >> 16, count) for value, count in counts.items())
    found = total.sketch()
    assert (list(zip(found.hashes, found.counts, strict=True)) if found else []) == hashes


def test_each_kind_of_feature_is_described(project):
    table = {
        "n": [1, 3, None, 3],
        "x": [0.5, float("nan"), float("inf"), 1.5],
        "exact": [1e100, None, 1e100, 4e100],
        "word": ["a", "bb", "a", None],
        "kind": ["cat", "dog", "dog", None],
        "flag": [True, True, False, True],
        "tags": [["a"], [], ["a", "b", "c"], []],
        "pair": pa.array([[1, 2]] * 4, pa.list_(pa.int64(), 2)),
        "user": [{"age": 30}] * 4,
        "image": [picture("PNG")] * 4,
    }
    found = statistics(
        project.build(project.parquet(table), features={"n": "int64", "kind": "label", "image": "image"})
    )
    assert found["n"]["numbers"].items() >= {"min": 1, "max": 3, "mean": 7 / 3}.items()
    assert found["n"]["numbers"]["histogram"] == {"exponent": 0, "first": 1, "counts": [1, 0, 2]}
    assert (found["n"]["count"], found["n"]["missing"], found["n"]["common"]) == (3, 1, [[3, 2], [1, 1]])
    assert (found["x"]["missing"], found["x"]["not_finite"], found["x"]["numbers"]["mean"]) == (1, 1, 1)
    assert (found["exact"]["missing"], found["exact"]["numbers"]["mean"]) == (1, pytest.approx(2e100))
    assert (found["word"]["common"], found["word"]["sizes"]["max"]) == ([["a", 2], ["bb", 1]], 2)
    assert (found["kind"]["common"], found["kind"]["missing"]) == ([["dog", 2], ["cat", 1]], 1)
    assert found["flag"]["common"] == [[True, 3], [False, 1]]
    assert (found["tags"]["count"], found["tags"]["missing"], found["tags"]["lengths"]["mean"]) == (4, 2, 1)
    assert (found["pair"]["count"], found["user/age"]["distinct"]) == (8, 1)
    assert found["image"]["sizes"]["min"] == len(picture("PNG"))


def test_statistics_are_of_the_stored_features_and_the_same_from_the_cache(project):
    for part in range(3):
        project.parquet({"x": np.random.default_rng(part).normal(size=1500)}, f"t/{part}.parquet")
    settings = {"version": "1.0.0", "transform": lambda inputs: {"y": inputs["x"] * 2}}
    source = sources.Parquet(project.folder / "in/t")
    cold = project.build(source, data_dir=project.folder / "cold", **settings)
    for name in ("first", "second"):
        cached = project.build(
            source, data_dir=project.folder / name, cache_dir=project.folder / "cache", **settings
        )
        assert files_of(cached) == files_of(cold)
    assert sum(statistics(cold)["y"]["numbers"]["histogram"]["counts"]) == 4500
    assert "statistics.json" not in files_of(project.build(source, statistics=False))


def test_file_that_only_repeats_another_adds_nothing(project):
    once = project.build(project.csv("id,word\n1,a\n2,b\n", key="id"))
    for name, word in (("1.csv", "b"), ("2.csv", "other")):
        project.file(f"twice/{name}", f"id,word\n1,a\n2,{word}\n")
    twice = project.build(sources.CSV(project.folder / "in/twice", key="id"), on_duplicate="first")
    assert statistics(twice) == statistics(once)
