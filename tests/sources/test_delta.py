"""Delta tables, against the rows that deltalake itself reads from them."""

import datetime as dt
import json
import re
import shutil
import sys
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake

from airflow_tfrecord import sources
from airflow_tfrecord.cli import main
from airflow_tfrecord.errors import EmptySplitError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.parquet import dividing
from airflow_tfrecord.steps import Select, Where
from tests.support.building import content_of, files_of, head, types
from tests.support.lakehouse import action, commit, copy_to, delete_by_vector, rows_by_deltalake

pytestmark = pytest.mark.engine("in_process")

VECTORS = {"delta.enableDeletionVectors": "true"}


def rides(numbers):
    return pa.Table.from_pylist(
        [
            {
                "id": n,
                "zone": ["007", "a b/%=é", None][n % 3],
                "day": dt.date(2026, 1, 1 + n % 2),
                "fare": n / 4 if n != 3 else None,
                "stops": [{"at": {"x": n}}] * (n % 3),
            }
            for n in numbers
        ]
    )


@pytest.fixture
def table(project):
    return project.folder / "rides"


@pytest.fixture
def is_as_deltalake_reads(project, table):
    def check(path=table, **options):
        expected = project.build(project.parquet(rows_by_deltalake(table, **options), key="id"))
        dataset = project.build(sources.Delta(path, key="id", **options))
        assert content_of(dataset) == content_of(expected)
        return dataset

    return check


@pytest.fixture
def changed(table):
    write_deltalake(table, rides(range(30)), partition_by=["zone", "day"])
    DeltaTable(table).delete("id = 4")
    DeltaTable(table).create_checkpoint()
    DeltaTable(table).update({"fare": "-1"}, predicate="id = 7")
    write_deltalake(
        table, rides([30]).append_column("tip", [[Decimal("1.5")]]), mode="append", schema_mode="merge"
    )
    return table


def test_deletes_updates_partitions_and_new_columns_on_every_store(changed, site, is_as_deltalake_reads):
    dataset = is_as_deltalake_reads(copy_to(changed, site.root))
    assert (dataset.splits["train"].num_examples, types(dataset)["zone"]) == (30, "optional text")
    source = json.loads(files_of(dataset)["manifest.json"])["inputs"][0]["source"]
    assert source == {"kind": "Delta", "key": "id", "snapshot": {"version": 3}}


def test_earlier_version_by_its_number_or_its_time(project, table, is_as_deltalake_reads):
    write_deltalake(table, rides(range(5)))
    between = dt.datetime.fromtimestamp(action(table, "commitInfo")["timestamp"] / 1000 + 0.001, dt.UTC)
    time.sleep(0.01)
    write_deltalake(table, rides(range(9)), mode="overwrite")
    first, copy = (
        is_as_deltalake_reads(version=0),
        shutil.copytree(table, project.folder / "copy", copy_function=shutil.copy),
    )
    for options in {"as_of": between}, {"as_of": between.isoformat()}, {"version": "0"}:
        assert content_of(project.build(sources.Delta(copy, key="id", **options))) == content_of(first)
    assert "as early as" in project.refusal(sources.Delta(table, as_of="2001-01-01"), InvalidSpecError)
    assert "Its latest is 1" in project.refusal(sources.Delta(table, version=2), MissingInputError)
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "vacuumed" in project.refusal(sources.Delta(table, version=0), MissingInputError)


def test_log_that_was_cleaned_up_to_a_checkpoint(project, changed, is_as_deltalake_reads):
    (changed / f"_delta_log/{0:020}.json").unlink()
    is_as_deltalake_reads()
    assert "no longer has the commit 0" in project.refusal(sources.Delta(changed, version=0))


@pytest.mark.parametrize("storage", "uip")
def test_deletion_vectors(project, table, storage, monkeypatch, is_as_deltalake_reads):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 5)
    write_deltalake(table, rides(range(40)), configuration=VECTORS)
    delete_by_vector(table, [3], storage)
    delete_by_vector(table, [3, *range(8, 22), 39], storage)
    dataset = is_as_deltalake_reads()
    # The one fare that was missing is deleted.
    assert (dataset.splits["train"].num_examples, types(dataset)["fare"]) == (24, "float32")


