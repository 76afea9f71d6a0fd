import re

import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import feather

from airflow_tfrecord import export, sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError, StorageError
from airflow_tfrecord.storage.location import Location
from tests.support.building import head
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

TABLE = "x\n1\n2\n"


def records(project, name="raw.tfrecord"):
    [file] = export(source=project.csv(TABLE, "../t.csv"), output=project.folder / "exported").files
    return project.file(name, Location(file).read())


def from_command_line(project, path, version="1.0.0", data_dir=None):
    words = ["build", "shop", "--version", version, "--data-dir", data_dir or project.data_dir]
    return CliRunner().invoke(main, [*map(str, words), "--split", f"train={path}"])


@pytest.mark.parametrize("data_dir", ["in/out", "in", "in/shop/.."])
def test_source_passes_over_the_builds_own_versions(project, data_dir):
    source = sources.TFRecord(records(project, "shop/raw.tfrecord").parents[1])
    places = {"data_dir": project.folder / data_dir, "cache_dir": project.folder / "in/cache"}
    built = [project.build(source, config=config, **places) for config in (None, "small", None)]
    assert [(dataset.splits["train"].num_examples, dataset.notes) for dataset in built] == [(2, [])] * 3


def test_command_line_finds_the_format_beside_its_own_versions(project):
    folder = project.file("a.csv", TABLE).parent
    for version in ("1.0.0", "2.0.0"):
        assert "train: 2 examples" in from_command_line(project, folder, version, folder / "out").output


def test_earlier_versions_are_read_where_nothing_else_is_named(project):
    project.build(project.csv(TABLE))
    source = sources.TFRecord(project.data_dir / "shop/*/*.tfrecord-*")
    assert [project.build(source, version="2.0.0").changed for _ in range(2)] == [True, False]


def test_folder_of_published_splits_is_refused_with_what_to_write(project):
    splits = {"train": project.csv("x\n5\n6\n7\n", "b.csv"), "test": project.csv(TABLE)}
    published = project.build(splits=splits, num_shards=2, index=True).path
    message = project.refusal(sources.TFRecord(published), InvalidSpecError, name="again")
    assert 'merge the splits "test" and "train"' in message
    pattern = re.search(r'"test": sources.TFRecord\("(.*)"\)', message)[1]
    assert sorted(row["x"] for row in project.rows(sources.TFRecord(pattern), name="again")) == [1, 2]
    assert "split_names" in project.refusal(sources.TFRecord(f"{published}/*.tfrecord-*"), name="both")


def test_folder_of_one_split_is_read_and_that_of_two_versions_is_not(project):
    first, _ = (project.build(project.csv(TABLE)).path for _ in range(2))
    assert len(project.rows(sources.TFRecord(first), name="again")) == 2
    assert "1.0.0 and " in project.refusal(
        sources.TFRecord(project.data_dir / "shop"), InvalidSpecError, name="b"
    )


@pytest.mark.parametrize(("name", "sidecar"), [("part-0", "part-0.idx"), ("a.tfrecord", "a.tfrecord.index")])
def test_index_beside_records_is_passed_over(project, name, sidecar):
    records(project, name)
    folder = project.file(sidecar, "0 35\n35 35\n").parent
    assert project.build(sources.TFRecord(folder)).notes == []
    assert "train: 2 examples" in from_command_line(project, folder, "9.0.0").output


def test_broken_link_is_named(project):
    folder = project.file("day1/a.csv", TABLE).parents[1]
    (folder / "day2").symlink_to("gone")
    for path in (folder, folder / "*/a.csv"):
        assert "day2 is a broken link" in project.refusal(sources.CSV(path), MissingInputError)
    assert "day2 is a broken link" in project.refusal(sources.CSV(folder / "day2/a.csv"), MissingInputError)
    source = sources.CSV(folder / "day1")
    assert "day2 is a broken link" in project.refusal(source, StorageError, data_dir=folder / "day2")
    (folder / "day1/b.csv").symlink_to("gone.csv")
    assert "b.csv is a broken link" in project.refusal(source, MissingInputError)


def test_parent_of_a_link_is_that_of_its_target(project):
    folder = project.file("a.csv", "x\nnear\n").parent
    project.file("far/a.csv", "x\nfar\n")
    (folder / "link").symlink_to(project.file("far/deep/.keep", "").parent)
    assert head(project.build(sources.CSV(f"{folder}/link/../a.csv"))) == [{"x": "far"}]
    assert Location.parse(f"{folder}/link/./x/..").url == f"{folder}/link"


@pytest.mark.parametrize("url", ["gs://lake//a", "s3://lake/a//b.csv"])
def test_url_with_an_empty_folder_name_is_refused(url):
    with pytest.raises(InvalidSpecError, match="empty folder name"):
        Location.parse(url)


@pytest.mark.parametrize("test", ["test/oak/a.png", "Val/a.png"])
def test_image_folder_of_splits_shows_the_spec_to_write(project, test):
    folder = project.file("train/oak/a.png", picture("PNG")).parents[2]
    project.file(test, picture("PNG"))
    assert f'"train": sources.ImageFolder("{folder}/train")' in project.refusal(sources.ImageFolder(folder))


def test_train_may_be_a_class(project):
    for name in ("train/a.png", "car/a.png"):
        folder = project.file(name, picture("PNG")).parents[1]
    assert not project.build(sources.ImageFolder(folder)).notes


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("It was late, and the road was wet.\nShe drove on, as she had to.\n", "reads like prose"),
        ("Chapter 1\nIt was a dark night\nand nobody came home\n", "reads like prose"),
        ("id\ttext\n1\tIt was late, and the road was wet.\n2\tShe drove on and on.\n", "train: 2 examples"),
        ("word\nOslo\nNew York\n", "train: 2 examples"),
    ],
)
def test_text_file_is_a_table_unless_it_is_prose(project, content, expected):
    assert expected in from_command_line(project, project.file("a.txt", content)).output


def test_arrow_file_is_named_for_what_it_is(project):
    path, table = project.file("data-00000-of-00001.arrow", b""), pa.table({"x": [1]})
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)
    assert "train: 1 example in 1 shard" in from_command_line(project, path).output
    feather.write_feather(table, path)
    for source in (sources.TFRecord, sources.Parquet, sources.JSONLines):
        assert "is an Arrow file" in project.refusal(source(path))
