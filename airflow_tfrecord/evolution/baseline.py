"""Choosing the version whose schema a build starts from, and reading that schema."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from airflow_tfrecord.catalog.lifecycle import aside_of
from airflow_tfrecord.catalog.manifest import SchemaRecord
from airflow_tfrecord.catalog.outline import statistics_of
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, latest_in, neighbour_of, previous_of
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.schema.earlier import classes_in, without_classes
from airflow_tfrecord.schema.features_json import UNKNOWN
from airflow_tfrecord.schema.layout import (
    FLOATS,
    Classes,
    Group,
    Leaf,
    N,
    Node,
    Repeated,
    nested,
    with_leaves,
)
from airflow_tfrecord.spec.shared import PREVIOUS
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import has_transform, published_in

_UNREADABLE = (CorruptDatasetError, InvalidSpecError)


@dataclass(frozen=True)
class PublishedSchema:
    """
    The columns of a version as its build read them, before any transform.

    :param layout: Leaves out those of which the version shows no type.
    :param record: A version of release 0.1.0 or of TFDS has none.
    """

    folder: Location
    title: str
    layout: Group
    record: SchemaRecord | None

    @property
    def classes(self) -> dict[str, Classes]:
        return classes_in(self.layout)

    @property
    def known_layout(self) -> Group:
        """Its layout, with the columns and fields that only the versions before it have."""
        return (
            _with_absent(self.layout, "", self.record.absent)
            if self.record and self.record.absent
            else self.layout
        )

    @property
    def start(self) -> str:
        return self.record.start if self.record else ""


@dataclass(frozen=True)
class Baseline:
    """
    What a build starts from.

    :param schema: Gives the types, and the first ids.
    :param start: The fresh start that it goes on from, if a version shows which.
    :param neighbour: The version of its own dataset that it follows.
    :param own: Its own classes, if it was built before.
    :param stays_narrow: Whether it takes only those of the dataset's other classes that it has to. So does
        one that follows a named version, or that mends one which is too damaged to show its own schema.
    """

    schema: PublishedSchema | None = None
    start: str | None = None
    neighbour: PublishedSchema | None = None
    own: Mapping[str, Classes] = field(default_factory=dict)
    stays_narrow: bool = False


def find_baseline(version_dir: Location, schema_from: str, *, overwrite: bool) -> Baseline:
    """Find what a version starts from: the one that ``schema_from`` names, or else the previous one."""
    if schema_from != PREVIOUS:
        schema, own_dataset = _needed(version_dir.beside(schema_from)), Baseline()
        with suppress(*_UNREADABLE):
            own_dataset = find_baseline(version_dir, PREVIOUS, overwrite=overwrite)
        given = schema.classes
        own = {path: c for path, c in own_dataset.own.items() if path not in given or c.extends(given[path])}
        return replace(own_dataset, schema=schema, own=own, stays_narrow=True)
    if is_complete(version_dir):
        try:
            schema = _needed(version_dir)
            return Baseline(schema, schema.start, schema if schema.record else None, schema.classes)
        except _UNREADABLE:
            if not overwrite:
                raise
        return replace(_following(previous_of(version_dir)), stays_narrow=True)
    baseline = _following(neighbour_of(version_dir))
    # With the same classes, the same input gives the content that was withdrawn, and is refused.
    if is_complete(aside := aside_of(version_dir)):
        with suppress(*_UNREADABLE):
            if (withdrawn := read_schema(aside)).record:
                return replace(baseline, own=withdrawn.classes)
    return baseline


def _following(folder: Location | None) -> Baseline:
    if folder is None:
        return Baseline()
    schema = _needed(folder)
    # Versions that were each built on their own need not agree, so one of them speaks for all.
    if schema.record is None and (highest := latest_in(folder.parent) or folder) != folder:
        schema = _needed(highest)
    return Baseline(schema, schema.start, schema)


def _needed(folder: Location) -> PublishedSchema:
    try:
        return read_schema(folder)
    except _UNREADABLE as error:
        raise type(error)(
            f"The types and class ids come from {folder}, which cannot be read. {error} Mend or withdraw it, "
            "name another version in schema_from, or set schema_from=None to start afresh."
        ) from None


def read_schema(folder: Location) -> PublishedSchema:
    """Read the schema of a published version."""
    version = Version.open(folder)
    version.check_feature_files()
    record = version.manifest.schema if version.manifest else None
    stored = version.stock_layout
    columns = stored.fields if isinstance(stored, Group) else {}
    if record is None:
        columns = {name: with_leaves(node, _without_stand_in) for name, node in columns.items()}
    if has_transform(version):
        graph = published_in(folder)._graph
        inputs = {name: with_leaves(node, _as_type) for name, node in graph.inputs.fields.items()}
        # A transform describes only numbers and text in full.
        passed = {source: columns[name] for name, source in graph.passed_through().items()}
        columns = inputs | {n: node for n, node in passed.items() if not _is_float_for_gaps(inputs[n])}
    layout = _typed(Group(columns), "", set(record.untyped) if record else _empty_texts(version))
    title = f"{version.info.name}:{version.info.version}" if version.info.version else version.info.name
    return PublishedSchema(folder, title, layout if isinstance(layout, Group) else Group({}), record)


def absent_from(layout: Node, earlier: Node, path: str = "") -> Iterator[tuple[str, Node]]:
    """Yield the earlier columns and fields that a layout lacks. Their classes are in the ledger."""
    if isinstance(layout, Repeated) and isinstance(earlier, Repeated):
        yield from absent_from(layout.item, earlier.item, path)
    elif isinstance(layout, Group) and isinstance(earlier, Group):
        for name, node in earlier.fields.items():
            if name in layout.fields:
                yield from absent_from(layout.fields[name], node, nested(path, name))
            elif "/" not in name:
                yield nested(path, name), without_classes(node)


def _with_absent(node: N, path: str, absent: Mapping[str, Node]) -> N:
    changed: Any = node
    if isinstance(node, Repeated):
        changed = Repeated(_with_absent(node.item, path, absent), node.length)
    elif isinstance(node, Group):
        added = {
            each.rpartition("/")[2]: own for each, own in absent.items() if each.rpartition("/")[0] == path
        }
        fields = {name: _with_absent(own, nested(path, name), absent) for name, own in node.fields.items()}
        changed = Group(dict(sorted((added | fields).items())), node.tensor)
    return changed


def _without_stand_in(path: str, leaf: Leaf) -> Leaf:
    """A gap in such a number reads as one of its values, which only the user can say is meant."""
    is_number = leaf.is_integer or leaf.type in ("bool", *FLOATS)
    return msgspec.structs.replace(leaf, optional=False) if is_number else leaf


def _is_float_for_gaps(node: Node) -> bool:
    return isinstance(node, Leaf) and bool(node.gaps_as)


def _as_type(path: str, leaf: Leaf) -> Leaf:
    """Leave out how that day's input was read."""
    return msgspec.structs.replace(leaf, fill=None, decimal=".", day_first=False, has_currency=False)


def _empty_texts(version: Version) -> set[str]:
    splits = [split.features for split in statistics_of(version).values()]
    texts = {path for features in splits for path, feature in features.items() if feature.type == "text"}
    return {path for path in texts if not any(path in each and each[path].count for each in splits)}


def _typed(node: Node, path: str, untyped: set[str]) -> Node | None:
    if isinstance(node, Leaf):
        return None if node.type == UNKNOWN or path in untyped else node
    if isinstance(node, Repeated):
        item = _typed(node.item, path, untyped)
        return item and Repeated(item, node.length)
    fields = {name: _typed(child, nested(path, name), untyped) for name, child in node.fields.items()}
    typed = {name: child for name, child in fields.items() if child}
    return Group(typed, node.tensor) if typed else None
