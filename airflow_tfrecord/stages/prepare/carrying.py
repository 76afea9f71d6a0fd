"""Settling the schema beside the dataset's other versions: checking that it fits, and claiming class ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import SchemaRecord
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.commit.locking import alone_at
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.evolution.baseline import absent_from
from airflow_tfrecord.evolution.changes import class_notes
from airflow_tfrecord.evolution.claims import Claimant, Known, labels_of
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.inference.keeping import KeptType, has_values
from airflow_tfrecord.schema.invalid import show
from airflow_tfrecord.schema.layout import Classes, is_within, leaves
from airflow_tfrecord.spec.limits import MAX_COLUMNS
from airflow_tfrecord.spec.shared import PREVIOUS
from airflow_tfrecord.stages.prepare.declared import declare, declared_by_user, sound_kinds
from airflow_tfrecord.stages.prepare.listing import ListedInput
from airflow_tfrecord.stages.prepare.misfits import check_rows_fit, check_types_stay, every_row_differs
from airflow_tfrecord.stages.prepare.scan import ScannedInput
from airflow_tfrecord.stages.prepare.schema import infer_schema, with_features, with_transform
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.transform.fitted import FittedTransform

BySplits = Mapping[tuple[str, ...], list[ScannedSource]]


@dataclass(frozen=True)
class _Schema:
    """What follows from the scans and some ``known`` classes."""

    known: Known
    prepared: Prepared
    fitted: FittedTransform | None
    declarations: Declarations
    kept: dict[str, KeptType]


def settle_schema(
    listed: ListedInput, scanned: ScannedInput, engine: Engine
) -> tuple[Prepared, FittedTransform | None]:
    """Infer the schema, and return it with the transform that was fitted on another version, if any."""
    by_splits = scanned.by_splits
    scans = [scan for some in by_splits.values() for scan in some]
    settled = None
    if listed.baseline is None:
        schema = _infer(listed, by_splits, engine, {})
    else:
        read = fingerprint([on_any_machine(unit) for scan in scans for unit in scan.found.units])
        claimant = Claimant(listed.recipe.destination, listed.area, read, listed.baseline)
        if claimant.may_be_publishing:
            # With the lock, it is sure that the other has ended or died, and so that this one may take over.
            with alone_at(claimant.version_dir):
                claimant.ledger.end_publishing(claimant.version_dir)
        schema = _infer(listed, by_splits, engine, claimant.known())

        def classes_given(known: Known) -> dict[str, Classes]:
            nonlocal schema
            schema = schema if known == schema.known else _infer(listed, by_splits, engine, known, schema)
            return labels_of(schema.prepared)

        if schema.known or labels_of(schema.prepared):
            claimant.claim(classes_given)
        pinned = [path for path, feature in declared_by_user(listed).items() if feature != "label"]
        settled = {
            path: schema.known[path].settled if path in schema.known else 0
            for path in labels_of(schema.prepared)
            if not is_within(path, pinned)
        }
    prepared = with_features(schema.prepared, schema.declarations)
    if prepared.settings.export is None:
        start = _fresh_start(prepared) if listed.baseline is None else claimant.ledger.start
        prepared = replace(
            prepared,
            schema=_record(listed, scans, schema, start, scanned.read_as),
            settled_classes=settled,
            follows_previous=listed.recipe.schema_from == PREVIOUS
            and not is_complete(listed.recipe.destination),
        )
    return prepared, schema.fitted


def _infer(
    listed: ListedInput, by_splits: BySplits, engine: Engine, known: Known, checked: _Schema | None = None
) -> _Schema:
    scans = [scan for some in by_splits.values() for scan in some]
    earlier = EarlierSchema(listed.earlier_layout, known)
    declarations = declare(listed, scans, earlier)
    prepared, kept = infer_schema(listed.recipe, declarations, by_splits, earlier)
    prepared, fitted = with_transform(prepared, listed.recipe, listed.fitted)
    origin = listed.baseline.schema.title if listed.baseline and listed.baseline.schema else "other versions"
    if checked is None or kept != checked.kept:
        check_rows_fit(engine, listed.area, prepared, kept, origin)
    check_types_stay(prepared, earlier, declared_by_user(listed), origin)
    _check_appended(listed, labels_of(prepared), known)
    for path, kind in sound_kinds(listed, scans).items():
        if kind and (bits := listed.earlier_record.sound_bits.get(path, kind.bits)) != kind.bits:
            raise every_row_differs(prepared, path, f"a sound of {kind.bits} bits", f"one of {bits}", origin)
    return _Schema(known, prepared, fitted, declarations, kept)


def _fresh_start(prepared: Prepared) -> str:
    """A version may start afresh again, with other classes."""
    return f"{prepared.settings.version}-{content_hash(labels_of(prepared))[:8]}"


def _check_appended(listed: ListedInput, labels: Mapping[str, Classes], known: Known) -> None:
    """A list of classes that only adds to the earlier one is meant to keep every id, and so has to."""
    given = listed.baseline.schema.classes if listed.baseline and listed.baseline.schema else {}
    for path in sorted(labels.keys() & known.keys() & given.keys()):
        own, taken = labels[path], known[path].classes
        if own.extends(given[path]) and not own.extends(taken) and not taken.extends(own):
            raise BadInputError(
                f'The classes that are declared for "{path}" take ids that other versions have, or have '
                f"claimed, for {show(taken.names[given[path].count :], path)}. List those first, or set "
                "schema_from=None for one version."
            )


def _record(
    listed: ListedInput, scans: list[ScannedSource], schema: _Schema, start: str, read_as: Mapping[str, str]
) -> SchemaRecord:
    layout, typed = schema.prepared.read_layout, {path for path, _, _ in leaves(listed.earlier_layout)}
    untyped = [
        path
        for path, _, _ in leaves(layout)
        if path not in typed and not any(has_values(p) for scan in scans for p in scan.found.profile.at(path))
        if not is_within(path, schema.declarations.layouts)
    ]
    sounds = sound_kinds(listed, scans).items()
    bits = {path: kind.bits for path, kind in sounds if kind and kind.bits and is_within(path, layout.fields)}
    given = listed.baseline.schema if listed.baseline and listed.recipe.schema_from != PREVIOUS else None
    changes = list(class_notes(given.layout, layout, given.title)) if given else []
    absent = dict(islice(absent_from(layout, listed.earlier_layout), MAX_COLUMNS))
    return SchemaRecord(start, absent, dict(sorted(read_as.items())), untyped, bits, changes)
