"""A list of paths as one source."""

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from tests.support.building import head
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")


def test_paths_are_read_in_their_order_and_a_file_only_once(project):
    first, second = (project.file(f"{name}/part.csv", f"x\n{name}\n") for name in "ba")
    project.file("c/part.csv", "x\nc\n")
    assert project.column(sources.CSV([first, second.parent, first.parent / "*.csv"])) == ("text", ["b", "a"])


@pytest.mark.parametrize("days", [[1], [1, 2]])
def test_partition_is_a_column_however_many_are_listed(project, days):
    paths = tuple(project.file(f"t/day={day}/part.csv", "x\n7\n").parent for day in days)
    assert project.rows(sources.CSV(paths)) == [{"day": day, "x": 7} for day in days]


def test_input_is_absent_only_if_every_path_is(project):
    there, gone = project.file("a.csv", "x\n1\n"), project.folder / "gone.csv"
    for paths, is_absent in ([], True), ([gone], True), ([there, gone], False):
        with pytest.raises(MissingInputError) as raised:
            project.build(sources.CSV(paths))
        assert raised.value.is_absent == is_absent


def test_paths_in_two_stores_are_refused(project, bucket_site):
    (bucket_site.root / "b.csv").write([b"x\n1\n"])
    paths = [project.file("a.csv", "x\n1\n"), f"{bucket_site.root}/b.csv"]
    assert "sources.Concat" in project.refusal(sources.CSV(paths), InvalidSpecError)


def test_each_image_folder_of_a_list_holds_class_folders(project):
    roots = [project.file(f"{year}/cat/{year}.png", picture("PNG")).parents[1] for year in (2025, 2026)]
    found = head(project.ordered(sources.ImageFolder(roots)))
    assert [(row["label"], row["filename"]) for row in found] == [
        ("cat", "cat/2025.png"),
        ("cat", "cat/2026.png"),
    ]
