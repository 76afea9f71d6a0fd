"""Stock TFDS decodes whatever is published to the declared shape and type, and to the right values."""

import io
import tempfile
import wave
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

from airflow_tfrecord import RecordReader, sources
from airflow_tfrecord.errors import InvalidSpecError
from tests.support.building import Project, files_of, load
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

F = tfds.features
MODES = {
    "JPEG": ["L", "RGB", "CMYK"],
    "PNG": ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"],
    "GIF": ["1", "L", "P"],
    "BMP": ["1", "L", "P", "RGB", "RGBA"],
    "TIFF": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"],
    "WEBP": ["RGB", "RGBA"],
    "PPM": ["1", "L", "RGB", "I;16"],
}
KINDS = [(file_format, mode) for file_format, modes in MODES.items() for mode in modes]
IDS = np.array([[0, 1], [2, 1]], np.uint8)
COLOURS = [0, 0, 0, 200, 0, 0, 0, 200, 0]


def saved(image, file_format="PNG", **options):
    data = io.BytesIO()
    image.save(data, file_format, **options)
    return data.getvalue()


def paletted(ids=IDS, colours=COLOURS):
    image = Image.fromarray(ids)
    image.putpalette(colours)
    return image


def pixels(dataset):
    return [np.array(row["x"])[..., 0].tolist() for row in load(dataset)]


@st.composite
def declarations(draw):
    """Return a connector, how a file is put into its value, and the shape and type that it decodes to."""
    dtype, is_mask = draw(st.sampled_from([np.uint8, np.uint16])), draw(st.booleans())
    channels = 1 if is_mask else draw(st.sampled_from([1, 3, 4]))
    shape = (*draw(st.sampled_from([(None, None), (6, 8)])), channels)
    image = (
        F.LabeledImage(labels=256, shape=shape, dtype=dtype) if is_mask else F.Image(shape=shape, dtype=dtype)
    )
    holders = [
        (image, lambda data: data, ()),
        (F.FeaturesDict({"in": image}), lambda data: {"in": data}, ()),
        (F.Sequence(image), lambda data: [data], (1,)),
        (F.Video(shape=(None, *shape), dtype=dtype), lambda data: [data], (1,)),
    ]
    connector, hold, outer = draw(st.sampled_from(holders))
    return connector, hold, (*outer, 6, 8, channels), dtype


@settings(max_examples=20, phases=[Phase.generate])
@given(declarations(), st.sampled_from(["tfrecord", "array_record"]), st.integers(0, 99))
def test_every_image_decodes_as_declared_or_is_set_aside(declaration, file_format, seed):
    connector, hold, shape, dtype = declaration
    # Without OpenCV, TFDS reads 16 bits only through TensorFlow.
    file_format = file_format if dtype == np.uint8 else "tfrecord"
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder), "in_process")
        source = project.parquet({"x": [hold(picture(*kind, seed=seed)) for kind in KINDS]})
        dataset = project.build(
            source, features={"x": connector}, max_bad_records=99, file_format=file_format
        )
        builder = tfds.builder_from_directory(dataset.path)
        is_stream = file_format == "tfrecord"
        rows = (
            tfds.as_numpy(builder.as_dataset(split="train")) if is_stream else builder.as_data_source("train")
        )
        images = [np.asarray(row["x"]["in"] if isinstance(row["x"], dict) else row["x"]) for row in rows]
    assert {(image.shape, image.dtype.type) for image in images} == {(shape, dtype)}
    assert len(images) + dataset.bad_records == len(KINDS)
    # A mask cannot be in colour, nor have ids past its type.
    unfit = (
        ("RGB", "RGBA", "CMYK", "I;16" if dtype == np.uint8 else "") if "Labeled" in repr(connector) else ()
    )
    assert dataset.bad_records == sum(mode in unfit for _, mode in KINDS)


