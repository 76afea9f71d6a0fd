"""Reading record by record, without TensorFlow."""

from __future__ import annotations

import io
import os
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from operator import index as as_integer
from typing import Any, SupportsIndex

import msgspec
import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.readers.mending import is_optional_float, mended
from airflow_tfrecord.readers.streaming.arrays import pixels_of
from airflow_tfrecord.records.index import INDEX_SUFFIX, parse_index
from airflow_tfrecord.records.tfrecord import DamagedRecordError, read_records
from airflow_tfrecord.schema.layout import Group, Leaf, Node
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError


class RecordReader:
    """
    The records of a split or an export that has indexes, by position. Grain and PyTorch take it as it is.

    :param path: The folder of a version or of an export.
    :param split: One, several as ``"a+b"``, or ``"all"``. By default ``train``, or the only one.
    :param decode: Return each example as a dict of NumPy values, instead of its bytes.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, split: str | None = None, decode: bool = False
    ) -> None:
        version = Version.open(Location.parse(path))
        lengths, name = dict(version.shards(split)), "+".join(each.name for each in version.splits(split))
        self._folder, self._split, self._decode = version.folder, name, decode
        self._starts = [0, *accumulate(lengths.values())]
        self._shards = list(map(version.file, lengths))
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
        identity = None if self._folder.is_local else shard.identity
        try:
            [payload] = read_records(io.BytesIO(self._folder.at(shard.url).read(start, stop, identity)))
            # An identity would also change with a hard link or a new owner.
            if self._folder.is_local and os.stat(shard.url).st_mtime != shard.modified:
                raise NotFoundError(shard.url)
        except (DamagedRecordError, ValueError):
            raise CorruptDatasetError(
                f"{shard.url}: record {at + 1} is damaged, or not where its index says."
            ) from None
        if not self._decode:
            return payload
        layout = self._version.layout
        example = self._version.features.deserialize_example_np(payload, decoders=_left_to_us(layout))
        return mended(example, layout, _as_in_tf_data)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"RecordReader({self._folder.url!r}, split={self._split!r}, decode={self._decode})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_version"} | {"_positions": {}}

    @cached_property
    def _version(self) -> Version:
        return Version.open(self._folder)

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


def _is_deep_image(node: Node) -> bool:
    """TFDS would need OpenCV to decode it."""
    return isinstance(node, Leaf) and node.type == "image" and node.image_dtype == "uint16"


def _left_to_us(node: Node) -> Any:
    from tensorflow_datasets import decode

    if isinstance(node, Group):
        return {name: own for name, field in node.fields.items() if (own := _left_to_us(field))} or None
    return decode.SkipDecoding() if _is_deep_image(node) else None


def _as_in_tf_data(value: Any, leaf: Leaf) -> Any:
    if value is None and is_optional_float(leaf):
        return np.full([size or 0 for size in leaf.shape], np.nan, leaf.type)[()]
    return pixels_of(value, leaf) if _is_deep_image(leaf) else value
