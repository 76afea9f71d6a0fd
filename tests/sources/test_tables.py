"""Finding files, and the options that all table sources share."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import MissingInputError, StorageError, WorkerError
from tests.support.building import head, types

pytestmark = pytest.mark.engine("in_process")


def test_hidden_files_markers_and_other_formats_are_passed_over(project):
    project.csv("x\n1\n", "t/a.csv")
    for name in (".DS_Store", "_SUCCESS", ".git/b.csv", "_temporary/c.csv", "~$a.csv", "README.md"):
        project.file(f"t/{name}", b"\xff junk")
    dataset = project.build(sources.CSV(project.folder / "in/t"))
    assert (head(dataset), dataset.notes) == ([{"x": 1}], [])


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a[1].csv", [1]),
        ("a[12].csv", [2]),
        ("*.csv", [2, 1]),
        ("**/*.csv", [2, 1, 3, 4]),
        ("*/b.csv", [3]),
        ("d[x]", [3, 4]),
        ("d[x]/*.csv", [3]),
    ],
)
def test_path_is_literal_if_it_exists_and_otherwise_a_glob(project, pattern, expected):
    for value, name in enumerate([".hidden.csv", "a[1].csv", "a1.csv", "d[x]/b.csv", "d[x]/e/c.csv"]):
        project.csv(f"x\n{value}\n", name)
    assert project.column(sources.CSV(project.folder / "in" / pattern))[1] == expected


@pytest.mark.parametrize("path", ["nowhere.csv", "*.csv", "empty"])
def test_no_match_is_an_error_that_may_be_retried(project, path):
    project.file("empty/_SUCCESS", b"")
    assert str(project.folder / "in" / path) in project.refusal(
        sources.CSV(project.folder / "in" / path), MissingInputError
    )
    assert MissingInputError.retryable


def test_file_name_that_is_not_text_is_named(project):
    assert "caf\\udce9.csv" in project.refusal(project.csv("x\n1\n", "caf\udce9.csv"))


def test_broken_and_circular_links_are_errors(project):
    folder = project.file("t/a.csv", "x\n1\n").parent
    (folder / "b.csv").symlink_to("gone.csv")
    assert "b.csv" in project.refusal(sources.CSV(folder), MissingInputError)
    (folder / "loop").symlink_to(folder)
    assert "loop" in project.refusal(sources.CSV(folder), StorageError)


def test_partition_folders_become_columns(project):
    project.parquet({"x": [1.5]}, "t/year=2024/city=S%C3%A3o%20Paulo/part.parquet")
    project.parquet({"x": [2.5]}, "t/year=2025/city=__HIVE_DEFAULT_PARTITION__/part.parquet")
    assert project.rows(sources.Parquet(project.folder / "in/t")) == [
        {"x": 1.5, "year": 2024, "city": "São Paulo"},
        {"x": 2.5, "year": 2025, "city": None},
    ]
    assert project.rows(sources.Parquet(project.folder / "in/t", columns=["year"])) == [
        {"year": 2024},
        {"year": 2025},
    ]


def table_in(project, kind, **options):
    if kind == "parquet":
        return project.parquet({"id": [1, 2, 3], "km": [0.5, 2.5, None], "note": ["a", "b", "c"]}, **options)
    if kind == "csv":
        return project.csv("id;km;note\n1;0,5;a\n2;2,5;b\n3;NA;c\n", **options)
    return project.jsonl(
        '{"id":1,"km":0.5,"note":"a"}\n{"id":2,"km":2.5,"note":"b"}\n{"id":3,"note":"c"}', **options
    )


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_columns_are_chosen_and_the_key_stays(project, kind):
    assert types(project.build(table_in(project, kind, columns=["note"], key="id"))) == {
        "id": "int64",
        "note": "text",
    }
    assert 'no column "miles"' in project.refusal(table_in(project, kind, columns=["note", "miles"]))


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl"])
def test_map_batches_sees_typed_columns_and_may_filter_and_derive(project, kind):
    def long_trips(batch):
        batch = batch.filter(pc.greater(batch["km"], 1)).drop_columns("note")
        return batch.append_column("metres", pc.multiply(batch["km"], 1000).cast(pa.int64()))

    assert project.rows(table_in(project, kind, map_batches=long_trips)) == [
        {"id": 2, "km": 2.5, "metres": 2500}
    ]


@pytest.mark.engine("beam")
def test_mistakes_in_map_batches_are_reported(project):
    assert "not NoneType" in project.refusal(table_in(project, "csv", map_batches=lambda batch: None))
    message = project.refusal(table_in(project, "csv", map_batches=lambda batch: batch["nope"]), WorkerError)
    assert "test_tables.py" in message
    assert "KeyError" in message


def test_file_that_is_not_parquet_is_named(project):
    assert "t.parquet cannot be read as Parquet" in project.refusal(
        sources.Parquet(project.file("t.parquet", "a,b"))
    )


def test_one_large_row_group_is_divided_evenly(project):
    units = project.parquet({"x": pa.array(range(1_000_000))}).listing().units
    assert [unit.stop - unit.start for unit in units] == [250_000] * 4


def test_lists_of_categories_may_span_row_groups(project):
    tags = pa.ListArray.from_arrays([0, 1, 3], pa.array(["a", "b", "a"]).dictionary_encode())
    assert project.column(project.parquet({"x": tags}, row_group_size=1))[1] == [["a"], ["b", "a"]]
