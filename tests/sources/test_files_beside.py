"""Files beside the input: data is never passed over, and what is no data never stops a build."""

import pytest

from airflow_tfrecord import sources, steps
from airflow_tfrecord.errors import MissingInputError
from tests.support.building import files_of
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")
TABLE = "id,x\n1,2\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.txt", "id,x,y\n3,4,5\n"),
        ("b.txt", f"May\n{TABLE}"),
        ("b.dat", "id;x\n3;4\n"),
        ("b.csv.snappy", "\0"),
    ],
)
def test_more_of_the_table_is_not_passed_over(project, name, content):
    project.csv(TABLE, "t/a.csv")
    project.file(f"t/{name}", content)
    assert name in project.refusal(sources.CSV(project.folder / "in/t"))


@pytest.mark.parametrize("name", ["README_data.txt", "ORIGIN.txt", "scratch.tmp"])
def test_prose_is_passed_over(project, name):
    project.csv(TABLE, "t/a.csv")
    project.file(f"t/{name}", "Trips of 2024, by day\nSee the site.\n")
    assert len(project.rows(sources.CSV(project.folder / "in/t"))) == 1


def test_document_about_json_lines_is_no_row_and_one_with_rows_is_read(project):
    for name, text in {"a.jsonl": '{"x": 1}', "b.json": '[{"x": 2}]', "stats.json": '{"rows": 2}'}.items():
        project.file(f"t/{name}", text)
    assert project.rows(sources.JSONLines(project.folder / "in/t")) == [{"x": 1}, {"x": 2}]


@pytest.mark.parametrize("trace", ["d1/b.csv._COPYING_", "d1/_SUCCESS"])
def test_glob_waits_for_unfinished_input_too(project, trace):
    for name in ("d1/a.csv", "d2/a.csv", trace):
        project.file(f"t/{name}", TABLE)
    assert "not all there" in project.refusal(sources.CSV(project.folder / "in/t/*/*.csv"), MissingInputError)


def test_no_glob_is_advised_that_would_leave_out_other_pictures(project):
    for name, kind in {"1.png": "PNG", "2": "PNG", "3.jpg": "JPEG"}.items():
        project.file(f"t/cat/{name}", picture(kind))
    assert "move them away" in project.refusal(sources.ImageFolder(project.folder / "in/t"))


@pytest.mark.parametrize(
    "names", [("TrainData", "TestData"), ("trainset", "testset"), ("TrainRows", "TestRows")]
)
def test_names_of_splits_are_found_within_words(project, names):
    for name in names:
        project.csv(TABLE, f"t/{name}.csv")
    assert "split_names" in project.refusal(sources.CSV(project.folder / "in/t"))


def test_file_that_is_only_read_otherwise_is_still_in_two_splits(project):
    splits = {"train": project.csv(TABLE, delimiter=","), "test": project.csv(TABLE)}
    assert "shared_files" in project.refusal(splits=splits)


def test_manifest_has_no_partitions_value_that_is_not_published(project):
    for user in ("SECRET", "b"):
        project.csv(TABLE, f"t/u={user}/a.csv")
    where = steps.Where("u <> $u", parameters={"u": "SECRET"})
    for own, shown in ([where], b"u=b/a.csv"), ([steps.Select("x")], b"u=.../a.csv"):
        manifest = files_of(project.build(sources.CSV(project.folder / "in/t", steps=own)))["manifest.json"]
        assert (b"SECRET" in manifest, shown in manifest) == (False, True)
