"""From an image and its annotations to a row."""

import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.schema.invalid import BadRecord, InvalidValueError
from airflow_tfrecord.schema.media.images import opened, orientation_of
from airflow_tfrecord.schema.media.orientation import TO_UPRIGHT, swaps_sides, turned_box, undoing
from airflow_tfrecord.schema.spelling import Spelling
from airflow_tfrecord.schema.values import Room, to_array
from airflow_tfrecord.sources.coco.annotations import Annotated, Object
from airflow_tfrecord.sources.rows import Count, Doubt, Read, Rows
from airflow_tfrecord.sources.sizes import BATCH_BYTES
from airflow_tfrecord.sources.units import ABSENT, InputFile, Unit
from airflow_tfrecord.sources.whole_files import grouped

_OBJECTS = pa.list_(
    pa.struct(
        {"bbox": pa.list_(pa.float32(), 4), "label": pa.int64(), "area": pa.float32(), "is_crowd": pa.bool_()}
    )
)
# An image that was scaled after it was annotated keeps its shape to within this.
_SAME_SHAPE = 0.02
_CUT = "Cut # boxes at the edge of the image."
_UNCLEAR = (
    "An EXIF tag turns or mirrors {} without changing its shape, so its boxes may be drawn on the upright "
    "picture, or on the pixels as they are stored. They would be taken as the latter. "
    "Save it upright, without the tag."
)


def read_examples(unit: Unit) -> Iterator[Read]:
    """Yield a row for each of a unit's images."""
    root, number = unit.root, -1
    assert root is not None

    def read(file: InputFile) -> bytes | None:
        return None if file.identity == ABSENT else (root / file.name).read(identity=file.identity)

    for files in grouped(unit.files, BATCH_BYTES):
        rows, numbers = [], []
        for file, data in zip(files, root.each(read, files), strict=True):
            annotated = unit.detail[number := number + 1]
            try:
                objects, cut, is_unclear = _objects(annotated, data)
            except InvalidValueError as error:
                yield BadRecord(number, f"the file {error}")
                continue
            rows.append((data, file.name, annotated.id, objects))
            numbers.append(number)
            yield from [Count(_CUT, cut)] * bool(cut)
            if is_unclear:
                yield Doubt("box_orientation", _UNCLEAR.format(root / file.name))
        if rows:
            images, names, ids, of_images = zip(*rows, strict=True)
            columns = {"image": pa.array(images, BINARY), "filename": pa.array(names)}
            columns |= {"image_id": to_array(ids, Room()), "objects": pa.array(of_images, _OBJECTS)}
            yield Rows.of_columns(columns, Spelling(), numbers)


def _objects(annotated: Annotated, data: bytes | None) -> tuple[list[dict[str, Any]], int, bool]:
    """Return the objects with boxes on the stored pixels, how many were cut, and if that is a guess."""
    if data is None:
        raise InvalidValueError("does not exist")
    with opened(data) as image:
        orientation = orientation_of(image)
        # Pillow has a TIFF's size as it is when upright.
        stored = image.size[::-1] if swaps_sides(orientation) and image.format == "TIFF" else image.size
    width, height = annotated.width or stored[0], annotated.height or stored[1]
    # How far the annotated shape is from the stored one, and from the upright one.
    upright = stored[::-1] if swaps_sides(orientation) else stored
    off_stored, off_upright = (
        abs(width * h - height * w) / max(width * h, height * w) for w, h in (stored, upright)
    )
    is_unclear = orientation in TO_UPRIGHT and off_stored == off_upright
    orientation = orientation if off_upright < off_stored else 1
    if annotated.objects and not (off_stored <= _SAME_SHAPE or off_upright <= _SAME_SHAPE):
        raise InvalidValueError(
            f"is {stored[0]} by {stored[1]} pixels, but its boxes are for one of {width:g} by {height:g}"
        )
    boxes = [_relative(each, width, height) for each in annotated.objects]
    within = [[min(1.0, max(0.0, edge)) for edge in box] for box in boxes]
    objects = [
        {
            "bbox": turned_box(box, undoing(orientation)),
            "label": each.label,
            "area": each.bbox[2] * each.bbox[3] if each.area is None else each.area,
            "is_crowd": each.is_crowd,
        }
        for each, box in zip(annotated.objects, within, strict=True)
    ]
    cut = sum(min(box) < -1e-6 or max(box) > 1 + 1e-6 for box in boxes)
    return objects, cut, is_unclear and bool(boxes)


def _relative(each: Object, width: float, height: float) -> list[float]:
    if each.label is None:
        raise InvalidValueError("has an object whose category_id is not among the categories")
    if len(each.bbox) != 4 or not all(map(math.isfinite, each.bbox)) or min(each.bbox[2:]) < 0:
        raise InvalidValueError(
            f"has the box {list(each.bbox)}, which is not an x, a y, a width and a height"
        )
    x, y, across, down = _upright(each) if each.rotation else each.bbox
    if x > width or y > height or x + across < 0 or y + down < 0:
        raise InvalidValueError(f"has the box {list(each.bbox)}, which lies outside it")
    return [y / height, x / width, (y + down) / height, (x + across) / width]


def _upright(each: Object) -> tuple[float, ...]:
    """Return the smallest upright box around one that is turned."""
    x, y, across, down = each.bbox
    cosine, sine = (abs(part(math.radians(each.rotation))) for part in (math.cos, math.sin))
    width, height = across * cosine + down * sine, across * sine + down * cosine
    return x + (across - width) / 2, y + (down - height) / 2, width, height
