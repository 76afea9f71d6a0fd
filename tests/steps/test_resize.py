import io

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image, ImageOps

from airflow_tfrecord import sources, steps
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.media.orientation import turned_box
from airflow_tfrecord.schema.media.resizing import resized
from tests.support.building import files_of, load, types
from tests.support.images import marked, marked_box, picture

pytestmark = pytest.mark.engine("in_process")

F = tfds.features


def png(pixels, palette=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(file, "PNG", **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_image_and_box_are_turned_as_a_viewer_shows_them(kind, orientation):
    data = marked(kind, orientation)
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    found = Image.open(io.BytesIO(resized(data, lambda s: (s[0] // 2, s[1] // 2), 90, is_mask=False).data))
    assert (found.size, found.getexif().get(274)) == ((shown.width // 2, shown.height // 2), None)
    assert found.format == ("JPEG" if kind == "JPEG" else "PNG")
    np.testing.assert_allclose(marked_box(found), marked_box(shown))
    np.testing.assert_allclose(turned_box([0.1, 0.1, 0.4, 0.5], orientation), marked_box(shown))


@pytest.mark.parametrize("options", [{}, {"keep_rgb": True}, {"progressive": True}])
def test_jpeg_keeps_its_colours(options):
    Image.new("RGB", (64, 64), (200, 30, 90)).save(file := io.BytesIO(), "JPEG", **options)
    found = Image.open(io.BytesIO(resized(file.getvalue(), lambda size: (9, 9), 90, is_mask=False).data))
    np.testing.assert_allclose(found.getpixel((4, 4)), (200, 30, 90), atol=4)


def test_small_upright_image_keeps_its_bytes_and_a_broken_one_names_its_file(project):
    small = project.file("t/a/small.jpg", picture("JPEG")).read_bytes()
    project.file("t/a/large.jpg", picture("JPEG", "CMYK", (90, 30)))
    broken = project.file("t/b/broken.jpg", picture("JPEG", size=(90, 90))[:900])
    source = sources.ImageFolder(project.folder / "in/t", steps=[steps.Resize("image", max_side=9)])
    assert project.refusal(source).startswith(f"{broken}: ")
    dataset = project.ordered(source, max_bad_records=1)
    assert [np.shape(row["image"]) for row in load(dataset)] == [(3, 9, 3), (6, 8, 3)]
    assert any(small in data for data in files_of(dataset).values())


IDS = np.kron(np.array([[0, 3], [9, 1]], np.uint8), np.ones((7, 7), np.uint8))


@pytest.mark.parametrize(
    ("data", "feature"),
    [
        (png(IDS), F.LabeledImage(labels=10)),
        (png(IDS, [(37 * n) % 256 for n in range(30)]), F.LabeledImage(labels=10)),
        (png(np.dstack([IDS] * 3)), F.LabeledImage(labels=10)),
        (png(IDS.astype(np.uint16)), F.LabeledImage(labels=10, dtype=np.uint16)),
    ],
    ids=["grey", "palette", "three channels", "16 bits"],
)
def test_class_ids_are_never_blended(project, data, feature):
    own = [steps.Resize("x", size=5), steps.Select("x AS mask")]
    [row] = load(project.build(project.parquet({"x": [data]}, steps=own), features={"mask": feature}))
    assert (np.shape(row["mask"]), np.unique(row["mask"]).tolist()) == ((5, 5, 1), [0, 1, 3, 9])


def test_boxes_and_masks_of_a_table_turn_with_the_images_that_it_names(project):
    for name, data in {
        "1.jpg": marked("JPEG"),
        "8.jpg": marked("JPEG", 8),
        "m.png": marked("PNG", mode="L"),
    }.items():
        project.file(name, data)
    box = {"ymin": 0.1, "xmin": 0.1, "ymax": 0.4, "xmax": 0.5}
    table = {"photo": ["1.jpg", "8.jpg"], "mask": ["m.png"] * 2, "boxes": [[box]] * 2}
    source = project.parquet(table, steps=[steps.Resize(name, max_side=20) for name in ("photo", "mask")])
    spec = project.spec(
        source, features={"mask": F.LabeledImage(labels=256), "boxes": F.Sequence(F.BBoxFeature())}
    )
    dataset = project.run(spec)
    assert types(dataset)["photo"] == "image[?, ?, 3]"
    assert 'train: Turned 1 image of "photo" upright.' in dataset.notes
    for row in load(dataset):
        np.testing.assert_allclose(
            [marked_box(row["photo"]), marked_box(row["mask"])], row["boxes"] * 2, atol=1e-6
        )


def test_file_that_a_cell_names_is_read_again_by_a_repeated_build(project):
    spec = project.spec(project.csv("x\na.png\n", steps=[steps.Resize("x", size=2)]), overwrite=True)
    for seed in (1, 2):
        project.file("a.png", picture("PNG", seed=seed))
        assert project.run(spec).changed


@pytest.mark.parametrize(
    "options",
    [{}, {"size": 2, "max_side": 2}, {"max_side": 0}, {"size": (1, 2, 3)}, {"size": 2, "quality": 101}],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(InvalidSpecError, match="Resize"):
        steps.Resize("image", **options)


def test_mask_that_cannot_be_turned_is_not_passed_over_in_silence(project):
    table = {"photo": [marked("JPEG", 6)], "mask": [marked("PNG", mode="L")]}
    source = project.parquet(table, steps=[steps.Resize(name, size=(8, 4)) for name in ("mask", "photo")])
    assert any('"mask" was not turned too' in note for note in project.build(source).notes)
    message = project.refusal(source, InvalidSpecError, features={"mask": F.LabeledImage(labels=256)})
    assert message.startswith('Resize "photo" before its mask')


def test_box_that_a_later_map_makes_is_refused_for_an_image_that_turns(project):
    own = [steps.Resize("photo", max_side=20), steps.Map(lambda batch: batch.rename_columns({"b": "box"}))]
    table, declared = {"b": [[0.1, 0.1, 0.4, 0.5]]}, {"box": F.BBoxFeature()}
    assert load(
        project.build(project.parquet(table | {"photo": [marked("PNG")]}, steps=own), features=declared)
    )
    turned = project.parquet(table | {"photo": [marked("PNG", 6)]}, steps=own)
    assert 'hides where "box" is' in project.refusal(turned, features=declared)


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("resized_columns", [["photo"], ["photo", "mask"]])
def test_mask_with_a_tag_of_its_own_is_turned_once(project, orientation, resized_columns):
    table = {"photo": [marked("PNG", orientation)], "mask": [marked("PNG", orientation, "L")]}
    source = project.parquet(table, steps=[steps.Resize(name, max_side=40) for name in resized_columns])
    [row] = load(project.build(source, features={"mask": F.LabeledImage(labels=256)}))
    np.testing.assert_allclose(marked_box(row["mask"]), marked_box(row["photo"]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"])
def test_damaged_header_gives_an_image_or_a_bad_record(kind):
    random, data, refused = np.random.default_rng(0), marked(kind, 6), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[random.integers(min(200, len(data)))] = random.integers(256)
        try:
            found = resized(bytes(damaged), lambda size: (3, 3), 90, is_mask=False)
            assert Image.open(io.BytesIO(found.data)).size == (3, 3)
        except InvalidValueError:
            refused += 1
    assert refused


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_picture_with_few_colours_is_blended_like_any_other(project, mode):
    lines = np.full((64, 64), 255, np.uint8)
    lines[::8] = 0
    Image.fromarray(lines).convert(mode).save(file := io.BytesIO(), "PNG")
    [row] = load(
        project.build(project.parquet({"x": [file.getvalue()]}, steps=[steps.Resize("x", max_side=16)]))
    )
    expected = Image.fromarray(lines).resize((16, 16), Image.Resampling.BILINEAR).convert("RGB")
    assert row["x"] == np.asarray(expected).tolist()


@pytest.mark.parametrize("feature", ["image", F.Image()])
def test_what_is_transparent_does_not_turn_black(project, feature):
    pixels = np.full((32, 32, 4), (255, 255, 255, 0), np.uint8)
    pixels[:, :16] = 255
    source = project.parquet({"x": [png(pixels)]}, steps=[steps.Resize("x", max_side=16)])
    assert np.min(load(project.build(source, features={"x": feature}))[0]["x"]) == 255
