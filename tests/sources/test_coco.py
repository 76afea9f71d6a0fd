import io
import json

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from pycocotools.coco import COCO

from airflow_tfrecord import build, load_spec, sources, steps
from airflow_tfrecord.errors import BadInputError, MissingInputError
from tests.support.building import files_of, load
from tests.support.images import marked, marked_box, picture

pytestmark = pytest.mark.engine("in_process")

CATEGORIES = [{"id": 7, "name": "cat"}, {"id": 1, "name": "dog"}, {"id": 2, "name": "traffic light"}]


def image(number, width=8, height=6):
    return {"id": number, "file_name": f"{number}.png", "width": width, "height": height}


def box(number, bbox, category=1, **more):
    return {"image_id": number, "category_id": category, "bbox": bbox, "segmentation": [[0, 0]], **more}


def coco(project, images, annotations, data=None, **options):
    for each in images:
        project.file(f"pictures/{each['file_name']}", data or picture("PNG", seed=each["id"]))
    annotations = [each | {"id": index} for index, each in enumerate(annotations)]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": CATEGORIES}
    path = project.file("instances.json", json.dumps(document))
    return sources.COCO(path, images=project.folder / "in/pictures", **options)


def test_objects_are_those_that_pycocotools_reads(project):
    boxes = [box(9, [1, 2, 3.5, 4], 7, area=9.5, iscrowd=1), box(3, [0, 0, 8, 6], 2, area=48, iscrowd=0)]
    source = coco(project, [image(9), image(5), image(3)], [*boxes, box(9, [4, 0, 1, 1], area=1, iscrowd=0)])
    dataset, reference = project.ordered(source), COCO(source.annotations)
    features = tfds.builder_from_directory(dataset.path).info.features["objects"]
    assert type(features["bbox"]) is tfds.features.BBoxFeature
    rows = load(dataset)
    assert [row["image_id"] for row in rows] == reference.getImgIds()
    for row in rows:
        expected, objects = reference.imgToAnns[row["image_id"]], row["objects"]
        edges = np.reshape(objects["bbox"], (-1, 4)) * [6, 8, 6, 8]
        found = [[xmin, ymin, xmax - xmin, ymax - ymin] for ymin, xmin, ymax, xmax in edges]
        np.testing.assert_allclose(found, [each["bbox"] for each in expected], atol=1e-5)
        names = [reference.cats[each["category_id"]]["name"] for each in expected]
        assert list(map(features["label"].int2str, objects["label"])) == names
        assert (objects["area"], objects["is_crowd"]) == tuple(
            [e[n] for e in expected] for n in ("area", "iscrowd")
        )
        assert row["filename"].decode() == reference.imgs[row["image_id"]]["file_name"]
    assert "COCO's category ids became labels from 0 on: 1-2 are 0-1, 7 is 2." in dataset.notes
    assert str(project.folder).encode() not in files_of(dataset)["manifest.json"]


@pytest.mark.parametrize("is_resized", [False, True])
@pytest.mark.parametrize("is_upright", [False, True], ids=["drawn as stored", "drawn upright"])
def test_box_lies_on_its_object_in_a_rotated_photo(project, is_upright, is_resized):
    data = marked("PNG", 6)
    drawn_on = Image.open(io.BytesIO(data))
    drawn_on = drawn_on.transpose(Image.Transpose.ROTATE_270) if is_upright else drawn_on
    ymin, xmin, ymax, xmax = marked_box(drawn_on) * np.tile(drawn_on.size[::-1], 2)
    own = [steps.Resize("image", max_side=20)] * is_resized
    source = coco(
        project, [image(1, *drawn_on.size)], [box(1, [xmin, ymin, xmax - xmin, ymax - ymin])], data, steps=own
    )
    [row] = load(project.build(source))
    assert np.shape(row["image"]) == ((20, 10, 3) if is_resized else (40, 20, 3))
    np.testing.assert_allclose(row["objects"]["bbox"], [marked_box(row["image"])], atol=1e-6)


def test_broken_samples_are_bad_records_that_name_their_files(project):
    images = [*map(image, range(6)), image(6, 6, 8)]
    boxes = [box(0, [-0.5, 0, 9, 3]), box(3, [0, 0, 1, 1], 5), box(4, [0, 0, -1, 1]), box(5, [9, 9, 1, 1])]
    source = coco(project, images, [*boxes, box(6, [0, 0, 1, 1])])
    (project.folder / "in/pictures/1.png").unlink()
    project.file("pictures/2.png", b"junk")
    dataset = project.build(source, max_bad_records=6)
    records = list(map(json.loads, files_of(dataset)["bad_records.jsonl"].splitlines()))
    assert [record["place"] for record in records] == [f"{n}.png" for n in range(1, 7)]
    causes = ["does not exist", "not an image", "category_id", "not an x", "lies outside", "one of 6 by 8"]
    assert all(cause in record["reason"] for cause, record in zip(causes, records, strict=True))
    assert load(dataset)[0]["objects"]["bbox"] == [[0, 0, 0.5, 1]]
    assert dataset.notes[0] == "train: Cut 1 box at the edge of the image."


