"""Whether the files, sources and splits of a build call the same things by the same names."""

import re
from collections.abc import Container, Mapping
from itertools import combinations

from airflow_tfrecord.errors import BadInputError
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
    """Stop for two columns of one kind, of which some files have the one, some the other, and none both."""
    headers = {frozenset(names): file for scan in scans[::-1] for names, file in scan.found.headers[::-1]}
    # Files that differ in so many ways are sparse by design.
    if not 1 < len(headers) <= MOST_HEADERS:
        return
    alike: dict[tuple[frozenset[frozenset[str]], str], str] = {}
    for name in sorted(frozenset.union(*headers) - frozenset.intersection(*headers)):
        having = frozenset(header for header in headers if name in header)
        alike.setdefault((having, _kind_of(name, scans)), name)
    for ((files, kind), name), ((others, other_kind), other) in combinations(alike.items(), 2):
        is_row_id = any(map(_ROW_ID.fullmatch, (name, other))) and not (
            "id" in name.lower() and "id" in other.lower()
        )
        if kind == other_kind and files.isdisjoint(others) and not is_row_id:
            first, second = (min(map(headers.__getitem__, each)) for each in (files, others))
            raise_doubt(
                "renamed_columns",
                f'{first} has a column "{name}", {second} has "{other}", and no file has both. If one was '
                "renamed, give those files a source of their own, and rename it back with steps.Select.",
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
                        f'In "{path}", {title} and {other} share no class: one has '
                        f"{show(sorted(values), path)}, "
                        f"and the other {show(sorted(theirs), path)}. Give the classes the same names in "
                        f"both.",
                        accepted,
                    )


def check_ids(layout: Group, scans: list[ScannedSource], inferred: Container[str]) -> None:
    """Stop for a label that is declared as mere numbers, if those stand for other classes in each input."""
    for path, leaf, _ in leaves(layout):
        if not leaf.names and leaf.type != "text" and path not in inferred:
            found = sorted(
                {scan.columns[path].class_names for scan in scans if path in scan.columns}, key=len
            )
            if any(found[-1][: len(names)] != names for names in found):
                raise BadInputError(
                    f'The ids in "{path}" stand for other classes in each input. Declare it as "label", or '
                    "as a ClassLabel with names, so that the classes are matched by name."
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
