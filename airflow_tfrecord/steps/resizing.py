"""What ``Resize`` does to a batch: to its images, and to the boxes and masks that lie on them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.binary import BINARY
from airflow_tfrecord.schema.arrays import python_values
from airflow_tfrecord.schema.columns import LOST
from airflow_tfrecord.schema.invalid import InvalidValueError, invalid_reason, show
from airflow_tfrecord.schema.media.orientation import turned_box
from airflow_tfrecord.schema.media.resizing import Resized, Size, resized, turned_mask
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.steps.batch import Batch

_EDGES = ("ymin", "xmin", "ymax", "xmax")


def resize_column(
    batch: Batch, column: str, size_for: Callable[[Size], Size], quality: int, roles: Mapping[str, str]
) -> Batch:
    """Resize the images of a column. ``roles`` says what each declared column or field is."""
    is_mask = roles.get(column) == "mask"

    def resize(value: Any) -> Resized | None:
        try:
            data = _bytes_of(value, batch.unit)
            return None if data is None else resized(data, size_for, quality, is_mask=is_mask)
        except InvalidValueError as error:
            raise InvalidValueError(
                invalid_reason(value if isinstance(value, str) else None, column, str(error))
            ) from None

    images = list(map(resize, python_values(batch.as_read("Resize", column))))
    for path in (path for path, role in roles.items() if role == "other box"):
        if any(image and image.is_changed for image in images):
            raise InvalidSpecError(
                f'"{column}" is turned or scaled, which keeps only boxes in the format REL_YXYX right, '
                f'and "{path}" has another.'
            )
    batch = batch.with_columns({column: pa.array([image and image.data for image in images], BINARY)})
    turned = {row: image for row, image in enumerate(images) if image and image.orientation != 1}
    if turned and not is_mask:
        batch = _with_turned(batch, turned, column, roles)
        batch = batch.counting(f'Turned # images of "{column}" upright.', len(turned))
        for other in (other for other, role in roles.items() if role == "image" and other != column):
            note = f'In # rows, "{other}" was not turned too. If it is a mask, declare it as a LabeledImage.'
            batch = batch.counting(note, len(turned))
    return batch


def files_in(batch: Batch, column: str) -> pa.Array:
    """Return the bytes of a column's images, which it may have as paths."""

    def file_of(value: Any) -> bytes | None:
        try:
            return _bytes_of(value, batch.unit)
        except InvalidValueError as error:
            raise InvalidValueError(
                invalid_reason(value if isinstance(value, str) else None, column, str(error))
            ) from None

    return pa.array(map(file_of, python_values(batch.as_read("A step", column))), BINARY)


def _bytes_of(value: Any, unit: Unit) -> bytes | None:
    if not isinstance(value, bytes | None):
        from airflow_tfrecord.schema.media.objects import encode_object

        value = encode_object("image", value, unit.folder)
    # An Example holds every value in a list.
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not isinstance(value, bytes | None):
        raise InvalidValueError("is not one image")
    return value


def _with_turned(batch: Batch, turned: Mapping[int, Resized], column: str, roles: Mapping[str, str]) -> Batch:
    for path, role in roles.items():
        if role == LOST:
            raise InvalidValueError(
                f'column "{column}" has to be turned upright, and another step hides where "{path}" is, '
                "which has to turn with it. Put Resize first, and declare the column that it sees"
            )
        name, *fields = [path] if path in batch.types else path.split("/")
        if role == "image" or name not in batch.types:
            continue
        if others := [other for other in roles if roles[other] == "image" and other != column]:
            raise InvalidValueError(
                f'column "{column}" has to be turned upright, and "{path}" may lie on it or on "{others[0]}"'
            )
        array = batch.typed([name]).column(0)
        values = python_values(array)
        for row, image in turned.items():
            turn = (
                partial(_turned_boxes, image) if role == "box" else partial(_turned_masks, image, batch.unit)
            )
            values[row] = _within(values[row], fields, turn)
        if role == "mask":
            # Some are bytes now, so none can stay a path.
            values = [_within(value, fields, partial(_turned_masks, None, batch.unit)) for value in values]
        batch = batch.with_columns({name: pa.array(values, array.type if role == "box" else None)})
    return batch


def _within(value: Any, fields: list[str], change: Callable[[Any], Any]) -> Any:
    if value is None or not fields:
        return None if value is None else change(value)
    if isinstance(value, list):
        return [_within(item, fields, change) for item in value]
    return value | {fields[0]: _within(value.get(fields[0]), fields[1:], change)}


def _turned_boxes(image: Resized, value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, list | dict) for item in value):
        return [_turned_boxes(image, item) for item in value]
    try:
        if isinstance(value, dict):
            return dict(
                zip(_EDGES, turned_box([value[edge] for edge in _EDGES], image.orientation), strict=True)
            )
        return turned_box(value, image.orientation)
    except (KeyError, TypeError, ValueError):
        raise InvalidValueError(f"{show(value)} is not a box that Resize can turn with its image") from None


def _turned_masks(image: Resized | None, unit: Unit, value: Any) -> Any:
    if isinstance(value, list):
        return [_turned_masks(image, unit, item) for item in value]
    data = _bytes_of(value, unit)
    return turned_mask(data, image) if data and image else data