def test_file_that_cannot_be_right_is_refused(project):
    assert "the image 2, which it does not list" in project.refusal(coco(project, [image(1)], [box(2, [])]))
    assert "2 images with the file_name" in project.refusal(coco(project, [image(1), image(1)], []))
    source = coco(project, [image(1)], [])
    assert "Set the source's images" in project.refusal(sources.COCO(source.annotations), MissingInputError)
    source.annotations.write_text("[]")
    assert "not in COCO's format" in project.refusal(source)


def test_yaml_paths_start_from_the_file(project):
    coco(project, [image(1)], [])
    step = {"kind": "resize", "column": "image", "size": [2, 3]}
    train = {"kind": "coco", "annotations": "instances.json", "images": "pictures", "steps": [step]}
    spec = project.file(
        "spec.yaml", f"{{name: pets, version: 1.0.0, data_dir: data, splits: {{train: {train}}}}}"
    )
    [row] = load(build(load_spec(spec)))
    assert (np.shape(row["image"]), row["objects"]["bbox"]) == ((2, 3, 3), [])


def test_box_is_turned_before_an_expression_and_refused_after_one(project):
    resize = steps.Resize("image", max_side=20)
    select = steps.Select("image", "list_transform(objects, lambda x: x.bbox) AS boxes")
    given = [image(1, 40, 20)], [box(1, [4, 2, 16, 6])], marked("PNG", 6)
    [row] = load(project.build(coco(project, *given, steps=[resize, select])))
    np.testing.assert_allclose(row["boxes"], [marked_box(row["image"])], atol=1e-6)
    assert "Put Resize first" in project.refusal(coco(project, *given, steps=[select, resize]))


def test_boxes_that_a_map_renames_are_refused_unless_they_are_turned_first(project):
    resize = steps.Resize("image", max_side=20)
    rename = steps.Map(lambda batch: batch.rename_columns({"objects": "things"}))
    given = [image(1, 40, 20)], [box(1, [4, 2, 16, 6])], marked("PNG", 6)
    [row] = load(project.build(coco(project, *given, steps=[resize, rename])))
    np.testing.assert_allclose(row["things"]["bbox"], [marked_box(row["image"])], atol=1e-6)
    assert "Put Resize first" in project.refusal(coco(project, *given, steps=[rename, resize]))


def test_nearly_square_photo_is_told_by_its_sides_and_an_unclear_one_is_a_doubt(project):
    def built(size, orientation, **settings):
        exif, file = Image.Exif(), io.BytesIO()
        exif[274] = orientation
        Image.new("RGB", (199, 198)).save(file, "PNG", exif=exif)
        source = coco(project, [image(1, *size)], [box(1, [0, 0, size[0] / 2, size[1] / 4])], file.getvalue())
        return load(project.build(source, **settings))[0]["objects"]["bbox"]

    assert built((198, 199), 6) == [[0, 0, 0.25, 0.5]]
    assert built((199, 198), 6) == [[0, 0.75, 0.5, 1]]
    with pytest.raises(BadInputError, match="box_orientation"):
        built((199, 198), 3)
    assert built((199, 198), 3, accept=["box_orientation"]) == [[0.75, 0.5, 1, 1]]


def test_box_that_is_no_number_is_a_bad_record(project):
    assert "not an x" in project.refusal(coco(project, [image(1)], [box(1, [0, 0, "nan", 1])]))


@pytest.mark.parametrize("width", ["nan", "inf"])
def test_size_that_is_no_number_is_a_bad_record(project, width):
    assert "boxes are for one of" in project.refusal(coco(project, [image(1, width)], [box(1, [0, 0, 1, 1])]))


@pytest.mark.parametrize(
    "rotation", [{"attributes": {"rotation": 90.0, "occluded": False}}, {"rotation": 270}]
)
def test_box_that_is_rotated_is_stored_as_the_upright_one_around_it(project, rotation):
    [row] = load(project.build(coco(project, [image(1)], [box(1, [2, 2, 4, 2], **rotation)])))
    assert row["objects"]["bbox"] == [pytest.approx([1 / 6, 3 / 8, 5 / 6, 5 / 8])]


def test_boxes_that_are_shares_of_the_image_are_not_taken_for_pixels(project):
    shares = [box(1, [0.2, 0.4, 0.6, 0.2])]
    assert "not in pixels" in project.refusal(coco(project, [image(1)], shares))
    assert project.build(coco(project, [image(1)], [*shares, box(1, [1, 1, 2, 2])])).changed


def test_nan_in_a_field_that_is_not_read_does_no_harm(project):
    assert len(load(project.build(coco(project, [image(1)], [box(1, [1, 1, 2, 2], score=np.nan)])))) == 1


@pytest.mark.parametrize(("folder", "name"), [("labels/pictures", "pictures/a.png"), ("elsewhere", "a.png")])
def test_file_name_may_be_a_whole_path(project, folder, name):
    path = project.file(f"{folder}/a.png", picture("PNG"))
    dataset = project.build(
        sources.COCO(
            project.file("labels/a.json", json.dumps({"images": [{"id": 1, "file_name": str(path)}]}))
        )
    )
    assert load(dataset)[0]["filename"] == name.encode()
    assert str(project.folder).encode() not in files_of(dataset)["manifest.json"]
