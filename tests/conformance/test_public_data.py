"""Files from other writers, read back through stock TFDS."""

import csv
import json
import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from airflow_tfrecord import sources
from airflow_tfrecord.errors import MissingInputError
from tests.support.building import MISSING_INT, head, load, types

pytestmark = pytest.mark.engine("in_process")


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [{name.strip(): cell for name, cell in row.items()} for row in csv.DictReader(file)]


def test_csv_spectrum_gives_its_expected_cells(project, public_data):
    paths = sorted((public_data / "csv_spectrum/csvs").iterdir())
    assert len(paths) > 10
    for path in paths:
        expected = json.loads((public_data / f"csv_spectrum/json/{path.stem}.json").read_text())
        dataset = project.ordered(sources.CSV(path), features=dict.fromkeys(expected[0], "text"))
        assert load(dataset) == [{name: cell.encode() for name, cell in row.items()} for row in expected], (
            path
        )


@pytest.mark.parametrize(
    "name",
    [
        "census_adult/adult_test_first5000.csv",
        "chicago_taxi/simple_first5000.csv",
        "transform_reference/transformed.csv",
    ],
)
def test_real_tables_keep_every_cell(project, public_data, name):
    dataset = project.ordered(sources.CSV(public_data / name))
    kinds = types(dataset)

    def expected(column, cell):
        if "text" in kinds[column]:
            return cell.encode()
        if "int64" in kinds[column]:
            return int(cell)
        return np.dtype(kinds[column]).type(cell).item() if cell else None

    assert [{n: None if value != value else value for n, value in row.items()} for row in load(dataset)] == [
        {n: expected(n, cell) for n, cell in row.items()} for row in read_csv(public_data / name)
    ]
    assert any("text" not in kind for kind in kinds.values())


def comparable(value, kind=None):
    """Spell a value of Arrow's own reader as `head` does."""
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return {"key": comparable(value[0]), "value": comparable(value[1])}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, datetime):
        return (value.replace(tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(str(np.float32(value)))
    return value.decode() if isinstance(value, bytes) else value


@pytest.mark.parametrize(
    "name",
    [
        "alltypes_plain",
        "binary",
        "byte_array_decimal",
        "float16_nonzeros_and_nans",
        "single_nan",
        "nonnullable.impala",
        "null_list",
        "nulls.snappy",
    ],
)
def test_parquet_of_other_writers_keeps_its_values(project, public_data, name):
    path = public_data / f"parquet_testing/{name}.parquet"
    dataset = project.ordered(sources.Parquet(path))
    expected = comparable(pq.read_table(path).to_pylist())
    assert head(dataset) == expected
    assert len(load(dataset)) == len(expected)


@pytest.mark.parametrize("name", ["delta_binary_packed", "delta_byte_array"])
def test_delta_encoded_parquet_gives_its_expected_values(project, public_data, name):
    rows = load(project.ordered(sources.Parquet(public_data / f"parquet_testing/{name}.parquet")))
    spelled = [{n: v.decode() if isinstance(v, bytes) else str(v) for n, v in row.items()} for row in rows]
    assert spelled == read_csv(public_data / f"parquet_testing/{name}_expect.csv")


def test_spark_timestamps_are_exact_to_the_microsecond(project, public_data):
    rows = load(project.ordered(sources.Parquet(public_data / "parquet_testing/int96_from_spark.parquet")))
    assert [row["a"] for row in rows] == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        MISSING_INT,
        9089380393200000000,
    ]


def test_missing_lists_and_maps_are_empty(project, public_data):
    folder = public_data / "parquet_testing"
    rows = load(project.ordered(sources.Parquet(folder / "datapage_v2.snappy.parquet")))
    assert [row["e"] for row in rows] == [[1, 2, 3], [], [], [1, 2, 3], [1, 2]]
    rows = load(project.ordered(sources.Parquet(folder / "nested_maps.snappy.parquet"), schema_from=None))
    assert rows[0]["a"] == {"key": [b"a"], "value": {"key": [[1, 2]], "value": [[True, False]]}}
    assert rows[2]["a"] == {"key": [b"c"], "value": {"key": [[]], "value": [[]]}}
    rows = load(project.ordered(sources.Parquet(folder / "nested_lists.snappy.parquet"), schema_from=None))
    assert rows[0]["a"] == [[[b"a", b"b"], [b"c"]], [[], [b"d"]]]


def test_null_inside_a_list_needs_a_fill_value(project, public_data):
    source = sources.Parquet(public_data / "parquet_testing/list_columns.parquet")
    assert 'in column "int64_list" has a null inside a list' in project.refusal(source)
    rows = load(project.ordered(source, fill={"int64_list": -1, "utf8_list": "?"}))
    assert [row["int64_list"] for row in rows] == [[1, 2, 3], [-1, 1], [4]]

    source = sources.Parquet(public_data / "parquet_testing/nullable.impala.parquet")
    assert "has a null inside a list" in project.refusal(source)
    rows = load(project.ordered(source, fill=dict.fromkeys(pq.read_schema(source.path).names, 0)))
    assert rows[1]["int_array"] == [0, 1, 2, 0, 3, 0]


@pytest.mark.parametrize(
    ("name", "compression", "count"),
    [
        ("tfrecord_tfx/penguin/Split-train", "GZIP", 234),
        ("tfrecord_tfx/penguin/Split-eval", "GZIP", 100),
        ("tfrecord_tfx/taxi_example_gen/Split-eval", "GZIP", 5091),
        ("tfrecord_scio/tf-records/eval", "", 208),
        ("tfrecord_scio/tf-records-taxi", "GZIP", 3750),
    ],
)
def test_tfx_and_scio_output_keeps_its_values(project, public_data, name, compression, count):
    dataset = project.ordered(sources.TFRecord(public_data / name, allow_missing_shards=count == 3750))
    rows = load(dataset)
    assert len(rows) == count
    records = tf.data.TFRecordDataset(sorted(map(str, (public_data / name).iterdir())), compression)
    for row, record in zip(rows, records.as_numpy_iterator(), strict=True):
        features = tf.train.Example.FromString(record).features.feature
        assert features.keys() <= row.keys()
        for column, value in row.items():
            kind = features[column].WhichOneof("kind")
            values = list(getattr(features[column], kind).value) if kind else []
            found = value if isinstance(value, list) else [value]
            assert found == values if values else found in ([b""], []) or math.isnan(value)


def test_incomplete_sets_and_sequence_examples_are_refused(project, public_data):
    message = project.refusal(
        sources.TFRecord(public_data / "tfrecord_scio/tf-records-taxi"), MissingInputError
    )
    assert "belongs to: 00001, 00002, 00003" in message
    assert "SequenceExample" in project.refusal(
        sources.TFRecord(public_data / "tfrecord_tfx/sequence_example")
    )
