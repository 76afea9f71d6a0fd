"""Dividing one source by a rule."""

import datetime as dt
import json
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord import transform as tft
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.splitting.rules import ByColumn, ByGroup, ByTime, Stratified
from airflow_tfrecord.steps.select import Select
from tests.support.building import Project, files_of, head

pytestmark = pytest.mark.engine("in_process")

RATIOS = {"train": 3, "test": 1}


def values(dataset, name="id"):
    return {split: sorted(row[name] for row in head(dataset, split)) for split in dataset.splits}


def test_group_stays_whole_and_stays_put_whatever_the_size_and_the_format(project):
    def groups(source, **settings):
        dataset = project.build(source=source, ratios=RATIOS, split_by=ByGroup("user"), **settings)
        return {split: {int(user) for user in users} for split, users in values(dataset, "user").items()}

    users = [n % 200 for n in range(1000)]
    found = groups(project.parquet({"user": users}))
    assert (found["train"] & found["test"], 30 < len(found["test"]) < 70) == (set(), True)
    grown = groups(project.csv("user\n" + "".join(f"{n}\n" for n in range(400))), features={"user": "label"})
    assert {split: grown[split] & set(users) for split in grown} == found
    assert groups(project.parquet({"user": list(map(float, users))})) == found
    assert groups(project.parquet({"user": list(map(str, users))})) == found


def test_group_of_several_columns_need_not_be_stored(project):
    table = {"id": range(400), "a": [n % 4 for n in range(400)], "b": [n % 25 for n in range(400)]}
    source = project.parquet(table, key="id", steps=[Select("id % 100 AS pair")])
    dataset = project.build(source=source, ratios=RATIOS, split_by=ByGroup(["a", "b"]))
    pairs = values(dataset, "pair")
    assert set(Counter(pairs["test"]).values()) == set(Counter(pairs["train"]).values()) == {4}
    assert len({pair % 4 for pair in pairs["test"]}) == 4
    assert head(dataset)[0].keys() == {"pair"}
    manifest = json.loads(files_of(dataset)["manifest.json"])
    assert manifest["settings"]["split_by"] == {"kind": "ByGroup", "columns": ["a", "b"]}


@settings(max_examples=6)
@given(st.lists(st.integers(1, 700), max_size=8), st.lists(st.integers(1, 9), min_size=2, max_size=4))
def test_each_class_is_divided_to_within_one_row(tmp_path_factory, sizes, weights):
    project, sizes = Project(tmp_path_factory.mktemp("strata"), "in_process"), [1200, *sizes]
    ratios = {f"s{index}": weight for index, weight in enumerate(weights)}
    labels = [f"c{index}" for index, size in enumerate(sizes) for _ in range(size)]
    for part in range(3):
        project.parquet({"y": labels[part::3], "n": range(part, len(labels), 3)}, f"t/{part}.parquet")
    with pytest.MonkeyPatch.context() as patch:
        # A class then spans many runs, and many blocks of the merge.
        patch.setattr(Budget, "of", lambda memory: Budget(10_000, 10_000, 100, 2))
        source = sources.Parquet(project.folder / "in/t")
        dataset = project.build(
            source=source, ratios=ratios, split_by=Stratified("y"), features={"y": "label"}
        )
    for split, found in values(dataset, "y").items():
        for index, size in enumerate(sizes):
            assert abs(found.count(f"c{index}") - size * ratios[split] / sum(weights)) < 1


