"""Reading ``features.json`` without TFDS, in today's form and in that of its older releases."""

import json
from collections.abc import Callable
from typing import Any

from airflow_tfrecord.schema.layout import BYTES, TIME_UNITS, Group, Leaf, Node, Repeated

# The type of a leaf whose connector is not one of TFDS's own.
UNKNOWN = "unknown"
STOCK = "tensorflow_datasets.core.features."
# Our own types, by the type and the description that TFDS stores for each.
_DESCRIBED = {("int64", unit): time for time, unit in TIME_UNITS.items()} | {("text", BYTES): "bytes"}
_OLD_KINDS = {
    "FeaturesDict": "featuresDict",
    "Scalar": "tensor",
    "ClassLabel": "classLabel",
    "LabeledImage": "image",
    "BBoxFeature": "boundingBox",
    "Dataset": "sequence",
    "TranslationVariableLanguages": "translation",
}


def layout_from(
    feature: dict[str, Any], class_names: Callable[[str], tuple[str, ...]], name: str = ""
) -> Node:
    """
    Say how a feature's values are stored.

    :param class_names: Returns those of a label, given its ``name`` as the files of labels have it.
    """
    kind, own, connector = _kind_of(feature)
    shape, dtype = _shape(own.get("shape")), own.get("dtype", "")
    match kind:
        case "featuresDict":
            # The oldest form has the fields at the top, where any word may be the name of one.
            is_oldest = "type" in feature and not feature.get("proto_cls")
            fields = own if is_oldest else own.get("features", {})
            names = {key: f"{name}-" * bool(name) + key.replace("/", ".") for key in sorted(fields)}
            return Group({key: layout_from(fields[key], class_names, inner) for key, inner in names.items()})
        case "sequence":
            return Repeated(layout_from(own["feature"], class_names, name), _size(own.get("length")))
        case "classLabel":
            labels = class_names(name)
            return Leaf("label", num_classes=_class_count(own) or len(labels), names=labels)
        case "image":
            return _image(shape, dtype, connector, _class_count(own.get("label") or {}))
        case "video":
            return Repeated(_image(shape[1:], dtype, connector, 0), shape[0])
        case "translation" if own.get("variableLanguagesPerExample"):
            return Group(dict.fromkeys(("language", "translation"), Repeated(Leaf("text"))))
        case "translation":
            return Group(dict.fromkeys(sorted(own["languages"]), Leaf("text")))
        case "tensor" | "audio" if not own.get("lazyDecode"):
            dtype = "text" if dtype in ("string", "object", "str", "str_") else dtype.removesuffix("_")
            dtype = _DESCRIBED.get((dtype, feature.get("description", "")), dtype)
            encoding, rate = (
                own.get("encoding", "none").lower(),
                own.get("sampleRate") or own.get("sample_rate"),
            )
            leaf = Leaf(dtype, shape, encoding, own.get("optional", False), sample_rate=int(rate or 0))
            parts: dict[str, Node] = {"shape": Leaf("int32", (len(shape),)), "value": Leaf("text")}
            return Group(parts, leaf) if shape.count(None) > 1 else leaf
    others = {"text": Leaf("text"), "audio": Leaf("text"), "boundingBox": Leaf("float32", (4,))}
    return others.get(kind, Leaf(UNKNOWN))


def _kind_of(feature: dict[str, Any]) -> tuple[str, dict[str, Any], str]:
    module, _, name = feature.get("type", feature.get("pythonClassName", "")).rpartition(".")
    if "type" not in feature:
        return next((kind, own, name) for kind, own in feature.items() if isinstance(own, dict))
    own = json.loads(feature["content"]) if isinstance(feature["content"], str) else feature["content"]
    if name == "TranslationVariableLanguages":
        own = own | {"variableLanguagesPerExample": True}
    return _OLD_KINDS.get(name, name.lower()) if module.startswith(STOCK) else UNKNOWN, own, name


def _image(shape: tuple[int | None, ...], dtype: str, connector: str, classes: int) -> Leaf:
    # A float is stored as four channels.
    shape = (*shape[:2], 4) if dtype == "float32" else shape
    return Leaf(
        "image", num_classes=classes, image_shape=shape, image_dtype=dtype or "uint8", connector=connector
    )


def _class_count(label: dict[str, Any]) -> int:
    return int(label.get("numClasses") or label.get("num_classes") or 0)


def _shape(shape: Any) -> tuple[int | None, ...]:
    return tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape or ()))


def _size(size: int | str | None) -> int | None:
    return None if size is None or int(size) < 0 else int(size)
