"""Reading ``features.json`` without TFDS, in today's form and in that of its older releases."""

import json
from typing import Any

from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.schema.layout import Group, Leaf, Node, Repeated

# The type of a leaf whose connector is not one of TFDS's own.
UNKNOWN = "unknown"
_FILE = "features.json"
_OLD_KINDS = {
    "FeaturesDict": "featuresDict",
    "Scalar": "tensor",
    "ClassLabel": "classLabel",
    "LabeledImage": "image",
    "BBoxFeature": "boundingBox",
    "Dataset": "sequence",
    "TranslationVariableLanguages": "translation",
}


def layout_in(version: Version) -> Node:
    """Return how a version's examples are stored."""
    if not version.has_features:
        raise InvalidSpecError(f"The records of {version.folder} have no features to decode them by.")
    text = (
        version.export.features[_FILE]
        if version.export
        else version.folder.at(version.file(_FILE).url).read()
    )
    try:
        return _node(json.loads(text))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CorruptDatasetError(f"{version.folder / _FILE} is damaged: {error!r}.") from None


def _node(feature: dict[str, Any]) -> Node:
    kind, own = _kind_of(feature)
    shape, dtype = _shape(own.get("shape")), own.get("dtype", "")
    match kind:
        case "featuresDict":
            fields = own["features"] if "type" not in own.get("features", {"type": None}) else own
            return Group({name: _node(field) for name, field in fields.items()})
        case "sequence":
            return Repeated(_node(own["feature"]), _size(own.get("length")))
        case "image":
            return Leaf("image", image_shape=shape, image_dtype=dtype or "uint8")
        case "video":
            return Repeated(Leaf("image", image_shape=shape[1:], image_dtype=dtype or "uint8"), shape[0])
        case "translation" if own.get("variableLanguagesPerExample"):
            return Repeated(Group({"language": Leaf("text"), "translation": Leaf("text")}))
        case "translation":
            return Group(dict.fromkeys(own["languages"], Leaf("text")))
        case "audio" if own.get("lazyDecode"):
            return Leaf("bytes")
        case "tensor" | "audio":
            name = "text" if dtype in ("string", "object", "str", "str_") else dtype.removesuffix("_")
            return Leaf(name, shape, own.get("encoding", "none").lower(), own.get("optional", False))
    return {"text": Leaf("text"), "classLabel": Leaf("int64"), "boundingBox": Leaf("float32", (4,))}.get(
        kind, Leaf(UNKNOWN)
    )


def _kind_of(feature: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if "type" not in feature:
        return next((kind, own) for kind, own in feature.items() if isinstance(own, dict))
    module, _, name = feature["type"].rpartition(".")
    own = json.loads(feature["content"]) if isinstance(feature["content"], str) else feature["content"]
    if name == "TranslationVariableLanguages":
        own = own | {"variableLanguagesPerExample": True}
    return _OLD_KINDS.get(name, name.lower()) if module.startswith(
        "tensorflow_datasets.core"
    ) else UNKNOWN, own


def _shape(shape: Any) -> tuple[int | None, ...]:
    return tuple(map(_size, shape.get("dimensions", ()) if isinstance(shape, dict) else shape or ()))


def _size(size: int | str | None) -> int | None:
    return None if size is None or int(size) < 0 else int(size)
