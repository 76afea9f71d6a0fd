"""From a batch of Examples to a column for each feature, with the values that ``tf.data`` gives."""

import io
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.readers.streaming.features import UNKNOWN
from airflow_tfrecord.records.example_proto import Example
from airflow_tfrecord.schema.layout import FLOATS, Group, Leaf, Lengths, Node, Repeated, nested

_STRINGS = ("text", "bytes", "image")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def decode_batch(layout: Node, payloads: Sequence[bytes]) -> Any:
    """Give a feature of one shape as an array, and any other as a list with an item for each example."""
    return _column(layout, [Example.FromString(payload).features.feature for payload in payloads], "", ())


def _column(node: Node, examples: list[Any], path: str, lists: Lengths) -> Any:
    if isinstance(node, Group):
        return {
            name: _column(child, examples, nested(path, name), lists) for name, child in node.fields.items()
        }
    if isinstance(node, Repeated):
        return _column(node.item, examples, path, (*lists, node.length))
    if node.type == UNKNOWN:
        return [_as_stored(example, path) for example in examples]
    if not lists and not node.shape and node.encoding == "none" and node.type != "image":
        kind, missing = _list_of(node), _missing(node)
        found = [example.get(path) for example in examples]
        if not node.optional and any(feature is None for feature in found):
            raise ValueError(f'"{path}" is missing')
        values = [missing if feature is None else getattr(feature, kind).value[0] for feature in found]
        return values if node.type in _STRINGS else _numbers(values, node)
    values = [_value(node, example, path, lists) for example in examples]
    return _stacked(values, node) if None not in lists else values


def _value(leaf: Leaf, example: Any, path: str, lists: Lengths) -> Any:
    """Return one example's value, inside as many lists as there are around it."""

    def stored(name: str, kind: str) -> Any:
        feature = example.get(f"{name}/ragged_flat_values" if lists[1:] else name)
        return () if feature is None else getattr(feature, kind).value

    if leaf.type == "image":
        items = _stacked([pixels_of(data, leaf) for data in stored(path, "bytes_list")], leaf)
    elif leaf.shape.count(None) > 1:
        shapes = np.reshape(stored(nested(path, "shape"), "int64_list"), (-1, len(leaf.shape)))
        raw = stored(nested(path, "value"), "bytes_list")
        items = [_raw(data, leaf).reshape(shape) for data, shape in zip(raw, shapes, strict=True)]
        path = nested(path, "value")
    else:
        shape = [-1 if size is None else size for size in leaf.shape]
        if leaf.encoding != "none":
            items = _stacked([_raw(data, leaf).reshape(shape) for data in stored(path, "bytes_list")], leaf)
        else:
            flat = stored(path, _list_of(leaf))
            if leaf.optional and not lists and path not in example:
                flat = [_missing(leaf)] * int(np.prod(shape))
            array = np.array(list(flat), object) if leaf.type in _STRINGS else _numbers(flat, leaf)
            items = array.reshape([-1 if lists else 1, *shape])
            items = items.tolist() if leaf.type in _STRINGS else items
    for level in reversed(range(len(lists) - 1)):
        lengths = example.get(f"{path}/ragged_row_lengths_{level}")
        edges = [0, *accumulate(() if lengths is None else lengths.int64_list.value)]
        items = [items[start:stop] for start, stop in pairwise(edges)]
    return items if lists else items[0]


def _stacked(values: list[Any], leaf: Leaf) -> Any:
    shape = leaf.image_shape if leaf.type == "image" else leaf.shape
    if None in shape or leaf.type in ("text", "bytes"):
        return values
    return np.stack(values) if values else np.empty((0, *shape), _dtype(leaf))


def _dtype(leaf: Leaf) -> np.dtype[Any]:
    return np.dtype(leaf.image_dtype if leaf.type == "image" else leaf.type)


def _list_of(leaf: Leaf) -> str:
    return "bytes_list" if leaf.type in _STRINGS else "float_list" if leaf.type in FLOATS else "int64_list"


def _missing(leaf: Leaf) -> Any:
    if leaf.type in _STRINGS:
        return b""
    return np.nan if leaf.type in FLOATS else np.iinfo(leaf.type).min if leaf.is_integer else 0


def _numbers(values: Any, leaf: Leaf) -> NDArray[Any]:
    return np.fromiter(values, np.float64 if leaf.type in FLOATS else np.int64, len(values)).astype(leaf.type)


def _raw(data: bytes, leaf: Leaf) -> NDArray[Any]:
    return np.frombuffer(bytearray(zlib.decompress(data) if leaf.encoding == "zlib" else data), leaf.type)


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
