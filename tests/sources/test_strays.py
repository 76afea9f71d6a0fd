"""No data is passed over or read twice, unfinished input is missing, and ordinary folders build."""

import gzip

import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import BadInputError, InvalidSpecError, MissingInputError
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")
TABLE = "id,city\n1,Oslo\n2,Lima\n"


def folder(project, files):
    for name, content in files.items():
        project.file(f"t/{name}", content)
    return project.folder / "in/t"


@pytest.mark.parametrize("name", ["feb.txt", "_feb.csv", "000000_0", "feb.CSV.old", "_late/feb.csv"])
def test_table_that_would_be_left_out_for_its_name_stops_the_build(project, name):
    path = folder(project, {"jan.csv": TABLE, name: TABLE})
    assert f"left out for their names: {name}." in project.refusal(sources.CSV(path))
    assert len(project.rows(sources.CSV(path / "*.csv"))) == 2


def test_that_holds_for_every_format(project):
    parquet = project.parquet({"x": [1]}).path.read_bytes()
    cases = [
        (sources.Parquet, "a.parquet", "000000_0", parquet),
        (sources.JSONLines, "a.jsonl", "b.out", '{"x": 1}\n'),
        (sources.Text, "a.txt", "b", "Some words\n"),
        (sources.ImageFolder, "cat/a.png", "cat/b", picture("PNG")),
    ]
    for kind, name, stray, content in cases:
        path = folder(project, {f"{kind.__name__}/{each}": content for each in (name, stray)})
        assert f"their names: {stray}." in project.refusal(kind(path / kind.__name__))


def test_what_lies_beside_a_table_is_passed_over(project):
    beside = {
        "README.md": "a,b\n1,2\n",
        "notes.txt": "These are the trips of January.\n",
        "schema.json": '{"id": "int", "city": "text"}',
        "jan.csv.md5": "0" * 32,
        "photos/1.png": picture("PNG"),
        "_SUCCESS": "",
        "part-1.csv": "",
    }
    assert len(project.rows(sources.CSV(folder(project, {"jan.csv": TABLE, **beside})))) == 2


def test_file_beside_its_archive_stops_the_build(project):
    path = folder(project, {"a.csv": TABLE, "a.csv.gz": gzip.compress(TABLE.encode())})
    assert "would come twice" in project.refusal(sources.CSV(path))


@pytest.mark.parametrize(
    ("names", "error", "problem"),
    [
        (["00000-of-00003", "00002-of-00003"], MissingInputError, "belongs to: 00001."),
        (["00000-of-00001", "00000-of-00002", "00001-of-00002"], BadInputError, "two sets"),
    ],
)
def test_set_of_shards_has_to_be_whole_and_alone(project, names, error, problem):
    path = folder(project, {f"part-{name}.csv": TABLE for name in names})
    assert problem in project.refusal(sources.CSV(path), error)
    assert len(project.rows(sources.CSV(path, allow_missing_shards=True))) == 2 * len(names)


@pytest.mark.parametrize("numbers", [(0, 1), (1, 2)])
def test_shards_may_count_from_zero_or_one_and_a_glob_may_pick_some(project, numbers):
    path = folder(project, {f"part-{n}-of-2.csv": TABLE for n in numbers})
    assert [len(project.rows(sources.CSV(given))) for given in (path, path / "part-1*")] == [4, 2]


@pytest.mark.parametrize(
    ("files", "sign"),
    [
        (["a.csv", "_temporary/0/b.csv"], "has _temporary"),
        (["a.csv", "b.csv._COPYING_"], "still being copied"),
        (["day=1/a.csv", "day=1/_SUCCESS", "day=2/a.csv"], "day=2 has no _SUCCESS"),
    ],
)
def test_unfinished_folder_is_a_missing_input(project, files, sign):
    path = folder(project, {name: "" if name.endswith("_SUCCESS") else TABLE for name in files})
    assert sign in project.refusal(sources.CSV(path), MissingInputError)


@pytest.mark.parametrize("pattern", ["{date}", "{date}/*.csv"])
@pytest.mark.parametrize("sign", ["2026-01-01/_SUCCESS", "2026-01-02/_temporary/0/b.csv"])
def test_unfinished_day_is_a_gap(project, pattern, sign):
    path = folder(project, {"2026-01-01/a.csv": TABLE, "2026-01-02/a.csv": TABLE, sign: ""})

    def days(**options):
        return sources.CSV(sources.Window(f"{path}/{pattern}", end="2026-01-02", days=2, **options))

    assert "at 2026-01-02" in project.refusal(days(), MissingInputError)
    assert len(project.rows(days(allow_gaps=True))) == 2


def test_hudi_table_is_refused_also_from_within(project):
    project.parquet({"x": [1]}, "t/day=1/a.parquet")
    path = folder(project, {".hoodie/hoodie.properties": "hoodie.table.name=trips"})
    for given in (path, path / "day=1"):
        assert "Hudi table" in project.refusal(sources.Parquet(given), InvalidSpecError)


@pytest.mark.parametrize(
    "names",
    [["seg_train/oak/a", "seg_test/oak/a"], ["photos/cat/a", "photos/dog/a"]],
    ids=["splits", "level"],
)
def test_folders_that_may_be_no_classes_are_a_doubt(project, names):
    source = sources.ImageFolder(folder(project, {f"{name}.png": picture("PNG") for name in names}))
    assert "class_folders" in project.refusal(source)
    assert len(project.rows(source, accept=["class_folders"])) == 2