@pytest.mark.parametrize("settings", [{}, {"max_bad_records": 1, "features": {"fare": "float32"}}])
def test_row_without_a_key_stays_in_its_split_when_others_are_deleted(project, table, monkeypatch, settings):
    def tested():
        source = sources.Delta(table, steps=[Where("id >= 0")])
        return {
            row["id"]
            for row in head(project.build(source=source, ratios={"train": 1, "test": 1}, **settings), "test")
        }

    monkeypatch.setattr(dividing, "UNIT_ROWS", 5)
    write_deltalake(table, rides(range(4, 64)), configuration=VECTORS)
    before = tested()
    delete_by_vector(table, range(25))
    assert tested() == {n for n in before if n >= 29}


def test_vector_that_is_damaged_or_gone_is_refused(project, table):
    write_deltalake(table, rides(range(9)), configuration=VECTORS)
    file = delete_by_vector(table, [2])
    file.write_bytes(file.read_bytes()[:-6] + b"\3" + file.read_bytes()[-5:])
    assert "is damaged" in project.refusal(sources.Delta(table))
    file.unlink()
    assert "does not exist" in project.refusal(sources.Delta(table), MissingInputError)
    delete_by_vector(table, range(9))
    project.refusal(sources.Delta(table), EmptySplitError)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_and_dropped_columns(project, table, mode, is_as_deltalake_reads):
    write_deltalake(
        table, rides(range(9)), partition_by=["zone"], configuration={"delta.columnMapping.mode": mode}
    )
    metadata = action(table, "metaData")
    text = (
        metadata["schemaString"]
        .replace('"x"', '"y"')
        .replace('"fare"', '"price"')
        .replace('"zone"', '"area"')
    )
    schema = json.loads(text)
    schema["fields"] = [field for field in schema["fields"] if field["name"] != "day"]
    commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema), "partitionColumns": ["area"]}})
    row = next(row for row in head(is_as_deltalake_reads()) if row["id"] == 1)
    assert row == {"id": 1, "area": "a b/%=é", "price": 0.25, "stops": [{"at": {"y": 1}}]}
    assert "other columns" in project.refusal(sources.Parquet(table), InvalidSpecError)


def test_widened_column_has_the_tables_type(project, table):
    write_deltalake(table, pa.table({"x": pa.array([1], pa.int32())}))
    metadata = action(table, "metaData")
    commit(
        table,
        {"metaData": metadata | {"schemaString": metadata["schemaString"].replace("integer", "double")}},
    )
    assert project.column(sources.Delta(table)) == ("float32", [1.0])


@pytest.mark.parametrize("feature", ["timeMachine", "catalogManaged"])
def test_unknown_feature_is_refused_by_its_name(project, table, feature):
    write_deltalake(table, rides([1]))
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": [feature],
        "writerFeatures": [feature],
    }
    commit(table, {"protocol": protocol})
    assert re.search("timeMachine|(?i:catalog.?managed)", project.refusal(sources.Delta(table)))


def test_cache_serves_the_files_that_a_new_version_leaves_as_they_are(project, table, caplog):
    caplog.set_level("INFO", "airflow_tfrecord")
    source = sources.Delta(table, key="id", steps=[Select("id", "zone")])
    for start in (0, 10, 20):
        write_deltalake(table, rides(range(start, start + 10)), mode="append", configuration=VECTORS)
    project.build(source, cache_dir=project.folder / "cache")
    delete_by_vector(table, [1])
    warm = project.build(source, cache_dir=project.folder / "cache")
    assert re.findall(r"Encoding \w+: kept (\d+)", caplog.text) == ["2"]
    assert content_of(warm) == content_of(project.build(source))


@pytest.mark.parametrize(
    "within", ["rides", "rides/*/*/*.parquet", "rides/zone=a%20b%2F%25%3D%C3%A9", ".", "link", "links"]
)
def test_parquet_on_a_table_with_removed_rows_names_the_right_source(project, changed, within):
    (project.folder / "link").symlink_to(next(changed.glob("zone=a*")))
    (project.folder / "links").mkdir()
    for number, path in enumerate(changed.glob("zone=*/*/*.parquet")):
        (project.folder / f"links/{number}.parquet").symlink_to(path)
    message = project.refusal(sources.Parquet(project.folder / within), InvalidSpecError)
    assert f'sources.Delta("{changed}")' in message


