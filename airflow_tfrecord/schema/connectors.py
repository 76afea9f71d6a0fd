"""Between layouts and ``tfds.features`` connectors. Importing this does not import TensorFlow."""

import errno
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from msgspec.structs import replace
from tensorflow_datasets import features as tfds

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.records.tfds_compat import audio_without_tensorflow, declared_names
from airflow_tfrecord.schema.features_json import STOCK, layout_from
from airflow_tfrecord.schema.layout import (
    BYTES,
    TIME_UNITS,
    Group,
    Leaf,
    Node,
    Repeated,
    leaves,
    nested,
    with_leaves,
)
from airflow_tfrecord.storage.scratch import scratch_folder

Connector = Any

GROUPS = (tfds.FeaturesDict, tfds.Translation)
IMAGES = (tfds.Image, tfds.LabeledImage)
_TENSORS = (tfds.Tensor, tfds.Scalar, tfds.Text)


def as_connector(name: str, declared: Any) -> Connector:
    """Check what the user declared for a column, which may also be a NumPy type or a dict of features."""
    try:
        connector = _with_lasting_optionals(tfds.FeaturesDict({name: declared})[name])
        layout = layout_of(connector)
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidSpecError(
            f'The feature "{name}" is not a usable tfds.features connector: {error}'
        ) from None
    for path, leaf, lists in leaves(layout, name):
        problem = None
        if leaf.type == "label" and not leaf.num_classes:
            problem = 'has no classes. Give it names, or declare it as "label" to take them from the data'
        elif any(label != label.strip() or not label or "\n" in label for label in leaf.names):
            problem = "has a class name that is empty, or has a line break or outer spaces, which TFDS loses"
        elif leaf.image_shape[2:] not in ((None,), (1,), (3,), (4,)):
            problem = (
                "needs the shape (height, width, channels), with 1, 3 or 4 channels, for TFDS to read it"
            )
        elif leaf.optional and (leaf.encoding != "none" or None in leaf.shape):
            problem = "is optional and has an encoding or an open dimension, which TFDS cannot read back"
        elif None in lists and None in leaf.shape and leaf.encoding == "none":
            problem = 'has two open dimensions, which TFDS cannot read back. Give the Tensor encoding="bytes"'
        elif lists[1:] and lists.count(None) < 2:
            problem = (
                "nests Sequences of fixed length, which TFDS cannot read back. Use a Tensor with a shape"
            )
        if problem:
            raise InvalidSpecError(f'The feature "{path}" {problem}.')
    return connector


def is_columnar(connector: Connector) -> bool:
    """Tell whether whole columns can be encoded without calling the connector."""
    if type(connector) in GROUPS:
        return all(map(is_columnar, connector.values()))
    if type(connector) is tfds.Sequence:
        return is_columnar(connector.feature)
    return type(connector) is tfds.ClassLabel or (
        type(connector) in _TENSORS
        and connector.shape.count(None) < 2
        and not getattr(connector, "encoder", None)
    )


def layout_of(connector: Connector) -> Node:
    """Say how a connector's values are stored. For one that is not columnar, that is what it encodes to."""
    kind = type(connector)
    if kind in GROUPS:
        return Group({name: layout_of(child) for name, child in sorted(connector.items())})
    if kind in (tfds.Sequence, tfds.Dataset):
        length = connector.to_json_content().length
        return Repeated(layout_of(connector.feature), None if length < 0 else length)
    if kind.__module__.startswith(STOCK):
        with audio_without_tensorflow():
            saved = MessageToDict(connector.to_proto())
        return layout_from(saved, lambda _: declared_names(connector))
    # Of a connector of the user's own, only its class can say what it stores.
    images: dict[str, Any] = {
        path: layout_of(part) for path, part in parts_of(connector) if type(part) in IMAGES
    }
    held = {p: i if i.is_mask else replace(i, connector=kind.__name__) for p, i in images.items()}
    return with_leaves(_layout_of_info(connector.get_serialized_info()), held.get)


def connector_of(node: Node, declared: Mapping[str, Connector] | None = None, path: str = "") -> Connector:
    """Make the connector that reads what an inferred layout stores, but for fields that are ``declared``."""
    if isinstance(node, Group):
        fields = {}
        for name, child in node.fields.items():
            own = (declared or {}).get(nested(path, name))
            fields[name] = connector_of(child, declared, nested(path, name)) if own is None else own
        return tfds.FeaturesDict(fields)
    if isinstance(node, Repeated):
        return tfds.Sequence(connector_of(node.item, declared, path), length=node.length)
    if node.type == "label":
        return (
            tfds.ClassLabel(names=node.names) if node.names else tfds.ClassLabel(num_classes=node.num_classes)
        )
    if node.type == "image":
        return tfds.Image(shape=node.image_shape, dtype=np.dtype(node.image_dtype).type)
    if node.type == "text" and not node.optional and not node.shape:
        return tfds.Text()
    doc = BYTES if node.type == "bytes" else TIME_UNITS.get(node.type)
    dtype = np.str_ if node.type in ("text", "bytes") else np.int64 if doc else np.dtype(node.type).type
    if node.encoding != "none":
        return tfds.Tensor(shape=node.shape, dtype=dtype, encoding=node.encoding)
    if node.shape:
        return tfds.Tensor(shape=node.shape, dtype=dtype, optional=node.optional, doc=doc)
    return tfds.Scalar(dtype, optional=node.optional, doc=doc)


