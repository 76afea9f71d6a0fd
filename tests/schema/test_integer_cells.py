"""Cells that are held as integers show the same types, and can be spelled again."""

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord.schema.inference.profile import profile_batch
from airflow_tfrecord.schema.integer_cells import with_cells, with_integers
from airflow_tfrecord.schema.layout import Group, Leaf
from airflow_tfrecord.schema.spelling import Spelling

INTEGERS = st.one_of(st.integers(-9, 2000), st.integers(-(2**25), 2**25), st.integers(-(2**63), 2**63 - 1))
ODD = st.sampled_from(["007", "-0", "+5", "0x1F", " 1", "1.0", "NA", str(2**63)])
CELLS = Spelling("cells")
SPELLINGS = st.sampled_from(
    [
        Spelling("cells", **each)
        for each in ({}, {"semicolons": True}, {"decimal": ","}, {"date_format": "%Y"})
    ]
)


def batch_of(cells, spelling=CELLS):
    column = pa.array(cells, pa.string())
    return pa.record_batch([column], schema=pa.schema([spelling.field("n", column)]))


@settings(max_examples=150)
@given(st.lists(INTEGERS.map(str) | st.none(), min_size=1, max_size=60), st.lists(ODD, max_size=1), SPELLINGS)
def test_nothing_is_lost_and_the_profile_is_the_same(cells, odd, spelling):
    batch = batch_of(cells + odd, spelling)
    parsed = with_integers(batch, {})
    assert with_cells(parsed, Group({"n": Leaf("text")})).equals(batch, check_metadata=True)
    assert profile_batch(parsed, "a.csv", {}) == profile_batch(batch, "a.csv", {})


def test_a_column_of_integers_is_parsed_once():
    parsed = with_integers(batch_of(["1", None, "-20"]), {})
    assert with_cells(parsed, Group({"n": Leaf("int64")}))["n"].to_pylist() == [1, None, -20]
    assert with_integers(batch_of(["1"]), {"n": "label"})["n"].to_pylist() == ["1"]
