import json
import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import sources, transform
from airflow_tfrecord.sources.parquet import dividing
from tests.support.building import head, load, types

pytestmark = pytest.mark.engine("in_process")

ORDERS = pd.DataFrame({"price": [3, 4, 5]}, index=pd.RangeIndex(500, 494, -2, name="order"))
ROWS = [{"order": 500, "price": 3}, {"order": 498, "price": 4}, {"order": 496, "price": 5}]
FREQUENCIES = [
    "M",
    "2M",
    "Y",
    "Y-JUN",
    "Q",
    "Q-FEB",
    "W",
    "W-WED",
    "B",
    "D",
    "h",
    "min",
    "s",
    "ms",
    "us",
    "ns",
]


def microseconds(moment):
    return pd.Timestamp(moment).as_unit("us").asm8.astype(int).item()


def extension(name, storage, metadata):
    """Make a table as a library writes it that is not installed here."""
    marks = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table([storage], pa.schema([pa.field("x", storage.type, metadata=marks)]))


def test_named_range_index_is_a_column_and_can_be_the_key(project, monkeypatch):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 1)
    assert project.rows(project.parquet(ORDERS, row_group_size=2)) == ROWS
    assert project.rows(project.parquet(ORDERS, key="order")) == ROWS[::-1]
    assert project.rows(project.parquet(ORDERS, columns=["order"])) == [{"order": n} for n in ORDERS.index]
    assert types(project.build(project.parquet(ORDERS.reset_index(drop=True)))) == {"price": "int64"}


def test_range_index_survives_the_users_pandas_code(project):
    there_and_back = project.parquet(
        ORDERS, map_batches=lambda batch: pa.table(batch.to_pandas().query("price > 3"))
    )
    assert project.rows(there_and_back) == ROWS[1:]
    assert project.rows(project.parquet({"a": [1]}, map_batches=lambda batch: pa.table(ORDERS))) == ROWS
    fitted = project.build(project.parquet(ORDERS), transform=dict)
    assert transform.load(fitted.path).apply(ORDERS).to_pylist() == ROWS


def test_range_index_of_other_rows_is_not_made_up(project):
    dataset = project.ordered(project.parquet(pa.table(ORDERS).slice(1)))
    assert head(dataset) == [{"price": 4}, {"price": 5}]
    assert "index=True" in dataset.notes[0]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("workers", [1, 2], ids=["with pandas", "without pandas"])
@pytest.mark.engine("beam")
def test_periods_are_the_timestamps_at_which_they_start(project, workers):
    moments = ["2024-03-06 07:08:09.123456", "1961-11-30", None]
    frame = pd.DataFrame({each: pd.PeriodIndex(moments, freq=each) for each in FREQUENCIES})
    expected = [{name: microseconds(frame[name][row].start_time) for name in frame} for row in (0, 1)]
    assert project.rows(project.parquet(frame), workers=workers) == [*expected, dict.fromkeys(frame)]


def test_periods_in_lists_and_structs_and_after_map_batches(project):
    months = pa.array(pd.Series(pd.period_range("2024-03", periods=2, freq="M")))
    table = {"x": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2], months)], ["months"])}
    expected = [{"x": {"months": [microseconds("2024-03-01"), microseconds("2024-04-01")]}}]
    assert project.rows(project.parquet(table)) == expected
    assert project.rows(project.parquet(table, map_batches=lambda batch: batch)) == expected


def test_period_that_only_the_pandas_metadata_names(project):
    metadata = {
        "pandas": json.dumps({"index_columns": [], "columns": [{"name": "x", "numpy_type": "period[M]"}]})
    }
    source = project.parquet(pa.table({"x": [650]}, metadata=metadata))
    assert project.column(source) == ("timestamp", [microseconds("2024-03-01")])


def test_permuted_tensors_have_their_own_shape_and_order(project):
    stored = np.arange(48).reshape(2, 2, 3, 4)
    flat = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    orders = {str(order): order for order in permutations(range(3))}
    kinds = {
        name: pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=order)
        for name, order in orders.items()
    }
    source = project.parquet(
        {name: pa.ExtensionArray.from_storage(kind, flat) for name, kind in kinds.items()}
    )
    assert load(project.ordered(source)) == [
        {name: tensor.transpose(order).tolist() for name, order in orders.items()} for tensor in stored
    ]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("ray.data.arrow_tensor", b"[2, 3]"), ("ray.data.arrow_tensor_v2", pickle.dumps((2, 3)))],
)
def test_rays_tensors_keep_their_shape(project, name, shape):
    path = project.file("a.parquet", b"")
    pq.write_table(extension(name, pa.array([range(6)], pa.large_list(pa.float32())), shape), path)
    assert project.column(sources.Parquet(path)) == ("float32[2, 3]", [[[0, 1, 2], [3, 4, 5]]])


def test_range_index_that_is_left_out_does_not_come_back_after_the_users_function(project):
    source = project.parquet(ORDERS, columns=["price"], map_batches=lambda batch: batch.take([2, 1, 0]))
    assert project.rows(source) == [{"price": 5}, {"price": 4}, {"price": 3}]
    assert "is added as a column" in project.build(project.parquet(ORDERS)).notes[0]
