from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from airflow.providers.common.compat.sdk import AirflowFailException

from airflow_tfrecord import Checks, load_spec
from airflow_tfrecord.errors import BadInputError, CheckFailedError, CorruptDatasetError, InvalidSpecError
from tests.support.dag_run import Run, grouped
from tests.support.stages import use_budget

pytestmark = pytest.mark.engine("in_process")

GOOD = {"x": list(range(100)), "word": ["a", "b"] * 50}
STRICT = Checks(
    min_examples=100,
    max_size_change=0,
    max_missing=0,
    max_missing_increase=0,
    max_drift=0,
    stable_schema=True,
)


@pytest.mark.parametrize(
    ("checks", "table", "message"),
    [
        ({"min_examples": {"train": 101}}, {}, 'min_examples of "train": expected at least 101, found 100.'),
        (
            {"max_size_change": 0.2},
            {"x": [1] * 70, "word": ["a"] * 70},
            "at most 20%, found 30% (100 examples in 1.0.0, now 70)",
        ),
        (
            {"max_missing": {"x": 0.1}},
            {"x": [None, 1] * 50},
            'max_missing of "x" in "train": expected at most 10%, found 50%',
        ),
        ({"max_missing_increase": 0.1}, {"x": [None, 1] * 50}, "found 50% (0% in 1.0.0, now 50%)"),
        (
            {"max_drift": 0.1},
            {"x": list(range(30, 130))},
            'max_drift of "x" in "train": expected at most 0.1, found 0.3 ',
        ),
        ({"max_drift": 0.1}, {"x": [*range(64, 163), 10**18]}, 'max_drift of "x"'),
        (
            {"max_drift": 0.1},
            {"word": ["a", "a", "a", "c"] * 25},
            'max_drift of "word" in "train": expected at most 0.1, found 0.5 ',
        ),
        ({"stable_schema": True}, {"x": ["1"] * 100}, 'expected "x" to be int64, as in 1.0.0, found text'),
        ({"max_drift": np.float64(0.9)}, {"x": ["oops"] * 100}, "found 1 against"),
        ({"max_drift": 0.9}, {"x": None}, "found it gone"),
        ({"max_missing": 0}, {"x": [float("nan")] * 100}, "found 100%"),
        ({"stable_schema": True}, {"x": None}, 'expected "x" to be int64, as in 1.0.0, found none'),
    ],
)
def test_failed_check_publishes_nothing_and_shows_expected_beside_found(project, checks, table, message):
    project.build(project.parquet(GOOD))
    source = project.parquet({name: values for name, values in (GOOD | table).items() if values})
    assert message in project.refusal(source, CheckFailedError, checks=Checks(**checks), schema_from=None)


def test_backfill_is_compared_with_the_highest_version_below_it(project):
    project.build(project.parquet(GOOD), version="2026.1.9", checks=STRICT)
    project.build(project.parquet({"other": [1]}), version="2026.1.2")
    project.build(project.parquet({"other": [1]}), version="2026.2.1")
    assert project.build(project.parquet(GOOD), version="2026.1.10", checks=STRICT).changed


def test_two_samples_of_one_distribution_pass(project):
    def sample(seed, **more):
        random = np.random.default_rng(seed)
        return project.parquet(
            {"x": random.lognormal(size=5000), "id": [f"{seed}-{n}" for n in range(5000)], **more}
        )

    project.build(sample(1, n=["a"] * 5000))
    other = sample(2, n=[None] + ["a"] * 4999, new=[1] * 5000)
    assert project.build(other, checks=Checks(max_drift=0.05, stable_schema=True)).changed


def test_stable_schema_minds_splits_and_fixed_lengths(project):
    source = project.parquet({"x": [[1, 2]]})
    project.build(
        splits={"train": source, "test": source},
        accept=["shared_files"],
        features={"x": tfds.features.Sequence(np.int64, length=2)},
    )
    message = project.refusal(source, CheckFailedError, checks=Checks(stable_schema=True), schema_from=None)
    assert 'expected "x" to be list of 2 int64, as in 1.0.0, found list of int64' in message
    assert 'expected the split "test"' in message


def test_unreadable_version_before_stops_only_the_checks_that_need_it(project):
    source = project.parquet(GOOD)
    Path(project.build(source).path, "features.json").unlink()
    assert "cannot be loaded" in project.refusal(source, CorruptDatasetError, checks=STRICT, schema_from=None)
    assert project.build(source, checks=Checks(min_examples=1), schema_from=None).changed


def test_key_in_two_splits_is_found(project, monkeypatch):
    use_budget(monkeypatch, run_bytes=1, entries=40, fan_in=2)
    checks = Checks(disjoint_splits=True)

    def splits(*ranges, key="id"):
        names = ("train", "val", "test")
        return {
            n: project.parquet({"id": r}, f"{n}.parquet", key=key) for n, r in zip(names, ranges, strict=True)
        }

    assert project.build(
        splits=splits(range(900), range(900, 950), [-1, -1]), checks=checks, on_duplicate="first"
    )
    message = project.refusal(None, CheckFailedError, splits=splits(range(900), [999], [899]), checks=checks)
    assert 'expected no shared key, found 1, such as "899" in "test" and "train"' in message
    assert "needs a key" in project.refusal(
        None, InvalidSpecError, splits=splits([1], [2], [3], key=None), checks=checks
    )


def test_failed_check_is_not_retried(project):
    with pytest.raises(AirflowFailException, match="min_examples"):
        Run(grouped(project.spec(project.parquet(GOOD), checks=Checks(min_examples=101)))).all()


def test_check_that_could_never_work_is_refused(project):
    source = project.parquet(GOOD)
    assert 'Did you mean "word"?' in project.refusal(
        source, BadInputError, checks=Checks(max_drift={"words": 0.1})
    )
    assert "turned off" in project.refusal(source, InvalidSpecError, checks=STRICT, statistics=False)
    assert "not a split" in project.refusal(source, InvalidSpecError, checks=Checks(min_examples={"test": 1}))
    with pytest.raises(InvalidSpecError, match="a share from 0 to 1"):
        Checks(max_missing=5)


def test_checks_in_yaml(project):
    text = "{name: a, version: 1.0.0, splits: {train: {kind: csv, path: t}}, "
    text += "checks: {max_drift: {x: 0.1}, min_examples: 5}}"
    assert load_spec(project.file("spec.yaml", text)).checks == Checks(max_drift={"x": 0.1}, min_examples=5)
