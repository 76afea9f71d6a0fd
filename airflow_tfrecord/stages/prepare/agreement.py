"""Whether the files, sources and splits of a build call the same things by the same names."""

import re
from collections.abc import Container, Mapping

from airflow_tfrecord.pipeline.scan_unit import MOST_HEADERS
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import Group, leaves
from airflow_tfrecord.schema.spelling import NULL_WORDS
from airflow_tfrecord.spec.doubts import raise_doubt
from airflow_tfrecord.staging.splits import splits_title

# A test split often has one of these where the training split has its label.
_ROW_ID = re.compile(r"(?i)(row_?)?(id|index)")
_NUMBERS = {Evidence.INT64, Evidence.FLOAT32, Evidence.CELL_INT, Evidence.CELL_FLOAT}
_TEXT = {Evidence.TEXT, Evidence.CELL_TEXT}


def check_columns(scans: list[ScannedSource], accepted: Container[str]) -> None:
    """Stop for two columns of one kind, of which every file has the one or the other."""
    headers = {frozenset(names): file for scan in scans[::-1] for names, file in scan.found.headers[::-1]}
    # Files that differ in so many ways are sparse by design.
    if not 1 < len(headers) <= MOST_HEADERS:
        return
    having: dict[tuple[bool, ...], list[str]] = {}
    for name in sorted(frozenset.union(*headers) - frozenset.intersection(*headers)):
        if not _ROW_ID.fullmatch(name):
            having.setdefault(tuple(name in header for header in headers), []).append(name)
    files = list(headers.values())
    for places, names in having.items():
        others = having.get(tuple(not has for has in places), [])
        kinds = {_kind_of(other, scans): other for other in reversed(others)}
        for name in (name for name in names if _kind_of(name, scans) in kinds):
            raise_doubt(
                "renamed_columns",
                f'{files[places.index(True)]} has a column "{name}", {files[places.index(False)]} has '
                f'"{kinds[_kind_of(name, scans)]}", and no file has both. If one was renamed, give those '
                "files a source of their own, and rename it back with steps.Select.",
                accepted,
            )


def check_classes(
    layout: Group,
    of_splits: Mapping[str, Profile],
    by_splits: Mapping[tuple[str, ...], list[ScannedSource]],
    accepted: Container[str],
) -> None:
    """Stop for splits, or sources of one split, that each have several classes and share none."""
    groups = [{f'the split "{name}"': profile for name, profile in of_splits.items()}]
    for splits, scans in by_splits.items():
        groups.append(
            {f"source {n} of {splits_title(splits)}": s.found.profile for n, s in enumerate(scans, 1)}
        )
    for path in (path for path, leaf, _ in leaves(layout) if leaf.numbers_are_names):
        for group in groups:
            classes = {title: _values_at(profile, path) for title, profile in group.items()}
            several = {title: values for title, values in classes.items() if len(values) > 1}
            for title, values in several.items() if len(several) > 1 else ():
                others = {name: own for name, own in several.items() if name != title}
                if all(map(values.isdisjoint, others.values())):
                    other, theirs = next(iter(others.items()))
                    raise_doubt(
                        "disjoint_classes",
                        f'In "{path}", {title} and {other} share no class: one has {show(sorted(values))}, '
                        f"and the other {show(sorted(theirs))}. Give the classes the same names in both.",
                        accepted,
                    )


def _kind_of(name: str, scans: list[ScannedSource]) -> str:
    columns = [column for scan in scans if (column := (scan.found.profile.fields or {}).get(name))]
    if any(column.fields is not None or column.item for column in columns):
        return "nested"
    seen = {sign for column in columns for sign in (column.single or column).evidence}
    return "text" if seen & _TEXT else "numbers" if seen & _NUMBERS else "other"


def _values_at(profile: Profile, path: str) -> set[str]:
    values = (value for part in profile.at(path) for value in part.distinct)
    return {value.casefold() for value in values if value.lower() not in NULL_WORDS}
