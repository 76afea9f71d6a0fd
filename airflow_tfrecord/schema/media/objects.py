"""Values that have no columnar form: images, and whatever a connector encodes in its own way."""

import io
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from tensorflow_datasets import features as tfds

from airflow_tfrecord.errors import DatasetError
from airflow_tfrecord.records.tfds_compat import as_items
from airflow_tfrecord.schema.connectors import GROUPS, IMAGES, Connector, is_columnar
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import nested
from airflow_tfrecord.schema.media.audio import check_rate, encode_audio
from airflow_tfrecord.schema.media.sound_files import of_samples
from airflow_tfrecord.spec.limits import MAX_RECORD_BYTES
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
    except (DatasetError, InvalidValueError, ImportError, MemoryError):
        raise
    except Exception as error:
        # A connector may refuse a value with an exception of any kind.
        raise InvalidValueError(f"was refused by its connector ({type(error).__name__}: {error})") from None


@dataclass(frozen=True)
class FieldEncoder:
    """Encodes those fields within a column's value that have one of the ``encoders``, which are by path."""

    encoders: Mapping[str, Callable[[Any], Any]]
    path: str

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self, value))
        if not isinstance(value, Mapping):
            return value
        return {name: self._of_field(nested(self.path, name))(item) for name, item in value.items()}

    def _of_field(self, path: str) -> Callable[[Any], Any]:
        if path in self.encoders:
            return self.encoders[path]
        is_around = any(other.startswith(f"{path}/") for other in self.encoders)
        return FieldEncoder(self.encoders, path) if is_around else lambda value: value


def _encode(connector: Connector, value: Any, folder: Location) -> Any:
    if is_columnar(connector):
        return value
    if type(connector) in GROUPS:
        return {
            name: encode_object(connector[name], item, folder) if name in connector else item
            for name, item in value.items()
        }
    if type(connector) is tfds.Sequence:
        items = as_items(value)
        return [encode_object(connector.feature, item, folder) for item in items]
    if type(connector) is tfds.Audio and isinstance(value, Mapping) and value.get("array") is not None:
        # The form in which Hugging Face gives a sound that it has decoded.
        check_rate(connector, value.get("sampling_rate"))
        if np.dtype(connector.np_dtype).kind == "f" or np.asarray(value["array"]).dtype.kind != "f":
            return connector.encode_example(value["array"])
        return of_samples(value["array"], 1).samples.reshape(-1, *connector.shape[1:])
    if type(connector) in (*IMAGES, tfds.Audio) and isinstance(value, Mapping) and value:
        # The form in which Hugging Face stores files in Parquet.
        return _file(connector, value.get("bytes") or value["path"], value.get("path"), folder)
    if type(connector) in IMAGES or isinstance(connector, tfds.Audio):
        return _file(connector, value, value, folder)
    # A table has dicts, lists and bytes where a builder would yield boxes, arrays and open files.
    if isinstance(connector, tfds.BBoxFeature) and isinstance(value, Mapping):
        value = tfds.BBox(**value)
    elif isinstance(connector, tfds.BBoxFeature) and isinstance(value, list):
        value = np.array(value)
    return connector.encode_example(value)


def _file(connector: Connector, value: Any, name: Any, folder: Location) -> Any:
    """Encode an image or a sound, which may be a path, the bytes of a file, or an array."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], bytes):
        # An Example holds every value in a list.
        value = value[0]
    # The connector would open a path with TensorFlow, and without the source's credentials.
    if isinstance(value, str | os.PathLike):
        value = read_named(value, folder)
    elif hasattr(value, "read"):
        value = value.read()
    if not isinstance(value, bytes):
        return connector.encode_example(value)
    if type(connector) in IMAGES:
        return value
    suffix = os.fspath(name).rpartition(".")[2].lower() if isinstance(name, str | os.PathLike) else None
    if suffix is None and type(connector) is not tfds.Audio:
        return connector.encode_example(io.BytesIO(value))
    sound = encode_audio(connector, value, suffix)
    return sound if isinstance(sound, bytes) else tfds.Tensor.encode_example(connector, sound)


def read_named(path: str | os.PathLike[str], folder: Location) -> bytes:
    """Read the file that a value names."""
    text = os.fspath(path)
    is_whole = "://" in text or text.startswith("/")
    location = folder.at(Location.parse(text).url) if is_whole else folder / text.removeprefix("./")
    try:
        data = location.read(0, MAX_RECORD_BYTES + 1)
    except NotFoundError:
        raise InvalidValueError(f"names a file that does not exist, {location}") from None
    if len(data) > MAX_RECORD_BYTES:
        raise InvalidValueError(f"names a file larger than the limit of {MAX_RECORD_BYTES:,} bytes")
    return data
