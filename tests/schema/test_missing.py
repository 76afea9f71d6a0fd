import ast
import json
import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord import RecordReader, sources
from tests.support.building import MISSING_INT, load

pytestmark = pytest.mark.engine("in_process")

NAN = float("nan")
BLANKS = [
    pa.array([NAN, None]),
    pa.array([NAN, NAN], pa.float32()),
    pa.nulls(2, pa.string()),
    pa.nulls(2, pa.int32()),
    pa.nulls(2, pa.list_(pa.float64())),
    pa.nulls(2, pa.struct([("a", pa.string())])),
]


def two_files(project, first, second):
    project.parquet({"x": first}, "a.parquet")
    project.parquet({"x": second}, "b.parquet")
    return sources.Parquet(project.folder / "in")


@pytest.mark.parametrize("blank", BLANKS, ids=lambda blank: str(blank.type))
@pytest.mark.parametrize(
    ("value", "kind", "missing"),
    [
        ("late", "optional text", None),
        (True, "optional bool", None),
        (["a"], "list of text", []),
        ({"a": 1}, "{a: optional int64}", {"a": None}),
    ],
    ids=["text", "bool", "list", "struct"],
)
def test_column_without_values_has_no_say_against_those_with_values(project, blank, value, kind, missing):
    assert project.column(two_files(project, blank, [value])) == (kind, [missing, missing, value])


def test_column_without_values_keeps_its_say_where_it_fits(project):
    assert project.column(two_files(project, pa.nulls(1, pa.float64()), [3])) == (
        "optional float32",
        [None, 3],
    )


def test_labels_beside_a_file_without_any_are_their_own_ids(project):
    source = two_files(project, pa.nulls(1, pa.string()), [2, 10])
    assert [row["x"] for row in load(project.ordered(source, features={"x": "label"}))] == [-1, 2, 10]


def test_nan_among_values_that_are_not_numbers_is_missing(project):
    rows = [{"a": "late", "b": [1], "c": {"d": "x"}, "e": True}, dict.fromkeys("abce", NAN)]
    expected = [rows[0], {"a": None, "b": [], "c": {"d": None}, "e": None}]
    assert project.rows(project.jsonl("\n".join(map(json.dumps, rows)))) == expected
    assert project.rows(sources.Generator(lambda: enumerate(rows))) == expected


def test_a_number_among_text_is_still_refused(project):
    assert "no one type fits" in project.refusal(two_files(project, [NAN, 1.5], ["late"]))


@pytest.mark.parametrize(
    "value", ["gift", b"gift", 2, 2.5, True, datetime(2024, 3, 1), timedelta(days=1)], ids=repr
)
def test_null_in_a_list_of_structs_gives_a_fill_that_works(project, value):
    source = project.parquet({"lines": [[{"sku": 1, "note": None}, {"sku": 2, "note": value}]]})
    fill = ast.literal_eval(re.search(r"set fill=(\{.*\})", project.refusal(source))[1])
    assert list(fill) == ["lines/note"]
    [row] = load(project.build(source, fill=fill))
    assert (row["lines"]["sku"], bool(row["lines"]["note"][0]), len(row["lines"]["note"])) == (
        [1, 2],
        False,
        2,
    )


def test_summary_says_what_each_reader_gives_for_a_missing_value(project):
    columns = {
        "n": [1, None],
        "f": [0.5, None],
        "exact": [1e9, None],
        "t": ["a", None],
        "kind": ["a", None],
        "b": [True, None],
    }
    source = project.parquet({**columns, "filled": [1, None], "whole": [1, 2]})
    dataset = project.ordered(source, features={"kind": "label"}, fill={"filled": 0}, index=True)
    assert dataset.notes[-1] == (
        "Some features are optional. In tf.data a missing value reads as False (b), NaN (exact), "
        'the lowest float32 (f), -1 (kind), the lowest int64 (n), b"" (t). In tfds.data_source and '
        "RecordReader it is None, except for -1 and NaN. Set fill to store a value instead."
    )
    streamed, indexed = load(dataset)[1], RecordReader(dataset.path, decode=True)[1]
    assert [streamed[name] for name in ("b", "f", "kind", "n", "t")] == [
        False,
        np.finfo("f").min,
        -1,
        MISSING_INT,
        b"",
    ]
    assert [indexed[name] for name in ("b", "f", "kind", "n", "t")] == [None, None, -1, None, None]
    assert np.isnan([streamed["exact"], indexed["exact"]]).all()
