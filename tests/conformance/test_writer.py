"""The same examples in the same order and shards as TFDS's own writer gives."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_datasets.core.utils import shard_utils

from airflow_tfrecord import sources
from airflow_tfrecord.shuffle import buckets
from airflow_tfrecord.shuffle.shards import shard_count, shard_lengths
from airflow_tfrecord.sources.parquet import dividing, reading
from tests.support.building import Project, load
from tests.support.reference import assert_same_as_tfds
from tests.support.stages import use_budget

pytestmark = pytest.mark.engine("in_process")

INT64 = st.integers(-(2**63), 2**63 - 1)
SCALARS = {
    pa.int64(): INT64 | st.integers(-3, 300),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.float32(): st.floats(width=32),
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=200),
    pa.binary(): st.binary(max_size=200),
}
KEYS = {pa.int64(): INT64, pa.string(): st.text("ab\\é1", max_size=6), pa.binary(): st.binary(max_size=6)}


@st.composite
def tables(draw):
    key_type = draw(st.sampled_from(list(KEYS)))
    keys = draw(st.lists(KEYS[key_type], min_size=1, max_size=25, unique=True))
    columns = {"key": pa.array(keys, key_type)}
    for name in draw(st.sets(st.text("abcXé_", min_size=1, max_size=3), max_size=5)):
        kind = draw(st.sampled_from(list(SCALARS)))
        values, depth = SCALARS[kind], draw(st.sampled_from([0, 0, 1, 2]))
        for _ in range(depth):
            kind, values = pa.list_(kind), st.lists(values, max_size=3)
        if depth == 0 and draw(st.booleans()):
            values |= st.none()
        columns[name] = pa.array(draw(st.lists(values, min_size=len(keys), max_size=len(keys))), kind)
    return pa.table(columns)


@settings(max_examples=60)
@given(tables(), st.data())
def test_any_table_is_written_as_tfds_writes_it(tmp_path_factory, table, data):
    project = Project(tmp_path_factory.mktemp("table"), "in_process")
    num_shards = data.draw(st.none() | st.integers(1, table.num_rows))
    shuffle = table["key"].type != pa.int64() or min(table["key"].to_pylist()) < 0 or data.draw(st.booleans())
    source = project.parquet(table, key="key", row_group_size=data.draw(st.integers(1, 30)))

    dataset = project.build(source, num_shards=num_shards, shuffle=shuffle)

    examples = [(row["key"], row) for row in table.to_pylist()]
    assert_same_as_tfds(dataset, examples, project.folder / "tfds", num_shards=num_shards, shuffle=shuffle)


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("fan_in", [2, 100])
def test_many_units_runs_buckets_and_chunks_merge_into_tfds_order(project, monkeypatch, shuffle, fan_in):
    monkeypatch.setattr(dividing, "UNIT_ROWS", 900)
    monkeypatch.setattr(reading, "BATCH_ROWS", 300)
    use_budget(monkeypatch, run_bytes=60_000, chunk_bytes=20_000, entries=300, fan_in=fan_in)
    monkeypatch.setattr(buckets, "_BUCKET_EXAMPLES", 700)
    random = np.random.default_rng(1)
    # Skewed keys: half are small and dense, and half are spread over a huge range.
    keys = random.permutation([*range(2500), *random.integers(10**6, 2**62, 2500)]).tolist()
    table = pa.table(
        {"key": keys, "text": ["x" * (key % 300) for key in keys], "few": [k % 3 or None for k in keys]}
    )

    dataset = project.build(project.parquet(table, key="key"), num_shards=7, shuffle=shuffle)

    examples = [(row["key"], row) for row in table.to_pylist()]
    assert_same_as_tfds(dataset, examples, project.folder / "tfds", num_shards=7, shuffle=shuffle)


def test_every_varint_length_and_empty_values(project):
    edges = [sign * (2 ** (7 * n) + step) for n in range(9) for step in (-1, 0) for sign in (1, -1)]
    numbers = [*edges, 2**63 - 1, -(2**63)]
    lengths = [0, 1, 100, 110, 120, 127, 128, 16_370, 16_383, 16_384, 2**21 - 10, 2**21]
    rows = [
        {"key": i, "n": n, "ns": numbers[:i], "text": "x" * lengths[i % 12], "texts": [""] * (i % 3)}
        for i, n in enumerate(numbers)
    ]
    dataset = project.build(project.parquet(pa.Table.from_pylist(rows), key="key"), num_shards=3)
    assert_same_as_tfds(dataset, [(row["key"], row) for row in rows], project.folder / "tfds", num_shards=3)


def test_large_records_from_several_runs_are_written_as_tfds_writes_them(project, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_ROWS", 4)
    use_budget(monkeypatch, run_bytes=300_000)
    rows = [{"key": n, "data": bytes([n]) * (n % 3 * 40_000)} for n in range(30)]
    source = project.parquet(pa.Table.from_pylist(rows + rows[::2]), key="key")
    dataset = project.build(source, num_shards=2, on_duplicate="first")
    assert_same_as_tfds(dataset, [(row["key"], row) for row in rows], project.folder / "tfds", num_shards=2)


def test_generator_keys_of_every_kind_are_ordered_as_in_tfds(project):
    keys = [0, -5, 2**100, "a\\b", "é", "", b"a\\c", b"\xff\x00"]
    examples = [(key, {"n": n}) for n, key in enumerate(keys)]
    dataset = project.build(splits={"val": sources.Generator(lambda: examples)}, num_shards=3)
    assert_same_as_tfds(dataset, examples, project.folder / "tfds", num_shards=3, split="val")


@given(st.integers(1, 10**11), st.integers(0, 10**6))
def test_automatic_shard_count_is_that_of_tfds(num_examples, size):
    total = num_examples * size
    assert shard_count(num_examples, total) == shard_utils.ShardConfig().get_number_shards(
        total, num_examples
    )


@given(st.integers(1, 500), st.integers(0, 10**12))
def test_shards_end_where_those_of_tfds_do(count, more):
    ends = np.cumsum(shard_lengths(count + more, count)).tolist()
    assert ends == shard_utils.get_shard_boundaries(count + more, count)


def test_stock_load_reads_names_configs_versions_and_slices(project):
    source = project.parquet({"id": range(200), "n": [None, *range(199)]}, key="id")
    project.build(source, config="small", version="1.0.0", num_shards=3, description="Sales.")
    dataset = project.build(source, config="small", version="1.10.0", num_shards=4, description="Sales.")
    stored = [row["id"] for row in load(dataset)]

    for name in ("shop", "shop/small", "shop/small:1.10.0"):
        tenth, info = tfds.load(
            name, data_dir=project.data_dir, split="train[:10%]", with_info=True, download=False
        )
        assert [int(row["id"]) for row in tenth] == stored[:20]
        assert (info.full_name, info.description) == ("shop/small/1.10.0", "Sales.")
    assert sorted(stored) == list(range(200)) != stored
    assert np.isnan({row["id"]: row["n"] for row in load(dataset)}[0])
    ours, theirs = dataset.splits["train"].to_tfds(), info.splits["train"]
    assert ours.to_proto() == theirs.to_proto()


def test_stock_tfds_reads_a_custom_file_name_template(project):
    source = project.parquet({"id": range(10)}, key="id")
    dataset = project.ordered(source, filepath_template="{SPLIT}_{SHARD_INDEX}.{FILEFORMAT}", num_shards=2)
    assert (project.data_dir / "shop/1.0.0/train_00001.tfrecord").exists()
    assert [row["id"] for row in load(dataset)] == list(range(10))
