"""
All that rests on parts of TFDS that are not public. Importing this does not import TensorFlow.

``tests/records/test_tfds_compat.py`` has a test for each, and ``pyproject.toml`` holds TFDS at the minor
version that those have passed on.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorflow_datasets.core import features
from tensorflow_datasets.core.features import audio_feature
from tensorflow_datasets.core.proto import dataset_info_pb2
from tensorflow_datasets.core.utils import gcs_utils

# The protos of dataset_info.json.
DatasetInfo: Any = dataset_info_pb2.DatasetInfo
SplitInfo: Any = dataset_info_pb2.SplitInfo
_EagerDecoder: Any = audio_feature._EagerDecoder
_making_audio = threading.RLock()


def declared_names(label: Any) -> tuple[str, ...]:
    """Return the names that a ClassLabel was given. Its ``names`` makes some up when it has none."""
    return tuple(label._int2str or ())


def as_items(value: Any) -> list[Any]:
    """Return the items of a Sequence's value, which may also be a dict of lists."""
    return features.sequence_feature.transpose_dict_list(value)


@contextmanager
def without_its_bucket() -> Iterator[None]:
    """Keep a new builder from asking TFDS's public bucket about a dataset that has the same name."""
    before, gcs_utils._is_gcs_disabled = gcs_utils._is_gcs_disabled, True
    try:
        yield
    finally:
        gcs_utils._is_gcs_disabled = before


@contextmanager
def audio_without_tensorflow() -> Iterator[None]:
    """Keep an ``Audio`` that is made or saved meanwhile from importing TensorFlow."""
    with _making_audio:
        before = audio_feature._EagerDecoder, audio_feature.Audio.dtype
        audio_feature._EagerDecoder = _LateDecoder
        audio_feature.Audio.dtype = property(lambda audio: audio.np_dtype)
        try:
            yield
        finally:
            audio_feature._EagerDecoder, audio_feature.Audio.dtype = before


class _LateDecoder:
    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def encode_audio(self, *arguments: Any) -> Any:
        return _EagerDecoder(**self._settings).encode_audio(*arguments)

    def decode_audio(self, *arguments: Any) -> Any:
        return _EagerDecoder(**self._settings).decode_audio(*arguments)


def download_manager(builder: Any, folder: str, manual_dir: str | None) -> Any:
    """Return the manager that the builder would get from TFDS, which knows its checksums."""
    from tensorflow_datasets import download

    return builder._make_download_manager(folder, download.DownloadConfig(manual_dir=manual_dir))


def split_generators(builder: Any, downloads: Any) -> dict[str, Any]:
    """Return a generator or a PTransform for each split, also from a builder of the older kind."""
    from tensorflow_datasets import core

    found = builder._split_generators(downloads)
    if isinstance(found, dict):
        return {str(name): generator for name, generator in found.items()}
    generate = builder._generate_examples
    if isinstance(builder, core.BeamBasedBuilder):
        import apache_beam

        generate = apache_beam.ptransform_fn(generate)
    return {str(split.name): generate(**split.gen_kwargs) for split in found}
