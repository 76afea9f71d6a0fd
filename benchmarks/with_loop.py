"""The peer of an export: a hand-written loop. Run as ``COMPRESSION INPUT OUTPUT``."""

import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.inputs import flight_rows


def serialized(row: dict[str, Any]) -> bytes:
    """Fill an Example in place, which is faster than making a ``tf.train.Feature`` for each value."""
    example = tf.train.Example()
    features = example.features.feature
    for name, value in row.items():
        if isinstance(value, str):
            features[name].bytes_list.value.append(value.encode())
        elif value is not None:
            features[name].int64_list.value.append(value)
    return example.SerializeToString()


if __name__ == "__main__":
    is_gzip, output = sys.argv[1] == "gzip", Path(sys.argv[3])
    output.mkdir()
    with tf.io.TFRecordWriter(f"{output}/part.tfrecords{'.gz' * is_gzip}", "GZIP" * is_gzip) as writer:
        for _, row in flight_rows(Path(sys.argv[2])):
            writer.write(serialized(row))
