"""An "image" is stored as a viewer shows it."""

import io

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image, ImageOps

from airflow_tfrecord import sources, steps
from tests.support.building import load, types
from tests.support.images import marked, marked_box, picture

pytestmark = pytest.mark.engine("in_process")
IMAGE = {"x": "image"}


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_image_is_upright_and_its_boxes_and_masks_turn_with_it(project, kind):
    photos = [marked(kind, orientation) for orientation in range(1, 9)]
    box = {"ymin": 0.1, "xmin": 0.1, "ymax": 0.4, "xmax": 0.5}
    table = {"x": photos, "mask": [marked("PNG", mode="L")] * 8, "box": [box] * 8}
    beside = {"mask": tfds.features.LabeledImage(labels=256), "box": tfds.features.BBoxFeature()}
    alone = load(project.ordered(project.parquet({"x": photos}), features=IMAGE))
    rows = load(project.ordered(project.parquet(table), features=IMAGE | beside))
    for photo, single, row in zip(photos, alone, rows, strict=True):
        shown = marked_box(ImageOps.exif_transpose(Image.open(io.BytesIO(photo))))
        found = [marked_box(single["x"]), marked_box(row["x"]), marked_box(row["mask"]), row["box"]]
        np.testing.assert_allclose(found, [shown] * 4, atol=1e-6)


def test_declared_connector_is_stored_as_tfds_stores_it(project):
    dataset = project.build(
        project.parquet({"x": [marked("JPEG", 6)]}), features={"x": tfds.features.Image()}
    )
    assert np.shape(load(dataset)[0]["x"]) == (20, 40, 3)


def test_what_is_transparent_is_white(project):
    clear = Image.fromarray(np.array([[[9, 9, 9, 0], [0, 0, 0, 255], [0, 0, 0, 128]]], np.uint8))
    keyed = saved(Image.fromarray(np.array([[5, 0, 127]], np.uint8)), transparency=5)
    files = [saved(clear), saved(clear.convert("LA")), saved(clear, "WEBP", lossless=True), keyed]
    rows = load(project.build(project.parquet({"x": files}), features=IMAGE))
    assert [[red for red, _, _ in row["x"][0]] for row in rows] == [[255, 0, 127]] * 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_all_sixteen_bits_are_kept(project, kind):
    path = project.file(f"cat/a.{kind}", saved(Image.fromarray(np.array([[200, 4095]], np.uint16)), kind))
    named = project.csv(f"image\ncat/a.{kind}\n")
    for source in (
        sources.ImageFolder(path.parents[1]),
        project.parquet({"image": [path.read_bytes()]}),
        named,
    ):
        [row] = load(project.build(source, features={"image": "image"}))
        assert row["image"] == [[[200] * 3, [4095] * 3]]


def test_avif_is_read(project):
    path = project.file("cat/a.avif", saved(Image.new("RGB", (8, 6), "red"), "AVIF"))
    [row] = load(project.build(sources.ImageFolder(path.parents[1])))
    np.testing.assert_allclose(row["image"], np.full((6, 8, 3), [255, 0, 0]), atol=4)


def test_animation_and_half_a_jpeg_are_bad_records(project):
    frames = [Image.new("RGB", (4, 4), colour) for colour in ("red", "blue")]
    animated = saved(frames[0], save_all=True, append_images=frames[1:])
    assert "several frames" in project.refusal(project.parquet({"x": [animated]}), features=IMAGE)
    whole = picture("JPEG", size=(64, 64))
    half = project.parquet({"x": [whole[: len(whole) // 2] + b"\xff\xd9"]})
    assert "cut off" in project.refusal(half, features=IMAGE, decode_images=True)


def test_one_size_is_the_features_shape(project):
    source = project.parquet(
        {"x": [picture("PNG"), marked("JPEG", 6)]}, steps=[steps.Resize("x", size=(4, 5))]
    )
    assert types(project.build(source)) == {"x": "image[4, 5, 3]"}
