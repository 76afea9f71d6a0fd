"""Naming all that decides a version's content, without reading its input, where that can be done."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from airflow_tfrecord import sources, steps
from airflow_tfrecord.commit import existing
from airflow_tfrecord.errors import CorruptDatasetError, VersionExistsError
from airflow_tfrecord.schema.layout import Classes
from airflow_tfrecord.sources.base import Listing, Source
from airflow_tfrecord.sources.lakehouse.reader import TableReader
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.stages.prepare.recipe import NOT_IN_IDENTITY, Recipe
from airflow_tfrecord.staging.unchanged import Built, built_from
from airflow_tfrecord.storage.fingerprint import fingerprint

Listed = Mapping[tuple[str, ...], tuple[Source, Listing]]


def request_of(recipe: Recipe, listed: Listed) -> str | None:
    """Name a dataset's settings and input, unless users' code or a database has a say."""
    spec, parts = recipe.spec, [part for pair in listed.values() for part in _with_parts(*pair)]
    if recipe.settings.export or recipe.transform or recipe.transform_from or spec._has_own_code:
        return None
    for source, listing in parts:
        kinds = [(sources, type(source)), *((steps, type(step)) for step in source.steps)]
        is_ours = all(kind is getattr(module, kind.__name__, None) for module, kind in kinds)
        if not is_ours or not all(unit.files for unit in listing.units):
            return None
    return fingerprint(
        encoded(spec, without=NOT_IN_IDENTITY),
        (recipe.settings, recipe.rule),
        _declared(spec.features),
        list(listed),
        [_input(*part) for part in parts],
    )


def published_from(request: str, recipe: Recipe) -> Built | None:
    """Return the note on the version, if that was built from this request and is still there, whole."""
    # A build in full then says what is wrong, or mends it.
    with suppress(CorruptDatasetError, VersionExistsError):
        built = built_from(request, recipe.destination)
        if built and not existing.is_due(recipe.destination, built.content, overwrite=recipe.overwrite):
            return built
    return None


def _with_parts(source: Source, listing: Listing) -> Iterator[tuple[Source, Listing]]:
    yield source, listing
    for part in listing.parts:
        yield from _with_parts(*part)


def _input(source: Source, listing: Listing) -> list[object]:
    return [
        encoded(source),
        [encoded(step.describe()) for step in source.steps],
        listing.units,
        listing.notes,
        listing.empty,
        encoded(listing.snapshot),
        listing.reader.schema if isinstance(listing.reader, TableReader) else None,
        _declared(listing.features),
    ]


def _declared(features: Mapping[str, Any]) -> object:
    """Return what would be published of them, which alone has their classes and their documentation."""
    connectors = {name: each for name, each in features.items() if not isinstance(each, str | Classes)}
    if not connectors:
        return encoded(features)
    from airflow_tfrecord.schema.connectors import save_features

    return encoded(features), save_features(Declarations.of(connectors).connectors)
