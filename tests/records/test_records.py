import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_tfrecord.records import binary
from airflow_tfrecord.records.example import encode_examples
from airflow_tfrecord.records.parsing import parse_example
from airflow_tfrecord.records.pieces import Payloads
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

    payloads = encode_examples({"x": column}, len(column)).spelled_out().to_pylist()

    expected = [{} if row is None else {"x": row if is_list else [row]} for row in rows[skip:]]
    assert [parse_example(payload) for payload in payloads] == expected


@given(st.sampled_from([0, -70, 120, 16_380, -(2**63), 2**63 - 100]), st.data())
def test_columns_that_are_looked_up_give_the_bytes_of_single_rows(low, data):
    cells = st.fixed_dictionaries(
        {
            "near": st.none() | st.integers(low, low + 99),
            "far": st.none() | VALUES[pa.int64()],
            "word": st.none() | st.binary(max_size=3),
        }
    )
    schema = pa.schema({"near": pa.int64(), "far": pa.int64(), "word": pa.large_binary()})
    rows = data.draw(st.lists(cells, min_size=1, max_size=6))

    def encoded(rows):
        batch = pa.RecordBatch.from_pylist(rows, schema)
        return (
            encode_examples(dict(zip(schema.names, batch.columns, strict=True)), len(rows))
            .spelled_out()
            .to_pylist()
        )

    assert encoded(rows * 200) == [encoded([row])[0] for row in rows] * 200


@given(st.lists(st.lists(st.binary(max_size=30), min_size=2), min_size=1), st.data())
def test_byte_strings_of_several_arrays_come_in_the_order_asked_for(parts, data):
    values = [value for part in parts for value in part[1:]]
    order = data.draw(st.lists(st.integers(0, len(values) - 1), min_size=1))
    chunks = binary.in_order([pa.array(part, binary.BINARY)[1:] for part in parts], np.array(order))
    assert b"".join(chunks) == b"".join(values[index] for index in order)


def test_map_entries_are_written_in_sorted_order():
    [payload] = (
        encode_examples({name: pa.array([1]) for name in ("pear", "apple", "mango")}, 1)
        .spelled_out()
        .to_pylist()
    )
    assert payload.index(b"apple") < payload.index(b"mango") < payload.index(b"pear")


@given(st.lists(st.binary(max_size=300), min_size=1), st.data())
def test_any_flipped_bit_in_a_file_of_records_is_noticed(payloads, data):
    framed = bytearray(binary.content_of(frame(Payloads.of(pa.array(payloads, binary.BINARY)))))
    assert list(read_records(io.BytesIO(framed))) == payloads

    framed[data.draw(st.integers(0, len(framed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(DamagedRecordError):
        list(read_records(io.BytesIO(framed)))
