"""Turning an image upright, and scaling it."""

import io
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.media.images import bits_of, opened, orientation_of
from airflow_tfrecord.schema.media.orientation import TO_UPRIGHT, swaps_sides
from airflow_tfrecord.schema.media.pixels import fit_for_png

# A width and a height.
Size = tuple[int, int]


class Resized(NamedTuple):
    """An image, the ``orientation`` that it had, and whether it is now wider than it is high."""

    data: bytes
    orientation: int
    is_wide: bool
    is_changed: bool = False


def resized(data: bytes, size_for: Callable[[Size], Size], quality: int, *, is_mask: bool) -> Resized:
    """Give an image the size for its upright one. An upright image that has that size is left as it is."""
    with opened(data) as file:
        orientation = orientation_of(file)
        # Pillow has a TIFF's size as it is when upright.
        is_swapped = swaps_sides(orientation)
        upright = _swapped(file.size, is_swapped and file.format != "TIFF")
        size, is_wide = size_for(upright), upright[0] > upright[1]
        if orientation == 1 and size == upright:
            return Resized(data, 1, is_wide)
        size, bits = _swapped(size, is_swapped), bits_of(data, file)
        if bits > 8 and not file.mode.startswith("I"):
            raise InvalidValueError("has 16-bit colour, which cannot be turned or scaled without loss")
        is_jpeg = file.format in ("JPEG", "MPO") and not is_mask
        # A JPEG decodes faster at a half, a quarter or an eighth, and if it stays in its own colour space.
        is_ycbcr = is_jpeg and file.mode == "RGB" and "jfif" in file.info
        draft = file.draft("YCbCr" if is_ycbcr else None, size) if is_jpeg else None
        image = file if is_ycbcr else _with_own_ids(fit_for_png(file, orientation), bits, is_mask)
        if is_mask or is_jpeg:
            kind = Image.Resampling.NEAREST if is_mask else Image.Resampling.BILINEAR
            image = image.resize(size, kind, draft[1] if draft else None)
        elif size != image.size:
            image = _blended(image, size)
        return Resized(
            _saved(image, orientation, quality if is_jpeg else None),
            orientation,
            is_wide,
            is_changed=True,
        )


def turned_mask(data: bytes, of: Resized) -> bytes:
    """Turn a mask by its own tag or else as its image was turned, unless its shape is already upright."""
    with opened(data) as file:
        is_upright = (
            swaps_sides(of.orientation)
            and file.width != file.height
            and (file.width > file.height) == of.is_wide
        )
        own = orientation_of(file)
        if is_upright and own == 1:
            return data
        bits = bits_of(data, file)
        return _saved(
            _with_own_ids(fit_for_png(file, own), bits, True), of.orientation if own == 1 else own, None
        )


def _swapped(size: Size, is_swapped: bool) -> Size:
    return (size[1], size[0]) if is_swapped else size


def _blended(image: Image.Image, size: Size) -> Image.Image:
    """Scale a picture. Pillow would take a palette's nearest pixel, and blacken what is transparent."""
    if image.mode == "I;16" or not image.has_transparency_data:
        mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)
        return image.convert(mode).resize(size, Image.Resampling.BILINEAR)
    mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
    image = image.convert(mode)
    scaled = image.resize(size, Image.Resampling.BILINEAR)
    hidden = image.convert(mode[:-1]).resize(size, Image.Resampling.BILINEAR)
    hidden.putalpha(0)
    return Image.composite(scaled, hidden, scaled.getchannel("A").point(lambda alpha: 255 * bool(alpha)))


def _with_own_ids(image: Image.Image, bits: int, is_mask: bool) -> Image.Image:
    """Pillow spreads the levels of a file with fewer than 8 bits, and writes all 8."""
    if is_mask and image.mode == "L" and bits < 8:
        return image.point(lambda level: level // (255 // (2**bits - 1)))
    return image


def _saved(image: Image.Image, orientation: int, quality: int | None) -> bytes:
    file = io.BytesIO()
    image = image.transpose(TO_UPRIGHT[orientation]) if orientation in TO_UPRIGHT else image
    image.save(file, "PNG" if quality is None else "JPEG", quality=quality)
    return file.getvalue()
