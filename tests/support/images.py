import io

import numpy as np
from PIL import Image


def picture(kind, mode="RGB", size=(8, 6), seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    image = (
        Image.fromarray(pixels[..., 0].astype(np.uint16) * 257)
        if mode == "I;16"
        else Image.fromarray(pixels).convert(mode)
    )
    data = io.BytesIO()
    image.save(data, kind)
    return data.getvalue()


def marked(kind, orientation=1, mode="RGB"):
    """A dark image of 40 by 20 pixels, with a bright patch off its centre."""
    pixels, file, exif = np.zeros((20, 40), np.uint8), io.BytesIO(), Image.Exif()
    pixels[2:8, 4:20], exif[274] = 255, orientation
    Image.fromarray(pixels).convert(mode).save(file, kind, exif=exif)
    return file.getvalue()


def marked_box(image):
    """Where the bright patch is, as a BBoxFeature has it."""
    is_bright = np.atleast_3d(np.asarray(image))[..., 0] > 127
    ys, xs = np.nonzero(is_bright)
    return np.array([ys.min(), xs.min(), ys.max() + 1, xs.max() + 1]) / np.tile(is_bright.shape, 2)
