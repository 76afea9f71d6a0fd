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
