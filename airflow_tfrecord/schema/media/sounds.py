"""The short name ``"audio"``: decoding sound files, and finding the one feature that fits them all."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tensorflow_datasets import features as tfds

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.schema.connectors import Connector
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.media.objects import read_named
from airflow_tfrecord.spec.limits import MAX_SAMPLES
from airflow_tfrecord.storage.location import Location

_COUNTED = "sounds "
_DEEP = ("PCM_24", "PCM_32", "ALAC_20", "ALAC_24", "ALAC_32")


class Kind(NamedTuple):
    """What all sounds of a feature have to have in common, for their samples to mean the same."""

    rate: int
    channels: int
    bits: int

    def __str__(self) -> str:
        return f"{self.rate:,} Hz, {self.channels} channel{'s' * (self.channels > 1)} and {self.bits} bits"


@dataclass(frozen=True)
class SoundEncoder:
    """Decodes the sounds at a ``path`` of the features, and keeps ``counts`` of each kind."""

    path: str
    folder: Location
    counts: Counter[str]

    def __call__(self, value: Any) -> NDArray[Any]:
        if isinstance(value, Mapping):
            # The form in which Hugging Face stores files in Parquet.
            value = value.get("bytes") or value.get("path")
        if isinstance(value, list) and len(value) == 1:
            # An Example holds every value in a list.
            [value] = value
        if isinstance(value, str | os.PathLike):
            value = read_named(value, self.folder)
        data = value.read() if hasattr(value, "read") else value
        if not isinstance(data, bytes):
            raise InvalidValueError(
                "is missing" if data is None else "is not a sound file, nor the path of one"
            )
        samples, kind = _decoded(data)
        # A name with the mark of a note in it would be taken for one.
        self.counts[_COUNTED + json.dumps([self.path, *kind]).replace("#", "\\u0023")] += 1
        return samples


def kind_of_sounds(path: str, counts: Mapping[str, int]) -> Kind | None:
    """Return the kind of the sounds that were counted, if there are any, or refuse a mix."""
    found = [
        (json.loads(name.removeprefix(_COUNTED)), counts[name])
        for name in counts
        if name.startswith(_COUNTED)
    ]
    kinds = Counter({Kind(*kind): count for (own, *kind), count in found if own == path}).most_common()
    if kinds[1:]:
        raise BadInputError(
            f'The sounds of "{path}" are not alike: {"; ".join(f"{n:,} with {kind}" for kind, n in kinds)}. '
            "Convert them. To have those of another rate named as bad records, declare "
            f"tfds.features.Audio(sample_rate={kinds[0][0].rate})."
        )
    return kinds[0][0] if kinds else None


def audio_feature(kind: Kind | None) -> Connector:
    """Return the connector for sounds of a kind."""
    if kind is None:
        return tfds.Audio()
    return tfds.Audio(sample_rate=kind.rate, shape=(None,) if kind.channels == 1 else (None, kind.channels))


def _decoded(data: bytes) -> tuple[NDArray[Any], Kind]:
    try:
        import soundfile
    except ImportError:
        raise InvalidSpecError(
            '"audio" needs this package\'s extra "audio", which installs soundfile.'
        ) from None

    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            if file.frames * file.channels > MAX_SAMPLES:
                raise InvalidValueError(f"has more than the limit of {MAX_SAMPLES:,} samples")
            kind = Kind(file.samplerate, file.channels, 32 if file.subtype in _DEEP else 16)
            samples = file.read(dtype="int32" if kind.bits == 32 else "float32")
            is_cut = len(samples) < file.frames and file.format != "MP3"
            # The library reads what is left of a file, and says so only in its log.
            if is_cut or re.search(r"(?m)^\s*(data|SSND) : (?!4294967295)\d+ \(should be", file.extra_info):
                raise InvalidValueError("is a sound that is cut off")
    except soundfile.SoundFileError as error:
        raise InvalidValueError(f"is not a sound file ({getattr(error, 'error_string', error)})") from None
    if kind.bits == 16:
        samples = np.rint(np.nan_to_num(samples) * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    return samples, kind
