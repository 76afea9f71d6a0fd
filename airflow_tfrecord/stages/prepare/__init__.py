"""Prepare: pin the input, settle one schema for all splits, and name the build."""

import dataclasses
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from airflow_tfrecord.commit import existing
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.pickling import own_code
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import BadInputError, EmptySplitError, InvalidSpecError
from airflow_tfrecord.schema.inference.infer import no_such_column
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.shuffle.shards import check_shardable
from airflow_tfrecord.sources.base import Purpose
from airflow_tfrecord.sources.rows import UNSTORED
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.dataset import UNORDERED_FIRST, DatasetSpec
from airflow_tfrecord.spec.identity import encoded
from airflow_tfrecord.stages.prepare.about import about_all, with_about, with_defaults
from airflow_tfrecord.stages.prepare.declarations import Declarations
from airflow_tfrecord.stages.prepare.dividing import divided
from airflow_tfrecord.stages.prepare.fitted_features import declarations_for, features_for
from airflow_tfrecord.stages.prepare.input_features import found_features, input_features, is_label
from airflow_tfrecord.stages.prepare.overlap import check_overlap
from airflow_tfrecord.stages.prepare.passes import Passes
from airflow_tfrecord.stages.prepare.pinning import Pinner
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.stages.prepare.request import published_from, request_of
from airflow_tfrecord.stages.prepare.scan import Scan, Scanner
from airflow_tfrecord.stages.prepare.settling import settle, with_outputs
from airflow_tfrecord.staging.digests import Hasher, on_any_machine
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.prepared import Prepared, save
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.staging.splits import named
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.fingerprint import fingerprint, release
from airflow_tfrecord.transform.fitted import published_in
from airflow_tfrecord.transform.tracing import check_without_data


def prepare_dataset(
    spec: DatasetSpec,
    engine: Engine,
    *,
    run: str = "",
    attempt: str | None = None,
    area: Area | None = None,
    is_alone: bool = False,
    may_recognize: bool = False,
    stays_here: bool = False,
) -> Build:
    """
    Read all of a dataset's input once, and store what the later stages need to know of it.

    :param run: Names the DAG run, which gets a staging area of its own.
    :param attempt: Names a series of retries, within which what users' code yielded is kept.
    :param area: The staging area, if it is not the run's.
    :param is_alone: Whether the engine ends after this stage, so that starting its workers early is a waste.
    :param may_recognize: Whether the caller asks if the build is ``unchanged``, and then runs only publish.
    :param stays_here: Whether this process runs the later stages too.
    """
    recipe = Recipe.of_dataset(spec)
    existing.check_replaceable(recipe.destination, None, overwrite=recipe.overwrite)
    area = area or recipe.area(run)
    build = prepare(
        recipe, engine, area, attempt, is_alone=is_alone, may_recognize=may_recognize, stays_here=stays_here
    )
    existing.check_replaceable(recipe.destination, build.metadata, overwrite=recipe.overwrite)
    return build


def prepare(
    recipe: Recipe,
    engine: Engine,
    area: Area,
    attempt: str | None,
    *,
    is_alone: bool = False,
    may_recognize: bool = False,
    stays_here: bool = False,
) -> Build:
    """List the sources, scan them, settle the schema, and name the build by all of that."""
    spec, sources = recipe.spec, recipe.spec._sources
    if recipe.transform:
        check_without_data(recipe.transform)
    steps = [step for source in sources.values() for step in source._all_steps]
    for step in steps:
        step.check()
    given = published_in(recipe.destination.beside(recipe.transform_from)) if recipe.transform_from else None
    # "label" says that a column is one, and leaves its classes to the input if that names them.
    typed = tuple(name for name, feature in spec.features.items() if feature != "label")
    purpose = Purpose(recipe.output, (), recipe.settings.config, len(sources) == 1, typed, tuple(spec.accept))
    listed = {splits: (s, s.listing(replace(purpose, splits=splits))) for splits, s in sources.items()}
    check_overlap(listed, recipe)
    about = about_all(listing for _, listing in listed.values())
    if recipe.settings.export is None:
        recipe = dataclasses.replace(recipe, settings=with_defaults(recipe.settings, about))
    units = [unit for _, listing in listed.values() for unit in listing.units]
    request = request_of(recipe, listed)
    if may_recognize and request and (built := published_from(request, recipe)):
        build = _build(recipe, area, units, built.splits[0].build.id, built.splits[0].build.metadata)
        save(build.files.prepared, built)
        return build
    places = [*(unit.root for unit in units), *(place for step in steps for place in step.locations)]
    cache = recipe.cache.uses if recipe.cache else None
    engine.work_in(WorkerContext.of(recipe.destination, area.jobs, places, cache))
    if not is_alone:
        engine.expect([None] if spec._has_own_code else [unit.size for unit in units])

    own = input_features(listed.values(), typed)
    declared = {n: f for n, f in spec.features.items() if n in typed or not is_label(own.get(n))}
    fitted = features_for(given) if given else {}
    declare = partial(Declarations.of, takes_payloads=recipe.settings.record_format.takes_whole)
    code = [(list(map(_code_of, s._functions)), encoded(s, secrets=True)) for s in sources.values()]
    passes = Passes(engine, area, spec.max_bad_records, content_hash(attempt or secrets.token_hex(), code))
    hasher = (
        None if stays_here and engine.is_local else Hasher(engine, area, recipe.destination, recipe.cache)
    )
    scanner = Scanner(
        Pinner(engine, area, hasher),
        passes,
        declare(own | fitted | declared),
        recipe.dividing_columns,
        purpose.accepted,
    )
    scans = {
        splits: _checked(recipe.settings, splits, scanner.scan(named(splits), source, listing))
        for splits, (source, listing) in listed.items()
    }

    for splits, some in scans.items() if len(scans) > 1 else ():
        _check_comparable(splits[0], some, recipe.dividing_columns)
    profiles = [scan.found.profile for some in scans.values() for scan in some]
    own, features = found_features(own, declared, [scan for some in scans.values() for scan in some])
    declarations = (
        declarations_for(given, profiles, own | fitted, features) if given else declare(own | features)
    )
    prepared = settle(recipe, declarations, scans)
    given = given._on(prepared.layout) if given else None
    prepared = with_about(with_outputs(prepared, recipe, given, declarations), about)
    prepared = replace(prepared, release=release())
    name = fingerprint(_on_any_machine(prepared) if hasher else prepared, spec.worker_memory)
    build = _build(recipe, area, units, name, _metadata_id(prepared))
    request = None if passes.unrepeatable else request
    save(build.files.prepared, replace(divided(build, prepared, engine), request=request))
    return replace(build, fitted=StagedTransform.store(build.files, given).content) if given else build


