"""Decoding a sound in full. Its library reads what it can of a file, and says so only in its log."""

import io
import re
import struct
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.spec.limits import MAX_SAMPLES

_DEEP = ("PCM_24", "PCM_32", "ALAC_20", "ALAC_24", "ALAC_32")
# A writer to a pipe cannot know the size, and gives about the largest that the header holds.
_PLACEHOLDER = 0x7F000000
_SIZES = re.compile(r"(?m)^\s*(?:data|SSND|riff|Data Size) *: (\d+) \(should be (\d+)")
_BROKEN = re.compile(r"Junk after the last page|does not match value from 'ds64'")
_NIST_COUNT = re.compile(rb"(?s)NIST_1A.{0,1024}?sample_count -i (\d+)")
# All files of such a format start with the same eight bytes, which so show where a second one starts.
_FIXED_STARTS = ("FLAC", "AU", "W64", "RF64", "CAF", "NIST")
_FIRST_PAGE, _LAST_PAGE = 2, 4
_UNKNOWN_LENGTH = 1 << 62
# The highest bit rate of MP3 is so many times its lowest.
_BIT_RATES = 40
_MOST_IN_A_TAG = (1 << 28) - 1


class Kind(NamedTuple):
    """What all sounds of a feature have to have in common, for their samples to mean the same."""

    rate: int
    channels: int
    bits: int

    def __str__(self) -> str:
        return f"{self.rate:,} Hz, {self.channels} channel{'s' * (self.channels > 1)} and {self.bits} bits"


class Sound(NamedTuple):
    """Whole-numbered ``samples``, of which some were ``clipped``, as a lossy format may overshoot."""

    samples: NDArray[Any]
    kind: Kind
    clipped: int = 0


def decoded(data: bytes) -> Sound:
    """Decode a file, or raise InvalidValueError if that would lose a part of it."""
    try:
        import soundfile
    except ImportError:
        raise InvalidSpecError(
            '"audio" needs this package\'s extra "audio", which installs soundfile.'
        ) from None

    try:
        file = soundfile.SoundFile(io.BytesIO(data))
        has_length = file.format != "MP3" or _states_its_length(data)
        if not has_length or (file.format in ("WAV", "WAVEX") and not file.frames):
            file = soundfile.SoundFile(io.BytesIO(_without_size(data) if has_length else _with_room(data)))
        with file:
            most, kind = MAX_SAMPLES // file.channels, Kind(file.samplerate, file.channels, 16)
            is_deep = file.subtype in _DEEP
            if file.format == "FLAC" and file.frames >= _UNKNOWN_LENGTH:
                raise InvalidValueError("is a FLAC file that does not state its length. Encode it to a file")
            if has_length and file.frames > most:
                raise _too_long()
            samples = file.read(min(file.frames, most + 1), dtype="int32" if is_deep else "float32")
            if not _is_whole(data, file) or (has_length and len(samples) < file.frames):
                raise InvalidValueError("is a sound that is cut off, or has something else joined to it")
            is_exact = file.subtype in ("FLOAT", "DOUBLE")
    except soundfile.SoundFileError as error:
        raise InvalidValueError(f"is not a sound file ({getattr(error, 'error_string', error)})") from None
    if len(samples) > most:
        raise _too_long()
    if is_deep:
        return Sound(samples, kind._replace(bits=32))
    return Sound(_in_16_bits(samples, may_clip=not is_exact), kind, int((np.abs(samples) > 1).sum()))


def of_samples(values: Any, rate: Any) -> Sound:
    """Take the samples of a sound that is decoded already. Several channels may lie along either axis."""
    try:
        samples = np.asarray(values)
    except ValueError:
        samples = np.array(None)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise InvalidValueError("has an array that is not a sound's samples")
    if not isinstance(rate, int | float | np.number) or not 0 < rate < np.inf or float(rate) % 1:
        raise InvalidValueError("has samples, but no sampling_rate")
    if samples.size > MAX_SAMPLES:
        raise _too_long()
    samples = samples.T if samples.ndim == 2 and samples.shape[0] < samples.shape[1] else samples
    samples = samples[:, 0] if samples.shape[1:] == (1,) else samples
    kind = Kind(int(rate), (*samples.shape, 1)[1], 16)
    if samples.dtype.kind == "f":
        return Sound(_in_16_bits(samples, may_clip=False), kind)
    if (samples.astype(np.int16) != samples).any():
        raise InvalidValueError("has whole-numbered samples beyond 16 bits, whose full scale is not known")
    return Sound(samples.astype(np.int16), kind)


def _is_whole(data: bytes, file: Any) -> bool:
    sizes = [map(int, found) for found in _SIZES.findall(file.extra_info)]
    if any(found < claimed < _PLACEHOLDER for claimed, found in sizes) or _BROKEN.search(file.extra_info):
        return False
    if file.format == "OGG":
        pages = b"".join(re.findall(rb"(?s)OggS\0(.)", data))
        starts_again = any(b & _FIRST_PAGE and not a & _FIRST_PAGE for a, b in pairwise(pages))
        return bool(pages[-1] & _LAST_PAGE) and not starts_again
    if (stated := _NIST_COUNT.match(data)) and int(stated[1]) > file.frames:
        return False
    return file.format not in _FIXED_STARTS or data.find(data[:8], 8) < 0


def _in_16_bits(samples: NDArray[Any], *, may_clip: bool) -> NDArray[np.int16]:
    if not may_clip and not (np.abs(samples) <= 1).all():
        raise InvalidValueError(
            "has samples that lie beyond 1 or are no numbers, and would be clipped. Scale the sound down, or "
            "store its samples as floats in a column of their own"
        )
    return np.rint(np.nan_to_num(samples) * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)


def _too_long() -> InvalidValueError:
    return InvalidValueError(f"has more than the limit of {MAX_SAMPLES:,} samples")


def _states_its_length(mp3: bytes) -> bool:
    """Tell whether the first frame says how many there are, and refuse a file that goes on after those."""
    start = 0
    while mp3[start : start + 3] == b"ID3":
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(mp3[start + 9 : start + 5 : -1]))
    if not (found := re.compile(rb"(?s)(?:Xing|Info)\0\0\0(.).{4}(.{4})").search(mp3, start, start + 64)):
        return False
    has_frames, has_size = found[1][0] & 1, found[1][0] & 2
    end = start + int.from_bytes(found[2])
    if has_frames and has_size and re.match(rb"(?s)(TAG.{125})?(ID3|\xff[\xe0-\xfe])", mp3[end : end + 131]):
        raise InvalidValueError("is several MP3 files joined, of which only the first would be read")
    return bool(has_frames)


def _with_room(mp3: bytes) -> bytes:
    """The decoder stops at a length that it guesses from the file's size. An empty tag makes that enough."""
    size = min(_BIT_RATES * len(mp3), _MOST_IN_A_TAG)
    return b"ID3\3\0\0" + bytes(size >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(size) + mp3


def _without_size(wav: bytes) -> bytes:
    """Some writers to a pipe give 0 for the size of the samples. Say that it is not known."""
    start = wav.find(b"data\0\0\0\0") + 4
    is_followed = start > 4 and not re.match(rb"[\w ]{4}|$", wav[start + 4 : start + 8])
    unknown = struct.pack("<I", 0xFFFFFFFF)
    return wav[:4] + unknown + wav[8:start] + unknown + wav[start + 4 :] if is_followed else wav
