"""Checking images, so that each decodes in TFDS to its feature's shape and type."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from airflow_tfrecord.records.signatures import SIGNATURE_BYTES, described
from airflow_tfrecord.schema.findings import Finding
from airflow_tfrecord.schema.invalid import InvalidValueError
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.schema.media import pixels
from airflow_tfrecord.schema.media.orientation import TO_UPRIGHT
from airflow_tfrecord.spec.limits import MAX_IMAGE_PIXELS, TURNED_QUALITY

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_PNG_SIGNATURE_BYTES, _PNG_DEPTH_AT = 8, 24


def checked_image(data: bytes, leaf: Leaf) -> tuple[bytes, list[Finding]]:
    """Return a JPEG or PNG as it is if TFDS reads it right, and else a PNG, or raise InvalidValueError."""
    with opened(data) as image:
        return _checked(data, image, leaf)


@contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    """Open an image, and turn Pillow's errors into InvalidValueError."""
    if not data:
        raise InvalidValueError("is an empty file, not an image")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as image,
        ):
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnidentifiedImageError:
        if what := described(data[:SIGNATURE_BYTES]):
            raise InvalidValueError(
                f"is {what}, which cannot be read as a picture. Make it a JPEG or PNG"
            ) from None
        raise InvalidValueError("is not an image") from None
    except Image.DecompressionBombError:
        raise InvalidValueError(f"has more than the limit of {MAX_IMAGE_PIXELS:,} pixels") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InvalidValueError(f"is a damaged image ({error})") from None


def check_whole(data: bytes, image: ImageFile.ImageFile) -> None:
    """Refuse a JPEG or PNG that is cut off, without decoding it."""
    if image.format in ("JPEG", "MPO", "PNG"):
        _check_whole(data, image, Leaf("image"))


def _checked(data: bytes, file: ImageFile.ImageFile, leaf: Leaf) -> tuple[bytes, list[Finding]]:
    is_native, orientation, bits = _tensorflow_decodes(file, leaf), orientation_of(file), bits_of(data, file)
    if leaf.image_dtype == "float32" and (file.format, file.mode, bits) != ("PNG", "RGBA", 8):
        raise InvalidValueError("is a picture, but a float32 Image takes only arrays of floats")
    if is_native:
        _check_whole(data, file, leaf)
    image = file if is_native else pixels.fit_for_png(file, orientation)
    findings = _findings(file, leaf, orientation, bits)
    if leaf.as_viewed:
        image, findings = _as_viewed(image, leaf, orientation, bits, findings), []
    _check_size(image, leaf)
    if image.mode == "P" and leaf.image_shape[-1] == 1:
        image, finding = pixels.palette_as_ids(image, leaf)
        findings += filter(None, [finding])
    elif leaf.is_mask:
        image = pixels.mask_as_ids(image, bits, leaf)
    if leaf.exact_channels:
        image = pixels.with_exact_channels(image, leaf)
    if is_native and image is file:
        return data, findings
    saved = io.BytesIO()
    # A photo would be several times as large as a PNG.
    is_photo = leaf.as_viewed and is_native and file.format != "PNG"
    image.save(saved, "JPEG" if is_photo else "PNG", quality=TURNED_QUALITY, exif=b"")
    return saved.getvalue(), findings


def _as_viewed(
    image: Image.Image, leaf: Leaf, orientation: int, bits: int, findings: list[Finding]
) -> Image.Image:
    """Return it upright and on white, or refuse it if it would lose frames or depth."""
    if Finding.ANIMATED in findings:
        raise InvalidValueError("has several frames, of which all but one would be lost")
    if Finding.DEEP in findings:
        raise InvalidValueError(
            "has 16 bits to a channel, which its name hides. Give it the suffix of its format"
        )
    shown = pixels.on_white(image)
    shown = shown.transpose(TO_UPRIGHT[orientation]) if orientation in TO_UPRIGHT else shown
    if Finding.DEEP_COLOUR in findings or (bits > 8 and shown is not image and shown.mode != "I;16"):
        raise InvalidValueError(
            "has 16-bit colour, which is kept only in an upright PNG without transparency. Convert it, or "
            "declare a tfds.features.Image to have it cut to 8 bits"
        )
    return shown


