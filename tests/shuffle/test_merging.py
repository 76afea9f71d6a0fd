import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.shuffle import merging, runs
from airflow_tfrecord.shuffle.buckets import Buckets, bucket_starts, depth_of, store_buckets
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.shuffle.keys import sort_order
from airflow_tfrecord.shuffle.shards import TO_THE_END, BucketSlice
from airflow_tfrecord.staging.merge import merge_runs
from airflow_tfrecord.staging.names import SplitFolder
from airflow_tfrecord.staging.packing import packs_of
from airflow_tfrecord.storage.location import Location


def stored(folder, key_lists):
    """Store a run for each list of keys. A record is its row's number."""
    made, first = [], 0
    for index, keys in enumerate(key_lists):
        rows = np.arange(first, first := first + len(keys))
        ranks = np.array([[key, 0] for key in keys], np.uint64)
        records = pa.array([b"%08d" % row for row in rows], pa.large_binary())
        made.append(runs.write_run(folder, f"{index}.run", [records], ranks, rows))
    return made


def rows_in(buckets, count):
    chunks = buckets.records(BucketSlice(bucket, 0, TO_THE_END) for bucket in range(count))
    data = b"".join(bytes(buffer) for chunk in chunks for buffer in chunk.buffers)
    return [int(data[at : at + 8]) for at in range(0, len(data), 8)]


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(0, 20) | st.integers(0, 2**64 - 1), min_size=1), min_size=1, max_size=9),
    st.integers(2, 4),
    st.integers(1, 5),
)
def test_any_number_of_passes_gives_the_first_row_of_each_key_in_order(
    tmp_path_factory, key_lists, fan_in, count
):

    folder = Location(str(tmp_path_factory.mktemp("runs")))
    budget = Budget(run_bytes=0, chunk_bytes=40, entries=16, fan_in=fan_in)
    with pytest.MonkeyPatch.context() as patch, Engine() as engine:
        for module in (runs, merging):
            patch.setattr(module, "FENCE_STEP", 2)
        patch.setattr(engine, "run", lambda job: list(map(job.work, job.items)))
        at, merged = merge_runs(
            engine, "", SplitFolder(folder), folder, stored(folder, key_lists), budget, shuffled=False
        )
        starts = bucket_starts(merged, count, shuffled=False)
        found = rows_in(Buckets(store_buckets(folder, at, merged, starts), budget), len(starts))
    keys = [key for keys in key_lists for key in keys]
    assert found == [keys.index(key) for key in sorted(set(keys))]


def test_bucket_of_one_repeated_key_is_merged_in_bounded_pieces(tmp_path):
    folder = Location(str(tmp_path))
    budget = Budget(run_bytes=0, chunk_bytes=1000, entries=4000, fan_in=9)
    buckets = Buckets(
        store_buckets(folder, folder, stored(folder, [[5] * 30_000] * 3 + [[4, 6]]), [0]), budget
    )
    lengths = [len(merged.entries) for merged in buckets.merger(0)]
    assert budget.entries / 4 < min(lengths[:-1]) <= max(lengths) <= 1.5 * budget.entries
    assert rows_in(buckets, 1) == [90_000, 0, 90_001]


def test_runs_of_one_key_are_each_visited_a_few_times_and_hold_little(tmp_path, monkeypatch):
    folder, visits, held = Location(str(tmp_path)), [], {}
    take = merging._Cursor.take

    def counting(cursor, cutoff):
        held[cursor] = None
        visits.append(sum(len(each.held) for each in held))
        return take(cursor, cutoff)

    monkeypatch.setattr(merging._Cursor, "take", counting)
    budget = Budget(run_bytes=0, chunk_bytes=1000, entries=8000, fan_in=99)
    buckets = Buckets(store_buckets(folder, folder, stored(folder, [[5] * 8000] * 50), [0]), budget)
    rows = np.concatenate([merged.entries["row"] for merged in buckets.merger(0)])
    assert np.array_equal(rows, np.arange(400_000))
    assert len(visits) <= 6 * 50
    assert max(visits) <= 2 * budget.entries


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 60)), min_size=1, max_size=12), st.integers(1, 3))
def test_runs_that_take_turns_in_stretches_are_merged_in_order(tmp_path_factory, stretches, count):
    folder, owners = Location(str(tmp_path_factory.mktemp("runs"))), np.repeat(*zip(*stretches, strict=True))
    key_lists = [np.flatnonzero(owners == run).tolist() for run in np.unique(owners)]
    with pytest.MonkeyPatch.context() as patch:
        for module in (runs, merging):
            patch.setattr(module, "FENCE_STEP", 2)
        made, budget = stored(folder, key_lists), Budget(run_bytes=0, chunk_bytes=400, entries=24, fan_in=9)
        starts = bucket_starts(made, count, shuffled=False)
        found = rows_in(Buckets(store_buckets(folder, folder, made, starts), budget), len(starts))
    assert found == np.argsort(np.concatenate(key_lists)).tolist()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=1), st.randoms())
def test_equal_ranks_are_sorted_by_row(ranks, random):
    entries = [(*rank, row) for row, rank in enumerate(ranks)]
    entries.sort(key=lambda entry: random.random() < 0.1)
    high, low, rows = np.array(entries, np.uint64).T
    assert [entries[at] for at in sort_order(high, low, rows)] == sorted(entries)


def test_runs_of_sequential_keys_do_not_overlap(tmp_path):
    folder = Location(str(tmp_path))
    assert depth_of(stored(folder, [[8, 9], [0, 1], [4, 5], [2, 3]])) == 1
    assert depth_of(stored(folder, [[0, 9], [1, 2], [2, 3], [7]])) == 3


@given(st.lists(st.none() | st.integers(0, 10**9), max_size=20), st.integers(1, 300))
def test_packs_hold_every_piece_once_and_in_order(sizes, times):
    packs = packs_of(sizes * times)
    assert [index for pack in packs for index in pack] == list(range(len(sizes) * times))
    assert all(len(pack) == 1 for pack in packs if None in (sizes * times)[pack.start : pack.stop][:1])


@given(st.lists(st.integers(0, 2**64 - 9), min_size=1, max_size=40), st.integers(0, 8))
def test_ranks_that_differ_only_in_their_last_bits_are_in_order(ranks, near):
    high = np.array([ranks[0] + near] * bool(near) + ranks, np.uint64)
    order = sort_order(high, np.zeros_like(high), np.arange(len(high)))
    assert order.tolist() == sorted(range(len(high)), key=high.__getitem__)
