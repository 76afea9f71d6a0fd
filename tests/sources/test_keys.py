"""Keys of several columns."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.shuffle.keys import joined
from tests.support.building import head

pytestmark = pytest.mark.engine("in_process")

ROWS = [{"shop": shop, "n": n} for shop in ("a", "b,1") for n in range(20)]


def test_several_columns_order_the_examples_as_their_joined_values_would(project):
    table = project.build(project.parquet(pa.Table.from_pylist(ROWS), key=["shop", "n"]))
    pairs = [(f"{row['shop'].replace(',', '%2C')},{row['n']}", row) for row in ROWS]
    assert head(table) == head(project.build(sources.Generator(lambda: pairs))) != ROWS


def test_list_of_one_column_is_that_column(project):
    listed, plain = (project.build(project.parquet({"n": range(30)}, key=key)) for key in (["n"], "n"))
    assert head(listed) == head(plain)


def test_only_rows_that_agree_in_every_column_are_duplicates(project):
    assert 'Duplicate key "a,1"' in project.refusal(project.csv("s,n\na,1\nb,1\na,1\n", key=["s", "n"]))
    assert 'row 2: the value in column "n" is missing' in project.refusal(
        project.csv("s,n\na,1\nb,\n", key=["s", "n"])
    )
    assert 'no column "m"' in project.refusal(project.csv("s,n\na,1\n", key=["s", "m"]))
    assert "the key has several columns" in project.refusal(
        project.csv("s,n\n1,1\n", key=["s", "n"]), InvalidSpecError, shuffle=False
    )


@pytest.mark.parametrize("key", [[], ["a", "a"], ["a", 1], {"a"}])
def test_wrong_list_is_refused_at_once(key):
    with pytest.raises(InvalidSpecError, match="key must be"):
        sources.CSV("t.csv", key=key)


@given(st.sets(st.tuples(*[st.text(",%2C5\\/", max_size=3)] * 2), min_size=1))
def test_different_values_never_join_to_one_key(pairs):
    columns = [pa.array(column, pa.large_string()) for column in zip(*pairs, strict=True)]
    assert len(set(joined(columns).to_pylist())) == len(pairs)
