"""Splits do not leak by default."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import sources, splitting, steps
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.splitting.content import content_hashes
from tests.support.building import head
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")
HALVES = {"train": 1, "test": 1}


def test_one_file_in_two_splits_is_a_doubt_unless_their_steps_differ(project):
    path = project.csv("id\n1\n2\n", "t/a.csv").path
    (link := project.folder / "link.csv").symlink_to(path)
    for other in (path.parent, link):
        splits = {"train": sources.CSV(other), "test": sources.CSV(path, key="id")}
        assert "both in test and in train" in project.refusal(splits=splits)
    splits = {name: sources.CSV(path, steps=[steps.Where(f"id = {n}")]) for n, name in enumerate(HALVES, 1)}
    assert head(project.build(splits=splits), "test") == [{"id": 2}]


def test_files_of_two_splits_in_one_source_are_a_doubt_unless_a_rule_divides_them(project):
    parts = [project.csv(f"part\n{name}\n", f"t/{name}.csv") for name in HALVES]
    folder = project.folder / "in/t"
    for source in (sources.CSV(folder), sources.Files(folder), sources.Concat(parts)):
        assert "split_names" in project.refusal(source)
    assert "split_names" in project.refusal(source=sources.CSV(folder), ratios=HALVES)
    rule = splitting.ByColumn("part", values={name: [name] for name in HALVES})
    assert head(project.build(source=sources.CSV(folder), split_by=rule), "test") == [{"part": "test"}]


@pytest.mark.parametrize(
    "names", [("latest", "training"), ("train_1", "train_2"), ("env=test/a", "env=dev/a")]
)
def test_names_that_only_have_such_words_are_none(project, names):
    for name in names:
        project.csv("x\n1\n", f"test/{name}.csv")
    assert len(project.rows(sources.CSV(project.folder / "in/test"))) == 2


def test_equal_rows_stay_together_and_new_rows_move_none(project):
    def test_split(rows):
        source = project.csv("n,kind\n" + "".join(f"{n},{kind}\n" for n, kind in rows))
        dataset = project.build(source=source, ratios=HALVES, features={"kind": "label"})
        train, test = ({row["n"] for row in head(dataset, split)} for split in HALVES)
        assert train.isdisjoint(test)
        return test

    rows = [(n % 100, "cd"[n % 2]) for n in range(300)]
    # These make floats of the numbers, and move the ids of the classes.
    assert test_split([(0.5, "a"), ("", "b"), *rows[::-1]]) - {0.5, None} == test_split(rows)


def test_equal_images_stay_together(project):
    images = [picture("PNG", seed=n % 20) for n in range(40)]
    dataset = project.build(source=project.parquet({"x": images}), ratios=HALVES, features={"x": "image"})
    train, test = ({str(row["x"]) for row in head(dataset, split)} for split in HALVES)
    assert train.isdisjoint(test)


def test_splits_that_equal_rows_pull_from_their_ratios_are_a_doubt(project):
    table = {"id": range(1000), "x": [0] * 900 + list(range(100))}
    keyless, keyed = (project.parquet(table, columns=["x"], key=key) for key in (None, "id"))
    assert "give the source a key" in project.refusal(source=keyless, ratios=HALVES)
    assert project.build(source=keyless, ratios=HALVES, accept=["uneven_splits"]).changed
    assert 400 < project.build(source=keyed, ratios=HALVES).splits["test"].num_examples < 600


@given(st.lists(st.tuples(st.integers(-(2**24), 2**24), st.none() | st.binary(max_size=3)), min_size=1))
def test_hash_is_equal_just_for_equal_rows_whatever_the_type_of_their_numbers(rows):
    def hashes(kind):
        numbers, texts = zip(*rows, strict=True)
        columns = {"n": pa.array(numbers).cast(kind), "t": pa.array(texts, pa.large_binary())}
        return content_hashes(columns, Group({"n": Leaf(kind), "t": Leaf("bytes")}), len(rows)).tolist()

    found = hashes("int64")
    assert found == hashes("float32")
    assert len(set(found)) == len(set(rows)) == len(set(zip(found, rows, strict=True)))
