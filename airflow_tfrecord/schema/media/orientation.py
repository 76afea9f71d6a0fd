"""What an EXIF orientation does to an image's pixels, and to boxes on it."""

from collections.abc import Sequence

from PIL import Image

# What turns an image upright, for each orientation but 1.
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def swaps_sides(orientation: int) -> bool:
    """Tell whether the stored width is the upright height."""
    return 5 <= orientation <= 8


def undoing(orientation: int) -> int:
    """Return the orientation that turns an upright image back."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def turned_box(box: Sequence[float], orientation: int) -> list[float]:
    """Move a relative ``(ymin, xmin, ymax, xmax)`` as ``TO_UPRIGHT`` moves the pixels."""
    ymin, xmin, ymax, xmax = box
    if swaps_sides(orientation):
        ymin, xmin, ymax, xmax = xmin, ymin, xmax, ymax
    if orientation in (2, 3, 6, 7):
        xmin, xmax = 1 - xmax, 1 - xmin
    if orientation in (3, 4, 7, 8):
        ymin, ymax = 1 - ymax, 1 - ymin
    return [ymin, xmin, ymax, xmax]
