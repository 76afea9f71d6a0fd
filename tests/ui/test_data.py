"""Seeing a version's classes and examples."""

import io
import json

import pyarrow as pa
import pytest
import tensorflow_datasets as tfds
from msgspec.structs import replace
from PIL import Image

from airflow_tfrecord.statistics import split_accumulator
from airflow_tfrecord.ui.samples import MOST_CHARACTERS

pytestmark = pytest.mark.engine("in_process")


def test_every_class_can_be_found_with_its_count(project, home):
    names = [f"class {n:04}" for n in range(1200)]
    label = tfds.features.ClassLabel(names=[*names, "unseen"])
    project.build(project.parquet({"kind": names + names[:1100]}), features={"kind": label})
    page = home().click("1.0.0", "All classes")
    assert page.texts("#values tr:has(td)")[0] == "class 0000 0 2 0.09%"
    assert page.click("Next").texts("#values .wraps")[0] == "class 0100"
    for query, row in (("S 1199", "class 1199 1199 1 0.04%"), ("1200", "unseen 1200 0 0%")):
        assert page.submit(q=query).texts("#values tr:has(td)") == [row]


def test_class_that_an_earlier_release_left_out_is_not_called_empty(project, home, monkeypatch):
    described = split_accumulator._described
    monkeypatch.setattr(split_accumulator, "_described", lambda f: replace(described(f), rare=[]))
    project.build(project.parquet({"kind": [f"c{n:04}" for n in range(1001)]}), features={"kind": "label"})
    page = home().click("1.0.0", "All classes").submit(q="c1000")
    assert page.texts("#values tr:has(td)") == ["c1000 1000 not counted"]


def test_long_nested_and_right_to_left_values_can_be_read_whole(shop, project, home):
    text, order = (
        "مرحبا بالعالم " * 500 + "<end>",
        {"items": [{"sku": f"s{n}", "price": 0.1} for n in range(40)]},
    )
    table = {"text": [text], "order": [order], "huge": ["x" * (MOST_CHARACTERS + 1)]}
    project.build(project.parquet(table), data_dir=shop.root.url)
    page = home(shop.root).click("1.0.0")
    cells = dict(zip(page.texts("#samples th"), page.html.select("#samples td"), strict=True))
    assert (cells["text"].select_one(".whole").get_text(), cells["text"].select_one(".whole")["dir"]) == (
        text,
        "auto",
    )
    assert json.loads(cells["order"].select_one(".whole").get_text()) == order
    assert "Only the first 200,000 characters" in cells["huge"].get_text()


def test_ids_years_floats_and_times_are_written_as_in_the_data(project, home):
    table = {
        "id": [9007199254740993] * 2,
        "rate": pa.array([0.1, 0.3], "float32"),
        "seen": pa.array([[1_500_000], []], pa.list_(pa.timestamp("us"))),
    }
    project.ordered(project.parquet(table))
    page = home().click("1.0.0")
    assert page.texts("#samples td")[:3] == ["9007199254740993", "0.1", '["1970-01-01 00:00:01.500000"]']
    assert page.texts("article p")[:2] == ["always 9007199254740993", "0.1 to 0.3, mean 0.2"]


@pytest.mark.parametrize(
    ("box_format", "corners"),
    [
        ("REL_YXYX", [0.1, 0.25, 0.6, 0.5]),
        ("REL_XYXY", [0.25, 0.1, 0.5, 0.6]),
        ("XYXY", [100, 20, 200, 120]),
        ("YXYX", [20, 100, 120, 200]),
        ("XYWH", [100, 20, 100, 100]),
    ],
)
def test_boxes_are_drawn_on_the_image_with_their_classes(project, home, box_format, corners):
    objects = {
        "bbox": tfds.features.BBoxFeature(bbox_format=box_format),
        "kind": tfds.features.ClassLabel(names=["cat"]),
    }
    Image.new("RGB", (400, 200)).save(photo := io.BytesIO(), "PNG")
    table = {"photo": [photo.getvalue()], "objects": [[{"bbox": list(map(float, corners)), "kind": "cat"}]]}
    project.build(
        project.parquet(table), features={"photo": "image", "objects": tfds.features.Sequence(objects)}
    )
    page = home().click("1.0.0")
    [box] = page.html.select(".picture rect")
    assert box.attrs == {"x": "25.00%", "y": "10.00%", "width": "25.00%", "height": "50.00%"}
    assert page.texts(".picture text") == ["cat"]
    assert "label of 1 class " in page.text()


def test_features_of_a_wide_table_come_in_pages_with_their_columns(project, home):
    project.build(project.parquet({f"c{n:03}": [n] for n in range(70)}))
    page = home().click("1.0.0", "Next")
    assert page.texts("article h3 bdi") == page.texts("#samples th") == [f"c{n:03}" for n in range(60, 70)]
