import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError
from tests.support.building import files_of, head
from tests.support.own_source import Counting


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
