"""Reading COCO's JSON file, without its outlines, which are most of it."""

import codecs
import json
import posixpath
import re
from collections import Counter
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from tensorflow_datasets import features as tfds

from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.spec.limits import MAX_ANNOTATION_BYTES
from airflow_tfrecord.storage.location import Location

_Id = int | str


class Object(msgspec.Struct, array_like=True, gc=False):
    """
    ``bbox`` is x, y, width and height in pixels. A ``label`` of None stands for an unknown category.

    ``rotation`` turns the box about its centre, in degrees.
    """

    bbox: tuple[float, ...]
    label: int | None
    area: float | None
    is_crowd: bool
    rotation: float = 0


class Annotated(msgspec.Struct, array_like=True):
    """An image's id, the size that its boxes were measured in, and its objects."""

    id: _Id
    width: float | None
    height: float | None
    objects: list[Object] = []


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Attributes(msgspec.Struct, gc=False):
    rotation: Any = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, ...] = ()
    area: float | None = None
    iscrowd: bool | int | None = None
    rotation: Any = None
    attributes: _Attributes | list[Any] | str | None = None

    @property
    def degrees(self) -> float:
        """CVAT notes a rotation among the attributes, and other tools beside them."""
        found = self.rotation or getattr(self.attributes, "rotation", None)
        return found if isinstance(found, int | float) else 0


class _Category(msgspec.Struct):
    id: _Id
    name: str = ""


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []


def read_annotations(path: Location) -> tuple[dict[str, Annotated], list[str], list[str]]:
    """Return each image by its file's name, the names of the classes, and notes."""
    found = _parsed(path)
    names = [
        re.sub(r"^(gs|s3):/", r"\1://", posixpath.normpath(i.file_name.replace("\\", "/")))
        for i in found.images
    ]
    _check_in_pixels(path, found)
    categories = sorted(found.categories, key=lambda category: (isinstance(category.id, str), category.id))
    _check_distinct(path, "images", "file_name", names)
    _check_distinct(path, "images", "id", [image.id for image in found.images])
    _check_distinct(path, "categories", "id", [category.id for category in categories])
    labels = {category.id: label for label, category in enumerate(categories)}
    by_id = {image.id: Annotated(image.id, image.width, image.height) for image in found.images}
    for each in found.annotations:
        if each.image_id not in by_id:
            raise BadInputError(
                f"{path} has an annotation for the image {each.image_id!r}, which it does not list."
            )
        by_id[each.image_id].objects.append(
            Object(each.bbox, labels.get(each.category_id), each.area, bool(each.iscrowd), each.degrees)
        )
    return dict(zip(names, by_id.values(), strict=True)), _class_names(categories), _notes_on(labels)


def features_for(names: list[str]) -> dict[str, Any]:
    """Return the features, as TFDS's own COCO dataset has them."""
    label = tfds.ClassLabel(names=names) if names else np.int64
    objects = {"bbox": tfds.BBoxFeature(), "label": label, "area": np.float32, "is_crowd": np.bool_}
    return {"image": "image", "objects": tfds.Sequence(objects)}


def _parsed(path: Location) -> _File:
    if (file := path.stat()) is None:
        raise MissingInputError(f"No input file was found at {path}.", is_absent=True)
    if file.size > MAX_ANNOTATION_BYTES:
        raise BadInputError(
            f"{path} is larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes. "
            "Divide it, and use sources.Concat."
        )
    # Tools on Windows write a byte order mark.
    data = path.read().removeprefix(codecs.BOM_UTF8)
    try:
        try:
            return msgspec.json.decode(data, type=_File, strict=False)
        except msgspec.DecodeError:
            if b"NaN" not in data and b"Infinity" not in data:
                raise
        # Python writes these although JSON lacks them, and only its own slower parser reads them.
        return msgspec.convert(json.loads(data, object_hook=_without_outline), _File, strict=False)
    except (msgspec.DecodeError, ValueError) as error:
        raise BadInputError(f"{path} is not in COCO's format for boxes: {error}.") from None


def _without_outline(fields: dict[str, Any]) -> dict[str, Any]:
    fields.pop("segmentation", None)
    return fields


def _check_in_pixels(path: Location, found: _File) -> None:
    boxes = [each.bbox for each in found.annotations if any(each.bbox)]
    numbers = (number for box in boxes for number in box)
    if (
        boxes
        and all(number <= 1 for number in numbers)
        and any(number % 1 for box in boxes for number in box)
    ):
        raise BadInputError(
            f"The boxes of {path} are not in pixels: none has a number above 1, as in {list(boxes[0])}. "
            "Multiply them by their image's width and height, with x and y at the top left corner."
        )


def _check_distinct(path: Location, things: str, field: str, values: list[Any]) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise BadInputError(f"{path} has {count} {things} with the {field} {value!r}.")


def _class_names(categories: list[_Category]) -> list[str]:
    """TFDS needs names that differ, each on one line."""
    names = [" ".join(category.name.split()) or str(category.id) for category in categories]
    counts = Counter(names)
    return [
        f"{name} ({each.id})" if counts[name] > 1 else name
        for name, each in zip(names, categories, strict=True)
    ]


def _notes_on(labels: dict[_Id, int]) -> list[str]:
    if all(category == label for category, label in labels.items()):
        return []
    parts = []
    for _, group in groupby(labels, lambda each: each - labels[each] if isinstance(each, int) else each):
        first, *rest = group
        parts.append(
            f"{first}-{rest[-1]} are {labels[first]}-{labels[rest[-1]]}"
            if rest
            else f"{first} is {labels[first]}"
        )
    return [f"COCO's category ids became labels from 0 on: {', '.join(parts)}."]
