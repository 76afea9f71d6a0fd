import hashlib

import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.shuffle.md5 import digests


@settings(max_examples=30)
@given(st.lists(st.binary(max_size=130), min_size=1, max_size=20), st.sampled_from([1, 2100]))
@example([bytes([length]) * length for length in range(120)], 17_000)
@example([b"x" * length for length in range(56)], 2100)
def test_digests_are_those_of_hashlib(some, count):
    values = some * -(-count // len(some))
    expected = b"".join(hashlib.md5(value, usedforsecurity=False).digest() for value in values)
    assert digests(pa.array([b"before the slice", *values], BINARY)[1:]) == expected
