import io
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from airflow_tfrecord import sources
from airflow_tfrecord.schema.media import images
from tests.support.building import files_of, head, load
from tests.support.images import picture

pytestmark = pytest.mark.engine("in_process")

ODD = {
    "png.jpg": picture("PNG"),
    "cmyk.jpg": picture("JPEG", "CMYK"),
    "grey.JPG": picture("JPEG", "L"),
    "deep.png": picture("PNG", "I;16"),
    "alpha.png": picture("PNG", "RGBA"),
    "palette.png": picture("PNG", "P"),
    "old.bmp": picture("BMP"),
    "still.gif": picture("GIF"),
    "web.webp": picture("WEBP"),
}


def folder(project, images, root="images"):
    for name, data in images.items():
        project.file(f"{root}/{name}", data)
    return sources.ImageFolder(project.folder / "in" / root)


def test_class_ids_agree_across_splits_and_bytes_pass_through(project):
    jpeg, png = picture("JPEG"), picture("PNG")
    train = folder(project, {"cat/a.jpg": jpeg, "dog/deep/_b.png": png, "dog/.DS_Store": b"x"}, "train")
    test = folder(project, {"dog/c.jpg": jpeg, "emu/d.jpg": jpeg, "emu/notes.txt": b"x"}, "test")
    dataset = project.build(splits={"train": train, "test": test})

    labels = {row["filename"]: row["label"] for split in ("train", "test") for row in load(dataset, split)}
    assert labels == {b"cat/a.jpg": 0, b"dog/deep/_b.png": 1, b"dog/c.jpg": 1, b"emu/d.jpg": 2}
    assert tfds.builder_from_directory(dataset.path).info.features["label"].names == ["cat", "dog", "emu"]
    shard = files_of(dataset)["shop-train.tfrecord-00000-of-00001"]
    assert jpeg in shard
    assert png in shard


@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint8), (1, np.uint8), (4, np.uint8), (3, np.uint16)])
def test_odd_images_decode_to_the_declared_shape_and_type(project, channels, dtype):
    source = folder(project, {f"a/{name}": data for name, data in ODD.items()})
    dataset = project.build(
        source, features={"image": tfds.features.Image(shape=(6, 8, channels), dtype=dtype)}
    )
    decoded = [
        row["image"].numpy() for row in tfds.builder_from_directory(dataset.path).as_dataset(split="train")
    ]
    assert [(image.shape, image.dtype) for image in decoded] == [((6, 8, channels), dtype)] * len(ODD)


def test_bad_files_are_all_named_at_build_time(project):
    jpeg, png = picture("JPEG", size=(64, 64)), picture("PNG")
    bad = {"a/cut.jpg": jpeg[:-200], "a/cut.png": png[:-20], "a/empty.jpg": b"", "a/text.jpg": b"hello"}
    source = folder(project, {"a/good.jpg": jpeg, **bad})
    message = project.refusal(source)
    assert all(name in message for name in bad)
    assert "good.jpg" not in message

    dataset = project.build(source, max_bad_records=4)
    assert [row["filename"] for row in head(dataset)] == ["a/good.jpg"]
    lines = Path(dataset.path, "bad_records.jsonl").read_text().splitlines()
    assert [json.loads(line)["place"] for line in lines] == list(bad)


def test_sixteen_bit_tiff_keeps_its_shades_and_unshuffled_images_their_order(project):
    tiff = io.BytesIO()
    Image.fromarray(np.array([[0, 1000, 30000, 65535]], ">u2")).save(tiff, "TIFF")
    rows = load(project.ordered(folder(project, {f"{name}/x.tif": tiff.getvalue() for name in "cab"})))
    assert [row["filename"][:1] for row in rows] == [b"a", b"b", b"c"]
    assert [pixel[0] for pixel in rows[0]["image"][0]] == [0, 1000, 30000, 65535]


def test_png_with_a_wrong_checksum_is_refused(project):
    png = bytearray(picture("PNG", size=(64, 64)))
    png[60:90] = bytes(30)
    assert "is a damaged image" in project.refusal(folder(project, {"a/x.png": bytes(png)}))


def test_png_with_a_damaged_comment_is_kept(project):
    png = picture("PNG")
    source = folder(project, {"a/x.png": png[:-12] + b"\0\0\0\3tEXta\0b\0\0\0\0" + png[-12:]})
    assert np.shape(load(project.build(source))[0]["image"]) == (6, 8, 3)


def test_full_decode_finds_damage_under_a_right_checksum(project):
    png = bytearray(picture("PNG", size=(64, 64)))
    png[41:43] = bytes(2)
    png[-16:-12] = zlib.crc32(png[37:-16]).to_bytes(4)
    source = folder(project, {"a/x.png": bytes(png)})
    assert project.build(source).splits["train"].num_examples == 1
    assert "a/x.png" in project.refusal(source, decode_images=True)


def test_image_with_too_many_pixels_is_refused(project, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 40)
    assert "limit of 40 pixels" in project.refusal(folder(project, {"a/x.png": picture("PNG")}))


def test_image_outside_a_class_folder_is_refused(project):
    assert "in no class folder" in project.refusal(folder(project, {"x.png": picture("PNG")}))


def test_image_column_holds_paths_or_bytes(project):
    png = picture("PNG")
    path = project.file("pictures/a.png", png)
    columns = {
        "near": ["pictures/a.png"],
        "far": [str(path)],
        "data": [png],
        "hub": [{"bytes": png, "path": "x"}],
    }
    [row] = load(project.build(project.parquet(columns), features=dict.fromkeys(columns, "image")))
    assert np.shape(row["near"]) == (6, 8, 3)
    assert row["near"] == row["far"] == row["data"] == row["hub"]

    message = project.refusal(project.csv("x\npictures/a.png\ngone.png\n"), features={"x": "image"})
    assert 'row 2: "gone.png" in column "x" names a file that does not exist' in message
