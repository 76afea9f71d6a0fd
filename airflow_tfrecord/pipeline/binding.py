"""Carrying what each column means through a segment."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from airflow_tfrecord.pipeline.scan import ScanResult
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.columns import LOST, ColumnInfo, Columns
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.steps.base import Step, passed_on
from airflow_tfrecord.steps.batch import RECODED, RENAMED


def bind_segment(
    steps: Sequence[Step],
    later: Sequence[Step],
    scan: ScannedSource,
    kept: Collection[str],
    declared: Mapping[str, str],
) -> list[Columns]:
    """
    Return the columns that each step is given, and then those that the last one gives.

    :param kept: The columns that stay, although a step may drop them.
    :param declared: The roles of the features, by their names after the ``later`` steps too.
    """
    columns, inputs = scan.columns, []
    for at, step in enumerate(steps):
        if step.roles:
            paths = passed_on(steps[:at], dict.fromkeys(scan.found.profile.paths()))
            lost = passed_on(steps[:at], {p: i for p, i in scan.columns.items() if i.role == LOST})
            # A declared column may be one that an earlier step of this segment has made.
            made = () if any(each.functions for each in [*steps, *later]) else declared.keys() - lost.keys()
            columns = _with_roles(columns, [*steps[at:], *later], [*sorted(made), *paths], declared)
        # A worker gets no connector, which would make it load TFDS.
        inputs.append({path: replace(info, feature=None) for path, info in columns.items()})
        given = step.bind(columns)
        for name in kept:
            if info := columns.get(name, columns.get(name + UNSTORED)):
                given[name + UNSTORED] = ColumnInfo(classes=info.classes, is_recoded=info.is_recoded)
        columns = given
    return [*inputs, columns]


def columns_found(columns: Columns, found: ScanResult) -> Columns:
    """Correct the columns by what a function has given. Boxes or masks that it has renamed are lost."""
    paths = set(found.profile.paths())
    roles = {info.role for path, info in columns.items() if path in paths}
    lost = {
        path: ColumnInfo(role=LOST)
        for path, info in columns.items()
        if info.role not in {None, "image", *roles}
    }
    # A label under a new name is one if it has its ids in every batch.
    renamed = {
        new: ColumnInfo(info.classes, classes=info.classes, is_recoded=info.is_recoded)
        for path, info in columns.items()
        if info.class_names and path not in paths
        for new in sorted(paths)
        if f"{RENAMED}{path} to {new}" in found.counts and f"{RECODED}{path} to {new}" not in found.counts
    }
    return (
        lost
        | renamed
        | {
            path: replace(info, is_recoded=info.is_recoded or RECODED + path in found.counts)
            for path, info in columns.items()
            if path in paths or info.role == LOST
        }
    )


def differing_classes(scans: Sequence[ScannedSource]) -> list[str]:
    """Name the labels whose ids do not mean the same in all of some inputs that have them."""
    labels = {path for scan in scans for path, info in scan.columns.items() if info.class_names}
    return [
        path
        for path in sorted(labels)
        if len({s.columns.get(path, ColumnInfo()).classes for s in scans if any(s.found.profile.at(path))})
        > 1
    ]


def _with_roles(
    columns: Columns, steps: Sequence[Step], paths: Collection[str], declared: Mapping[str, str]
) -> Columns:
    """Add the roles that the steps to come, and the features after them, give to the columns."""
    origins = passed_on(steps, {path: path for path in paths})
    roles = {path: role for step in steps for path, role in step.roles.items()}
    roles |= {path: info.role for path, info in columns.items() if info.role}
    roles |= {origins[path]: role for path, role in declared.items() if path in origins}
    for path, role in declared.items():
        # Some step makes it, out of columns that nothing names.
        if role != "image" and path not in origins and role not in roles.values():
            roles.setdefault(path, LOST)
    return columns | {
        path: replace(columns.get(path, ColumnInfo()), role=role) for path, role in roles.items()
    }