def _check_size(image: Image.Image, leaf: Leaf) -> None:
    height, width = leaf.image_shape[:2]
    if height not in (None, image.height) or width not in (None, image.width):
        raise InvalidValueError(
            f"is {image.height} high and {image.width} wide, but its feature's shape is {leaf.image_shape}"
        )


def _tensorflow_decodes(image: Image.Image, leaf: Leaf) -> bool:
    """Tell whether TensorFlow makes one picture of it, with the channels that the feature asks for."""
    if image.format == "PNG":
        return True
    channels = (None, 3) if image.mode == "CMYK" else (None, 1, 3)
    return image.format in ("JPEG", "MPO") and leaf.image_shape[-1] in channels


def _check_whole(data: bytes, image: ImageFile.ImageFile, leaf: Leaf) -> None:
    # A JPEG's thumbnail has an end marker of its own, which lies before the scan at which Pillow stopped.
    end, start = (b"IEND", 0) if image.format == "PNG" else (b"\xff\xd9", image.fp.tell() if image.fp else 0)
    if data.rfind(end, start) < 0:
        raise InvalidValueError("is an image that is cut off")
    if image.format == "PNG":
        _check_checksums(memoryview(data))
    if leaf.decode_image:
        image.load()
        _check_scan_is_whole(data, image)


def _check_scan_is_whole(data: bytes, image: Image.Image) -> None:
    """A decoder fills in what a JPEG lacks before its end marker, so other bytes there change the pixels."""
    if image.format == "JPEG":
        start, marker, rest = data.rpartition(b"\xff\xd9")
        with Image.open(io.BytesIO(start + b"\x55" * 64 + marker + rest)) as padded:
            if padded.tobytes() != image.tobytes():
                raise InvalidValueError("is an image that is cut off")


def _check_checksums(png: memoryview) -> None:
    """Check the chunks whose damage TensorFlow refuses. Pillow would also refuse that of a comment."""
    start, name = _PNG_SIGNATURE_BYTES, b""
    while name != b"IEND" and start < len(png):
        name, end = bytes(png[start + 4 : start + 8]), start + 8 + int.from_bytes(png[start : start + 4])
        if name in (b"PLTE", b"IDAT") and zlib.crc32(png[start + 4 : end]).to_bytes(4) != png[end : end + 4]:
            raise InvalidValueError("is a damaged image (a wrong checksum)")
        start = end + 4


def orientation_of(image: Image.Image) -> int:
    """Return its EXIF orientation, which is 1 if it is stored upright or the tag has no meaning."""
    # Asked for tags that it has not come across, Pillow decodes a PNG to look for them.
    if image.format == "TIFF" or "exif" in image.info:
        with suppress(OSError, SyntaxError, ValueError, struct.error):
            found = image.getexif().get(ExifTags.Base.Orientation, 1)
            return found if found in TO_UPRIGHT else 1
    return 1


def bits_of(data: bytes, image: Image.Image) -> int:
    """Return the bits that the file has for each channel."""
    if image.format == "PNG":
        return data[_PNG_DEPTH_AT]
    if image.mode.startswith("I"):
        return 16
    if image.mode == "1":
        return 1
    tags = getattr(image, "tag_v2", {})
    return max(tags.get(ExifTags.Base.BitsPerSample, [8]))


def _findings(image: Image.Image, leaf: Leaf, orientation: int, bits: int) -> list[Finding]:
    keeps_depth = image.format == "PNG" or image.mode.startswith("I")
    found = {
        Finding.DEEP: bits > 8 and keeps_depth and leaf.image_dtype == "uint8" and not leaf.is_mask,
        Finding.DEEP_COLOUR: bits > 8 and not keeps_depth,
        Finding.ROTATED: orientation != 1,
        Finding.ALPHA: image.mode in ("RGBA", "LA") and leaf.image_shape[-1] in (1, 3),
        Finding.ANIMATED: image.format == "PNG" and getattr(image, "n_frames", 1) > 1,
    }
    return [finding for finding, applies in found.items() if applies]