def test_parquet_on_a_table_in_a_bucket(project, changed, bucket_site):
    url = copy_to(changed, bucket_site.root)
    assert f'sources.Delta("{url}")' in project.refusal(sources.Parquet(f"{url}/zone=a*"), InvalidSpecError)


def test_parquet_reads_files_that_are_all_current(project, table, monkeypatch):
    write_deltalake(table, rides(range(4)), configuration=VECTORS)
    assert project.column(sources.Parquet(table), "id")[1] == [0, 1, 2, 3]
    pq.write_table(rides([9]), table / "uncommitted.parquet")
    assert "uncommitted.parquet is not among" in project.refusal(sources.Parquet(table), InvalidSpecError)
    delete_by_vector(table, [1])
    assert "has deleted rows" in project.refusal(sources.Parquet(table / "part-*"), InvalidSpecError)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    for source in sources.Parquet(table), sources.Delta(table):
        assert 'extra "delta"' in project.refusal(source, InvalidSpecError)


def test_command_line_recognizes_a_table(project, changed):
    line = f"build shop --version 1.0.0 --data-dir {project.data_dir} --split train={changed}"
    line += " --source-option version=1"
    assert "train: 29 examples" in CliRunner().invoke(main, line.split(), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    "options",
    [{"version": 1.5}, {"version": True}, {"as_of": "yesterday"}, {"version": 1, "as_of": "2026-01-01"}],
)
def test_wrong_argument_is_refused_at_once(options):
    with pytest.raises(InvalidSpecError):
        sources.Delta("rides", **options)


def test_time_of_a_partition_without_its_zone_is_a_doubt_if_it_is_read(project):
    path, moment = project.folder / "table", dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC)
    write_deltalake(path, pa.table({"id": [1], "at": [moment]}), partition_by=["at"])
    log = path / f"_delta_log/{0:020}.json"
    zoneless = re.sub(r'"at":"2026[^"]*"', '"at":"2026-01-02 03:00:00"', log.read_text())
    log.write_text(zoneless.replace('"2026-01-02 03:00:00"', '"2026-01-02T03:00:00.000000Z"'))
    expected = project.rows(sources.Delta(path))
    log.write_text(zoneless)
    for _ in ("from the commit", "from a checkpoint"):
        assert "partition_zone" in project.refusal(sources.Delta(path))
        DeltaTable(path).create_checkpoint()
    assert project.rows(sources.Delta(path), accept=["partition_zone"]) == expected
    assert project.rows(sources.Delta(path, steps=[Select("id")])) == [{"id": 1}]


def test_variant_stops_only_a_build_that_reads_it(project):
    true = {"metadata": b"\x01\x00\x00", "value": b"\x04"}
    data = project.parquet({"id": [1], "extra": [true]}, "table/0.parquet").path
    fields = [
        {"name": n, "type": t, "nullable": True, "metadata": {}}
        for n, t in (("id", "long"), ("extra", "variant"))
    ]
    features = {"readerFeatures": ["variantType"], "writerFeatures": ["variantType"]}
    about = {
        "id": "1",
        "format": {"provider": "parquet", "options": {}},
        "partitionColumns": [],
        "configuration": {},
    }
    file = {"path": data.name, "size": data.stat().st_size, "partitionValues": {}, "modificationTime": 0}
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}},
        {"metaData": about | {"schemaString": json.dumps({"type": "struct", "fields": fields})}},
        {"add": file | {"dataChange": True}},
    ]
    project.file(f"table/_delta_log/{0:020}.json", "\n".join(map(json.dumps, actions)))
    assert 'the type variant in "extra"' in project.refusal(sources.Delta(data.parent))
    for options in ({"columns": ["id"]}, {"steps": [Select("id")]}):
        assert project.rows(sources.Delta(data.parent, **options)) == [{"id": 1}]


@pytest.mark.parametrize("log", ["{", '{"protocol": {}}', '{"add": 1}', ""])
def test_damaged_log_gives_one_line_and_no_backtrace(project, log):
    table = project.file(f"table/_delta_log/{0:020}.json", log).parents[1]
    message = project.refusal(sources.Delta(table))
    assert ("cannot be read" in message, "backtrace" in message.lower(), len(message) < 600) == (
        True,
        False,
        True,
    )
