"""Writing a ``tf.data.Dataset`` of records to one file. Only its own process can read it."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, VersionExistsError
from airflow_tfrecord.records import binary
from airflow_tfrecord.records.files import compressed
from airflow_tfrecord.records.pieces import Payloads
from airflow_tfrecord.records.tfrecord import frame
from airflow_tfrecord.spec.shard_names import compression_named
from airflow_tfrecord.storage.checked import checksum_of
from airflow_tfrecord.storage.location import Location

_BATCH = 64


def write_tf_dataset(
    dataset: Any,
    path: str | os.PathLike[str],
    *,
    compression_type: str | None = None,
    overwrite: bool = False,
    conn_id: str | None = None,
) -> int:
    """
    Write a dataset of scalar strings, in order, to one TFRecord file, and return their number.

    The file appears whole or not at all.

    :param compression_type: ``"GZIP"``, ``"ZLIB"``, ``"BZIP2"``, ``"ZSTD"``, or none.
    :param overwrite: Replace the file if it has other content.
    """
    import tensorflow as tf

    compression, location = compression_named(compression_type), Location.parse(path, conn_id)
    if not isinstance(dataset, tf.data.Dataset):
        raise InvalidSpecError(f"Give a tf.data.Dataset, not {type(dataset).__name__}.")
    if not tf.TensorSpec((), tf.string).is_compatible_with(dataset.element_spec):
        raise _not_strings(dataset.element_spec)
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise BadInputError("The dataset never ends. Take its repeat() away.")
    count = 0

    def records() -> Iterator[bytes]:
        nonlocal count
        for batch in dataset.batch(_BATCH).as_numpy_iterator():
            # Its spec may have left the shape open.
            if batch.ndim != 1:
                raise _not_strings(f"shape {batch.shape[1:]}")
            count += len(batch)
            yield binary.content_of(frame(Payloads.of(pa.array(batch, binary.BINARY))))

    chunks = compressed(records(), compression)
    if overwrite or location.stat() is None:
        location.write(chunks)
    elif not checksum_of(location.name, chunks).is_intact_in(location.parent):
        raise VersionExistsError(f"{location} exists with other content. Set overwrite to replace it.")
    return count


def _not_strings(found: object) -> BadInputError:
    return BadInputError(
        f"The dataset has elements of {found}, and a record is one scalar string. "
        "Serialize each first, or export dicts with sources.TFDataset."
    )
