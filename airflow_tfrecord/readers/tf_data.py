"""Reading as ``tf.data``."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.records.files import compression_of, read_file
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import FileInfo

_READ_BY_TENSORFLOW = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_BATCH_BYTES = 1 << 20


def load_tf_dataset(path: str | os.PathLike[str], *, split: str | None = None, decode: bool = True) -> Any:
    """
    Return a version's split, an export or one file as a ``tf.data.Dataset`` in stored order.

    :param split: By default ``train``, or else the first.
    :param decode: Give dicts of tensors. Records that were not Examples made from rows stay strings.
    """
    import tensorflow as tf

    location = Location.parse(path)
    if file := location.stat():
        compression = compression_of(RangedReader(location, file.size), file.url)
        return _records(
            [file], compression, lambda: read_file(RangedReader(location, file.size), "tfrecord", compression)
        )
    version = Version.open(location)
    entry = version.split(split)
    names = version.shard_names(entry)
    compression = version.compression if version.info.file_format == "tfrecord" else ""
    records = _records(
        list(map(version.file, names)), compression, lambda: chain.from_iterable(map(version.records, names))
    )
    records = records.apply(tf.data.experimental.assert_cardinality(sum(entry.shard_lengths)))
    if not decode or not version.has_features:
        return records
    return records.map(version.features.deserialize_example, num_parallel_calls=tf.data.AUTOTUNE)


def _records(files: list[FileInfo], compression: str, payloads: Callable[[], Iterator[bytes]]) -> Any:
    """Leave the reading to TensorFlow where it can do that."""
    import tensorflow as tf

    def batches() -> Iterator[NDArray[Any]]:
        batch: list[bytes] = []
        size = 0
        for payload in payloads():
            batch.append(payload)
            if (size := size + len(payload) + 64) >= _BATCH_BYTES:
                yield np.array(batch, object)
                batch, size = [], 0
        yield np.array(batch, object)

    if compression in _READ_BY_TENSORFLOW and Location(files[0].url).is_local:
        return tf.data.TFRecordDataset([file.url for file in files], _READ_BY_TENSORFLOW[compression])
    return tf.data.Dataset.from_generator(
        batches, output_signature=tf.TensorSpec([None], tf.string)
    ).unbatch()
