"""Prepare: pin the input, settle one schema for all splits, and name the build."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from airflow_tfrecord import __version__
from airflow_tfrecord.commit import existing
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.engine.pickling import own_code
from airflow_tfrecord.engine.worker_context import WorkerContext
from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.schema.inference.evidence import Evidence
from airflow_tfrecord.schema.inference.infer import infer_layout, no_such_column
from airflow_tfrecord.schema.inference.labels import set_unlabelled_apart
from airflow_tfrecord.schema.inference.missing import notes_on_missing
from airflow_tfrecord.schema.inference.profile import Profile
from airflow_tfrecord.schema.layout import Group, Leaf, describe, with_leaves
from airflow_tfrecord.sources.base import Listing, Output, Source, Unit
from airflow_tfrecord.sources.description import describe_source
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.stages.encode import records as payloads
from airflow_tfrecord.stages.plan import check_shardable
from airflow_tfrecord.stages.prepare.declarations import Declarations, check_fill, fill_as_text
from airflow_tfrecord.stages.prepare.scan import Scan, Scanner
from airflow_tfrecord.stages.prepare.shared_keys import check_disjoint
from airflow_tfrecord.staging import prepared as staging
from airflow_tfrecord.staging.bad_records import check_limit
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.fitted import StagedTransform, features_for, labels_named_by_numbers
from airflow_tfrecord.staging.prepared import Exporting, PinnedSource, Prepared, Settings
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.row_keys import key_layout
from airflow_tfrecord.statistics.checks import check_names
from airflow_tfrecord.storage.checked import fingerprint
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.fitted import FittedTransform, published_in
from airflow_tfrecord.transform.tracing import check_without_data, trace

_MOST_NOTES = 20


def prepare_dataset(
    spec: DatasetSpec,
    engine: Engine,
    *,
    run: str = "",
    attempt: str | None = None,
    area: Location | None = None,
    is_alone: bool = False,
) -> Build:
    """
    Read all of the input once, and store what the later stages need to know of it.

    :param run: Names the DAG run, which gets a staging area of its own.
    :param attempt: Names a series of retries, within which what users' code yielded is kept.
    :param area: The staging area, if it is not the run's.
    :param is_alone: Whether the engine ends after this stage, so that starting its workers early is a waste.
    """
    spec._check_strings(rendered=True)
    version_dir = staging.version_folder(spec)
    existing.check_replaceable(version_dir, None, overwrite=spec.overwrite)
    area = area or staging.staging_folder(spec, run)
    build = prepare_input(spec, engine, version_dir, area, attempt, None, is_alone=is_alone)
    existing.check_replaceable(version_dir, build.metadata, overwrite=spec.overwrite)
    return build


def prepare_input(
    spec: DatasetSpec,
    engine: Engine,
    version_dir: Location,
    folder: Location,
    attempt: str | None,
    export: Exporting | None,
    *,
    is_alone: bool = False,
) -> Build:
    """Prepare, in the staging area ``folder``, a version or an export that goes to ``version_dir``."""
    if spec.transform:
        check_without_data(spec.transform)
    given = published_in(version_dir.beside(spec.transform_from)) if spec.transform_from else None
    sources = _sources_by_splits(spec)
    listings = [source.listing(Output.of(spec)) for source in sources.values()]
    roots = [listing.units[0].root for listing in listings if listing.units]
    engine.work_in(WorkerContext.of(version_dir, folder, roots))
    if not is_alone:
        units = [unit for listing in listings for unit in listing.units]
        engine.expect([None] if spec._has_own_code else [unit.size for unit in units])

    defaults = {name: kind for source in sources.values() for name, kind in source.default_features.items()}
    defaults |= features_for(given) if given else {}
    declarations = Declarations.of(defaults | dict(spec.features), takes_payloads=export is not None)
    code = [(_code_of(source.user_function), source._spelled_out()) for source in sources.values()]
    series = fingerprint(attempt or secrets.token_hex(), code)
    scanner = Scanner(engine, folder, declarations, spec.max_bad_records, series)
    scans = [
        _checked(spec, splits, source, scanner.scan(" and ".join(splits), source, listing.units))
        for (splits, source), listing in zip(sources.items(), listings, strict=True)
    ]

    if given:
        columns = [item for scan in scans for item in (scan.profile.fields or {}).items()]
        filled = {
            name for name, column in columns if (column.item or column).evidence.keys() - {Evidence.NULL_WORD}
        }
        empty = {name for name, _ in columns} - filled
        declarations = Declarations.of(defaults | features_for(given, empty) | dict(spec.features))
        by_name = [item for item in columns if item[0] not in spec.features]
        declarations.layouts.update(labels_named_by_numbers(given, by_name))
    prepared = _settle(spec, export, declarations, sources, listings, scans)
    given = given._on(prepared.layout) if given else None
    prepared = _with_outputs(prepared, spec, given, declarations)
    cache = DatasetCache.of(spec.cache_dir, spec.name, version_dir)
    build = Build(
        version_dir=version_dir,
        staging=folder,
        id=fingerprint(__version__, prepared, spec.worker_memory),
        metadata=_metadata_id(prepared),
        inputs=sorted({unit.root.url for listing in listings for unit in listing.units if unit.root}),
        cache=cache.folder if cache else None,
        workers=spec.workers,
        overwrite=spec.overwrite,
        runner=spec._runner,
        worker_memory=spec.worker_memory,
    )
    staging.save(build.folder / "prepared.json", prepared)
    if prepared.checks.disjoint_splits:
        check_disjoint(build, prepared, engine)
    return replace(build, fitted=StagedTransform.store(build.folder, given).content) if given else build


def _sources_by_splits(spec: DatasetSpec) -> dict[tuple[str, ...], Source]:
    if spec.source is not None:
        return {tuple(spec.split_names): spec.source}
    return {(split,): spec.splits[split] for split in spec.split_names}


def _checked(spec: DatasetSpec, splits: tuple[str, ...], source: Source, scan: Scan) -> Scan:
    """Refuse now what is already known to fail."""
    if scan.set_aside and not scan.units:
        first = scan.set_aside[0]
        raise BadInputError(
            f'Every row of "{splits[0]}" is a bad record, such as {first.full_place}: {first.reason}.'
        )
    check_shardable(
        splits[0], sum(unit.num_rows for unit in scan.units), None if splits[1:] else spec.num_shards
    )
    what = f'The input of "{splits[0]}"' if spec.splits else "The input"
    for name in getattr(source, "columns", None) or ():
        if name not in scan.columns:
            raise no_such_column(name, scan.columns, "columns", what)
    if source.key_column is not None and source.key_column not in (scan.profile.fields or {}):
        raise no_such_column(source.key_column, scan.profile.fields or {}, "key", what)
    return scan


def _settle(
    spec: DatasetSpec,
    export: Exporting | None,
    declarations: Declarations,
    sources: dict[tuple[str, ...], Source],
    listings: list[Listing],
    scans: list[Scan],
) -> Prepared:
    set_aside = [record for scan in scans for record in scan.set_aside]
    check_limit(set_aside, spec.max_bad_records)
    profile = Profile()
    for scan in scans:
        profile.add(set_unlabelled_apart(scan.profile))
    settings = _settings(spec, payloads.settled(export, profile))
    layout, notes = infer_layout(profile, declarations.layouts, settings.fill)
    layout = with_leaves(layout, lambda _, leaf: _with_image_settings(leaf, spec))
    if not layout.fields:
        raise BadInputError("The input has rows, but none of them has a column.")
    check_fill(layout)
    if settings.export:
        layout = payloads.export_layout(settings.export, layout)
        notes = [] if settings.export.payload_column else notes
    pinned = []
    for (splits, source), listing, scan in zip(sources.items(), listings, scans, strict=True):
        # An export in input order has no use for keys.
        key = None if export and not spec.shuffle else source.key_column
        _check_key(key, layout, is_order=not spec.shuffle and not scan.units[0].row_per_file)
        files = [
            Unit(unit.name, root=unit.root, files=unit.files) for unit in listing.units if not unit.start
        ]
        pinned.append(PinnedSource(list(splits), describe_source(source), key, files, scan.units))
        notes += listing.notes + scan.notes
    notes = list(dict.fromkeys(notes))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"And {len(notes) - _MOST_NOTES:,} more notes like these."]
    return Prepared(settings, layout, {}, pinned, set_aside, notes)


def _with_image_settings(leaf: Leaf, spec: DatasetSpec) -> Leaf:
    if leaf.type != "image":
        return leaf
    is_read_by_numpy = spec.index or spec.file_format != "tfrecord"
    return replace(leaf, decode_image=spec.decode_images, exact_channels=is_read_by_numpy)


def _with_outputs(
    prepared: Prepared, spec: DatasetSpec, given: FittedTransform | None, declarations: Declarations
) -> Prepared:
    """Add the transform, if there is one, and the features that are then stored."""
    graph = trace(spec.transform, prepared.layout)[0] if spec.transform else given._graph if given else None
    prepared = replace(
        prepared, transform=graph, analyzed=sorted(spec.analyze_splits) if spec.transform else []
    )
    prepared = replace(prepared, checks=spec.checks or Checks())
    if not prepared.settings.export:
        prepared = replace(prepared, notes=[*prepared.notes, *notes_on_missing(prepared.stored_layout)])
    check_names(prepared.checks, prepared.stored_layout)
    columns = graph.passed_through() if graph else {name: name for name in prepared.layout.fields}
    return replace(prepared, feature_files=declarations.feature_files(prepared.stored_layout, columns))


def _check_key(key: str | None, layout: Group, *, is_order: bool) -> None:
    if key is None:
        return
    leaf = key_layout(layout.fields[key])
    if leaf is None:
        raise InvalidSpecError(
            f'The key "{key}" is {describe(layout.fields[key])}. '
            "A key must be an integer, text, bytes or a time."
        )
    if is_order and leaf.type in ("text", "bytes"):
        raise InvalidSpecError(
            f'With shuffling off, examples are stored by ascending integer key, but "{key}" is {leaf.type}. '
            "Leave the key out to keep the input's order."
        )


def _settings(spec: DatasetSpec, export: Exporting | None) -> Settings:
    given: dict[str, Any] = {name: getattr(spec, name, None) for name in Settings.__struct_fields__}
    given["export"] = export
    given["ratios"] = {name: float(spec.ratios[name]) for name in sorted(spec.ratios)}
    given["fill"] = fill_as_text(dict(sorted(spec.fill.items())))
    return Settings(**given)


def _metadata_id(prepared: Prepared) -> str:
    settings = prepared.settings
    shown = (
        settings.name,
        settings.config,
        settings.version,
        settings.description,
        settings.filepath_template,
    )
    # What is at its default is left out, so that a version keeps its name when a setting is added.
    extra = [(settings.file_format, settings.index)] * (settings.file_format != "tfrecord" or settings.index)
    return fingerprint(shown, settings.shuffle, prepared.splits, prepared.feature_files, *extra)


def _code_of(function: Callable[..., object] | None) -> list[bytes]:
    """Return the files behind a function, so that a retry after a fix does not keep the old rows."""
    files = own_code(function) if function else []
    # A script or an installed package, if it defines the function itself.
    with suppress(AttributeError, OSError):
        files.append(Path(getattr(function, "func", function).__code__.co_filename).read_bytes())  # type: ignore[union-attr]
    return files
