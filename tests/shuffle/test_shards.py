import hashlib

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.shuffle.shards import TO_THE_END, shard_count, shard_lengths, slice_buckets
from airflow_tfrecord.sources.rows import Rows
from airflow_tfrecord.splitting.assignment import Assigner, Strata


def test_one_bucket_in_six_shards():
    assert shard_lengths(8, 6) == [1, 2, 1, 1, 2, 1]
    expected = [(0, 1), (1, 2), (3, 1), (4, 1), (5, 2), (7, -1)]
    assert slice_buckets([8], shard_lengths(8, 6)) == [[(0, skip, take)] for skip, take in expected]


def test_four_buckets_in_two_shards():
    assert slice_buckets([2, 3, 0, 3], shard_lengths(8, 2)) == [
        [(0, 0, -1), (1, 0, 2)],
        [(1, 2, -1), (3, 0, -1)],
    ]


@given(st.lists(st.integers(0, 9), min_size=1).filter(sum), st.data())
def test_slices_cover_every_example_once_and_in_order(bucket_lengths, data):
    lengths = shard_lengths(sum(bucket_lengths), data.draw(st.integers(1, sum(bucket_lengths))))
    buckets = [[(bucket, index) for index in range(length)] for bucket, length in enumerate(bucket_lengths)]
    shards = [
        [
            e
            for bucket, skip, take in parts
            for e in buckets[bucket][skip:][: None if take == TO_THE_END else take]
        ]
        for parts in slice_buckets(bucket_lengths, lengths)
    ]
    assert list(map(len, shards)) == lengths
    assert [e for shard in shards for e in shard] == [e for bucket in buckets for e in bucket]


def test_shard_size_counts_framing_and_never_makes_an_empty_shard():
    assert shard_count(10, 840, shard_size=250) == 4
    assert shard_count(10, 840, shard_size=1) == 10


@given(st.dictionaries(st.sampled_from("abcd"), st.floats(0.001, 1000), min_size=1))
def test_every_key_is_in_exactly_one_split(ratios):
    keys = pa.array(range(300))
    rows = Rows.of_columns({}, Spelling(), range(len(keys)), keys)
    found = Assigner(sorted(ratios), ratios, None, {}, Group({})).assign(rows, Strata())
    for key, index in zip(keys.to_pylist(), found, strict=True):
        draw = int(hashlib.md5(f"ratio:{key}".encode()).hexdigest()[:16], 16) / 2**64
        shares = np.cumsum([0, *(ratios[name] for name in sorted(ratios))]) / sum(ratios.values())
        assert shares[index] <= draw <= shares[index + 1]
