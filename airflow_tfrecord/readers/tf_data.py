"""Reading as ``tf.data``."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, MARKER
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.readers.mending import is_optional_float, mended
from airflow_tfrecord.records.files import compression_of, read_file
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader

_READ_BY_TENSORFLOW = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_BATCH_BYTES = 1 << 20
_NAMING_LINES = 3
_REPLACED = "{} was replaced while it was being read."


def load_tf_dataset(path: str | os.PathLike[str], *, split: str | None = None, decode: bool = True) -> Any:
    """
    Return a version's split, an export or one file as a ``tf.data.Dataset`` in stored order.

    :param split: One, several as ``"a+b"``, or ``"all"``. By default ``train``, or the only one.
    :param decode: Give dicts of tensors. Records that were not Examples made from rows stay strings.
    """
    import tensorflow as tf

    location = Location.parse(path)
    if file := location.stat():
        compression = compression_of(RangedReader(location, file.size), file.url)
        if _is_read_by_tensorflow(location, compression):
            return tf.data.TFRecordDataset(file.url, _READ_BY_TENSORFLOW[compression])
        return _generated(lambda: read_file(RangedReader(location, file.size), "tfrecord", compression))
    version = Version.open(location)
    lengths = dict(version.shards(split))
    names = list(lengths)
    compression = version.compression if version.info.file_format == "tfrecord" else ""
    if _is_read_by_tensorflow(location, compression):
        records = _files_of_one_version(version, [version.file(name).url for name in names], compression)
    else:
        records = _generated(lambda: _payloads_of_one_version(version, names))
    records = records.apply(tf.data.experimental.assert_cardinality(sum(lengths.values())))
    if not decode or not version.has_features:
        return records

    def nan_for_lowest(value: Any, leaf: Leaf) -> Any:
        if not is_optional_float(leaf):
            return value
        return tf.where(value == value.dtype.min, tf.constant(np.nan, value.dtype), value)

    def decoded(record: Any) -> Any:
        return mended(version.features.deserialize_example(record), version.layout, nan_for_lowest)

    return records.map(decoded, num_parallel_calls=tf.data.AUTOTUNE)


def _is_read_by_tensorflow(location: Location, compression: str) -> bool:
    return compression in _READ_BY_TENSORFLOW and location.is_local


def _files_of_one_version(version: Version, urls: list[str], compression: str) -> Any:
    """Look at the version before each shard and after the last, with nothing that a graph cannot hold."""
    import tensorflow as tf

    file = version.folder / next(name for name in (MANIFEST, DATASET_INFO, MARKER) if name in version.files)
    # A manifest starts with the name of its content.
    lines = -1 if file.name == DATASET_INFO else _NAMING_LINES

    def start() -> Any:
        return tf.data.TextLineDataset(file.url).take(lines).reduce("", tf.add)

    expected = start()

    def unless_replaced(shard: Any) -> Any:
        with tf.control_dependencies([tf.Assert(start() == expected, [_REPLACED.format(version.folder)])]):
            return tf.data.TFRecordDataset(tf.identity(shard), _READ_BY_TENSORFLOW[compression])

    shards = tf.RaggedTensor.from_row_lengths(urls, [*[1] * len(urls), 0])
    return tf.data.Dataset.from_tensor_slices(shards).flat_map(unless_replaced)


def _payloads_of_one_version(version: Version, names: list[str]) -> Iterator[bytes]:
    def check(name: str) -> None:
        # An identity on disk would also change with a hard link or a new owner.
        now, then = (version.folder / name).stat(), version.file(name)
        if now is None or (
            now.modified != then.modified if version.folder.is_local else now.identity != then.identity
        ):
            raise CorruptDatasetError(_REPLACED.format(version.folder))

    for name in names:
        check(name)
        yield from version.records(name)
        check(name)


def _generated(payloads: Callable[[], Iterator[bytes]]) -> Any:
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

    return tf.data.Dataset.from_generator(
        batches, output_signature=tf.TensorSpec([None], tf.string)
    ).unbatch()
