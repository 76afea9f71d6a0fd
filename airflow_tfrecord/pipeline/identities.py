"""Giving rows their keys and splits in the middle of a plan, for a step that works within each split."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from airflow_tfrecord.pipeline.divide import Divider
from airflow_tfrecord.pipeline.scanned import ScannedSource, layout_with_classes, take_unstored
from airflow_tfrecord.schema.inference.infer import column_types
from airflow_tfrecord.schema.inference.profile import Profile, total_profile
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.staging.prepared import Prepared


def divide_now(
    splits: Sequence[str],
    scans: list[ScannedSource],
    divider: Divider,
    types: Mapping[str, str],
    also: Collection[str] = (),
) -> Prepared:
    """
    Describe rows as if they were stored as they are, divide them, and deal with their repeated keys.

    :param types: What some of the columns are declared as.
    :param also: The columns to describe, beside those that identify or divide the rows.
    """
    settings, profile = divider.settings, total_profile(scan.found.profile for scan in scans)
    unstored, columns = take_unstored(profile, scans, settings.accept), profile.fields or {}
    for scan in scans:
        scan.check_key()
    names = {*also, *divider.columns, *(name for scan in scans for name in scan.key)}
    if settings.ratios and not all(scan.has_keys for scan in scans):
        # A later step may be there to mend a column that has no type.
        names |= {name for name, kind in column_types(profile, types).items() if not isinstance(kind, str)}
    own = Profile(fields={name: column for name, column in columns.items() if name in names})
    layout = layout_with_classes(own, scans, settings.accept, types)
    # The order of the examples is no concern here.
    shuffled = msgspec.structs.replace(settings, shuffle=True)
    pinned = [scan.pinned(splits, shuffled, Group(unstored.fields | layout.fields)) for scan in scans]
    prepared = Prepared(settings, layout, {}, pinned, [], [], unstored=unstored, rule=divider.rule)
    return divider.divide(prepared, within_splits=True)
