"""Settling the schema beside the dataset's other versions: checking that it fits, and claiming class ids."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import SchemaRecord
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.evolution.changes import class_notes
from airflow_tfrecord.evolution.claims import Claimant, Known, labels_of
from airflow_tfrecord.pipeline.declarations import Declarations
from airflow_tfrecord.pipeline.scanned import ScannedSource
from airflow_tfrecord.schema.earlier import EarlierSchema
from airflow_tfrecord.schema.inference.keeping import KeptType, has_values
from airflow_tfrecord.schema.layout import Classes, is_within, leaves
from airflow_tfrecord.spec.shared import PREVIOUS
from airflow_tfrecord.stages.prepare.declared import declare, declared_by_user, sound_kinds
from airflow_tfrecord.stages.prepare.listing import ListedInput
from airflow_tfrecord.stages.prepare.misfits import check_rows_fit, check_types_stay, every_row_differs
from airflow_tfrecord.stages.prepare.schema import infer_schema, with_features, with_transform
from airflow_tfrecord.staging.digests import on_any_machine
from airflow_tfrecord.staging.prepared import Prepared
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
    listed: ListedInput, by_splits: BySplits, engine: Engine
) -> tuple[Prepared, FittedTransform | None]:
    """Infer the schema, and return it with the transform that was fitted on another version, if any."""
    scans = [scan for some in by_splits.values() for scan in some]
    settled = None
    if listed.baseline is None:
        schema = _infer(listed, by_splits, engine, {})
    else:
        read = fingerprint([on_any_machine(unit) for scan in scans for unit in scan.found.units])
        claimant = Claimant(listed.recipe.destination, listed.area, read, listed.baseline)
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
        start = listed.recipe.settings.version if listed.baseline is None else claimant.ledger.start
        prepared = replace(
            prepared,
            schema=_record(listed, scans, schema, start),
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
    for path, kind in sound_kinds(listed, scans).items():
        if kind and (bits := listed.earlier_record.sound_bits.get(path, kind.bits)) != kind.bits:
            raise every_row_differs(prepared, path, f"a sound of {kind.bits} bits", f"one of {bits}", origin)
    return _Schema(known, prepared, fitted, declarations, kept)


def _record(listed: ListedInput, scans: list[ScannedSource], schema: _Schema, start: str) -> SchemaRecord:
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
    return SchemaRecord(start, untyped, bits, changes)
