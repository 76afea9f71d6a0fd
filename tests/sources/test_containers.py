"""Arrow, Avro and ORC files."""

import datetime as dt
import json
import sys
import uuid
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from pyarrow import feather, orc

from airflow_tfrecord import sources
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.sources.containers import arrow, avro_reading
from airflow_tfrecord.sources.detection import detect_format
from tests.support.building import content_of, head, types
from tests.support.stages import units_of

pytestmark = pytest.mark.engine("in_process")

MOMENT = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
FIELDS = {
    "id": ("long", pa.int64(), lambda n: n),
    "city": (["null", "string"], pa.string(), lambda n: f"città {n % 7}" if n % 5 else None),
    "fare": ("double", pa.float64(), lambda n: n / 3),
    "never": (["null", "int"], pa.int32(), lambda n: None),
    "at": ({"type": "long", "logicalType": "timestamp-millis"}, pa.timestamp("ms", "UTC"), lambda n: MOMENT),
    "day": ({"type": "int", "logicalType": "date"}, pa.date32(), lambda n: MOMENT.date()),
    "tip": (
        {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        pa.decimal128(9, 2),
        lambda n: Decimal(n) / 4,
    ),
    "tags": ({"type": "map", "values": "long"}, pa.map_(pa.string(), pa.int64()), lambda n: {f"k{n}": n}),
    "stops": (
        {"type": "array", "items": {"type": "record", "name": "s", "fields": [{"name": "x", "type": "int"}]}},
        pa.list_(pa.struct({"x": pa.int32()})),
        lambda n: [{"x": n}] * (n % 3),
    ),
}
RECORDS = [{name: value(n) for name, (_, _, value) in FIELDS.items()} for n in range(500)]
TABLE = pa.Table.from_pylist(RECORDS, pa.schema({name: field[1] for name, field in FIELDS.items()}))


def write_avro(path, records=RECORDS, fields=None, **options):
    fields = fields or {name: field[0] for name, field in FIELDS.items()}
    schema = {
        "type": "record",
        "name": "a.row",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }
    with open(path, "wb") as file:
        fastavro.writer(file, schema, records, sync_interval=1000, **options)
    return path


def write_stream(path):
    with pa.ipc.new_stream(str(path), TABLE.schema) as stream:
        stream.write_table(TABLE, max_chunksize=70)


WRITERS = {
    "feather": (sources.Arrow, lambda path: feather.write_feather(TABLE, path, chunksize=60)),
    "arrows": (sources.Arrow, write_stream),
    "orc": (sources.ORC, lambda path: orc.write_table(TABLE, path, compression="zstd")),
    "avro": (sources.Avro, write_avro),
    "snappy.avro": (sources.Avro, lambda path: write_avro(path, codec="snappy")),
    "zstd.avro": (sources.Avro, lambda path: write_avro(path, codec="zstandard")),
}


@pytest.fixture(params=WRITERS)
def written(request, project):
    kind, write = WRITERS[request.param]
    path = project.file(f"own/year=2026/part.{request.param}", b"")
    write(path)
    return kind, path


def test_bytes_are_those_of_parquet_with_the_same_table(project, written):
    kind, path = written
    expected = project.build(project.parquet(TABLE.append_column("year", [[2026] * 500]), key="id"))
    assert content_of(project.build(kind(path.parents[1], key="id"))) == content_of(expected)
    assert project.rows(kind(path, columns=["id"]))[-1] == {"id": 499}
    assert (
        detect_format(str(path))
        == detect_format(str(path.rename(path.with_name("x"))))
        == kind.__name__.lower()
    )


def test_file_that_is_cut_off_or_of_another_format_is_named(project, written):
    kind, path = written
    path.write_bytes(path.read_bytes()[:-101])
    assert f"{path} cannot be read as {kind.__name__}" in project.refusal(kind(path))
    assert "it is a Parquet file" in project.refusal(kind(project.parquet(TABLE).path))


@pytest.mark.parametrize(("suffix", "module"), [("feather", arrow), ("avro", avro_reading)])
def test_large_file_is_divided_and_keeps_its_rows_and_their_keys(project, monkeypatch, suffix, module):
    kind, write = WRITERS[suffix]
    write(path := project.file(f"part.{suffix}", b""))
    whole = content_of(project.build(kind(path)))
    monkeypatch.setattr(sources.files, "UNIT_BYTES", 6000)
    monkeypatch.setattr(module, "UNIT_BYTES", 6000)
    assert len(units_of(kind(path))) > 3
    assert content_of(project.build(kind(path))) == whole


def test_arrow_batch_past_the_limit_is_refused(project, monkeypatch):
    write_stream(path := project.file("part.arrows", b""))
    monkeypatch.setattr(arrow, "MAX_ARROW_BATCH_BYTES", 1000)
    assert "past the limit of 1,000" in project.refusal(sources.Arrow(path))


def test_avro_types_that_arrow_lacks(project):
    node = {"type": "record", "name": "node", "fields": [{"name": "next", "type": ["null", "node"]}]}
    fields = {
        "uuids": {"type": "array", "items": {"type": "string", "logicalType": "uuid"}},
        "mood": {"type": "enum", "name": "mood", "symbols": ["sad", "glad"]},
        "again": ["null", "mood"],
        "wide": ["int", "long"],
        "either": ["long", "string"],
        "chain": ["null", node],
    }
    record = {"uuids": [uuid.UUID(int=1)], "mood": "sad", "again": "glad", "wide": 2**40, "either": "x"}
    path = write_avro(project.file("odd.avro", b""), [record | {"chain": {"next": {"next": None}}}], fields)
    [row] = project.rows(sources.Avro(path))
    assert row == record | {"uuids": [str(uuid.UUID(int=1))], "chain": {"next": {"next": None}}}


def test_avro_files_may_differ_in_their_fields(project):
    write_avro(project.file("a.avro", b""), [{"id": 1}], {"id": "int"})
    path = write_avro(project.file("b.avro", b""), [{"id": 2, "x": "y"}], {"id": "long", "x": "string"})
    dataset = project.ordered(sources.Avro(path.parent))
    assert (head(dataset), types(dataset)["x"]) == (
        [{"id": 1, "x": None}, {"id": 2, "x": "y"}],
        "optional text",
    )


def test_avro_without_its_library_names_the_extra(project, monkeypatch):
    path = write_avro(project.file("a.avro", b""))
    monkeypatch.setitem(sys.modules, "fastavro", None)
    assert 'extra "avro"' in project.refusal(sources.Avro(path), InvalidSpecError)


def test_orc_of_a_transactional_table_is_refused(project):
    changes = pa.table({"operation": [2], "originalTransaction": [1], "bucket": [0], "rowId": [0]})
    orc.write_table(changes, path := project.file("bucket_00000.orc", b""))
    assert "transactional Hive table" in project.refusal(sources.ORC(path))


def test_folder_with_another_format_beside_these_is_read_as_that(project):
    project.file("notes.json", json.dumps({"a": 1}))
    assert detect_format(str(write_avro(project.file("a.avro", b"")).parent)) == "jsonl"