def test_record_reader_gives_the_colours_that_tensorflow_does(project):
    source = project.parquet({"x": [picture("PNG", mode) for mode in MODES["PNG"]]})
    plain, indexed = (
        project.ordered(source, features={"x": "image"}, index=index) for index in (False, True)
    )
    assert [row["x"].tolist() for row in RecordReader(indexed.path, decode=True)] == [
        r["x"] for r in load(plain)
    ]


@pytest.mark.parametrize(
    "connector",
    [
        F.Image(shape=(None, None, 1)),
        F.Image(shape=(None, None, 1), dtype=np.uint16),
        F.LabeledImage(labels=3),
        F.LabeledImage(labels=["sky", "road", "car"], dtype=np.uint16),
    ],
    ids=["image", "image16", "mask", "mask16"],
)
def test_palette_in_one_channel_gives_its_indexes(project, connector):
    formats = ["png", "gif", "bmp", "tiff"]
    for name in formats:
        project.file(f"m.{name}", saved(paletted(), name))
    source = project.csv("x\n" + "".join(f"m.{name}\n" for name in formats))
    assert pixels(project.ordered(source, features={"x": connector})) == [IDS.tolist()] * 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_mask_keeps_its_ids_at_any_depth(project, dtype):
    ignored = np.array([[0, 255], [2, 1]], np.uint8)
    masks = {
        saved(Image.fromarray(IDS)): IDS,
        saved(Image.fromarray(IDS.astype(np.uint16))): IDS,
        saved(Image.fromarray(IDS).convert("RGB")): IDS,
        saved(Image.fromarray(IDS == 1)): IDS == 1,
        saved(Image.fromarray(ignored), "GIF"): ignored,
        saved(paletted(colours=[0, 0, 0, 90, 90, 90, 180, 180, 180])): IDS,
    }
    dataset = project.ordered(
        project.parquet({"x": list(masks)}), features={"x": F.LabeledImage(labels=3, dtype=dtype)}
    )
    assert pixels(dataset) == [ids.astype(int).tolist() for ids in masks.values()]


