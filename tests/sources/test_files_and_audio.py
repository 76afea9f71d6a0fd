import io

import numpy as np
import pytest
import soundfile
import tensorflow_datasets as tfds

from airflow_tfrecord import sources
from tests.support.building import load

pytestmark = pytest.mark.engine("in_process")

SAMPLES = (np.random.default_rng(0).normal(size=(400, 2)) * 9000).astype(np.int16)


def sound(kind, samples=SAMPLES[:, 0], rate=8000, subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()


def test_each_file_is_an_example_with_its_name_and_folder(project):
    for name, data in {"a/b/x.bin": b"\xff", "empty": b"", ".DS_Store": b"x", "a/_y.csv": b"1"}.items():
        project.file(f"t/{name}", data)
    assert load(project.ordered(sources.Files(project.folder / "in/t"))) == [
        {"content": b"1", "filename": b"a/_y.csv", "folder": b"a"},
        {"content": b"\xff", "filename": b"a/b/x.bin", "folder": b"a/b"},
        {"content": b"", "filename": b"empty", "folder": b""},
    ]


@pytest.mark.parametrize("samples", [SAMPLES[:, 0], SAMPLES], ids=["mono", "stereo"])
def test_sounds_keep_their_samples_and_their_rate(project, samples):
    project.file("t/no/a.wav", sound("WAV", samples))
    project.file("t/no/b.wav", sound("WAV", samples / 2**15, subtype="FLOAT"))
    project.file("t/yes/c.flac", sound("FLAC", samples))
    dataset = project.ordered(
        sources.Files(project.folder / "in/t"), features={"content": "audio", "folder": "label"}
    )
    assert [(row["content"], row["folder"]) for row in load(dataset)] == [
        (samples.tolist(), n) for n in (0, 0, 1)
    ]
    feature = tfds.builder_from_directory(dataset.path).info.features["content"]
    assert (type(feature), feature.sample_rate) == (tfds.features.Audio, 8000)


def test_sounds_of_several_rates_are_refused_with_advice_that_works(project):
    for name, rate in {"a": 8000, "b": 8000, "odd": 44_100}.items():
        project.file(f"{name}.flac", sound("FLAC", rate=rate))
    source = project.csv("clip\na.flac\nb.flac\nodd.flac\n")
    message = project.refusal(source, features={"clip": "audio"})
    assert "2 with 8,000 Hz, 1 channel and 16 bits; 1 with 44,100 Hz" in message
    assert "tfds.features.Audio(sample_rate=8000)" in message
    features = {"clip": tfds.features.Audio(sample_rate=8000)}
    assert "odd.flac" in project.refusal(source, features=features)
    rows = load(project.build(source, features=features, max_bad_records=1))
    assert rows == [{"clip": SAMPLES[:, 0].tolist()}] * 2


@pytest.mark.parametrize(
    "data", [b"junk", sound("WAV")[:-100], sound("FLAC")[:-100]], ids=["junk", "wav", "flac"]
)
def test_broken_sound_is_a_bad_record_that_names_its_file(project, data):
    project.file("t/a.wav", sound("WAV"))
    broken = project.file("t/b.wav", data)
    assert project.refusal(sources.Files(broken.parent), features={"content": "audio"}).startswith(
        f"{broken}: "
    )
