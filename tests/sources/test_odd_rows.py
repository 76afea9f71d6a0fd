"""Tables as people save them: with totals, repeated headers, no header, or a column under another name."""

import pytest

from airflow_tfrecord import sources

pytestmark = pytest.mark.engine("in_process")
HEADER, BODY = "city,n,fare\n", "Oslo,1,2.5\nLima,2,3.25\nRome,4,1\nBern,8,1\n"


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}{BODY}Total,15,7.75\n",
        f"{HEADER}{BODY},,\nGRAND TOTAL:,15,\n,,\n",
        f"{HEADER}{BODY}Summe,15,1.94\n",
        f"{HEADER}{BODY},15,7.75\n",
        f"{HEADER}Oslo,1,2.5\nLima,2,3.25\nA Total,3,5.75\nRome,4,1\nBern,8,1\nB Total,12,2\nTotal,15,7.75\n",
        f"{HEADER}Oslo,1,2.5\nLima,2,3.25\n\ufeff{HEADER}Rome,4,1\nBern,8,1\n",
    ],
    ids=["total", "apart", "with a mean", "unnamed", "subtotals", "joined"],
)
def test_sums_and_repeated_headers_are_no_data(project, content):
    assert project.rows(project.csv(content)) == project.rows(project.csv(HEADER + BODY))


@pytest.mark.parametrize("last", ["Total,3,9", "Total SE,3,9", "Kiev,15,7.75", ",3,9"])
def test_row_that_only_looks_like_a_total_is_data(project, last):
    assert len(project.rows(project.csv(f"{HEADER}{BODY}{last}\n"))) == 5


def test_total_of_a_file_that_would_be_divided_is_found(project, monkeypatch):
    monkeypatch.setattr(sources.files, "UNIT_BYTES", 1000)
    dataset = project.build(project.csv(f"{HEADER}{BODY * 50_000}Total,750000,387500\n"))
    assert dataset.splits["train"].num_examples == 200_000


def test_there_is_one_note_for_each_kind_and_it_quotes_nothing(project):
    for n in range(25):
        project.csv(f"Secret report {n}\n{HEADER}{BODY}Total,15,7.75\n", f"t/{n}.csv")
    assert project.build(sources.CSV(project.folder / "in/t")).notes == [
        "train: Passed over a title above the header of 25 files.",
        "train: Passed over 25 rows that hold the sums of those above them.",
    ]


@pytest.mark.parametrize(
    "content", ["good film,pos\nbad film,neg\nfine film,pos\n", "a.jpg,tall oak\nb.jpg,old elm\n"]
)
def test_header_that_looks_like_data_stops_the_build(project, content):
    assert "looks like data" in project.refusal(project.csv(content))
    assert len(project.rows(project.csv(content, column_names=["a", "b"]))) == content.count("\n")
    assert len(project.rows(project.csv(content, skip_rows=0))) == content.count("\n") - 1


def test_column_that_seems_renamed_is_a_doubt(project):
    old, new = project.csv("n,fare\n1,2\n", "t/a.csv"), project.csv("n,price\n2,3\n", "t/b.csv")
    both = sources.CSV(project.folder / "in/t")
    for settings in ({"train": both}, {"splits": {"train": old, "test": new}}):
        assert "renamed_columns" in project.refusal(**settings)
    assert len(project.rows(both, accept=["renamed_columns"])) == 2


@pytest.mark.parametrize("other", ["n,fare,tip\n2,3,1\n", "n\n2\n", "n,id\n2,7\n", "n,note\n2,late\n"])
def test_column_that_is_added_or_left_out_is_none(project, other):
    splits = {"train": project.csv("n,fare\n1,2\n", "a.csv"), "test": project.csv(other, "b.csv")}
    assert project.build(splits=splits).splits["test"].num_examples == 1


@pytest.mark.parametrize(
    "content",
    [
        "company,year,n\nBP,2024,10\nTotal,2024,12\nShell,2024,9\n",
        "title,year,rating\nGhost,1990,7.1\nTotal Recall,1990,7.5\nHeat,1995,8.3\n",
        "text,label\ngreat film,1\ntotal waste of time,0\nbad,0\ntotal gem,1\nok,1\n",
        "word,count\nthe,5\nword,3\nof,2\n",
        "name;qty;price, EUR\ntea;1;1,5\ncup;2;2,5\n",
    ],
)
def test_ordinary_table_keeps_all_its_rows(project, content):
    assert len(project.rows(project.csv(content))) == content.count("\n") - 1


@pytest.mark.parametrize("last", ["Total,7,6.0,20.0", "All,7,18.0,60.0", "Total sales,7,,"])
def test_total_may_have_means_or_be_called_otherwise(project, last):
    table = "city,n,avg,pct\nLima,1,5.0,10.0\nOslo,2,7.0,20.0\nRome,4,6.0,30.0\n"
    assert len(project.rows(project.csv(f"{table}{last}\n"))) == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name;price;note\ntea;1,5;x\ncup;2,5\npot;3,5;y\njug;4,5;z\n", "row 2"),
        ("name\nSmith,John\nDoe,Jane\nRoe,Rick\n", "the header could be"),
        ("ann,true\nbob,false\ncy,false\n", "looks like data"),
        ("tea,$5\ncup,$6\npot,$7\n", "looks like data"),
    ],
)
def test_row_is_never_taken_for_the_header(project, content, cause):
    assert cause in project.refusal(project.csv(content))


def test_title_above_one_column_is_passed_over(project):
    assert project.column(project.csv("Secret report\n\nx\na\nb\n")) == ("text", ["a", "b"])


@pytest.mark.parametrize(
    "headers", [("n,fare", "n,price", "n,cost"), ("n", "n,fare", "n,price"), ("id", "user_id")]
)
def test_columns_that_no_file_has_together_seem_renamed(project, headers):
    for number, header in enumerate(headers):
        project.csv(f"{header}\n{','.join('1' for _ in header.split(','))}\n", f"t/{number}.csv")
    assert "renamed_columns" in project.refusal(sources.CSV(project.folder / "in/t"))