def test_many_small_classes_still_add_up_to_the_ratios(project):
    source = project.parquet({"y": [n // 2 for n in range(2000)]})
    dataset = project.build(source=source, ratios={"train": 9, "test": 1}, split_by=Stratified("y"))
    assert 160 < dataset.splits["test"].num_examples < 240


def test_classes_are_divided_without_their_bad_records_and_repeats(project):
    rows = [{"id": n, "y": "a", "n": "x" if n % 2 else "1"} for n in [*range(80), *[0] * 9]]
    source = project.jsonl("\n".join(map(json.dumps, rows)), key="id")
    settings = {"features": {"n": "int64"}, "max_bad_records": 40, "on_duplicate": "first"}
    dataset = project.build(source=source, ratios=RATIOS, split_by=Stratified("y"), **settings)
    assert [split.num_examples for split in dataset.splits.values()] == [10, 30]


def test_column_names_the_split(project):
    rule = ByColumn("part", values={"train": ["tr"], "test": ["te", "dev"]})
    source = project.csv("id,part\n1,tr\n2,dev\n3,TE\n4,te\n5,\n", steps=[Select("id")])
    message = project.refusal(source=source, split_by=rule)
    assert 'row 3: "TE" in column "part" is not among the values of any split' in message
    assert 'row 5: the value in column "part" is missing' in message
    dataset = project.build(source=source, split_by=rule, max_bad_records=2)
    assert (values(dataset), dataset.bad_records) == ({"test": [2, 4], "train": [1]}, 2)


@pytest.mark.parametrize(
    ("column", "listed", "features"),
    [
        ([True, False], [True, "false"], {}),
        ([1.0, 2.0], [1, "2"], {}),
        (["b", "a"], ["b", "a"], {"x": "label"}),
        ([dt.date(2026, 1, 1), dt.date(2026, 1, 2)], ["2026-01-01", dt.date(2026, 1, 2)], {}),
    ],
)
def test_listed_values_are_read_as_the_columns_type(project, column, listed, features):
    source = project.parquet({"id": [0, 1], "x": column})
    rule = ByColumn("x", values=dict(zip(RATIOS, listed, strict=True)))
    assert values(project.build(source=source, split_by=rule, features=features)) == {
        "train": [0],
        "test": [1],
    }


TIMES = ["2025-12-31T23:59:59", "2026-01-01T00:00:00", "2026-02-28T22:59:59", "2026-02-28T23:00:00"]


@pytest.mark.parametrize(
    "times",
    [
        pa.array(TIMES),
        pa.array(TIMES).cast(pa.timestamp("ns")),
        pa.array(TIMES).cast(pa.timestamp("s")).cast(pa.timestamp("s", "Asia/Tokyo")),
    ],
    ids=["text", "naive", "zoned"],
)
def test_time_goes_to_the_latest_start_and_earlier_rows_are_counted(project, times):
    source = project.parquet({"id": range(4), "at": times})
    starts = {"train": dt.date(2026, 1, 1), "test": "2026-03-01T00:00+01:00"}
    dataset = project.build(source=source, split_by=ByTime("at", starts=starts))
    assert values(dataset) == {"train": [1, 2], "test": [3]}
    assert "Left out 1 rows whose time is before the start of every split." in dataset.notes
    assert values(project.build(source=source, split_by=ByTime("at", starts=starts | {"train": None})))[
        "train"
    ] == [0, 1, 2]


def test_time_may_be_an_integer_but_is_never_guessed(project):
    years = project.parquet({"id": [2024, 2025, 2026]})
    by_year = ByTime("id", starts={"train": None, "test": 2026})
    assert values(project.build(source=years, split_by=by_year)) == {"train": [2024, 2025], "test": [2026]}
    by_day = ByTime("id", starts={"train": None, "test": "2026-01-15"})
    assert "holds integers" in project.refusal(error=InvalidSpecError, source=years, split_by=by_day)
    assert "day or the month first" in project.refusal(
        source=project.parquet({"id": ["01/02/2026"]}), split_by=by_day, schema_from=None
    )
    early = project.parquet({"id": ["2026-01-01"]})
    assert '"test"' in project.refusal(error=EmptySplitError, source=early, split_by=by_day, schema_from=None)


@pytest.mark.parametrize("rule", [ByGroup("x"), Stratified("x")])
@pytest.mark.parametrize("features", [{}, {"x": "label"}])
def test_missing_value_is_a_bad_record_once(project, rule, features):
    source = project.parquet({"x": [float("nan"), None, *map(float, range(40))]})
    settings = {"source": source, "ratios": RATIOS, "split_by": rule, "features": features}
    assert 'row 1: the value in column "x" is missing' in project.refusal(**settings)
    dataset = project.build(max_bad_records=2, **settings)
    assert (dataset.bad_records, sum(map(len, values(dataset, "x").values()))) == (2, 40)


def test_key_in_two_splits_is_a_duplicate_like_any_other(project):
    source = project.csv("id,part\n1,b\n2,a\n1,a\n1,b\n3,b\n2,b\n", key="id")
    settings = {"source": source, "split_by": ByColumn("part", values={"train": "a", "test": "b"})}
    message = project.refusal(**settings)
    assert "in two splits: 2, such as " in message
    assert '"1" in "test" and "train"' in message
    dataset = project.build(on_duplicate="first", cache_dir=project.folder / "cache", **settings)
    assert values(dataset) == {"test": [1, 3], "train": [2]}
    assert "Dropped 2 rows that repeat the key of an earlier row in another split." in dataset.notes


def test_analyzers_and_the_cache_follow_the_rule(project):
    source = project.parquet({"id": [1, 3, 10], "part": ["a", "a", "b"]})
    for train, test, centred in (
        ("a", "b", {"train": [-1, 1], "test": [8]}),
        ("b", "a", {"train": [0], "test": [-9, -7]}),
    ):
        dataset = project.build(
            source=source,
            split_by=ByColumn("part", values={"train": train, "test": test}),
            transform=lambda columns: {"id": columns["id"] - tft.mean(columns["id"])},
            cache_dir=project.folder / "cache",
        )
        assert values(dataset) == centred


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split_by": "user", "ratios": RATIOS}, "must be a rule"),
        ({"split_by": ByGroup("x")}, "one source and its ratios"),
        ({"split_by": ByColumn("x", values={"a": 1}), "ratios": RATIOS}, "Leave ratios out"),
        ({"split_by": ByColumn("x", values={"all": 1})}, "keeps the split name"),
        ({"split_by": ByColumn("x", values={"a": 1, "b": "1.0"})}, 'listed for "a" and "b"'),
        ({"split_by": ByGroup("items"), "ratios": RATIOS}, "which is list of int64"),
        (
            {"split_by": ByGroup("x"), "source": None, "splits": {"a": sources.CSV("t.csv")}},
            "divides one source",
        ),
    ],
)
def test_rule_that_does_not_fit_the_spec_is_refused(project, settings, message):
    source = project.parquet({"x": [1], "items": [[1]]})
    assert message in project.refusal(error=InvalidSpecError, **{"source": source} | settings)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ByGroup([]),
        lambda: Stratified(["a", "b"]),
        lambda: ByColumn("x", values=["a"]),
        lambda: ByColumn("x", values={"a": []}),
        lambda: ByTime("x", starts={"a": None, "b": None}),
        lambda: ByTime("x", starts={"a": "2026-01-01", "b": "2026-01-01T01:00+01:00"}),
        lambda: ByTime("x", starts={"a": "1/3/26"}),
    ],
)
def test_wrong_argument_is_refused_at_once(make):
    with pytest.raises(InvalidSpecError):
        make()