def save_features(connectors: Mapping[str, Connector]) -> dict[str, bytes]:
    """Return ``features.json`` and the files that go with it, once they are known to load again."""
    features = tfds.FeaturesDict(connectors)
    with scratch_folder() as folder, audio_without_tensorflow():
        try:
            features.save_config(str(folder))
            loaded = tfds.FeatureConnector.from_config(str(folder))
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InvalidSpecError(
                f"TFDS cannot save the features and load them again: {error}. "
                "A connector of your own needs to_json_content and from_json_content."
            ) from None
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            raise InvalidSpecError(
                f"A label's name is too long for the file of its classes, {Path(error.filename).name}. "
                "Rename the column with steps.Select."
            ) from None
        _check_own_classes(features, loaded)
        return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def load_features(files: Mapping[str, bytes]) -> Connector:
    """Load the features from ``features.json`` and the files that go with it."""
    with scratch_folder() as folder, audio_without_tensorflow():
        for name, data in files.items():
            (folder / name).write_bytes(data)
        return tfds.FeatureConnector.from_config(str(folder))


def fields_of(connector: Connector) -> dict[str, Connector]:
    """Return the fields of a FeaturesDict, which may be in lists, or none for anything else."""
    if type(connector) is tfds.Sequence:
        return fields_of(connector.feature)
    return dict(connector.items()) if type(connector) in GROUPS else {}


def parts_of(connector: Connector, path: str = "") -> Iterator[tuple[str, Connector]]:
    """Yield each connector that holds no other, with its name in the Example."""
    if isinstance(connector, tfds.FeaturesDict):
        for name, child in connector.items():
            yield from parts_of(child, nested(path, name))
    elif isinstance(connector, tfds.Sequence):
        yield from parts_of(connector.feature, path)
    else:
        yield path, connector


def box_format(part: Connector) -> str | None:
    """Name the order and the unit of a box's coordinates, or return None for anything else."""
    return part.to_json_content().bbox_format or "REL_YXYX" if isinstance(part, tfds.BBoxFeature) else None


def role_of(part: Connector) -> str | None:
    """Tell an ``image``, a ``mask``, a ``box`` in TFDS's own format, and an ``other box``."""
    if found := box_format(part):
        return "box" if found == "REL_YXYX" else "other box"
    return {tfds.Image: "image", tfds.LabeledImage: "mask"}.get(type(part))


def _check_own_classes(saved: Connector, loaded: Connector) -> None:
    """TFDS names a label's file after its path, with dots and dashes for slashes, so two can share one."""

    def classes_of(features: Connector) -> dict[str, list[str]]:
        return {
            path: part.names
            for path, part in parts_of(features)
            if isinstance(part, tfds.ClassLabel | tfds.LabeledImage) and part.num_classes
        }

    expected, found = classes_of(saved), classes_of(loaded)
    for path in (path for path in expected if found.get(path, expected[path]) != expected[path]):
        spelled = {other: re.sub(r"[/.-]", ".", other) for other in expected}
        for other in (other for other in expected if other != path and spelled[other] == spelled[path]):
            raise InvalidSpecError(
                f'TFDS would keep the classes of "{path}" and "{other}" in one file, and read one with '
                "the classes of the other. Rename one of them with steps.Select."
            )


def _with_lasting_optionals(connector: Connector) -> Connector:
    """Replace each optional Text, which forgets that it is optional when it is saved."""
    if type(connector) is tfds.FeaturesDict:
        fields = {name: _with_lasting_optionals(child) for name, child in connector.items()}
        return tfds.FeaturesDict(fields, doc=connector.doc)
    if type(connector) is tfds.Text and connector.get_tensor_info().optional:
        return tfds.Scalar(np.str_, optional=True, doc=connector.doc)
    return connector


def _layout_of_info(info: Any) -> Node:
    if isinstance(info, Mapping):
        return Group({name: _layout_of_info(child) for name, child in sorted(info.items())})
    node: Node = Leaf(
        _type_name(info.np_dtype), tuple(info.shape[info.sequence_rank :]), optional=info.optional
    )
    for length in reversed(info.shape[: info.sequence_rank]):
        node = Repeated(node, length)
    return node


def _type_name(dtype: Any) -> str:
    dtype = np.dtype(dtype)
    if dtype.kind in "OUS":
        return "text"
    if dtype.kind not in "biuf":
        raise TypeError(f"an Example cannot hold {dtype.name}")
    return dtype.name