@pytest.mark.parametrize(
    ("connector", "data", "problem"),
    [
        (F.LabeledImage(labels=3), picture("PNG"), "is in colour"),
        (F.LabeledImage(labels=999), saved(Image.fromarray(IDS.astype(np.uint16) * 300)), "dtype=np.uint16"),
        (F.Image(shape=(None, None, 1), dtype=np.float32), picture("PNG", "I;16"), "only arrays of floats"),
        (F.Dataset({"a": F.Image()}), [{"a": b"hello"}], "is not an image"),
        ("image", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is a HEIC image"),
    ],
    ids=["colour", "deep", "float", "dataset", "heic"],
)
def test_image_that_would_read_wrongly_is_refused_by_its_cause(project, connector, data, problem):
    assert problem in project.refusal(project.parquet({"x": [data]}), features={"x": connector})


@pytest.mark.parametrize("shape", [(None, None, 2), (None, None, 0), (None, None, None, 3)], ids=str)
def test_shape_that_tfds_cannot_decode_is_refused(project, shape):
    source = project.parquet({"x": [picture("PNG", "LA")]})
    assert "1, 3 or 4 channels" in project.refusal(
        source, InvalidSpecError, features={"x": F.Image(shape=shape)}
    )


def test_grey_palette_and_a_photos_palette_stay_as_they_are_with_a_note(project):
    files = [saved(paletted(colours=[0, 0, 0, 90, 90, 90, 180, 180, 180])), saved(_photo().quantize())]
    dataset = project.ordered(project.parquet({"x": files}), features={"x": F.Image(shape=(None, None, 1))})
    assert all(data in files_of(dataset)["shop-train.tfrecord-00000-of-00001"] for data in files)
    assert dataset.notes == ['"x" has 2 images with a palette, read as grey levels and not as its indexes.']


def _photo():
    return Image.open(io.BytesIO(picture("PNG", size=(32, 32))))


def test_sixteen_bits_get_a_note_whose_declaration_keeps_them(project):
    deep = Image.fromarray(np.array([[300, 40000]], np.uint16))
    source = project.parquet({"x": [saved(deep), saved(deep, "TIFF"), b"bad"]})
    [note] = project.build(source, features={"x": F.Image()}, max_bad_records=1).notes
    assert '"x" has 2 images with 16 bits' in note
    assert "Image(shape=(None, None, 1), dtype=np.uint16)" in note
    declared = {"x": F.Image(shape=(None, None, 1), dtype=np.uint16)}
    dataset = project.build(source, features=declared, max_bad_records=1, config="deep")
    assert (pixels(dataset), dataset.notes) == ([[[300, 40000]]] * 2, [])


def test_rotated_photos_are_stored_as_they_lie_in_every_format(project, tmp_path):
    photo, files = Image.open(io.BytesIO(picture("PNG"))), []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        files += [saved(photo, kind, exif=exif, lossless=True) for kind in ("TIFF", "WEBP", "PNG")]
    source, features = project.parquet({"x": files}), {"x": F.Image(shape=(6, 8, 3))}
    cold, warm = (project.build(source, features=features, cache_dir=tmp_path / "cache") for _ in range(2))
    assert [row["x"] for row in load(cold)] == [np.asarray(photo).tolist()] * 24
    assert '"x" has 21 images rotated' in cold.notes[0]
    assert warm.notes == cold.notes


@pytest.mark.parametrize("feature", ["image", F.Image()], ids=["short", "connector"])
def test_image_in_an_example_is_one_image(project, feature):
    assert np.shape(load(project.build(_examples(project, 1, 1), features={"x": feature}))[0]["x"]) == (
        6,
        8,
        3,
    )


def test_several_images_in_an_example_are_a_list(project):
    rows = load(project.ordered(_examples(project, 1, 2), features={"x": "image"}))
    assert [np.shape(row["x"]) for row in rows] == [(1, 6, 8, 3), (2, 6, 8, 3)]


def _examples(project, *counts):
    for index, count in enumerate(counts):
        feature = tf.train.Feature(bytes_list=tf.train.BytesList(value=[picture("JPEG")] * count))
        with tf.io.TFRecordWriter(str(project.file(f"{index}.tfrecord", b""))) as writer:
            writer.write(tf.train.Example(features={"feature": {"x": feature}}).SerializeToString())
    return sources.TFRecord(project.folder / "in")


def test_mask_passes_through_a_fitted_transform(project):
    source, features = project.parquet({"x": [saved(paletted())]}), {"x": F.LabeledImage(labels=3)}
    fitted = project.build(source, features=features, transform=dict)
    assert pixels(fitted) == pixels(project.build(source, features=features, transform_from=fitted.path))
    assert pixels(fitted) == [IDS.tolist()]


def _sound(rate):
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.array([1, -2, 300], "<i2").tobytes())
    return sound.getvalue()


@pytest.mark.parametrize(
    ("connector", "problem"),
    [
        (F.Audio(sample_rate=16_000), "has 8,000 samples a second, but its feature's sample_rate is 16,000"),
        (F.Audio(dtype=np.int8), "has samples of 16 bits, which do not fit int8"),
    ],
    ids=["rate", "dtype"],
)
def test_sound_that_differs_from_its_declaration_is_a_bad_record(project, connector, problem):
    assert problem in project.refusal(project.parquet({"x": [_sound(8000)]}), features={"x": connector})


def test_sound_at_the_declared_rate_is_stored(project):
    source = project.parquet({"x": [{"bytes": _sound(8000), "path": "a.wav"}]})
    assert load(project.build(source, features={"x": F.Audio(sample_rate=8000)})) == [{"x": [1, -2, 300]}]


def test_decoded_sound_has_its_rate_checked(project):
    source = project.parquet({"x": [{"array": [1, 2], "sampling_rate": rate} for rate in (8000, 16_000)]})
    dataset = project.build(source, features={"x": F.Audio(sample_rate=8000)}, max_bad_records=1)
    assert (load(dataset), dataset.bad_records) == ([{"x": [1, 2]}], 1)
