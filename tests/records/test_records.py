import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.example import encode_examples
from airflow_tfrecord.records.parsing import parse_example
from airflow_tfrecord.records.tfrecord import DamagedRecordError, frame, read_records

VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.large_binary(): st.binary(max_size=200),
}


@given(st.data(), st.sampled_from(list(VALUES)), st.booleans(), st.integers(1, 9), st.integers(0, 3))
def test_protobuf_reads_back_any_slice_of_any_column(data, kind, is_list, repeats, skip):
    values = st.lists(VALUES[kind], max_size=4) if is_list else VALUES[kind]
    rows = (data.draw(st.lists(st.none() | values, max_size=8)) * repeats)[:]
    column = pa.array(rows, pa.large_list(kind) if is_list else kind)[skip:]

    payloads = encode_examples({"x": column}, len(column)).to_pylist()

    expected = [{} if row is None else {"x": row if is_list else [row]} for row in rows[skip:]]
    assert [parse_example(payload) for payload in payloads] == expected


def test_map_entries_are_written_in_sorted_order():
    [payload] = encode_examples({name: pa.array([1]) for name in ("pear", "apple", "mango")}, 1).to_pylist()
    assert payload.index(b"apple") < payload.index(b"mango") < payload.index(b"pear")


@given(st.lists(st.binary(max_size=300), min_size=1), st.data())
def test_any_flipped_bit_in_a_file_of_records_is_noticed(payloads, data):
    framed = bytearray(binary.content_of(frame(pa.array(payloads, binary.BINARY))))
    assert list(read_records(io.BytesIO(framed))) == payloads

    framed[data.draw(st.integers(0, len(framed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(DamagedRecordError):
        list(read_records(io.BytesIO(framed)))
