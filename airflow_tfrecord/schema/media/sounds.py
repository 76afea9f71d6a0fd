"""The short name ``"audio"``: decoding sound files, and finding the one feature that fits them all."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from tensorflow_datasets import features as tfds

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.records.tfds_compat import audio_without_tensorflow
from airflow_tfrecord.schema.connectors import Connector
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.media.objects import read_named
from airflow_tfrecord.schema.media.sound_files import Kind, Sound, decoded, of_samples
from airflow_tfrecord.storage.location import Location

_COUNTED = "sounds "
_CLIPPED = "Clipped # samples at full scale, which sounds in a lossy format overshoot when they are decoded."


@dataclass(frozen=True)
class SoundEncoder:
    """Decodes the sounds at a ``path`` of the features, and keeps ``counts`` of each kind."""

    path: str
    folder: Location
    counts: Counter[str]

    def __call__(self, value: Any) -> NDArray[Any]:
        samples, kind, clipped = self._sound(value)
        # A name with the mark of a note in it would be taken for one.
        self.counts[_COUNTED + json.dumps([self.path, *kind]).replace("#", "\\u0023")] += 1
        if clipped:
            self.counts[_CLIPPED] += clipped
        return samples

    def _sound(self, value: Any) -> Sound:
        # The two forms in which Hugging Face stores a sound: decoded, and as a file.
        if isinstance(value, Mapping) and value.get("array") is not None:
            return of_samples(value["array"], value.get("sampling_rate"))
        if isinstance(value, Mapping):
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
        return decoded(data)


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
    with audio_without_tensorflow():
        if kind is None:
            return tfds.Audio()
        return tfds.Audio(
            sample_rate=kind.rate, shape=(None,) if kind.channels == 1 else (None, kind.channels)
        )