def _build(recipe: Recipe, area: Area, units: list[Unit], name: str, metadata: str) -> Build:
    return Build(
        version_dir=recipe.destination,
        staging=area.folder,
        id=name,
        metadata=metadata,
        inputs=sorted({unit.root.url for unit in units if unit.root}),
        cache=recipe.cache.folder if recipe.cache else None,
        workers=recipe.spec.workers,
        overwrite=recipe.overwrite,
        runner=recipe.spec._runner,
        worker_memory=recipe.spec.worker_memory,
        dataset=recipe.settings.name,
    )


def _on_any_machine(prepared: Prepared) -> Prepared:
    sources = [
        replace(
            source,
            files=list(map(on_any_machine, source.files)),
            units=list(map(on_any_machine, source.units)),
        )
        for source in prepared.sources
    ]
    return replace(prepared, sources=sources)


def _checked(settings: Settings, splits: tuple[str, ...], scans: list[Scan]) -> list[Scan]:
    """Refuse now what is already known to fail."""
    units = [unit for scan in scans for unit in scan.found.units]
    for first in (record for scan in scans for record in scan.found.set_aside if not units):
        raise BadInputError(
            f'Every row of "{splits[0]}" is a bad record, such as {first.full_place}: {first.reason}.'
        )
    if not units and any(scan.found.count for scan in scans if "steps" in scan.description):
        hint = " No file has enough tokens for Pack. Set its pad." * any(scan.is_packed for scan in scans)
        raise EmptySplitError(f'The steps leave no row for the split "{splits[0]}".{hint}')
    check_shardable(
        splits[0], sum(unit.num_rows for unit in units), None if splits[1:] else settings.num_shards
    )
    what = "The input" if splits[1:] or settings.ratios else f'The input of "{splits[0]}"'
    for scan in (scan for scan in scans if scan.found.units):
        if scan.found.units[0].is_unordered and settings.ordering.repeats == "first":
            raise InvalidSpecError(UNORDERED_FIRST)
        if scan.is_packed and settings.ordering.repeats == "first":
            raise InvalidSpecError(
                'on_duplicate="first" drops rows after the steps, when Pack has joined them. Build a version '
                "without the repeats first, and pack that with sources.Dataset."
            )
        for name in getattr(scan.source, "columns", None) or ():
            if name not in scan.columns:
                raise no_such_column(name, scan.columns, "columns", what)
        columns = [name.removesuffix(UNSTORED) for name in scan.found.profile.fields or {}]
        for name in scan.key:
            if name not in columns:
                raise no_such_column(name, [*columns, *scan.found.unread], "key", what)
    return scans


def _check_comparable(split: str, scans: list[Scan], columns: tuple[str, ...]) -> None:
    """A split that has no value to compare would pass the check disjoint_splits, whatever it leaks."""
    fields = [(name, column) for scan in scans for name, column in (scan.found.profile.fields or {}).items()]
    present = [name.removesuffix(UNSTORED) for name, column in fields if column.proven or column.single]
    for name in (name for name in columns if name not in present):
        raise BadInputError(
            f'The input of "{split}" has no value in a column "{name}", so the check disjoint_splits has '
            f"nothing to compare. It has values in {show(present)}."
        )


def _metadata_id(prepared: Prepared) -> str:
    settings = prepared.settings
    shown = (
        settings.name,
        settings.config,
        settings.version,
        settings.description,
        settings.filepath_template,
    )
    # Manifests hold this name, so a setting counts only where it differs from its default.
    extra = [(settings.file_format, settings.index)] * (settings.file_format != "tfrecord" or settings.index)
    return content_hash(
        shown,
        settings.shuffle,
        prepared.splits,
        prepared.feature_files,
        *extra,
        *filter(None, [prepared.about]),
    )


def _code_of(function: Callable[..., object]) -> list[bytes]:
    """Return the files behind a function, so that a retry after a fix does not keep the old rows."""
    files = own_code(function)
    # A script or an installed package, if it defines the function itself.
    with suppress(AttributeError, OSError):
        files.append(Path(getattr(function, "func", function).__code__.co_filename).read_bytes())
    return files
