"""The features that the input itself declares, as a published version or Hugging Face's metadata does."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.schema.findings import total_of
from airflow_tfrecord.schema.layout import Classes, leaves
from airflow_tfrecord.sources.base import Listing, Source
from airflow_tfrecord.stages.prepare.scan import Scan
from airflow_tfrecord.steps.base import passed_on

Listed = Iterable[tuple[Source, Listing]]


def input_features(listed: Listed, declared: Collection[str]) -> dict[str, Any]:
    """Return them under their names after the steps, but for those that the user has ``declared``."""
    found: dict[str, list[Any]] = {}
    for path, feature in _each_feature(listed):
        if not any(f"{path}/".startswith(f"{name}/") for name in declared):
            found.setdefault(path, []).append(feature)
    return {path: features[0] for path, features in found.items() if _agree(path, features)}


def found_features(
    own: Mapping[str, Any], declared: Mapping[str, Any], scans: list[Scan]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Complete the input's ``own`` features and the ``declared`` ones by what only the scans show."""
    images = {name: "image" for scan in scans for name in scan.images if name not in declared}
    # A function or a step may have dropped a column that the input declares.
    left = {path for scan in scans for path in scan.found.profile.paths()}
    features = dict(declared)
    for path in (path for path, feature in declared.items() if feature == "audio"):
        from airflow_tfrecord.schema.media.sounds import audio_feature

        features[path] = audio_feature(path, total_of(scan.found.counts for scan in scans))
    return {path: feature for path, feature in {**images, **own}.items() if path in left}, features


def is_label(feature: Any) -> bool:
    """Tell whether the input itself gives a column its classes."""
    from airflow_tfrecord.schema.connectors import layout_of

    if feature is None or isinstance(feature, str | Classes):
        return isinstance(feature, Classes)
    return all(leaf.type == "label" for _, leaf, _ in leaves(layout_of(feature)))


def _each_feature(listed: Listed) -> Iterable[tuple[str, Any]]:
    for source, listing in listed:
        own = [*source.default_features.items(), *listing.features.items(), *_each_feature(listing.parts)]
        for path, feature in own:
            yield from passed_on(source.steps, {path: feature}).items()


def _agree(path: str, features: list[Any]) -> bool:
    """Where sources differ on plain values, those decide the type. That cannot work for labels."""
    from airflow_tfrecord.schema.connectors import is_columnar, layout_of

    layouts = [each if isinstance(each, str | Classes) else layout_of(each) for each in features]
    if all(layout == layouts[0] for layout in layouts):
        return True
    for feature, layout in zip(features, layouts, strict=True):
        if (
            isinstance(layout, str | Classes)
            or not is_columnar(feature)
            or any(leaf.type == "label" for _, leaf, _ in leaves(layout))
        ):
            raise BadInputError(
                f'The inputs declare "{path}" in different ways, such as with other classes. '
                "Declare it in features, if its values mean the same in all of them."
            )
    return False
