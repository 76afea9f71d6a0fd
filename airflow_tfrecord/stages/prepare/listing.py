"""The first part of prepare, which reads no rows: compiling the plans, and pinning their files."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import SchemaRecord
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, neighbour_of
from airflow_tfrecord.commit import existing
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, VersionExistsError
from airflow_tfrecord.evolution.baseline import Baseline, find_baseline
from airflow_tfrecord.pipeline.declarations import features_identity
from airflow_tfrecord.pipeline.overlap import check_overlap
from airflow_tfrecord.pipeline.plan import Plan, compile_source
from airflow_tfrecord.pipeline.row_keys import key_layout
from airflow_tfrecord.pipeline.scan_unit import changed_while_read
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.schema.privacy import hiding
from airflow_tfrecord.sources.base import ListingContext
from airflow_tfrecord.sources.units import ABSENT, InputFile, Unit
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.spec.shared import PREVIOUS
from airflow_tfrecord.stages.prepare.dataset_info import merge_dataset_info, with_defaults
from airflow_tfrecord.stages.prepare.private import hidden_columns, private_columns
from airflow_tfrecord.stages.prepare.recipe import NOT_IN_IDENTITY, Recipe
from airflow_tfrecord.staging.cache import Memos
from airflow_tfrecord.staging.digests import Hasher
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import save
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.unchanged import built_from
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.identities import with_digest
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import FittedTransform, has_transform, published_in
from airflow_tfrecord.transform.tracing import check_without_data


@dataclass(frozen=True)
class ListedInput:
    """
    A recipe, with the plan of each of its sources.

    :param baseline: What its schema starts from, unless it starts afresh.
    :param fitted: The transform that it takes from another version.
    :param dataset_info: What the sources say of their data.
    :param request: Names the settings and the input, if nothing else can change the result.
    """

    recipe: Recipe
    area: Area
    plans: list[Plan]
    baseline: Baseline | None
    fitted: FittedTransform | None
    dataset_info: dict[str, Any]
    request: str | None

    @cached_property
    def earlier_layout(self) -> Group:
        """The types that carry over. A column that has become the key cannot stay one of floats."""
        columns = self.baseline.schema.known_layout.fields if self.baseline and self.baseline.schema else {}
        keys = {name for plan in self.plans for each in plan.inputs for name in each.source._key_columns}
        return Group({name: node for name, node in columns.items() if name not in keys or key_layout(node)})

    @property
    def earlier_record(self) -> SchemaRecord:
        schema = self.baseline.schema if self.baseline else None
        return schema.record if schema and schema.record else SchemaRecord()

    @cached_property
    def private(self) -> list[str]:
        return hidden_columns(self.recipe, self.plans)

    @property
    def units(self) -> list[Unit]:
        return [
            unit
            for plan in self.plans
            for each in plan.walk()
            if not each.parts
            for unit in each.listing.units
        ]

    @property
    def worker_context(self) -> WorkerContext:
        steps = (step for plan in self.plans for each in plan.walk() for step in each.steps)
        places = [*(unit.root for unit in self.units), *(place for step in steps for place in step.locations)]
        cache = self.recipe.cache.uses if self.recipe.cache else None
        return WorkerContext.of(self.recipe.destination, self.area.jobs, places, cache, self.private)

    def build(self, name: str, metadata: str) -> Build:
        recipe = self.recipe
        return Build(
            version_dir=recipe.destination,
            staging=self.area.folder,
            id=name,
            metadata=metadata,
            inputs=sorted({unit.root.url for unit in self.units if unit.root}),
            cache=recipe.cache.folder if recipe.cache else None,
            workers=recipe.spec.workers,
            overwrite=recipe.overwrite,
            runner=recipe.spec._runner,
            worker_memory=recipe.spec.worker_memory,
            dataset=recipe.settings.name,
            private=self.private,
        )


def list_input(recipe: Recipe, area: Area) -> ListedInput:
    """List the sources, and refuse what is wrong before any row is read."""
    spec, sources = recipe.spec, recipe.spec._sources
    recipe.check_replaceable(None)
    if recipe.transform:
        check_without_data(recipe.transform)
    origin, overwrite = recipe.schema_from, recipe.overwrite
    baseline = None if origin is None else find_baseline(recipe.destination, origin, overwrite=overwrite)
    fitted = _fitted_before(recipe, baseline)
    typed = tuple(name for name, feature in spec.features.items() if feature != "label")
    memos = Memos(recipe.cache) if recipe.cache else None
    context = ListingContext(
        recipe.output, (), recipe.settings.config, len(sources) == 1, typed, tuple(spec.accept), memos=memos
    )
    with hiding(recipe.settings.private):
        plans = [
            compile_source(source, replace(context, splits=splits)) for splits, source in sources.items()
        ]
    if memos and memos.used:
        memos.cache.note_use(recipe.destination, area, sorted(memos.used))
    check_overlap(plans, recipe.settings.accept, has_rule=recipe.rule is not None)
    info = merge_dataset_info([each.listing.dataset_info for plan in plans for each in plan.inputs])
    if recipe.settings.export is None:
        recipe = dataclasses.replace(recipe, settings=with_defaults(recipe.settings, info))
    recipe = dataclasses.replace(
        recipe, settings=replace(recipe.settings, private=private_columns(recipe, plans))
    )
    return ListedInput(recipe, area, plans, baseline, fitted, info, _request(recipe, plans, baseline))


def recognize(listed: ListedInput) -> Build | None:
    """Return a build with nothing to do, if the version was built from this input and is still whole."""
    recipe = listed.recipe
    # A build in full then says what is wrong, or mends it.
    with suppress(CorruptDatasetError, VersionExistsError):
        earlier = built_from(listed.request, recipe.destination) if listed.request else None
        if earlier and not existing.is_due(recipe.destination, earlier.content, overwrite=recipe.overwrite):
            build = listed.build(earlier.splits[0].build.id, earlier.splits[0].build.metadata)
            save(build.files.prepared, earlier)
            return build
    return None


def hash_local_files(listed: ListedInput, engine: Engine) -> ListedInput:
    """Pin local files by their content too, so that another machine can tell that its copies are the same."""
    engine.work_in(listed.worker_context)
    change = partial(
        _with_digests, Hasher(engine, listed.area, listed.recipe.destination, listed.recipe.cache)
    )
    return dataclasses.replace(listed, plans=[plan.with_units(change) for plan in listed.plans])


def _fitted_before(recipe: Recipe, baseline: Baseline | None) -> FittedTransform | None:
    own = recipe.destination
    if recipe.transform_from != PREVIOUS:
        return published_in(own.beside(recipe.transform_from)) if recipe.transform_from else None
    if baseline is None:
        if recipe.transform is None:
            raise InvalidSpecError('With schema_from=None, transform_from="previous" needs a transform.')
        return None
    folder = (
        baseline.neighbour.folder if baseline.neighbour else own if is_complete(own) else neighbour_of(own)
    )
    if recipe.transform and not (folder and has_transform(Version.open(folder))):
        return None
    if folder is None:
        raise InvalidSpecError(
            f'transform_from is "previous", and {own.parent} has no version yet. Give the function as '
            "transform too, and the first version fits it."
        )
    return published_in(folder)


def _request(recipe: Recipe, plans: list[Plan], baseline: Baseline | None) -> str | None:
    if recipe.settings.export or recipe.transform or recipe.transform_from:
        return None
    inputs = [(plan.splits, plan.identity) for plan in plans]
    if any(identity is None for _, identity in inputs):
        return None
    spec = encoded(recipe.spec, without=NOT_IN_IDENTITY)
    # Otherwise the version starts from its own schema, whatever was published since.
    given = baseline.schema if baseline and recipe.schema_from != PREVIOUS else None
    features = features_identity(recipe.spec.features), given and (given.layout, given.record)
    return fingerprint(spec, recipe.settings, recipe.rule, features, inputs)


def _with_digests(hasher: Hasher, title: str, units: list[Unit]) -> list[Unit]:
    listed = dict.fromkeys((u.root, u.files) for u in units if u.root and u.root.is_local and u.files)
    groups = [(root, tuple(file for file in files if file.identity != ABSENT)) for root, files in listed]
    pinned: dict[tuple[Location | None, InputFile], InputFile] = {}
    for (root, files), digests in zip(
        groups, hasher.digests(f"Hashing the files of {title}", groups), strict=True
    ):
        for file, digest in zip(files, digests, strict=True):
            # The listing may have read its footer, so it has to be the very same until it is hashed.
            now = (root / file.name).stat()
            if digest is None or now is None or now.identity != file.identity:
                raise changed_while_read((root / file.name).url)
            pinned[root, file] = replace(file, identity=with_digest(file.identity, digest))
    if not pinned:
        return units
    return [replace(unit, files=tuple(pinned.get((unit.root, f), f) for f in unit.files)) for unit in units]
