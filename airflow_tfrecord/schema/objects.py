"""Values that have no columnar form: images, and whatever a connector encodes in its own way."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorflow_datasets.core import features as tfds

from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.schema.connectors import GROUPS, Connector, is_columnar
from airflow_tfrecord.schema.misfits import MisfitError
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError


def encode_object(connector: Connector | str, value: Any, folder: Location) -> Any:
    """Turn one value into plain data that has its connector's layout. Paths start from ``folder``."""
    if value is None:
        return None
    if connector == "image" and isinstance(value, list | tuple):
        return [encode_object(connector, item, folder) for item in value]
    try:
        return _encode(tfds.Image() if connector == "image" else connector, value, folder)
    except (DatasetError, MisfitError, ImportError, MemoryError):
        raise
    except Exception as error:
        # A connector may refuse a value with an exception of any kind.
        raise MisfitError(f"was refused by its connector ({type(error).__name__}: {error})") from None


def _encode(connector: Connector, value: Any, folder: Location) -> Any:
    if is_columnar(connector):
        return value
    if type(connector) in GROUPS:
        return {
            name: encode_object(connector[name], item, folder) if name in connector else item
            for name, item in value.items()
        }
    if type(connector) is tfds.Sequence:
        items = tfds.sequence_feature.transpose_dict_list(value)
        return [encode_object(connector.feature, item, folder) for item in items]
    if isinstance(connector, tfds.Audio) and isinstance(value, str | os.PathLike):
        suffix = os.fspath(value).rpartition(".")[2].lower()
        file_format = connector.to_json_content().file_format or suffix
        decoder = connector._audio_decoder
        # Its own encode_example would open the path with TensorFlow, and without the source's credentials.
        return tfds.Tensor.encode_example(
            connector, decoder.encode_audio(io.BytesIO(_read(value, folder)), file_format)
        )
    if type(connector) is tfds.Image:
        if isinstance(value, Mapping):
            # The form in which Hugging Face stores images in Parquet.
            value = value.get("bytes") or value["path"]
        if isinstance(value, str | os.PathLike):
            return _read(value, folder)
    # A table has dicts, lists and bytes where a builder would yield boxes, arrays and open files.
    if isinstance(connector, tfds.BBoxFeature) and isinstance(value, Mapping):
        value = tfds.BBox(**value)
    elif isinstance(connector, tfds.BBoxFeature) and isinstance(value, list):
        value = np.array(value)
    elif isinstance(connector, tfds.Audio) and isinstance(value, bytes):
        value = io.BytesIO(value)
    return connector.encode_example(value)


def _read(path: str | os.PathLike[str], folder: Location) -> bytes:
    text = os.fspath(path)
    is_whole = "://" in text or text.startswith("/")
    location = folder.at(Location.parse(text).url) if is_whole else folder / text.removeprefix("./")
    try:
        return location.read()
    except NotFoundError:
        raise MisfitError(f"names a file that does not exist, {location}") from None
