"""Files as Hive, BigQuery and Kafka's tools write them."""

import io
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc

from airflow_tfrecord import sources

pytestmark = pytest.mark.engine("in_process")
DATE = {"type": "int", "logicalType": "date"}


def avro(project, types, rows, **options):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = {"type": "record", "name": "Row", "namespace": "shop", "fields": fields}
    fastavro.writer(file := io.BytesIO(), schema, [dict(zip(types, row, strict=True)) for row in rows])
    return sources.Avro(project.file("rows.avro", file.getvalue()), **options)


def record(name, **types):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": kind} for n, kind in types.items()],
    }


def test_record_of_a_union_says_which_it_is(project):
    union = [record(name, amount="long") for name in ("Payment", "Refund")]
    events = [("shop.Payment", {"amount": 5}), ("shop.Refund", {"amount": 5})]
    types = {"x": {"type": "array", "items": union}, "note": ["null", record("Note", text="string")]}
    assert project.rows(avro(project, types, [(events, {"text": "a"})])) == [
        {"x": [{"amount": 5, "avro_type": name} for name in ("Payment", "Refund")], "note": {"text": "a"}}
    ]


def test_records_of_one_name_are_told_apart_by_their_namespace(project):
    names = ["v1.Event", "v2.Event"]
    source = avro(
        project, {"x": [record(n, amount="long") for n in names]}, [[(n, {"amount": 5})] for n in names]
    )
    assert [row["x"]["avro_type"] for row in project.rows(source)] == names


def test_union_does_not_change_how_another_column_is_read(project):
    day = {"type": "int", "logicalType": "date"}
    types = {"u": [record("A", day=day), record("B", day=day)], "r": record("R", day=day)}
    [row] = project.rows(avro(project, types, [(("shop.B", {"day": 1}), {"day": -719164})]))
    assert (row["u"]["day"], row["r"]["day"]) == (86_400 * 10**6, -719164 * 86_400 * 10**6)


def test_bignumeric_is_a_number(project):
    kind = {"type": "bytes", "logicalType": "decimal", "precision": 77, "scale": 38}
    assert project.column(avro(project, {"x": kind}, [[Decimal("1.5")], [Decimal("-2.25")]]))[1] == [
        1.5,
        -2.25,
    ]


def test_times_that_python_cannot_hold_are_read_at_any_depth(project):
    moment = {"type": "long", "logicalType": "timestamp-millis"}
    types = {"day": ["null", DATE], "at": record("At", moment=moment), "again": "At"}
    late = {"moment": 253_402_300_800_000}
    assert project.rows(avro(project, types, [(-719_164, late, late)])) == [
        {
            "day": -719_164 * 86_400 * 10**6,
            **{name: {"moment": late["moment"] * 1000} for name in ("at", "again")},
        }
    ]


def test_column_that_is_not_read_is_not_converted(project):
    types = {"id": "long", "user": {"type": "string", "logicalType": "uuid"}, "day": ["string", DATE]}
    assert project.rows(avro(project, types, [(1, "no uuid", -719_164)], columns=["id"])) == [{"id": 1}]


@pytest.mark.parametrize("empty", [b"", b"ORC"])
def test_bucket_without_rows_is_passed_over(project, empty):
    orc.write_table(pa.table({"id": [1]}), project.file("t/000000_0.orc", b""))
    assert project.rows(sources.ORC(project.file("t/000001_0.orc", empty).parent)) == [{"id": 1}]
