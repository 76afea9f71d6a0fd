"""Decoding an audio file as TFDS does, but only if its samples then mean what its feature says."""

import io
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.schema.connectors import Connector
from airflow_tfrecord.schema.invalid import InvalidValueError


def encode_audio(connector: Connector, data: bytes, file_format: str | None) -> NDArray[Any] | bytes:
    """Return the samples, or the file itself for a connector that decodes when it is read."""
    import pydub

    declared = connector.to_json_content()
    is_wav = data[:4] == b"RIFF" and data[8:12] == b"WAVE"
    # Without ffmpeg, which a connector that decodes when it is read can do without, pydub opens only WAV.
    if declared.lazy_decode and not is_wav and not (connector.sample_rate and pydub.utils.which("ffmpeg")):
        return data
    if data.startswith(b"fLaC") and not pydub.utils.which("ffmpeg") and find_spec("soundfile"):
        data, is_wav = _as_wav(data), True
    sound = pydub.AudioSegment.from_file(
        io.BytesIO(data), "wav" if is_wav else declared.file_format or file_format
    )
    check_rate(connector, sound.frame_rate)
    if declared.lazy_decode:
        return data
    channels = connector.shape[1] if connector.shape[1:] else 1
    samples = np.array(sound.set_channels(channels).get_array_of_samples())
    stored = samples.astype(connector.np_dtype)
    if stored.dtype.kind != "f" and (stored != samples).any():
        raise InvalidValueError(
            f"has samples of {8 * sound.sample_width} bits, which do not fit {stored.dtype}"
        )
    return stored.reshape(-1, *connector.shape[1:])


def _as_wav(flac: bytes) -> bytes:
    import soundfile

    wav = io.BytesIO()
    with soundfile.SoundFile(io.BytesIO(flac)) as file:
        subtype = "PCM_32" if file.subtype == "PCM_24" else "PCM_16"
        soundfile.write(wav, file.read(dtype="int32"), file.samplerate, subtype, format="WAV")
    return wav.getvalue()


def check_rate(connector: Connector, rate: int | None) -> None:
    """Refuse another rate than the declared one."""
    if rate and connector.sample_rate and rate != connector.sample_rate:
        raise InvalidValueError(
            f"has {rate:,} samples a second, but its feature's sample_rate is {connector.sample_rate:,}. "
            "Resample it, or declare the rate that it has"
        )
