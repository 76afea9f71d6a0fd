"""An expression computes with what a column's values mean, whichever of Arrow's types holds them."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.steps import Map, Select, Where

pytestmark = pytest.mark.engine("in_process")
NAN, INF = float("nan"), float("inf")


def kept(project, columns, condition, **parameters):
    source = project.parquet(
        {"id": [0, 1], **columns}, steps=[Where(condition, parameters=parameters), Select("id")]
    )
    return [row["id"] for row in project.rows(source)]


@pytest.mark.parametrize(
    ("columns", "condition"),
    [
        ({"x": [NAN, 2.0]}, "x > 1"),
        ({"x": [0, 4], "y": [0, 2]}, "x / y > 1"),
        ({"x": [0, 4], "y": [0, 0]}, "x / y + 1 > 1"),
        ({"x": [0, 4], "y": [0, 2]}, "x / y IS NOT NULL"),
        ({"x": [0, 4], "y": [0, 2]}, "coalesce(abs(x / y) * 2, -1) > 1"),
        ({"x": [0, 4], "y": [0, 2]}, "list_max(list_transform([x], lambda v: v / y)) > 1"),
        ({"x": [-1.0, 100.0]}, "ln(x) > 1 OR sqrt(x) > 1"),
        ({"x": [-1.0, 100.0]}, "coalesce(sqrt(x), 0) > round(1.25, 1 + 1)"),
        ({"x": [[0.0, 0.0], [1.0, 2.0]]}, "list_cosine_similarity(x, [1.0, 2.0]) > 0.5"),
        ({"x": [[INF, -INF], [1.0, 2.0]]}, "list_sum(x) > 1"),
        ({"x": pa.array([{"a": NAN}, {"a": 2.0}], pa.map_(pa.string(), pa.float64()))}, "x['a'] > 1"),
        ({"x": [NAN, 2.0]}, "coalesce(" * 30 + "x" + " / 1, 0)" * 30 + " > 1"),
        ({"x": [Decimal(10**18), Decimal(10**18 + 10)]}, "x // 10 - 100000000000000000 = 1"),
        ({"x": [INF, 4.0]}, "x - x >= 0"),
        ({"x": ["NaN", "2"]}, "x::DOUBLE > 1"),
        ({"x": [{"a": NAN}, {"a": 2.0}]}, "x.a > 1"),
        ({"x": [[NAN], [2.0]]}, "x[1] > 1"),
        ({"x": np.array([0.5, 2], np.float16)}, "x > 1"),
        ({"x": pa.array([[0.5], [2]]).cast(pa.list_(pa.float16()))}, "x[1] > 1"),
        ({"x": pa.array([1, 20], pa.int8())}, "x * 60 > 600"),
        ({"x": pa.array([1, 2**31 - 1], pa.int32())}, "x * x > 1"),
        ({"x": pa.array([5, 1], pa.uint8())}, "x - 2 < 0"),
        ({"x": pa.array([{"a": 1}, {"a": 20}], pa.struct({"a": pa.int8()}))}, "x.a * 60 > 600"),
        (
            {"x": pa.array([1, 2], pa.int8())},
            "repeat('a', x) = 'aa' AND round(1.25::DOUBLE, x) > 0 AND -1 < x",
        ),
        ({"x": pa.array([1, 2], pa.int32())}, "DATE '2026-01-01' + x = DATE '2026-01-03'"),
        ({"a": [1, 5], "A": [2, 3]}, '"a" - "A" > 0'),
    ],
)
def test_condition_keeps_only_the_row_that_meets_it(project, columns, condition):
    assert kept(project, columns, condition) == [1]


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.decimal128(9, 6)])
@pytest.mark.parametrize("condition", ["x > $n", "x <= $n", "x = $n", "x IN ($n, 0.2)"])
def test_parameter_compares_like_the_same_literal(project, kind, condition):
    columns = {"x": pa.array([Decimal("0.1"), Decimal("0.2")]).cast(pa.string()).cast(kind)}
    assert kept(project, columns, condition, n=0.1) == kept(project, columns, condition.replace("$n", "0.1"))


@pytest.mark.parametrize("number", [1e-4 / 3, 1e-20, 1 / 3, np.float64(0.1 + 0.2)])
@pytest.mark.parametrize("condition", ["x > $n", "x * $n * $n * $n > 0"])
def test_parameter_with_many_digits_does_not_overflow(project, number, condition):
    assert kept(project, {"x": [0, 17 * 10**17]}, condition, n=number) == [1]


def test_list_of_parameters_compares_like_literals(project):
    assert kept(project, {"x": pa.array([0.1, 0.2], pa.float32())}, "x IN $some", some=[0.2, 0.3]) == [1]


@pytest.mark.parametrize("step", [Where("price > 0"), Select("id", "price"), Select("id", "price * 2 AS y")])
def test_column_whose_letter_case_differs_between_files_stops_as_it_does_without_the_step(project, step):
    project.parquet({"id": [1], "Price": [5]}, "t/a.parquet")
    project.parquet({"id": [2], "price": [6]}, "t/b.parquet")
    folder = project.folder / "in/t"
    assert "differ only in letter case" in project.refusal(sources.Parquet(folder, steps=[step]))

    def join(batch):
        return batch.select(["id"]).append_column(
            "price", pa.compute.coalesce(batch["Price"], batch["price"])
        )

    assert len(project.rows(sources.Parquet(folder, steps=[Where("id > 0"), Map(join), step]))) == 2
    assert len(project.rows(sources.Parquet(folder, steps=[Select("id")]))) == 2


@pytest.mark.parametrize(
    ("column", "text"),
    [(pa.array([1], pa.decimal256(60, 2)), "x > 0"), ([1], "x > '\ud800'"), ([1], "x" + " + 1" * 3000)],
    ids=["type", "text", "depth"],
)
def test_what_duckdb_cannot_take_names_the_step(project, column, text):
    assert "Where(" in project.refusal(project.parquet({"x": column}, steps=[Where(text)]), InvalidSpecError)
