"""One set of features from those that the inputs declare, as a version or Hugging Face's metadata does."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.columns import Columns
from airflow_tfrecord.schema.connectors import fields_of, is_columnar, layout_of, parts_of
from airflow_tfrecord.schema.earlier import EarlierSchema, KnownClasses, stored_types
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.labels import has_other_classes
from airflow_tfrecord.schema.inference.profile import total_profile
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import FLOATS, Classes, Group, is_within, leaves, nested
from airflow_tfrecord.sources.rows import UNSTORED


def input_classes(inputs: Sequence[Columns], declared: Mapping[str, Any]) -> dict[str, list[Classes]]:
    """Return the classes that the inputs give each label, unless the user has declared more than "label"."""
    typed = [name for name, feature in declared.items() if feature != "label"]
    found: dict[str, list[Classes]] = {}
    for path, info in (item for columns in inputs for item in columns.items()):
        if info.classes and not path.endswith(UNSTORED) and not is_within(path, typed):
            found.setdefault(path, []).append(info.classes)
    return found


def merge_features(
    inputs: Sequence[Columns],
    declared: Mapping[str, Any],
    reopened: Mapping[str, Classes | str | None] | None = None,
) -> dict[str, Any]:
    """
    Return the inputs' features, and the ``declared`` ones in place of those.

    :param reopened: Columns or fields that do not keep their input's feature, each with what it gets instead.
    """
    classes = input_classes(inputs, declared)
    # "label" says that a column is one, and leaves its classes to the input if that names them.
    declared = {
        n: f for n, f in declared.items() if f != "label" or not any(is_within(p, [n]) for p in classes)
    }
    changed: dict[str, Any] = {p: _widest(p, each) for p, each in classes.items() if len(set(each)) > 1}
    changed |= reopened or {}
    found: dict[str, list[Any]] = {}
    for name, info in (item for columns in inputs for item in columns.items()):
        for path, feature in _without(name, info.feature, [*changed, *declared]):
            if feature != "label" or path not in classes:
                found.setdefault(path, []).append(feature)
    features = {}
    for path, alike in found.items():
        layouts = [each if isinstance(each, str | Classes) else layout_of(each) for each in alike]
        if all(layout == layouts[0] for layout in layouts):
            features[path] = alike[0]
        elif any(
            isinstance(each, str) or not (isinstance(each, Classes) or is_columnar(each)) for each in alike
        ):
            raise BadInputError(f'The inputs declare "{path}" in different ways. Declare it in features.')
        else:
            # Where they differ on plain values, those decide the type.
            features |= {label: own[0] for label, own in classes.items() if is_within(label, [path])}
    return features | {path: feature for path, feature in changed.items() if feature} | declared


def scanned_features(
    scans: Sequence[ScannedSource], declared: Mapping[str, Any], fill: Collection[str], earlier: EarlierSchema
) -> dict[str, Any]:
    """Merge the features, now that the scans show which columns each input has, and which classes."""
    paths = [set(scan.found.profile.paths()) for scan in scans]
    # A function may have dropped a column that the input declares.
    left = set[str]().union(*paths)
    inputs = [{path: info for path, info in scan.columns.items() if path in left} for scan in scans]
    features = merge_features(inputs, declared)
    lacking = left - left.intersection(*(own for own in paths if own))
    stated = {name: feature for name, feature in features.items() if name not in declared}
    reopened: dict[str, Classes | str | None] = {
        path: None
        for name, feature in stated.items()
        for path in _without_gaps(name, feature)
        if path in lacking and not is_within(path, fill)
    }
    reopened |= {path: None for name, each in stated.items() for path in _retyped(name, each, earlier)}
    for path, classes in input_classes(inputs, declared).items():
        plain = [
            s.found.profile
            for s, own in zip(scans, inputs, strict=True)
            if not (path in own and own[path].classes)
        ]
        values = total_profile(part for profile in plain for part in profile.at(path) if part.evidence)
        widest = _widest(path, classes)
        if not isinstance(widest, Classes) or (widest.names and has_other_classes(values, widest.names)):
            reopened[path] = "label"
            for scan in scans:
                _profile_by_name(scan, path)
        elif (known := earlier.classes.get(path)) and (kept := _among(known, widest, path)) != widest:
            reopened[path] = kept
    images = {path: "image" for own in inputs for path, info in own.items() if info.is_resized}
    return images | (merge_features(inputs, declared, reopened) if reopened else features)


def _widest(path: str, found: list[Classes]) -> Classes | str:
    """Return the classes that include all others or, if none do, say that their union is to be inferred."""
    widest = max(found, key=lambda classes: classes.count)
    if len({bool(classes.names) for classes in found}) > 1:
        raise BadInputError(
            f'Only some of the inputs name the classes of "{path}", so those cannot be matched. Declare it '
            "as a ClassLabel with names, in the order of the ids that have none."
        )
    return widest if all(set(classes.names) <= set(widest.names) for classes in found) else "label"


def _among(known: KnownClasses, stated: Classes, path: str) -> Classes:
    """Give the classes that an input states the ids that they are known by."""
    if not known.classes.names:
        return stated if stated.names else known.up_to(stated.count)
    if not stated.names:
        raise BadInputError(
            f'The input no longer names the classes of "{path}", so they cannot be matched with the earlier '
            f'ones, {show(known.classes.names, path)}. Declare features={{"{path}": [...]}} with their names '
            "in the order of the input's ids, or set schema_from=None to start afresh."
        )
    return known.including(stated.names)


def _retyped(name: str, feature: Any, earlier: EarlierSchema) -> Iterator[str]:
    """Name the plain values of a feature that had another type before, which they then have to fit."""
    for path, part in () if isinstance(feature, str | Classes) else parts_of(feature, name):
        if (
            path in earlier.fields
            and is_columnar(part)
            and (leaf := leaves(layout_of(part))[0][1]).type != "label"
        ):
            [(_, before, _), *_] = leaves(earlier.fields[path])
            is_retyped = stored_types(Group({name: layout_of(feature)})).get(path) != earlier.types.get(path)
            if is_retyped or (leaf.optional and not before.optional and leaf.type not in ("text", "bytes")):
                yield path


def _profile_by_name(scan: ScannedSource, path: str) -> None:
    """Make a label's profile that of a column which holds the names of its classes."""
    for names in scan.class_names([path]).values():
        for part in (part for part in scan.found.profile.at(path) if part.evidence):
            part.evidence, part.proven = {Evidence.TEXT: f'"{names[0]}"'}, {Evidence.TEXT}
            part.distinct = set(names)


def _without(path: str, feature: Any, others: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yield a feature or, if some of its fields are among the ``others``, the rest of those."""
    if feature is None or is_within(path, others):
        return
    if not any(is_within(other, [path]) for other in others):
        yield path, feature
        return
    for name, field in fields_of(feature).items():
        yield from _without(nested(path, name), field, others)


def _without_gaps(name: str, feature: Any) -> list[str]:
    """Name the values of a feature that cannot be missing, although a column of their type could."""
    if isinstance(feature, str | Classes):
        return []
    return [
        path
        for path, leaf, lists in leaves(layout_of(feature), name)
        if not (lists or leaf.optional or None in leaf.shape or leaf.type in ("label", "image"))
        if leaf.shape or leaf.type not in FLOATS
    ]
