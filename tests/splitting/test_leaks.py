"""The check that some columns' values are in one split only."""

import pytest

from airflow_tfrecord import Checks
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.splitting.rules import ByGroup
from airflow_tfrecord.steps.select import Select

pytestmark = pytest.mark.engine("in_process")

RATIOS = {"train": 1, "test": 1}


def test_ratios_leak_users_and_groups_do_not(project, monkeypatch):
    monkeypatch.setattr(Budget, "of", lambda memory: Budget(10_000, 10_000, 100, 64))
    source = project.parquet(
        {"user": [f"u{n % 700}" for n in range(21_000)], "x": range(21_000)}, steps=[Select("x")]
    )
    settings = {"source": source, "ratios": RATIOS, "checks": Checks(disjoint_splits=["user"])}
    message = project.refusal(error=CheckFailedError, **settings)
    assert 'expected no shared "user", found 700, such as "u' in message
    assert message.count('in "test" and "train"') == 5
    assert project.build(split_by=ByGroup("user"), **settings).changed


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ("a", 'found 1, such as "1" in'),
        (["a", "b"], None),
        (["b", "c"], 'found 1, such as "y,5" in'),
        (["d"], None),
    ],
)
def test_several_columns_count_together_and_a_missing_value_is_no_leak(project, columns, found):
    splits = {
        "train": project.csv("a,b,c,d\n1,x,4,\n2,y,5,1\n"),
        "test": project.parquet({"a": [1.0, 9], "b": ["y", "z"], "c": [5, 9], "d": [None, 9]}),
    }
    settings = {"splits": splits, "checks": Checks(disjoint_splits=columns)}
    assert (
        found in project.refusal(error=CheckFailedError, **settings)
        if found
        else project.build(**settings).changed
    )


def test_column_that_is_not_there_is_refused(project):
    settings = {"source": project.parquet({"user": range(9)}), "ratios": RATIOS}
    assert 'Did you mean "user"' in project.refusal(checks=Checks(disjoint_splits=["users"]), **settings)
    assert 'Did you mean "user"' in project.refusal(split_by=ByGroup("users"), **settings)


@pytest.mark.parametrize("test", [{"userId": [1]}, {"user": [None], "x": [1]}])
def test_split_with_no_value_to_compare_does_not_pass(project, test):
    splits = {"train": project.parquet({"user": [1]}), "test": project.parquet(test, "test.parquet")}
    message = project.refusal(splits=splits, checks=Checks(disjoint_splits=["user"]))
    assert 'The input of "test" has no value in a column "user"' in message
