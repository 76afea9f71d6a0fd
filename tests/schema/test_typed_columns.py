"""What typed columns become, and what stock TFDS then reads."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.pipeline.encoding import unit as encode_unit
from airflow_tfrecord.spec.limits import MAX_COLUMNS, MAX_DEPTH
from tests.support.building import MISSING_INT, head, load, types

pytestmark = pytest.mark.engine("in_process")

NAN = pytest.approx(float("nan"), nan_ok=True)
POINT = pa.struct({"x": pa.int64(), "tag": pa.string()})
# Each column, the feature that it becomes, and what the reader sees.
COLUMNS = {
    "int": (pa.array([2**53 + 1, None, 7]), "optional int64", [2**53 + 1, MISSING_INT, 7]),
    "small": (pa.array([1, 2, 255], pa.uint8()), "int64", [1, 2, 255]),
    "huge": (pa.array([2**64 - 1, None, 1], pa.uint64()), "optional uint64", [2**64 - 1, 0, 1]),
    "float": (
        pa.array([0.5, None, -(2.0**24)]),
        "float32",
        [0.5, NAN, -(2**24)],
    ),
    "exact": (pa.array([0.1, 16777217.0, 1e300]), "float64", [0.1, 16777217.0, 1e300]),
    "exacts": (pa.array([[0.1, 1e300], [], None]), "list of float64", [[0.1, 1e300], [], []]),
    "decimal": (pa.array([Decimal("1.25")] * 3), "float32", [1.25] * 3),
    "bool": (pa.array([True, None, False]), "float32", [1, NAN, 0]),
    "text": (pa.array(["é", None, ""]), "optional text", ["é".encode(), b"", b""]),
    "view": (pa.array(["a", "b", "c"], pa.string_view()), "text", [b"a", b"b", b"c"]),
    "category": (pa.array(["a", None, "a"]).dictionary_encode(), "optional text", [b"a", b"", b"a"]),
    "bytes": (pa.array([b"\xff\x00", b"\x00", b""]), "bytes", [b"\xff\x00", b"\x00", b""]),
    "nothing": (pa.nulls(3), "optional text", [b""] * 3),
    "moment": (
        pa.array([datetime(2024, 1, 1, 0, 0, 0, 123456), datetime(1969, 12, 31, 23, 59, 59), None]),
        "optional timestamp",
        [1704067200123456, -(10**6), MISSING_INT],
    ),
    "zoned": (pa.array([0, 1, 2], pa.timestamp("ms", "Asia/Tokyo")), "timestamp", [0, 1000, 2000]),
    "day": (pa.array([date(1970, 1, 2)] * 3), "timestamp", [86_400 * 10**6] * 3),
    "clock": (pa.array([time(0, 0, 1)] * 3), "time", [10**6] * 3),
    "span": (pa.array([timedelta(seconds=2)] * 3), "duration", [2 * 10**6] * 3),
    "lists": (pa.array([[[1, 2], [], [3]], [], None]), "list of list of int64", [[[1, 2], [], [3]], [], []]),
    "vector": (pa.array([[1, 2]] * 3, pa.list_(pa.float32(), 2)), "float32[2]", [[1, 2]] * 3),
    "tensor": (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 3), np.int32)),
        "int64[2, 3]",
        [[[1] * 3] * 2] * 3,
    ),
    "struct": (
        pa.array([{"x": 1, "tag": "a"}, None, {"x": 3, "tag": "c"}], POINT),
        "{tag: optional text, x: float32}",
        [{"x": 1, "tag": b"a"}, {"x": NAN, "tag": b""}, {"x": 3, "tag": b"c"}],
    ),
    "structs": (
        pa.array([[{"x": 1, "tag": "a"}], [], None], pa.list_(POINT)),
        "list of {tag: text, x: int64}",
        [{"x": [1], "tag": [b"a"]}, {"x": [], "tag": []}, {"x": [], "tag": []}],
    ),
    "map": (
        pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int64())),
        "list of {key: text, value: int64}",
        [{"key": [b"k"], "value": [1]}, {"key": [], "value": []}, {"key": [], "value": []}],
    ),
}


def test_each_parquet_type_reads_back_through_stock_tfds(project):
    dataset = project.ordered(project.parquet({name: column for name, (column, _, _) in COLUMNS.items()}))
    rows = load(dataset)
    assert {name: [row[name] for row in rows] for name in COLUMNS} == {n: c[2] for n, c in COLUMNS.items()}
    assert types(dataset) == {name: kind for name, (_, kind, _) in COLUMNS.items()}
    assert "1970" in tfds.builder_from_directory(dataset.path).info.features["moment"].doc.desc
    assert dataset.notes[0].endswith("2 columns (exact, exacts).")


def test_missing_exact_float_is_nan(project):
    dataset = project.ordered(project.parquet({"x": [1e300, None]}))
    assert math.isnan(load(dataset)[1]["x"])
    assert head(dataset)[1] == {"x": None}


def test_nanoseconds_are_cut_towards_the_past_and_noted(project):
    dataset = project.ordered(project.parquet({"x": pa.array([1999, -1], pa.timestamp("ns"))}))
    assert head(dataset) == [{"x": 1}, {"x": -1}]
    assert dataset.notes == ["Cut from nanoseconds to microseconds: x."]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_schema_comes_from_all_files_and_splits_in_any_order(project, order):
    project.parquet({"n": [1], "only_here": ["x"]}, f"t/{order[0]}.parquet")
    project.parquet({"n": [1.5], "big": [1.0]}, f"t/{order[1]}.parquet")
    splits = {"train": sources.Parquet(project.folder / "in/t"), "test": project.csv("n,big\nNA,20000000\n")}
    assert types(project.build(splits=splits)) == {
        "n": "float32",
        "only_here": "optional text",
        "big": "float64",
    }


def test_files_that_disagree_on_a_type_are_both_named(project):
    project.parquet({"x": [1]}, "t/a.parquet")
    project.parquet({"x": ["one"]}, "t/b.parquet")
    source = sources.Parquet(project.folder / "in/t")
    message = project.refusal(source)
    assert all(part in message for part in ('Column "x"', "a.parquet", "b.parquet"))
    assert project.column(source, features={"x": "text"}) == ("text", ["1", "one"])


def test_columns_that_differ_only_in_case_between_files_are_refused(project):
    project.csv("Name\na\n", "t/a.csv")
    project.csv("name\nb\n", "t/b.csv")
    assert "letter case" in project.refusal(sources.CSV(project.folder / "in/t"))


def test_fill_stands_for_missing_values_in_and_outside_lists(project):
    source = project.parquet(
        {"xs": [[1, None]], "s": [[{"a": None, "b": 2}]], "t": pa.array([None], pa.timestamp("us"))}
    )
    assert 'in column "s" has a field "a" that has a null inside a list' in project.refusal(source)
    rows = project.rows(source, fill={"xs": -1, "s/a": "?", "t": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)})
    assert rows == [{"xs": [1, -1], "s": [{"a": "?", "b": 2}], "t": 10**6}]
    assert 'fill value "none" of "xs"' in project.refusal(source, InvalidSpecError, fill={"xs": "none"})


@pytest.mark.parametrize("setting", [{"features": {"pryce": "text"}}, {"fill": {"pryce": 0}}])
def test_misspelled_column_gets_a_suggestion(project, setting):
    assert 'Did you mean "price"?' in project.refusal(project.parquet({"price": [1]}), **setting)


def test_category_counts_only_if_a_row_has_it(project):
    def source(indexes):
        return project.parquet({"x": pa.DictionaryArray.from_arrays(indexes, ["1", "none yet", "2"])})

    assert '"none yet"' in project.refusal(source([0, 1, 2, 2]), features={"x": "int64"})
    rows = project.rows(source([0, 2, 2, 0]), features={"x": "int64"})
    assert [row["x"] for row in rows] == [1, 2, 2, 1]


def test_two_columns_with_one_stored_name_are_refused(project):
    assert '"a/b"' in project.refusal(project.parquet({"a": [{"b": 1}], "a/b": [2]}))


def test_nesting_is_kept_up_to_the_limit_and_refused_past_it(project):
    value = 1
    for _ in range(MAX_DEPTH):
        value = {"a": value}
    assert load(project.build(project.parquet({"x": [value]}))) == [{"x": value}]
    assert f"limit of {MAX_DEPTH}" in project.refusal(project.parquet({"x": [[value]]}))
    assert f"limit of {MAX_DEPTH}" in project.refusal(project.jsonl('{"x": ' + "[" * 500 + "]" * 500 + "}"))


def test_too_many_columns_are_refused(project):
    header = ",".join(f"c{n}" for n in range(MAX_COLUMNS + 1))
    assert f"{MAX_COLUMNS:,} columns" in project.refusal(project.csv(f"{header}\n{header}\n"))


def test_too_large_a_record_is_refused(project, monkeypatch):
    monkeypatch.setattr(encode_unit, "MAX_RECORD_BYTES", 1000)
    assert "row 2 takes 2,0" in project.refusal(project.parquet({"x": ["", "x" * 2000]}))
