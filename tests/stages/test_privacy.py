"""A version's files, and the log of a build that succeeds, hold no value that is not published."""

import json

import pytest

from airflow_tfrecord import sources, steps
from tests.support.building import files_of, head

pytestmark = pytest.mark.engine("in_process")
SECRET = "ann@example.com"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"Report for {SECRET}\nid,mail\n1,a\n", {}),
        (f"id,mail\n1,a\n2,{SECRET}\n", {"steps": [steps.Where("mail <> $x", parameters={"x": SECRET})]}),
        (f"id,mail\n1,a\n2,{SECRET},more\n3,b\n", {"columns": ["id"]}),
        (f"id,mail\n1,7\n2,{SECRET}\n", {"steps": [steps.Where("mail::INT > 0"), steps.Select("id")]}),
        (f"id,mail\n1,a\n1,{SECRET}\n", {"key": "id"}),
    ],
    ids=["title", "parameter", "ragged row", "failed expression", "dropped duplicate"],
)
def test_value_that_is_not_published_is_nowhere(project, caplog, content, options):
    caplog.set_level("DEBUG", "airflow_tfrecord")
    dataset = project.build(project.csv(content, **options), max_bad_records=1, on_duplicate="first")
    assert head(dataset)
    stored = [path.read_bytes() for path in project.data_dir.rglob("*") if path.is_file()]
    assert SECRET not in f"{stored} {dataset} {caplog.text}"


@pytest.mark.parametrize("cached", [False, True])
def test_statistics_are_those_of_the_rows_that_are_kept(project, cached):
    def statistics(name, repeats):
        for part in range(3):
            ids = [*range(100 * part, 100 * part + 100), *repeats[part]]
            table = {"id": ids, "x": [n if at < 100 else -1 for at, n in enumerate(ids)]}
            project.parquet(table, f"{name}/{part}.parquet")
        source = sources.Parquet(project.folder / "in" / name, key="id")
        settings = {"on_duplicate": "first", "cache_dir": project.folder / "cache" if cached else None}
        dataset = project.build(source=source, ratios={"train": 1, "test": 1}, **settings)
        return json.loads(files_of(dataset)["statistics.json"])

    assert statistics("repeats", [[], [5, 6, 150], range(0, 100, 3)]) == statistics("clean", [[]] * 3)
