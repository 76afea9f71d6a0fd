"""What the spec, a fitted transform, the input and an earlier version declare the columns as."""

from collections.abc import Sequence
from typing import Any

from airflow_tfrecord.pipeline.declarations import Declarations, declared_features
from airflow_tfrecord.pipeline.features import scanned_features
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.layout import is_within, leaves
from airflow_tfrecord.stages.prepare.fitted_features import declarations_for, features_for
from airflow_tfrecord.stages.prepare.listing import ListedInput


def declared_by_user(listed: ListedInput) -> dict[str, Any]:
    """Return the spec's features, and those that the transform of another dataset was fitted on."""
    fitted = features_for(listed.fitted) if listed.fitted and listed.recipe.takes_other_transform else {}
    return fitted | declared_features(listed.recipe.spec.features)


def carried_kinds(listed: ListedInput) -> dict[str, str]:
    """Return the labels, images and sounds of the earlier version, as far as nothing else declares them."""
    inputs = (item for plan in listed.plans for columns in plan.output_columns for item in columns.items())
    declared = [*declared_by_user(listed), *(path for path, info in inputs if info.feature is not None)]
    kinds = {path: leaf.open_kind for path, leaf, _ in leaves(listed.earlier_layout)}
    return {path: kind for path, kind in kinds.items() if kind and not is_within(path, declared)}


def declare(listed: ListedInput, scans: Sequence[ScannedSource], earlier: EarlierSchema) -> Declarations:
    """Declare the columns, now that the scans show which there are."""
    spec, settings = listed.recipe.spec, listed.recipe.settings
    found = {path for scan in scans for path in scan.found.profile.paths()}
    declared = {path: kind for path, kind in carried_kinds(listed).items() if path in found}
    features = scanned_features(scans, declared | declared_features(spec.features), settings.fill, earlier)
    if sounds := sound_kinds(listed, scans):
        from airflow_tfrecord.schema.media.sounds import audio_feature

        features |= {path: audio_feature(kind) for path, kind in sounds.items() if path in features}
    if listed.fitted and listed.recipe.takes_other_transform:
        return declarations_for(listed.fitted, [s.found.profile for s in scans], features, spec.features)
    return Declarations.of(features, takes_payloads=settings.record_format.takes_whole)


def sound_kinds(listed: ListedInput, scans: Sequence[ScannedSource]) -> dict[str, Any]:
    """Return the kind of each column that is read as "audio". One without sounds keeps its earlier kind."""
    declared = carried_kinds(listed) | dict(listed.recipe.spec.features)
    if not (paths := [path for path, feature in declared.items() if feature == "audio"]):
        return {}
    from airflow_tfrecord.schema.media.sound_files import Kind
    from airflow_tfrecord.schema.media.sounds import kind_of_sounds

    counts, bits = total_of(scan.found.counts for scan in scans), listed.earlier_record.sound_bits
    before = {
        path: Kind(leaf.sample_rate, (*leaf.shape, 1)[1] or 1, bits.get(path, 0))
        for path, leaf, _ in leaves(listed.earlier_layout)
        if leaf.sample_rate
    }
    return {path: kind_of_sounds(path, counts) or before.get(path) for path in paths}
