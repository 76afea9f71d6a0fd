"""From a batch of Examples to a column for each feature, with the values that ``tf.data`` gives."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.catalog.decoding import STRINGS, decode_column, raw_values
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.parsing import features_of
from airflow_tfrecord.schema.features_json import UNKNOWN
from airflow_tfrecord.schema.layout import FLOATS, TIME_UNITS, Group, Leaf, Lengths, Node, Repeated, nested

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def decode_batch(layout: Node, payloads: Sequence[bytes]) -> Any:
    """Give a feature of one shape as an array, and any other as a list with an item for each example."""
    return _column(layout, list(map(features_of, payloads)), "", ())


def _column(node: Node, examples: list[Any], path: str, lists: Lengths) -> Any:
    if isinstance(node, Group):
        fields = {n: _column(child, examples, nested(path, n), lists) for n, child in node.fields.items()}
        return _tensors(fields["shape"], fields["value"], node.tensor) if node.tensor else fields
    if isinstance(node, Repeated):
        return _column(node.item, examples, path, (*lists, node.length))
    if node.type == UNKNOWN:
        return [_as_stored(example, path) for example in examples]
    values = decode_column(node, examples, path, len(lists), _converted)
    if not isinstance(values, list) or None in lists:
        return values
    if node.shape and any(value is None for value in values):
        shape = [size or 0 for size in node.shape]
        absent = np.reshape(_converted([None] * math.prod(shape), node), shape)
        values = [(absent.tolist() if node.type in STRINGS else absent) if v is None else v for v in values]
    is_ragged = None in (node.image_shape if node.type == "image" else node.shape)
    return values if is_ragged or node.type in ("text", "bytes") else np.stack(values)


def _converted(values: Any, leaf: Leaf) -> Any:
    if isinstance(values, np.ndarray):
        return values
    kind = "int64" if leaf.type == "label" or leaf.type in TIME_UNITS else leaf.type
    if isinstance(values, list) and None in values:
        if not leaf.optional:
            raise ValueError("a feature is missing")
        lowest = np.iinfo(kind).min if "int" in kind else 0
        missing = b"" if kind in STRINGS else np.nan if kind in FLOATS else lowest
        values = [missing if value is None else value for value in values]
    if kind == "image":
        images = [pixels_of(data, leaf) for data in values]
        if None in leaf.image_shape:
            return images
        return np.stack(images) if images else np.empty((0, *leaf.image_shape), leaf.image_dtype)
    if kind in STRINGS:
        return list(values)
    return np.fromiter(values, np.float64 if kind in FLOATS else np.int64, len(values)).astype(kind)


def _tensors(shapes: Any, values: Any, leaf: Leaf) -> Any:
    if isinstance(values, bytes):
        return raw_values([values], leaf).reshape(shapes)
    return [_tensors(shape, value, leaf) for shape, value in zip(shapes, values, strict=True)]


def pixels_of(data: bytes, leaf: Leaf) -> NDArray[Any]:
    """Decode an image to the channels and the depth of its feature."""
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "BMP", "GIF")) as image:
        if leaf.image_dtype == "float32":
            return np.array(image).view(np.float32)
        channels = leaf.image_shape[-1] if leaf.image_shape[2:] else 1
        if image.mode == "I;16":
            levels = np.array(image)[..., None]
            pixels = np.repeat(
                levels if leaf.image_dtype == "uint16" else (levels >> 8).astype(np.uint8), channels or 1, 2
            )
        elif leaf.image_dtype == "uint16" and image.format == "PNG" and data[24] == 16:
            raise InvalidSpecError(
                "Pillow cannot decode 16-bit colour without loss. Read these images with TFDS."
            )
        else:
            mode = _MODES.get(channels or 0) or (image.mode if image.mode in _MODES.values() else "RGB")
            pixels = np.atleast_3d(np.array(image.convert(mode)))
            pixels = pixels.astype(np.uint16) * 257 if leaf.image_dtype == "uint16" else pixels
    return pixels if leaf.image_shape[2:] else pixels[..., 0]


def _as_stored(example: Any, path: str) -> Any:
    """Return what a connector of the user's own has stored: one list, or a dict of them."""
    found = {
        name[len(path) + 1 :]: list(getattr(feature, feature.WhichOneof("kind") or "bytes_list").value)
        for name, feature in example.items()
        if f"{name}/".startswith(f"{path}/")
    }
    return found.get("", found)
