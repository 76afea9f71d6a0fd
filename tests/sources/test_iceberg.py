"""Iceberg tables, against the rows that PyIceberg itself reads from them."""

import datetime as dt
import json
import time
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyiceberg.table import StaticTable
from pyiceberg.types import DoubleType, LongType, StringType

from airflow_tfrecord import build, sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import InvalidSpecError, MissingInputError, StorageUnavailableError
from airflow_tfrecord.provider.hooks import use_connections
from airflow_tfrecord.sources.parquet import dividing
from airflow_tfrecord.stages.prepare import prepare_dataset
from tests.support.building import content_of, files_of, head
from tests.support.lakehouse import iceberg_catalog, with_deletes

pytestmark = pytest.mark.engine("in_process")

SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "zone": pa.string(),
        "at": pa.timestamp("us", "UTC"),
        "fare": pa.float32(),
        "stops": pa.list_(pa.struct({"x": pa.int64(), "y": pa.int64()})),
        "tags": pa.map_(pa.string(), pa.struct({"z": pa.int64()})),
    }
)


def rides(numbers):
    rows = [
        {"id": n, "zone": ["007", "a b/é", None][n % 3], "at": dt.datetime(2026, 1, 1 + n % 2), "fare": n / 4}
        | {"stops": [{"x": n, "y": -n}] * (n % 3), "tags": {"k": {"z": n}} if n % 4 else None}
        for n in numbers
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


@pytest.fixture
def lake(project):
    return iceberg_catalog(project.folder)


@pytest.fixture
def table(lake):
    table = lake[0].create_table("shop.rides", SCHEMA)
    table.append(rides(range(20)))
    return table


def assert_has_rows(project, source, rows):
    dataset = project.build(source)
    assert content_of(dataset) == content_of(project.build(project.parquet(rows, key="id")))
    return dataset


def test_deletes_and_partitions_on_every_store(project, site):
    catalog, properties = iceberg_catalog(project.folder, site.root.url)
    table = catalog.create_table("shop.rides", SCHEMA)
    table.append(rides(range(10)))
    with table.update_spec() as spec:
        spec.add_identity("zone")
    table.append(rides(range(10, 20)))
    table.delete("id = 4 or id = 13")
    expected = rides(n for n in range(20) if n not in (4, 13))
    for name, options in [("shop.rides", {"catalog": properties}), (table.metadata_location, {})]:
        dataset = assert_has_rows(project, sources.Iceberg(name, key="id", **options), expected)
        manifest = files_of(dataset)["manifest.json"].decode()
        pinned = json.loads(manifest)["inputs"][0]["source"]["snapshot"]["snapshot_id"]
        assert (int(pinned), site.root.url in manifest, "sqlite" in manifest) == (
            table.current_snapshot().snapshot_id,
            False,
            False,
        )
    message = project.refusal(sources.Parquet(f"{table.location()}/data"), InvalidSpecError)
    assert f'sources.Iceberg("{table.location()}")' in message


def test_columns_follow_their_ids_through_every_change(project, lake, table):
    with table.update_schema() as schema:
        schema.rename_column("zone", "area").rename_column("stops.x", "was_x").delete_column("at")
        schema.rename_column("tags.value.z", "w").update_column("id", LongType()).update_column(
            "fare", DoubleType()
        )
    with table.update_schema() as schema:
        schema.add_column("zone", StringType()).add_column("at", StringType())
    row = {"id": 2**40, "area": "new", "zone": "other", "at": "noon", "fare": 0.1}
    table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))
    dataset = assert_has_rows(
        project, sources.Iceberg("shop.rides", catalog=lake[1], key="id"), table.scan().to_arrow()
    )
    assert next(row for row in head(dataset) if row["id"] == 1) == {
        "id": 1,
        "area": "a b/é",
        "zone": None,
        "at": None,
        "fare": 0.25,
        "stops": [{"was_x": 1, "y": -1}],
        "tags": [{"key": "k", "value": {"w": 1}}],
    }
    assert "other columns" in project.refusal(sources.Parquet(table.location()), InvalidSpecError)


def test_earlier_snapshot_has_the_schema_of_its_time(project, lake, table):
    first = table.current_snapshot()
    time.sleep(0.01)
    with table.update_schema() as schema:
        schema.rename_column("fare", "price")
    table.delete("id > 3")
    then = dt.datetime.fromtimestamp(first.timestamp_ms / 1000 + 0.001, dt.UTC)
    for options in {"snapshot_id": first.snapshot_id}, {"as_of": then}:
        assert_has_rows(
            project, sources.Iceberg("shop.rides", catalog=lake[1], key="id", **options), rides(range(20))
        )
    assert "no snapshot 5" in project.refusal(
        sources.Iceberg(table.location(), snapshot_id=5), MissingInputError
    )
    assert "as early as" in project.refusal(
        sources.Iceberg(table.location(), as_of="2001-01-01"), InvalidSpecError
    )


