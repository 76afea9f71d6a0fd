"""A sound is stored whole and unclipped, or is a bad record."""

import io
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from tests.support.building import head, load

pytestmark = pytest.mark.engine("in_process")
AUDIO = {"features": {"content": "audio"}}
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 48_000)


def sound(kind, subtype, samples=NOISE, **options):
    soundfile.write(file := io.BytesIO(), samples, 16_000, subtype, format=kind, **options)
    return file.getvalue()


def clip(project, data):
    return sources.Files(project.file("clip", data))


def test_mp3_without_its_length_is_read_to_its_end(project):
    samples = np.concatenate([NOISE[:16_000], np.zeros(64_000)])
    data = sound("MP3", "MPEG_LAYER_III", samples, bitrate_mode="VARIABLE", compression_level=0)
    without = data[data.index(data[:2], data.index(b"LAME") + 36) :]
    lengths = [len(project.rows(clip(project, each), **AUDIO)[0]["content"]) for each in (data, without)]
    assert lengths == [80_000, 81_216]


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("MP3", "MPEG_LAYER_III"), ("OGG", "VORBIS"), ("OGG", "OPUS")]
    + [(kind, "PCM_16") for kind in ("WAV", "AIFF", "AU", "W64", "RF64", "NIST")],
)
def test_file_that_is_cut_off_is_a_bad_record(project, kind, subtype):
    data = sound(kind, subtype)
    assert len(project.rows(clip(project, data), **AUDIO)[0]["content"]) == len(NOISE)
    assert "cut off" in project.refusal(clip(project, data[: len(data) * 3 // 4]), **AUDIO)


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("MP3", "MPEG_LAYER_III"), ("OGG", "VORBIS")]
    + [(kind, "PCM_16") for kind in ("WAV", "AIFF", "FLAC", "AU", "W64", "RF64", "CAF", "NIST")],
)
def test_files_that_were_joined_are_not_taken_for_the_first(project, kind, subtype):
    first = sound(kind, subtype)
    for second in (first, sound(kind, subtype)):
        assert "joined" in project.refusal(clip(project, first + second), **AUDIO)


def test_ogg_that_is_cut_off_between_two_pages_is_a_bad_record(project):
    data = sound("OGG", "VORBIS")
    assert "cut off" in project.refusal(clip(project, data[: data.rindex(b"OggS")]), **AUDIO)


def test_flac_without_its_length_is_refused_for_that(project):
    data = bytearray(sound("FLAC", "PCM_16"))
    data[22:26] = bytes(4)
    assert "does not state its length" in project.refusal(clip(project, bytes(data)), **AUDIO)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_wav_from_a_pipe_is_whole_whatever_size_it_claims(project, size):
    data = bytearray(sound("WAV", "PCM_16", np.arange(1000, dtype=np.int16)))
    struct.pack_into("<I", data, 4, min(size + 36, 0xFFFFFFFF))
    struct.pack_into("<I", data, 40, size)
    assert project.rows(clip(project, bytes(data)), **AUDIO)[0]["content"] == list(range(1000))


def test_nothing_is_clipped_in_silence(project):
    assert "beyond 1" in project.refusal(clip(project, sound("WAV", "FLOAT", np.array([0.5, 1.5]))), **AUDIO)
    loud = sound("OGG", "VORBIS", np.sign(np.sin(np.arange(16_000) / 20)))
    assert "Clipped" in project.build(clip(project, loud), **AUDIO).notes[0]


@pytest.mark.parametrize("feature", ["audio", tfds.features.Audio(sample_rate=16_000)])
@pytest.mark.parametrize("samples", [[0.0, 0.5, -0.5], [0, 16384, -16384]])
def test_table_may_hold_samples_and_their_rate(project, feature, samples):
    source = project.parquet({"x": [{"array": samples, "sampling_rate": 16_000, "path": "gone.wav"}]})
    dataset = project.build(source, features={"x": feature})
    assert load(dataset) == [{"x": [0, 16384, -16384]}]
    assert tfds.builder_from_directory(dataset.path).info.features["x"].sample_rate == 16_000


def test_channels_may_come_first_and_the_rate_may_not_be_left_out(project):
    stereo = project.parquet({"content": [{"array": [[0, 0.5, 0], [0.25, 0, 0]], "sampling_rate": 8000}]})
    assert head(project.build(stereo, **AUDIO)) == [{"content": [[0, 8192], [16384, 0], [0, 0]]}]
    assert "no sampling_rate" in project.refusal(project.parquet({"content": [{"array": [0.5]}]}), **AUDIO)


def test_task_does_not_load_tensorflow(project):
    code = (
        "import sys; from airflow_tfrecord import DatasetSpec, build, sources\n"
        "for version in ('1.0.0', '2.0.0'):\n"
        "    splits, features = {'train': sources.Files(sys.argv[1])}, {'content': 'audio'}\n"
        "    build(DatasetSpec(name='a', version=version, data_dir='d', splits=splits, features=features))\n"
        "print('tensorflow' in sys.modules)"
    )
    command = [sys.executable, "-c", code, project.file("a.wav", sound("WAV", "PCM_16"))]
    assert subprocess.check_output(command, cwd=project.folder, text=True) == "False\n"
