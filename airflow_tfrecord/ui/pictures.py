"""Thumbnails of stored images, and where boxes lie on them."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageOps

from airflow_tfrecord.schema.media.pixels import on_white
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS

_THUMBNAIL, _LEAST_SIDE = (280, 280), 64


class Box(NamedTuple):
    """A box, in shares of its image's width and height."""

    left: float
    top: float
    right: float
    bottom: float
    label: str


class Picture(NamedTuple):
    """A thumbnail as a data URL, and the size of the stored image."""

    url: str
    width: int
    height: int
    boxes: tuple[Box, ...] = ()

    def box_at(self, corners: Sequence[float], box_format: str, label: str) -> Box:
        """Place a box that has one of TFDS's formats."""
        left, top, right, bottom = corners
        if box_format.endswith("YXYX"):
            top, left, bottom, right = corners
        elif box_format == "XYWH":
            right, bottom = left + right, top + bottom
        width, height = (1, 1) if box_format.startswith("REL") else (self.width, self.height)
        return Box(left / width, top / height, right / width, bottom / height, label)


def thumbnail(data: bytes, *, is_mask: bool) -> Picture | None:
    """Draw an image anew, so that none of the data's own bytes reach the browser."""
    try:
        with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "BMP", "WEBP"]) as image:
            width, height = image.size
            if width * height > MAX_IMAGE_PIXELS:
                return None
            image.draft("RGB", _THUMBNAIL)
            is_deep = image.mode == "I;16" and not is_mask
            small = (
                image.point(lambda value: value / 256) if is_deep else image if is_mask else on_white(image)
            ).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    small.thumbnail(_THUMBNAIL)
    if max(small.size) < _LEAST_SIDE:
        small = ImageOps.contain(small, (_LEAST_SIDE, _LEAST_SIDE), Image.Resampling.NEAREST)
    # The ids of a few classes would all look black.
    (ImageOps.autocontrast(small) if is_mask else small).save(encoded := io.BytesIO(), "JPEG", quality=85)
    return Picture(f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}", width, height)
