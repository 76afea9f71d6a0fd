"""What the columns of a query's result mean, as those of its tables pass through."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

from msgspec.structs import replace

from airflow_tfrecord.pipeline.query.binding import Binding
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.columns import LOST, ColumnInfo, Columns
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Classes, is_within
from airflow_tfrecord.storage.location import Location

Tables = Mapping[str, Sequence[ScannedSource]]


def result_columns(binding: Binding, tables: Tables) -> Columns:
    """Give each column what all of the columns mean whose values it holds."""
    columns: Columns = {}
    for name, origins in zip(binding.names, binding.lineage.outputs, strict=True):
        alike = [
            {
                name + path.removeprefix(column): info
                for path, info in scan.columns.items()
                if is_within(path, [column])
            }
            for table, column in sorted(origins)
            for scan in tables[table]
            if any(scan.found.profile.at(column))
        ]
        for path in dict.fromkeys(path for own in alike for path in own):
            columns[path] = _shared([own.get(path, ColumnInfo()) for own in alike])
    roles = {info.role for info in columns.values()}
    given = (item for scans in tables.values() for scan in scans for item in scan.columns.items())
    used = {column for _, column in binding.lineage.used}
    # Boxes or masks that the query has made something else of can no longer turn with their image.
    lost = {
        path for path, info in given if info.role not in {None, "image", *roles} and is_within(path, used)
    }
    return dict.fromkeys(sorted(lost), ColumnInfo(role=LOST)) | columns


def with_gaps(columns: Columns, profile: Profile) -> Columns:
    """An outer join leaves gaps, which a table's own feature for plain values may not allow."""
    return {
        path: replace(info, feature=None)
        if not (info.role or info.classes or isinstance(info.feature, str))
        and any(own.missing and not _has_lists(own) for own in profile.at(path))
        else info
        for path, info in columns.items()
    }


def with_found_classes(info: ColumnInfo, profiles: Iterable[Profile]) -> ColumnInfo:
    """The classes of a label that was joined with other values keep their ids, and new ones follow."""
    found = {name for own in profiles for name in own.distinct - own.blank_words if name}
    classes = _classes([*info.class_names, *sorted(found)])
    return ColumnInfo(classes, classes=classes)


def folders_of(binding: Binding, tables: Tables, names: Collection[str]) -> list[Location]:
    """Return the folders from which the paths in some columns of the result may start."""
    outputs = [own for name, own in zip(binding.names, binding.lineage.outputs, strict=True) if name in names]
    own = {table for origins in outputs for table in ([table for table, _ in origins] or tables)}
    units = (unit for table in sorted(own) for scan in tables[table] for unit in scan.found.units)
    return list(dict.fromkeys(unit.folder for unit in units if unit.root))


def _classes(names: Iterable[str]) -> Classes:
    distinct = tuple(dict.fromkeys(names))
    return Classes(count=len(distinct), names=distinct)


def _has_lists(profile: Profile) -> bool:
    return profile.item is not None or any(map(_has_lists, (profile.fields or {}).values()))


def _shared(infos: list[ColumnInfo]) -> ColumnInfo:
    first = infos[0]
    if any(info.classes != first.classes for info in infos):
        # A query sees the names of classes, so those can be matched. Its rows may add more.
        if not all(info.class_names or not info.classes for info in infos):
            return ColumnInfo()
        longest_first = sorted((info.class_names for info in infos), key=len, reverse=True)
        return ColumnInfo("label", classes=_classes(chain.from_iterable(longest_first)))
    agree = all(
        (info.role, info.is_encoded, info.size) == (first.role, first.is_encoded, first.size)
        for info in infos
    )
    if agree and all(repr(info.feature) == repr(first.feature) for info in infos):
        return first
    is_image = any(info.role == "image" for info in infos)
    return ColumnInfo("image", role="image") if is_image else ColumnInfo(first.classes, classes=first.classes)