@pytest.mark.parametrize("kind", ["parquet", "puffin"])
def test_position_deletes_and_deletion_vectors(project, table, kind, monkeypatch):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 3)
    metadata = with_deletes(table, [3, 7, 8, 19], kind)
    expected = StaticTable.from_metadata(str(metadata)).scan().to_arrow()
    assert sorted(set(range(20)) - set(expected["id"].to_pylist())) == [3, 7, 8, 19]
    assert_has_rows(project, sources.Iceberg(metadata, key="id"), expected)
    assert "sources.Iceberg" in project.refusal(
        sources.Parquet(f"{table.location()}/data/0*"), InvalidSpecError
    )


def test_equality_deletes_are_refused_by_name(project, table):
    assert "uses equality deletes" in project.refusal(sources.Iceberg(with_deletes(table, [1], "equality")))


def test_files_that_were_added_without_ids_are_read_through_the_name_mapping(project, lake):
    table = lake[0].create_table("shop.rides", SCHEMA)
    table.add_files([str(project.parquet(rides(range(6)), "outside.parquet").path)])
    with table.update_schema() as schema:
        schema.rename_column("fare", "price").rename_column("stops.x", "was_x")
    assert_has_rows(
        project, sources.Iceberg("shop.rides", catalog=lake[1], key="id"), table.scan().to_arrow()
    )
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    assert "no name mapping" in project.refusal(sources.Iceberg("shop.rides", catalog=lake[1]))


def test_partition_value_and_default_stand_for_a_column_that_a_file_lacks(project, lake):
    schema = pa.schema({"id": pa.int64(), "day": pa.date32(), "token": pa.uuid()})
    table = lake[0].create_table("shop.rides", schema)
    with table.update_spec() as spec:
        spec.add_identity("day")
    table.append(
        pa.table({"id": [1], "day": [dt.date(1970, 1, 2)], "token": [uuid.UUID(int=1).bytes]}, schema)
    )
    expected = project.rows(project.parquet(table.scan().to_arrow()))
    [path] = Path(table.location().removeprefix("file://")).rglob("*.parquet")
    pq.write_table(pq.ParquetFile(path).read(["id", "token"]), path)
    with table.update_schema() as update:
        update.add_column("seats", LongType(), default_value=4)
    assert project.rows(sources.Iceberg(table.metadata_location)) == [expected[0] | {"seats": 4}]


def test_command_line_recognizes_a_tables_folder_and_says_what_it_assumed(project, table):
    table.delete("id = 0")
    folder = Path(table.location().removeprefix("file://"))
    line = f"build shop --version 1.0.0 --data-dir {project.data_dir} --split train={folder}"
    output = CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout
    assert ("train: 19 examples" in output, "the latest metadata in its folder" in output) == (True, True)
    (folder / "metadata/00002-rival.metadata.json").write_text("{}")
    assert "Only a catalog knows" in project.refusal(sources.Iceberg(folder), InvalidSpecError)


def test_parquet_reads_a_table_that_was_only_appended_to(project, table):
    assert len(project.rows(sources.Parquet(table.location()))) == 20


def test_connection_names_the_catalog_and_no_error_shows_its_secret(project, lake, table, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps({"conn_type": "generic", "extra": lake[1]}))
    use_connections()
    assert len(project.rows(sources.Iceberg("shop.rides", conn_id="lake"))) == 20
    assert "no table shop.ride." in project.refusal(
        sources.Iceberg("shop.ride", conn_id="lake"), MissingInputError
    )
    down = sources.Iceberg("shop.rides", catalog={"uri": "http://me:hunter2@127.0.0.1:1", "token": "hunter2"})
    assert "hunter2" not in project.refusal(down, StorageUnavailableError) + repr(down)


def test_retry_after_a_change_of_the_schema_alone_has_the_new_schema(project, lake, table):
    spec = project.spec(sources.Iceberg("shop.rides", catalog=lake[1]))
    with Engine() as engine:
        prepare_dataset(spec, engine)
    with table.update_schema() as schema:
        schema.rename_column("zone", "area")
    assert {row["area"] for row in head(build(spec))} == {"007", "a b/é", None}


def test_type_that_pyiceberg_refuses_stops_only_a_build_that_reads_it(project):
    rows = pa.table({"id": [1], "extra": [b"x"]})
    (table := iceberg_catalog(project.folder)[0].create_table("shop.odd", rows.schema)).append(rows)
    file = Path(table.metadata_location.removeprefix("file://"))
    whole = file.read_text()
    file.write_text(whole.replace('"binary"', '"variant"'))
    assert 'the type variant in "extra"' in project.refusal(sources.Iceberg(str(file)))
    assert project.rows(sources.Iceberg(str(file), columns=["id"])) == [{"id": 1}]
    catalog = {"name": table.catalog.name, **table.catalog.properties}
    messages = [project.refusal(sources.Iceberg("shop.odd", catalog=catalog))]
    file.write_text(whole.replace('"last-column-id"', '"other"'))
    messages.append(project.refusal(sources.Iceberg(str(file))))
    assert ["variant" in messages[0], "last-column-id" in messages[1], "pydantic" in str(messages)] == [
        True,
        True,
        False,
    ]
