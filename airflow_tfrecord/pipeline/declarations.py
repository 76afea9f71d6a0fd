"""What the user declared about the columns, in the forms that the scan and the inference need."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.schema.columns import ColumnInfo, Columns
from airflow_tfrecord.schema.conform import fill_value
from airflow_tfrecord.schema.inference.labels import pinned_classes
from airflow_tfrecord.schema.invalid import InvalidValueError, quote
from airflow_tfrecord.schema.layout import Classes, Declared, Group, Leaf, Node, is_within, leaves
from airflow_tfrecord.sources.base import Encoders, Reader
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.identity import encoded


@dataclass(frozen=True)
class Declarations:
    """
    The declared features.

    :param layouts: For each declared column or field, its short name or its connector's layout.
    :param objects: For each that has no columnar form, its connector, ``"image"`` or ``"audio"``.
    :param takes_payloads: Whether users' code may yield whole records, as it may for an export.
    """

    layouts: dict[str, Declared]
    connectors: dict[str, Any]
    objects: dict[str, Any]
    takes_payloads: bool

    @classmethod
    def of(cls, features: Mapping[str, Any], *, takes_payloads: bool = False) -> "Declarations":
        from airflow_tfrecord.schema.connectors import as_connector, is_columnar, layout_of

        short: dict[str, Declared] = {n: f for n, f in features.items() if isinstance(f, str | Classes)}
        connectors = {name: as_connector(name, features[name]) for name in features if name not in short}
        objects = {name: connector for name, connector in connectors.items() if not is_columnar(connector)}
        objects |= {name: kind for name, kind in short.items() if kind in ("image", "audio")}
        return cls(
            short | {name: layout_of(c) for name, c in connectors.items()},
            connectors,
            objects,
            takes_payloads,
        )

    @property
    def types(self) -> dict[str, str]:
        """What to read each declared column's text as. Where there is nothing to learn from it, as text."""

        def type_of(layout: Declared) -> str:
            if isinstance(layout, str):
                return "text" if layout in ("bytes", "audio") else layout
            return (
                layout.type if isinstance(layout, Leaf) and layout.type not in ("label", "image") else "text"
            )

        return {name: type_of(layout) for name, layout in self.layouts.items()}

    @property
    def roles(self) -> dict[str, str]:
        """Say which columns or fields are an ``image``, a ``mask``, a ``box``, or an ``other box``."""
        from airflow_tfrecord.schema.connectors import parts_of, role_of

        parts = (part for name, connector in self.connectors.items() for part in parts_of(connector, name))
        found = {path: role for path, part in parts if (role := role_of(part))}
        return found | {name: "image" for name, layout in self.layouts.items() if layout == "image"}

    def objects_in(self, reader: Reader) -> dict[str, Any]:
        return self.objects | ({RECORD: "bytes"} if self.takes_payloads and reader.yields_objects else {})

    def feature_files(self, layout: Group, sources: Mapping[str, str]) -> dict[str, bytes]:
        """Return ``features.json`` and its files. ``sources`` has the column of each feature that is one."""
        from airflow_tfrecord.schema.connectors import connector_of, save_features

        of_fields = {path: c for path, c in self.connectors.items() if path not in sources.values()}
        connectors = {}
        for name, node in layout.fields.items():
            if (source := sources.get(name)) is None:
                connectors[name] = connector_of(node)
            else:
                own = self.connectors.get(source)
                connectors[name] = connector_of(node, of_fields, source) if own is None else own
        return save_features(connectors)


def declared_features(features: Mapping[str, Any]) -> dict[str, Any]:
    """Return a spec's features, with ``Classes`` for each list of them."""
    return {
        name: pinned_classes(each) if isinstance(each, list | tuple) else each
        for name, each in features.items()
    }


def columns_of(features: Mapping[str, Any], stored: Collection[str]) -> Columns:
    """Say what the features that an input declares mean. Some columns come in their ``stored`` form."""
    if not features:
        return {}
    declared = Declarations.of(features)
    roles, classes = declared.roles, {p: c for p, c in declared.layouts.items() if isinstance(c, Classes)}
    for name in declared.connectors:
        layout = declared.layouts[name]
        assert isinstance(layout, Node)
        labels = [(path, leaf) for path, leaf, _ in leaves(layout, name) if leaf.type == "label"]
        classes |= {path: Classes(leaf.num_classes, leaf.names) for path, leaf in labels}
    return {
        path: ColumnInfo(
            features.get(path), is_within(path, stored), roles.get(path), classes=classes.get(path)
        )
        for path in {**features, **roles, **classes}
    }


def features_identity(features: Mapping[str, Any]) -> object:
    """Return what would be published of them, which alone has their classes and their documentation."""
    connectors = {
        name: each for name, each in features.items() if not isinstance(each, str | Classes | list | tuple)
    }
    if not connectors:
        return encoded(features)
    from airflow_tfrecord.schema.connectors import save_features

    return encoded(features), save_features(Declarations.of(connectors).connectors)


def encoders_for(objects: Mapping[str, Any], unit: Unit, counts: Counter[str]) -> Encoders:
    """Return the encoders of a unit's columns. They keep ``counts`` of the kinds of sound that they meet."""
    if not objects:
        return {}
    from airflow_tfrecord.schema.media.objects import FieldEncoder, encode_object
    from airflow_tfrecord.schema.media.sounds import SoundEncoder

    def encoder(name: str, connector: Any) -> Callable[[Any], Any]:
        if connector == "audio":
            return SoundEncoder(name, unit.folder, counts)
        return bytes if name == RECORD else partial(encode_object, connector, folder=unit.folder)

    encoders = {name: encoder(name, connector) for name, connector in objects.items()}
    around = {path.partition("/")[0] for path in objects if "/" in path} - objects.keys()
    return encoders | {name: FieldEncoder(dict(encoders), name) for name in sorted(around)}


def fill_as_text(fill: Mapping[str, Any]) -> dict[str, str]:
    """Spell fill values as a CSV file would, which every type can be read from."""
    return {
        name: value.decode() if isinstance(value, bytes) else str(value)
        for name, value in sorted(fill.items())
    }


def check_fill(layout: Group) -> None:
    """Refuse a fill value that does not fit its feature."""
    for path, leaf, _ in leaves(layout):
        try:
            if leaf.fill is not None and (leaf.type == "image" or not fill_value(leaf).is_valid):
                raise InvalidValueError(f"cannot stand for a missing {leaf.type}")
        except InvalidValueError as error:
            raise InvalidSpecError(f'The fill value {quote(leaf.fill)} of "{path}" {error}.') from None
