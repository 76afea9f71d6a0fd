"""Changing an image so that TFDS reads the right values from it. One that is right is returned itself."""

import struct

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from airflow_tfrecord.schema.findings import Finding
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.media.orientation import TO_UPRIGHT, undoing

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_MODE_BY_CHANNELS: dict[int | None, str] = {1: "L", 3: "RGB", 4: "RGBA"}
# A photo that was reduced to a palette uses nearly all of it, and a mask does not.
_MOST_IDS = 128
# Masks mark pixels that have no class with this.
_IGNORED = 255


def fit_for_png(image: Image.Image, orientation: int) -> Image.Image:
    """Return the pixels as the file stores them, in a mode that a PNG has."""
    if image.format != "MPO" and _count_frames(image) > 1:
        raise InvalidValueError("has several frames, of which all but one would be lost")
    if image.format == "TIFF" and orientation in TO_UPRIGHT:
        # Pillow turns a TIFF upright as it loads it, and no other format.
        image.load()
        image = image.transpose(TO_UPRIGHT[undoing(orientation)])
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() >= 1 << 16:
            raise InvalidValueError("has more than 16 bits to a channel, which a PNG cannot hold")
        image = Image.fromarray(pixels.astype(np.uint16))
    return image if image.mode in _PNG_MODES else image.convert("RGB")


def on_white(image: Image.Image) -> Image.Image:
    """Show what is transparent as a viewer does. TFDS would show the colours that lie hidden there."""
    if not image.has_transparency_data or image.mode == "I;16":
        return image
    coloured = image.convert("RGBA")
    if coloured.getchannel("A").getextrema()[0] == 255:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), coloured).convert("RGB")


def _count_frames(image: Image.Image) -> int:
    try:
        return getattr(image, "n_frames", 1)
    except (TypeError, LookupError, struct.error) as error:
        # Pillow turns these into an error of its own only for the first frame.
        raise InvalidValueError(f"is a damaged image ({error})") from None


def palette_as_ids(image: Image.Image, leaf: Leaf) -> tuple[Image.Image, Finding | None]:
    """Make one channel of a palette's indexes, unless its colours are what is meant."""
    indexes = np.asarray(image)
    used = np.flatnonzero(image.histogram())
    colours = np.resize(np.array(image.getpalette() or [0], np.uint8), (256, 3))[used]
    is_grey = (colours == colours[:, :1]).all()
    finding = None if (colours == used[:, None]).all() else Finding.PALETTE_GREYS
    if not leaf.is_mask:
        return (
            (image, finding)
            if is_grey or len(used) > _MOST_IDS
            else (_ids(indexes, leaf), Finding.PALETTE_IDS)
        )
    # Writers give a grey image a palette to save room, and its levels are then the ids.
    if is_grey and ((colours < (leaf.num_classes or 256)) | (colours == _IGNORED)).all():
        return image if leaf.image_dtype == "uint8" else _ids(np.asarray(image.convert("L")), leaf), finding
    return _ids(indexes, leaf), None


def mask_as_ids(image: Image.Image, bits: int, leaf: Leaf) -> Image.Image:
    """Give a mask the depth of its feature. TensorFlow would scale its ids as if they were shades."""
    if image.mode in ("RGB", "RGBA"):
        colours = np.asarray(image)[..., :3]
        if bits > 8 or (colours != colours[..., :1]).any():
            raise InvalidValueError(
                "is in colour, but a mask needs a class id in each pixel, as a grey level or index"
            )
    if bits == np.dtype(leaf.image_dtype).itemsize * 8:
        return image
    levels = np.asarray(image if image.mode == "I;16" else image.convert("L"))
    if bits < 8:
        levels = levels // (255 // (2**bits - 1))
    if levels.max() > np.iinfo(leaf.image_dtype).max:
        raise InvalidValueError(
            f"has the class id {levels.max()}, which needs a LabeledImage with dtype=np.uint16"
        )
    return _ids(levels, leaf)


def with_exact_channels(image: Image.Image, leaf: Leaf) -> Image.Image:
    """Give it the channels and depth of its feature, which TFDS does only when it reads with TensorFlow."""
    mode = _MODE_BY_CHANNELS.get(leaf.image_shape[-1])
    if (
        mode is None
        or leaf.image_dtype != "uint8"
        or image.mode == mode
        or (image.mode, mode) == ("L", "RGB")
    ):
        return image
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.fromarray(np.asarray(image.convert(mode)))


def _ids(ids: NDArray[np.integer], leaf: Leaf) -> Image.Image:
    return Image.fromarray(ids.astype(leaf.image_dtype))
