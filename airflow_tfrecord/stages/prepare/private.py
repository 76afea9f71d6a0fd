"""Which columns are private: those of the spec, of the dataset's other versions, and of the input."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from airflow_tfrecord.catalog.lifecycle import aside_of, state_of
from airflow_tfrecord.catalog.manifest import read_manifest
from airflow_tfrecord.catalog.versions import latest_in, neighbour_of, rank_of
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError
from airflow_tfrecord.pipeline.plan import Plan
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.schema.privacy import EVERYTHING, KEY, overlaps
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.staging.prepared import Prepared


def private_columns(recipe: Recipe, plans: Sequence[Plan]) -> list[str]:
    """Name them as they are after the steps. What was private once stays so, also after a fresh start."""
    names, own = set(recipe.settings.private), recipe.destination
    folders = [] if recipe.settings.export else [own, neighbour_of(own), latest_in(own.parent)]
    with suppress(CorruptDatasetError):
        withdrawn = [] if recipe.settings.export else [own.parent / n for n in state_of(own.parent).withdrawn]
        folders += map(aside_of, sorted(withdrawn, key=rank_of)[-1:])
    if recipe.takes_other_transform and recipe.transform_from:
        folders.append(own.beside(recipe.transform_from))
    for folder in filter(None, dict.fromkeys(folders)):
        with suppress(CorruptDatasetError, InvalidSpecError):
            names.update(manifest.private if (manifest := read_manifest(folder)) else ())
    return sorted(names.union(*(plan.private_outputs(names) for plan in plans)))


def hidden_columns(recipe: Recipe, plans: Sequence[Plan]) -> list[str]:
    """Name all whose values no message may quote: also those that the private ones are made of."""
    names = {name for plan in plans for name in plan.origins_of(recipe.settings.private)}
    names.update(name for plan in plans for each in plan.walk() for name in each.listing.private)
    keys = [name for plan in plans for each in plan.walk() for name in each.source._key_columns]
    compared = recipe.checks.disjoint_splits
    keys += [] if isinstance(compared, bool) else compared
    # Nothing says what a generator makes its keys of.
    has_own_keys = any((p.listing.reader or p.source).yields_objects for plan in plans for p in plan.walk())
    return sorted(
        names | ({KEY} if names and (has_own_keys or any(overlaps(k, names) for k in keys)) else set())
    )


def with_private_outputs(
    prepared: Prepared, named: Collection[str], scans: Sequence[ScannedSource]
) -> Prepared:
    """Add what a transform makes of private columns. Refuse an unknown name, as a typo would leak."""
    private, graph = prepared.settings.private, prepared.transform
    layouts = (prepared.columns, prepared.stored_layout)
    inputs = [*scans, *(each for scan in scans for _, own in scan.tables for each in own)]
    known = [
        *(path for layout in layouts for path, _, _ in leaves(layout)),
        *(n for s in inputs for n in s.input_names),
    ]
    for name in (name for name in named if not any(overlaps(path, [name]) for path in known)):
        raise no_such_column(name, known, "private")
    made = [
        name
        for name, node in (graph.outputs.items() if graph else ())
        if graph and any(overlaps(c, private) for c in graph.columns_for([node], once_fitted=False).fields)
    ]
    made += prepared.stored_layout.fields if EVERYTHING in private else []
    return replace(
        prepared, settings=replace(prepared.settings, private=sorted({*private, *made} - {EVERYTHING}))
    )
