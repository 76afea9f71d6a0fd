"""A wide table's columns are stacked and its units joined, with the same result."""

import numpy as np
import pyarrow as pa
import pytest

from airflow_tfrecord.records import stacking
from airflow_tfrecord.sources import fetching, sizes
from airflow_tfrecord.sources.parquet import dividing, footer
from airflow_tfrecord.stages import encode
from airflow_tfrecord.statistics import split_accumulator
from tests.support.building import files_of

pytestmark = pytest.mark.engine("in_process")

ROWS = 60


def wide_table(ids=range(ROWS)):
    random = np.random.default_rng(0)
    gaps = lambda: random.random(ROWS) < 0.2  # noqa: E731
    kinds = [
        lambda: random.integers(-128, 128, ROWS),
        lambda: pa.array(random.integers(-(2**63), 2**63 - 1, ROWS), mask=gaps()),
        lambda: pa.array(random.random(ROWS) * 10.0 ** random.integers(10), mask=gaps()),
        lambda: pa.array([None, np.inf, np.nan] * (ROWS // 3)),
        lambda: pa.array(["é" * n for n in random.integers(0, 3, ROWS)], mask=gaps()),
        lambda: ["x" * n for n in random.integers(0, 200, ROWS)],
        lambda: random.random(ROWS) < 0.5,
        lambda: pa.nulls(ROWS, pa.float64()),
        lambda: pa.nulls(ROWS, pa.string()),
        lambda: [[1] * n for n in random.integers(0, 3, ROWS)],
    ]
    return {"id": ids} | {f"c{index}": kinds[index % len(kinds)]() for index in range(80)}


@pytest.fixture(autouse=True)
def _eighty_columns_are_wide(monkeypatch):
    monkeypatch.setattr(fetching, "SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(dividing, "UNIT_ROWS", 10)
    monkeypatch.setattr(split_accumulator, "_MANY_FEATURES", 10)
    monkeypatch.setattr("airflow_tfrecord.stages.encode.wide.BATCH_BYTES", sizes.BATCH_BYTES - 1)


def test_version_is_the_same_as_column_by_column(project, monkeypatch):
    source = project.parquet(wide_table(), row_group_size=10, key="id")
    stacked = project.build(source, version="1.0.0")
    monkeypatch.setattr(stacking, "_FEWEST_COLUMNS", 10**9)
    monkeypatch.setattr(split_accumulator, "_MANY_FEATURES", 10**9)
    monkeypatch.setattr(encode, "widened", lambda units, columns: units)
    monkeypatch.setattr(footer, "stand_ins_for", lambda file, unit: {})
    assert files_of(stacked) == files_of(project.build(source, version="1.0.0", data_dir=project.folder))


def test_duplicate_key_names_its_rows_in_joined_units(project):
    message = project.refusal(
        project.parquet(wide_table([*range(ROWS - 1), 14]), row_group_size=10, key="id")
    )
    assert "table.parquet, row 15 and " in message
    assert f"table.parquet, row {ROWS}." in message
