"""The drift of text that has many values."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import Checks
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.statistics import sketch

pytestmark = pytest.mark.engine("in_process")


def sketched(numbers):
    values, counts = np.unique(numbers, return_counts=True)
    return sketch.sketch_of(pa.array(values).cast(pa.string()).cast(pa.large_binary()), counts)


@pytest.mark.parametrize("values", [500, 5000, 100_000])
def test_new_values_are_seen_and_a_fresh_sample_is_not(values):
    def sample(seed, first=0):
        return sketched(np.random.default_rng(seed).integers(first, first + values, 5 * values))

    old = sample(1)
    assert sketch.distance(old, sample(2)) < 0.02
    assert 0.3 < sketch.distance(old, sample(2, values // 2)) < 0.55
    assert sketch.distance(old, sample(2, values)) > 0.8


@given(st.lists(st.lists(st.integers(0, 5000), min_size=1), min_size=1, max_size=4))
def test_sketch_does_not_depend_on_how_the_rows_were_divided(parts):
    parts = [*parts, range(2000)]
    assert sketch.merged(list(map(sketched, parts))) == sketched(np.concatenate(parts))


def shops(project, seed, word):
    return project.parquet(
        {"shop": [f"{word} {n}" for n in np.random.default_rng(seed).integers(0, 500, 5000)]}
    )


def test_max_drift_fails_for_other_names_and_passes_for_the_same(project):
    checks = Checks(max_drift=0.1)
    project.build(shops(project, 1, "Shop"))
    assert project.build(shops(project, 2, "Shop"), checks=checks).changed
    assert 'max_drift of "shop"' in project.refusal(
        shops(project, 3, "Mart"), CheckFailedError, checks=checks
    )


def test_check_that_cannot_be_worked_out_fails_and_says_why(project):
    source, checks = shops(project, 1, "Shop"), Checks(max_drift=0.1)
    project.build(source, statistics=False)
    assert "1.0.0 has no statistics" in project.refusal(source, CheckFailedError, checks=checks)
    file = project.data_dir / "shop" / project.build(source).version / "statistics.json"
    stored = json.loads(file.read_text())
    del stored["splits"]["train"]["features"]["shop"]["sketch"]
    file.write_text(json.dumps(stored))
    assert "kept no sketch" in project.refusal(source, CheckFailedError, checks=checks)


def test_near_miss_shows_enough_digits(project):
    source = project.parquet({"x": [None] * 30_001 + [1] * 69_999})
    message = project.refusal(source, CheckFailedError, checks=Checks(max_missing=0.3))
    assert "expected at most 30%, found 30.001%" in message
