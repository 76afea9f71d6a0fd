"""Checking images, so that each decodes in TFDS to its feature's shape and type."""

import io
import warnings

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from airflow_tfrecord.limits import MAX_IMAGE_PIXELS
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.misfits import MisfitError

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def checked_image(data: bytes, leaf: Leaf) -> bytes:
    """Return a JPEG or PNG as it is, and another format as PNG. Raise MisfitError for a bad image."""
    if not data:
        raise MisfitError("is an empty file, not an image")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as image,
        ):
            _check_size(image, leaf)
            if not _tensorflow_decodes(image, leaf):
                return _as_png(image)
            if not _is_whole(data, image):
                raise MisfitError("is an image that is cut off")
            if leaf.decode_image:
                image.load()
            return data
    except UnidentifiedImageError:
        raise MisfitError("is not an image") from None
    except Image.DecompressionBombError:
        raise MisfitError(f"has more than the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise MisfitError(f"is a damaged image ({error})") from None


def _check_size(image: Image.Image, leaf: Leaf) -> None:
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    height, width = leaf.image_shape[:2]
    if height not in (None, image.height) or width not in (None, image.width):
        raise MisfitError(
            f"is {image.height} high and {image.width} wide, but its feature's shape is {leaf.image_shape}"
        )


def _tensorflow_decodes(image: Image.Image, leaf: Leaf) -> bool:
    """Tell whether TensorFlow makes one picture of it, with the channels that the feature asks for."""
    if image.format == "PNG":
        return True
    channels = (None, 3) if image.mode == "CMYK" else (None, 1, 3)
    return image.format in ("JPEG", "MPO") and leaf.image_shape[-1] in channels


def _is_whole(data: bytes, image: ImageFile.ImageFile) -> bool:
    if image.format == "PNG":
        return data.rfind(b"IEND") >= 0
    # A thumbnail has an end marker of its own, which lies before the scan at which Pillow stopped.
    return data.rfind(b"\xff\xd9", image.fp.tell() if image.fp else 0) >= 0


def _as_png(image: Image.Image) -> bytes:
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
        raise MisfitError("has several frames, of which all but one would be lost")
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() >= 1 << 16:
            raise MisfitError("has more than 16 bits to a channel, which a PNG cannot hold")
        image = Image.fromarray(pixels.astype(np.uint16))
    png = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(png, "PNG")
    return png.getvalue()
