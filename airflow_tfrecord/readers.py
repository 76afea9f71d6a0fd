"""Reading what this package wrote: as ``tf.data``, or record by record without TensorFlow."""

from __future__ import annotations

import io
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, chain
from operator import index as as_integer
from typing import Any, SupportsIndex

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.records.files import compression_of, read_file
from airflow_tfrecord.records.index import INDEX_SUFFIX, parse_index
from airflow_tfrecord.records.tfrecord import DamagedRecordError, read_records
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import FileInfo, NotFoundError

_READ_BY_TENSORFLOW = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}
_BATCH_BYTES = 1 << 20


class RecordReader:
    """
    The records of a split or an export that has indexes, by position. Grain and PyTorch take it as it is.

    :param path: The folder of a version or of an export.
    :param split: By default ``train``, or else the first.
    :param decode: Return each example as a dict of NumPy values, instead of its bytes.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, split: str | None = None, decode: bool = False
    ) -> None:
        version = Version.open(Location.parse(path))
        entry = version.split(split)
        self._folder, self._split, self._decode = version.folder, entry.name, decode
        self._starts = [0, *accumulate(entry.shard_lengths)]
        self._shards = [version.file(name) for name in version.shard_names(entry)]
        if not all(
            self._folder.relative(shard.url) + INDEX_SUFFIX in version.files for shard in self._shards
        ):
            raise InvalidSpecError(f"{self._folder} has no indexes. Write it with index=True.")
        if decode and not version.has_features:
            raise InvalidSpecError(f"The records of {self._folder} have no features to decode them by.")
        self._positions: dict[int, NDArray[np.int64]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex) -> Any:
        position = range(len(self))[as_integer(index)]
        number = bisect_right(self._starts, position) - 1
        shard, at = self._shards[number], position - self._starts[number]
        start, stop = self._positions_in(number)[at : at + 2].tolist()
        stamp = None if self._folder.is_local else shard.stamp
        try:
            [payload] = read_records(io.BytesIO(self._folder.at(shard.url).read(start, stop, stamp)))
            # A stamp would also change with a hard link or a new owner.
            if self._folder.is_local and os.stat(shard.url).st_mtime != shard.modified:
                raise NotFoundError(shard.url)
        except (DamagedRecordError, ValueError):
            raise CorruptDatasetError(
                f"{shard.url}: record {at + 1} is damaged, or not where its index says."
            ) from None
        return self._features.deserialize_example_np(payload) if self._decode else payload

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"RecordReader({self._folder.url!r}, split={self._split!r}, decode={self._decode})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_features"} | {"_positions": {}}

    @cached_property
    def _features(self) -> Any:
        return Version.open(self._folder).features

    def _positions_in(self, number: int) -> NDArray[np.int64]:
        if number not in self._positions:
            shard = self._shards[number]
            location = self._folder.at(shard.url + INDEX_SUFFIX)
            try:
                positions = parse_index(location.read(), location.url)
            except msgspec.DecodeError as error:
                raise CorruptDatasetError(f"{location} is damaged: {error}.") from None
            if len(positions) != self._starts[number + 1] - self._starts[number]:
                raise CorruptDatasetError(f"{location} does not list as many records as its shard had.")
            self._positions[number] = np.append(positions, shard.size)
        return self._positions[number]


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
