"""Telling from their headers whether some images have more than 8 bits to a channel."""

import pyarrow as pa
import pyarrow.compute as pc

# A PNG says so within these. Of any other format that can, the whole file is needed.
HEADER_BYTES = 32
_DEEP_PNG = r"(?s)^\x89PNG.{20}\x10"
_MAY_BE_DEEP = r"^(II[*+]\x00|MM\x00[*+]|P[25]\s)"


def may_be_deep(start: bytes) -> bool:
    """Tell whether more than a file's start is needed to know its depth."""
    return bool(pc.match_substring_regex(pa.array([start]), _MAY_BE_DEEP).true_count)


def any_deep_image(files: pa.Array) -> bool:
    """Tell whether any is a PNG with 16 bits, or a grey image of another format that has them."""
    files = files.cast(pa.large_binary())
    starts = pc.binary_slice(files, 0, HEADER_BYTES)
    if pc.match_substring_regex(starts, _DEEP_PNG).true_count:
        return True
    return any(
        _is_deep(data.as_py()) for data in files.filter(pc.match_substring_regex(starts, _MAY_BE_DEEP))
    )


def _is_deep(data: bytes) -> bool:
    from airflow_tfrecord.schema.invalid import InvalidValueError
    from airflow_tfrecord.schema.media.images import opened

    try:
        with opened(data) as image:
            return image.mode.startswith("I")
    except InvalidValueError:
        return False
