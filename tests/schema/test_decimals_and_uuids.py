"""Whole decimals are exact integers, and a UUID is its text, whichever source has them."""

import io
from decimal import Decimal
from uuid import UUID

import fastavro
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyarrow import feather, orc

from airflow_tfrecord import sources
from airflow_tfrecord.splitting import ByGroup
from airflow_tfrecord.steps import Map, Select, Where
from tests.support.building import content_of
from tests.support.lakehouse import iceberg_catalog

pytestmark = pytest.mark.engine("in_process")
BIG = 1234567890123456789
USER = UUID("12345678-9abc-4def-8123-456789abcd00")


def parquet(project, table, **options):
    return project.parquet(table, **options)


def arrow(project, table, **options):
    feather.write_feather(table, path := project.file("t.arrow", b""))
    return sources.Arrow(path, **options)


def orc_file(project, table, **options):
    orc.write_table(table, path := project.file("t.orc", b""))
    return sources.ORC(path, **options)


def avro(project, table, **options):
    kind = table.schema.field("x").type
    own = {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}
    if pa.types.is_decimal(kind):
        own = {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    rows = [{"x": getattr(value, "bytes", value)} for value in table["x"].to_pylist()]
    schema = {"type": "record", "name": "Row", "fields": [{"name": "x", "type": ["null", own]}]}
    fastavro.writer(file := io.BytesIO(), schema, rows)
    return sources.Avro(project.file("t.avro", file.getvalue()), **options)


def delta(project, table, **options):
    write_deltalake(project.folder / "delta", table, mode="overwrite", schema_mode="overwrite")
    return sources.Delta(project.folder / "delta", **options)


def iceberg(project, table, **options):
    (made := iceberg_catalog(project.folder)[0].create_table("shop.rows", table.schema)).append(table)
    return sources.Iceberg(made.metadata_location, **options)


def generator(project, table, key=None, **options):
    rows = table.to_pylist()
    return sources.Generator(lambda: enumerate(rows), **options)


def decimals(values, scale=0):
    return pa.table({"x": pa.array(values, pa.decimal128(38, scale))})


@pytest.mark.parametrize("source", [parquet, arrow, orc_file, avro, delta, iceberg, generator])
@pytest.mark.parametrize("scale", [0, 9])
def test_ids_of_19_digits_stay_apart_and_can_be_the_key(project, source, scale):
    assert project.column(source(project, decimals([BIG, BIG + 1], scale), key="x")) == (
        "int64",
        [BIG, BIG + 1],
    )


@pytest.mark.parametrize("source", [parquet, generator])
@pytest.mark.parametrize(
    ("values", "scale", "kind", "stored"),
    [
        ([1, 2], 0, "int64", [1, 2]),
        ([1, None], 0, "float32", [1, None]),
        ([BIG, None], 0, "optional int64", [BIG, None]),
        ([2**63, 1], 0, "uint64", [2**63, 1]),
        ([10**30, 1], 0, "text", [str(10**30), "1"]),
        ([1, 2], 2, "float32", [1, 2]),
        ([Decimal("1.5"), 2], 2, "float32", [1.5, 2]),
    ],
)
def test_decimal_gets_the_type_that_holds_it(project, source, values, scale, kind, stored):
    assert project.column(source(project, decimals(values, scale))) == (kind, stored)


def test_decimal_with_no_digit_before_its_point_is_a_float(project):
    rates = pa.array([Decimal("0.25"), Decimal(0)], pa.decimal128(2, 2))
    assert project.column(project.parquet({"x": rates})) == ("float32", [0.25, 0])


def test_whole_amounts_as_the_key_and_the_group_are_those_of_integers(project):
    def built(table):
        source = project.parquet(table.append_column("n", [range(len(table))]), key="x", steps=[Select("n")])
        return content_of(project.build(source=source, ratios={"a": 1, "b": 1}, split_by=ByGroup("x")))

    for ids in (range(40), range(BIG, BIG + 40)):
        assert built(decimals(ids)) == built(decimals(ids, 2)) == built(pa.table({"x": ids}))


@pytest.mark.parametrize("source", [parquet, arrow, avro, iceberg, generator])
def test_uuid_is_its_text_also_to_steps(project, source):
    table = pa.table({"x": pa.array([None, USER.bytes, bytes(16)], pa.uuid())})
    steps = [
        Where(f"x LIKE '{str(USER)[:9]}%'"),
        Map(lambda b: b.append_column("n", pa.array([len(b["x"][0].as_py())]))),
    ]
    assert project.rows(source(project, table, steps=steps)) == [{"x": str(USER), "n": 36}]


def test_uuid_is_its_text_as_a_key_and_within_lists(project):
    uuids = pa.array([USER.bytes], pa.uuid())
    source = project.parquet({"x": uuids, "all": pa.ListArray.from_arrays([0, 1], uuids)}, key="x")
    texts = project.parquet({"x": [str(USER)], "all": [[str(USER)]]}, "texts.parquet", key="x")
    assert content_of(project.build(source)) == content_of(project.build(texts))
