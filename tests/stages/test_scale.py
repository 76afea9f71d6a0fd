"""What keeps a large build's receipts, requests and memory small, shown on small ones."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_tfrecord import sources, transform
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records import example
from airflow_tfrecord.schema import conform
from airflow_tfrecord.shuffle.buckets import depth_of
from airflow_tfrecord.sources import batching
from airflow_tfrecord.sources.csv import reader
from airflow_tfrecord.sources.parquet import footer
from airflow_tfrecord.sources.rows import numbered
from airflow_tfrecord.sources.sizes import BATCH_BYTES, BATCH_ROWS, MOST_BATCH_BYTES
from airflow_tfrecord.stages import encode
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.statistics import split_accumulator
from tests.support.building import files_of
from tests.support.reference import assert_same_as_tfds
from tests.support.stages import everything_in, finalized, use_budget

pytestmark = pytest.mark.engine("in_process")


def test_many_files_and_shards_make_few_runs_and_receipts(project):
    for part in range(400):
        project.parquet({"id": [2 * part, 2 * part + 1]}, f"t/{part:03}.parquet")
    source = sources.Parquet(project.folder / "in/t", key="id")
    [split] = finalized(project.spec(source, num_shards=300))
    staged = everything_in(split.build.staging)
    for kind in ("scan/", ".run", "receipts/"):
        assert 0 < sum(kind in name for name in staged) < 100
    examples = [(n, {"id": n}) for n in range(800)]
    assert_same_as_tfds(publish_dataset([split]), examples, project.folder / "tfds", num_shards=300)

    project.parquet({"id": [9000, 261]}, "t/777.parquet")
    message = project.refusal(source)
    assert "130.parquet, row 2 and " in message
    assert "777.parquet, row 2." in message


def test_merged_runs_give_the_same_bytes_and_name_a_duplicates_rows(project, monkeypatch):
    for part in range(10):
        project.parquet({"id": range(part, 1000, 10)}, f"t/{part}.parquet")
    source, depths = sources.Parquet(project.folder / "in/t", key="id"), []
    direct = project.build(source, version="1.0.0", data_dir=project.folder / "direct", num_shards=3)
    use_budget(monkeypatch, fan_in=3, entries=200)
    count = encode.bucket_count
    monkeypatch.setattr(encode, "bucket_count", lambda runs: depths.append(depth_of(runs)) or count(runs))

    assert files_of(project.build(source, version="1.0.0", num_shards=3)) == files_of(direct)
    assert depths[0] <= 3
    project.parquet({"id": [5000, 12]}, "t/x.parquet")
    assert "2.parquet, row 2 and " in project.refusal(source)


def test_long_value_that_a_dictionary_repeats_is_read_in_small_batches(project):
    path = project.file("t.parquet", b"")
    texts = pa.DictionaryArray.from_arrays([0, 1] * 500, ["x" * 100_000, "y"])
    pq.write_table(pa.table({"text": texts}), path, store_schema=False)
    source = sources.Parquet(path)
    batches = batches_of(source)
    assert sum(map(len, batches)) == 1000
    assert max(batch.nbytes for batch in batches) < 1.1 * BATCH_BYTES
    assert batches[0].schema.types == [pa.string()]


def batches_of(source):
    return [rows.batch for unit in source.listing().units for rows in source.read(unit, {})]


FOLDED = {
    "shared prefix": (
        lambda: pa.array(["x" * 10_000 + f"{n:04}" for n in range(8000)]),
        {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}},
    ),
    "dictionary in lists": (lambda: pa.array([["x" * 10_000]] * 8000), {}),
    "wide values in a dictionary": (lambda: pa.array([b"x" * 10_000] * 8000, pa.binary(10_000)), {}),
    "large rows together": (lambda: pa.array([f"{n:04}" * 10_000 * (n < 2000) for n in range(200_000)]), {}),
}


@pytest.mark.parametrize("columns", [["x"], ["n", "x", "word"]], ids=["alone", "among others"])
@pytest.mark.parametrize(("make", "options"), FOLDED.values(), ids=FOLDED)
def test_parquet_batch_is_bounded_by_its_unfolded_size(project, make, options, columns):
    path, values = project.file("t.parquet", b""), make()
    table = pa.table({"n": range(len(values)), "x": values, "word": ["a"] * len(values)}).select(columns)
    pq.write_table(table, path, **options)
    batches = batches_of(sources.Parquet(path))
    assert max(batch.nbytes for batch in batches) < 1.4 * MOST_BATCH_BYTES
    assert pa.concat_tables(pa.table(batch).cast(table.schema) for batch in batches).equals(table)


def test_column_that_is_read_in_steps_leaves_the_batches_large(project):
    rows = 3 * BATCH_ROWS
    source = project.parquet({"n": range(rows), "tags": [[f"tag {n % 999}"] for n in range(rows)]})
    assert list(map(len, batches_of(source))) == [BATCH_ROWS] * 3


def test_what_the_users_function_returns_is_cut_by_its_unfolded_size():
    texts = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 100_000])
    table = pa.table({"x": pa.ListArray.from_arrays(range(1001), texts)})
    lengths = [len(rows) for rows in numbered([table], "map_batches")]
    assert sum(lengths) == 1000
    assert max(lengths) * 100_000 < 1.1 * MOST_BATCH_BYTES


def test_rows_with_many_different_keys_make_batches_with_few_gaps(project, monkeypatch):
    monkeypatch.setattr(batching, "_MOST_GAPS", 400)
    lines = [json.dumps({"id": n, "m": {f"k{n % 50}": n}}) for n in range(200)]
    source = project.jsonl("\n".join([*lines[:99], '{"id": "\\ud800"}', *lines[99:]]))
    read = [item for item in source.read(source.listing().units[0], {}) if hasattr(item, "batch")]
    assert max(len(rows) * (rows.batch["m"].type.num_fields - 1) for rows in read) <= 400
    rows = project.rows(source, max_bad_records=1)
    assert [row["m"][f"k{row['id'] % 50}"] for row in rows] == list(range(200))


def test_very_long_lists_are_encoded_in_parts_to_the_same_bytes(project, monkeypatch):
    lists = [[], list(range(-100, 100)), [], [5] * 7, list(range(14)), []]
    kinds = {"narrow": pa.int8(), "wide": pa.int64(), "float": pa.float32(), "text": pa.string()}
    source = project.parquet({name: pa.array(lists).cast(pa.list_(kind)) for name, kind in kinds.items()})
    whole = project.build(source, version="1.0.0", data_dir=project.folder / "whole")
    for module in (conform, example, split_accumulator):
        monkeypatch.setattr(module, "MANY_VALUES", 7)
    assert files_of(project.build(source, version="1.0.0")) == files_of(whole)


@pytest.mark.parametrize("value", [[1] * 2000, [0.5] * 300, "x" * 2000], ids=["integers", "floats", "text"])
def test_parquet_row_past_the_limit_is_refused_by_its_footer(project, monkeypatch, value):
    monkeypatch.setattr(footer, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(BadInputError, match="past the limit of 1,000"):
        project.parquet({"n": [1], "x": [value]}).listing()
    assert project.rows(project.parquet({"n": [1], "x": [value]}, columns=["n"])) == [{"n": 1}]


@pytest.mark.parametrize("quote", ["", '"'])
def test_csv_row_past_the_limit_is_refused_before_its_end_is_read(project, monkeypatch, quote):
    monkeypatch.setattr(reader, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 100)
    source = project.csv(f"a,b\n1,x\n2,{quote}{'x' * 1200}{quote}\n")
    assert "row longer than the limit of 1,000 bytes" in project.refusal(source)


def test_bookkeeping_on_the_workers_gives_the_same_bytes(project, monkeypatch):
    for part in range(7):
        rows = {
            "n": range(part * 1000, part * 1000 + 1000),
            "word": [f"w{n % (part + 2)}" for n in range(1000)],
        }
        source = sources.Parquet(project.parquet(rows, f"{part}.parquet").path.parent)

    def build(name):
        def fitted(row):
            return {
                "n": transform.scale_to_z_score(row["n"]),
                "part": transform.bucketize(row["n"], 3),
                "word": row["word"],
            }

        places = {"data_dir": project.folder / name, "cache_dir": project.folder / f"{name}-cache"}
        return files_of(project.build(source, version="1.0.0", transform=fitted, **places))

    in_the_task = build("task")
    monkeypatch.setattr(Engine, "is_worth_a_job", lambda self, size: True)
    monkeypatch.setattr("airflow_tfrecord.stages.encode.totals.FAN_IN", 2)
    assert build("workers") == in_the_task
