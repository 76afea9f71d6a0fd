import ast
import json
import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord import Checks, RecordReader, load_tf_dataset, sources, steps
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.records.parsing import parse_example
from tests.support.building import MISSING_INT, load, types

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
        (True, "float32", None),
        (["a"], "list of text", []),
        ({"a": 1}, "{a: float32}", {"a": None}),
    ],
    ids=["text", "bool", "list", "struct"],
)
def test_column_without_values_has_no_say_against_those_with_values(project, blank, value, kind, missing):
    assert project.column(two_files(project, blank, [value])) == (kind, [missing, missing, value])


def test_column_without_values_keeps_its_say_where_it_fits(project):
    assert project.column(two_files(project, pa.nulls(1, pa.float64()), [3])) == ("float32", [None, 3])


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


def test_every_reader_gives_nan_for_a_missing_number(project):
    numbers = {"n": [1, None], "large": [2**24 + 1, None], "f": [0.5, None], "b": [True, None]}
    source = project.parquet({**numbers, "t": ["a", None], "kind": ["a", None], "filled": [1, None]})
    dataset = project.ordered(source, features={"kind": "label"}, fill={"filled": 0}, index=True)
    ours = list(load_tf_dataset(dataset.path).as_numpy_iterator())
    for first, second in (load(dataset), RecordReader(dataset.path, decode=True), ours):
        assert [first[name] for name in numbers] == [1, 2**24 + 1, 0.5, 1]
        assert np.isnan([second[name] for name in numbers]).all()
        assert (second["kind"], second["filled"], second["t"] or None) == (-1, 0, None)
    assert types(dataset).items() >= {"n": "float32", "large": "float64", "filled": "int64"}.items()
    assert [note.partition(". ")[0] for note in dataset.notes] == [
        "Stored as floats, with NaN for a missing value: 3 columns (b, large, n)"
    ]


@pytest.mark.parametrize(("value", "features"), [(2**53 + 1, {}), (7, {"x": "int64"})])
def test_integers_stay_optional_if_no_float_holds_them_or_is_wanted(project, value, features):
    dataset = project.ordered(project.parquet({"x": [value, None]}), features=features)
    assert [row["x"] for row in load(dataset)] == [value, MISSING_INT]
    clashing = project.parquet({"x": [value, None, MISSING_INT]})
    assert "both gaps and the value -2**63" in project.refusal(clashing, features=features)


def test_gap_in_a_declared_boolean_is_a_bad_record(project):
    assert "is missing" in project.refusal(project.parquet({"x": [True, None]}), features={"x": "bool"})


def test_nan_is_a_gap_in_fill_expressions_and_checks(project):
    table = {"x": [1.0, float("nan"), None]}
    assert project.column(project.parquet(table), fill={"x": 0})[1] == [1, 0, 0]
    assert project.column(project.parquet(table, steps=[steps.Where("x IS NOT NULL")]))[1] == [1]
    checks = Checks(max_missing=0.5)
    assert "found 66.7%" in project.refusal(project.parquet(table), CheckFailedError, checks=checks)


def test_export_leaves_a_missing_value_out(project):
    written = project.export(
        source=project.parquet({"x": [1, None], "y": [1, 2]}), output=project.folder / "out"
    )
    records = load_tf_dataset(written.path, decode=False).as_numpy_iterator()
    assert [sorted(parse_example(record)) for record in records] == [["x", "y"], ["y"]]
