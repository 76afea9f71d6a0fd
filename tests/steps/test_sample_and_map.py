"""Sampling by key, and users' functions as steps."""

import os

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.steps.map import Map
from airflow_tfrecord.steps.sample import Sample
from airflow_tfrecord.steps.select import Select
from airflow_tfrecord.steps.where import Where
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")


def ids(dataset, split="train"):
    return {row["id"] for row in head(dataset, split)}


def test_sample_follows_from_the_key_the_seed_and_the_fraction(project):
    def sampled(rows, *steps):
        return ids(project.build(project.parquet({"id": rows}, key="id", steps=steps)))

    fifth = sampled(range(2000), Sample(0.2))
    assert 350 < len(fifth) < 450
    assert (
        sampled(range(2999, -1, -1), Sample(0.2)) & set(range(2000))
        == fifth
        < sampled(range(2000), Sample(0.3))
    )
    assert 50 < len(fifth & sampled(range(2000), Sample(0.2, seed=1))) < 110
    assert len(sampled(range(2000), Sample(1))) == 2000
    text = project.csv(
        "id\n" + "\n".join(map(str, range(2000))),
        key="id",
        steps=[Select("id AS n"), Sample(0.2), Select("n AS id")],
    )
    assert ids(project.build(text)) == fifth


def test_sample_says_nothing_about_the_split(project):
    source = project.parquet({"id": range(4000)}, steps=[Sample(0.1)])
    dataset = project.build(source=source, ratios={"test": 1, "train": 1})
    assert all(160 < split.num_examples < 240 for split in dataset.splits.values())


def test_sample_leaves_a_row_without_its_key_to_be_reported(project):
    source = project.parquet({"id": [None, *range(99)]}, key="id", steps=[Sample(0.1)])
    assert 'row 1: the value in column "id" is missing' in project.refusal(source)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sample(0),
        lambda: Sample(10),
        lambda: Sample(True),
        lambda: Sample(0.1, seed=0.5),
        lambda: Where(True),
        lambda: Where("x", parameters=[1]),
        lambda: Select(["a", "b"]),
        lambda: Select(),
        lambda: Map("f"),
        lambda: sources.CSV("t.csv", steps=Where("x")),
        lambda: sources.Generator(print, steps=[print]),
    ],
)
def test_wrong_argument_is_refused_at_once(make):
    with pytest.raises(InvalidSpecError):
        make()


def test_strings_of_steps_are_templated():
    steps = [Where("d < $d", parameters={"d": "{{ ds }}"}), Select("{{ a }}"), Sample("{{ f }}")]
    values = {"{{ ds }}": "2026-01-01", "{{ a }}": "b", "{{ f }}": "0.5"}
    assert sources.CSV("t.csv", steps=steps)._rendered(values.get).steps == [
        Where("d < $d", parameters={"d": "2026-01-01"}),
        Select("b"),
        Sample(0.5),
    ]


@pytest.mark.engine("beam")
def test_setup_runs_once_in_each_worker_for_all_splits(project):
    calls = project.folder / "calls"

    def setup():
        with calls.open("a") as file:
            file.write(f"{os.getpid()}\n")
        return 10

    step = Map(lambda batch, factor: pa.table({"x": pc.multiply(batch["x"], factor)}), setup=setup)
    for n in range(6):
        project.file(f"t/{n}.csv", f"x\n{n}\n")
    source = sources.CSV(project.folder / "in/t", steps=[Where("x > 0"), step, Where("x < 50")])
    dataset = project.ordered(splits={"train": source, "test": source}, workers=2, accept=["shared_files"])
    assert head(dataset) == head(dataset, "test") == [{"x": x} for x in (10, 20, 30, 40)]
    assert len(calls.read_text().split()) == len(set(calls.read_text().split())) == 2


@pytest.mark.parametrize("key", [None, "id"])
def test_function_that_keeps_its_rows_keeps_their_keys(project, key):
    table = {"id": range(50)}
    renamed = Map(lambda batch: batch.rename_columns(["n"]))
    plain, mapped = (project.build(project.parquet(table, key=key, steps=s)) for s in ([], [renamed]))
    assert head(mapped) == [{"n": row["id"]} for row in head(plain)]


def test_function_may_add_or_drop_rows(project):
    def words(batch):
        return pa.table({"word": pc.split_pattern(batch["text"], " ").flatten()})

    table = {"text": ["a b", "c d a"]}
    assert project.column(project.parquet(table, steps=[Map(words)]), "word")[1] == list("abcda")
    keyed = project.parquet(table, key="word", steps=[Map(words)])
    assert "row 1 after the steps and" in project.refusal(keyed)
    assert sorted(row["word"] for row in head(project.build(keyed, on_duplicate="first"))) == list("abcd")
    assert "RecordBatch or Table, not dict" in project.refusal(
        project.parquet(table, steps=[Map(lambda b: {})])
    )


def with_size(batch):
    return batch.append_column("size", [len(batch)] * len(batch))


def test_batch_size_holds_across_row_groups_and_after_a_filter(project):
    own = [Where("id % 3 > 0"), Map(with_size, batch_size=32)]
    rows = project.rows(project.parquet({"id": range(150)}, row_group_size=7, steps=own))
    assert [row["id"] for row in rows] == [n for n in range(150) if n % 3]
    assert [row["size"] for row in rows] == [32] * 96 + [4] * 4


def test_batch_size_joins_batches_that_differ_in_their_columns(project):
    class Uneven(sources.CustomSource):
        def parts(self):
            return ["all"]

        def batches(self, part):
            yield pa.record_batch({"id": [0, 1, 2], "x": [1, 2, 3]})
            yield pa.record_batch({"id": [3, 4], "x": [0.5, 1.5], "y": ["a", "b"]})

    rows = project.rows(Uneven(steps=[Map(with_size, batch_size=4)]))
    assert [(row["x"], row["size"]) for row in rows] == [(1, 4), (2, 4), (3, 4), (0.5, 4), (1.5, 1)]
