import pyarrow as pa
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from airflow_tfrecord.steps import Where
from tests.support.building import files_of, head
from tests.support.own_source import Counting

pytestmark = pytest.mark.engine("in_process")


def window(project, pattern, **options):
    return sources.CSV(
        sources.Window(f"{project.folder}/in/{pattern}", **{"end": "2026-03-01", "days": 3} | options)
    )


@pytest.mark.parametrize(
    "pattern", ["{date:%Y/%m/%d}/*.csv", "{date:%Y}/{date:%m}/{date:%d}", "*/{date:%m/%d}/a.csv"]
)
def test_window_holds_its_last_days_across_a_months_end(project, pattern):
    for n, day in enumerate(["02/26", "02/27", "02/28", "03/01", "03/02"]):
        project.csv(f"x\n{n}\n", f"2026/{day}/a.csv")
    assert project.column(window(project, pattern))[1] == [1, 2, 3]


def test_date_folder_becomes_a_column_and_a_month_is_read_once(project):
    project.csv("x\n1\n", "month=2026-02/a.csv")
    project.csv("x\n2\n", "month=2026-03/a.csv")
    assert project.column(window(project, "month={date:%Y-%m}"), "month")[1] == ["2026-02", "2026-03"]


def test_gap_is_an_error_unless_it_is_allowed(project):
    project.csv("x\n1\n", "2026-02-28.csv")
    assert "2026-02-27.csv, 2026-03-01.csv" in project.refusal(
        window(project, "{date}.csv"), MissingInputError
    )
    dataset = project.build(window(project, "{date}.csv", allow_gaps=True))
    assert (head(dataset), "2026-03-01.csv" in dataset.notes[0]) == ([{"x": 1}], True)
    project.refusal(window(project, "{date}.csv", allow_gaps=True, end="2020-01-01"), MissingInputError)


@pytest.mark.parametrize(
    ("pattern", "options"), [("a.csv", {}), ("{date}", {"days": 0}), ("{date}", {"end": "1/3/26"})]
)
def test_wrong_window_is_refused_at_once(project, pattern, options):
    with pytest.raises(InvalidSpecError):
        window(project, pattern, **options)


def test_own_source_is_read_part_by_part_and_its_fields_stay_private(project):
    dataset = project.ordered(Counting(stop=5, key="n", password="hunter2"))
    assert [row["n"] for row in head(dataset)] == [0, 1, 2, 3, 4]
    assert not any(b"hunter2" in data for data in files_of(dataset).values())


@pytest.mark.parametrize("pattern", ["{date}", "{date}/*.csv", "{date}/a.csv"])
def test_day_without_its_marker_is_a_gap(project, pattern):
    for n, day in enumerate(["2026-02-27", "2026-02-28", "2026-03-01"]):
        project.csv(f"x\n{n}\n", f"{day}/a.csv")
        project.file(f"{day}/{'DONE' if n != 1 else '_temporary'}", "")
    message = project.refusal(window(project, pattern, marker="DONE"), MissingInputError)
    assert ("or no DONE" in message, "2026-02-28" in message) == (True, True)
    dataset = project.ordered(window(project, pattern, marker="DONE", allow_gaps=True))
    assert (head(dataset), len(dataset.notes)) == ([{"x": 0}, {"x": 2}], 1)


def test_days_in_one_folder_need_markers_of_their_own(project):
    project.csv("x\n1\n", "2026-03-01.csv")
    project.file("2026-03-01.done", "")
    assert "stand for all" in project.refusal(
        window(project, "{date}.csv", marker="_SUCCESS"), InvalidSpecError
    )
    assert project.rows(window(project, "{date}.csv", marker="{date}.done", days=1)) == [{"x": 1}]


@pytest.mark.parametrize("kind", [sources.CSV, sources.Parquet])
@pytest.mark.parametrize("pattern", ["{date:%d}", "{date:%d}/**/*"])
def test_day_whose_files_have_no_rows_is_named_or_is_a_gap(project, kind, pattern):
    for name, rows in {"01/a": [1], "01/b": [], "02/a": [], "03/a": [0]}.items():
        if kind is sources.CSV:
            project.csv("\n".join(["x", *map(str, rows)]), f"{name}.csv")
        else:
            project.parquet({"x": pa.array(rows, pa.int64())}, f"{name}.parquet")

    def source(**options):
        days = sources.Window(f"{project.folder}/in/{pattern}", end="2026-03-03", days=3, **options)
        return kind(days, steps=[Where("x > 0")])

    note = f"The window has files but no rows at {pattern.replace('{date:%d}', '02')}."
    assert project.build(source()).notes[1:] == [note]
    assert project.build(source(empty_is_gap=True, allow_gaps=True)).notes[1:] == [note]
    assert "have no rows" in project.refusal(source(empty_is_gap=True), MissingInputError)
