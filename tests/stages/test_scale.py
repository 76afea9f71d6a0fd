"""What keeps a large build's receipts, requests and memory small, shown on small ones."""

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_tfrecord import sources
from airflow_tfrecord.shuffle.buckets import depth_of
from airflow_tfrecord.sources.base import BATCH_BYTES
from airflow_tfrecord.stages import encode
from airflow_tfrecord.stages.publish import publish_dataset
from tests.support.building import files_of
from tests.support.reference import assert_same_as_tfds
from tests.support.stages import everything_in, finalized, use_budget


def test_many_files_and_shards_make_few_runs_and_receipts(project):
    for part in range(400):
        project.parquet({"id": [2 * part, 2 * part + 1]}, f"t/{part:03}.parquet")
    source = sources.Parquet(project.folder / "in/t", key="id")
    [split] = finalized(project.spec(source, num_shards=300))
    staged = everything_in(split.build.staging)
    for kind in ("survey/", ".run", "receipts/"):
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
    batches = [rows.batch for unit in source.listing().units for rows in source.read(unit, {})]
    assert sum(map(len, batches)) == 1000
    assert max(batch.nbytes for batch in batches) < 1.1 * BATCH_BYTES
    assert batches[0].schema.types == [pa.string()]
