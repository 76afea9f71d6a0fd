"""How a version's schema differs from that of the version beside it, once it is known which that is."""

from contextlib import suppress

from msgspec.structs import replace

from airflow_tfrecord.catalog.manifest import SchemaRecord, read_manifest
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import latest_in, neighbour_of, rank_of
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, MissingInputError, StagingError
from airflow_tfrecord.evolution.changes import schema_notes, vocabulary_notes
from airflow_tfrecord.staging.fitted import StagedTransform
from airflow_tfrecord.staging.prepared import Prepared
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.statistics.compare import schema_changes
from airflow_tfrecord.transform.fitted import has_transform, published_in


def with_changes(build: Build, prepared: Prepared, content: str) -> SchemaRecord | None:
    """Return what the manifest notes of the schema. A version that is only mended keeps what it noted."""
    with suppress(CorruptDatasetError):
        if (own := read_manifest(build.version_dir)) and own.content == content and own.schema:
            return own.schema
    record, folder = prepared.schema, neighbour_of(build.version_dir)
    if record is None or folder is None:
        return record
    notes, follows_fresh_start = list[str](), False
    # Prepare has refused a version that cannot be read, unless this one takes nothing from it.
    with suppress(CorruptDatasetError, InvalidSpecError, MissingInputError):
        other = Version.open(folder)
        theirs = (other.manifest.schema if other.manifest else None) or SchemaRecord()
        follows_fresh_start = theirs.start_version == folder.name
        if prepared.follows_previous and theirs.start not in ("", record.start):
            _check_no_fresh_start(build, prepared, other, theirs.start_version)
        notes += schema_notes(other.layout, prepared.stored_layout, folder.name)
        notes += _vocabulary_notes(build, prepared, other)
    if prepared.settled_classes is None and (notes or not follows_fresh_start):
        notes.insert(0, f"A fresh start: it takes no type and no class id from {folder.name}.")
        latest = latest_in(build.version_dir.parent)
        if latest and rank_of(latest) > rank_of(build.version_dir):
            notes.insert(
                1, f"The versions above it do not follow it, and later ones go on from {latest.name}."
            )
    return replace(record, changes=[*record.changes, *notes])


def _check_no_fresh_start(build: Build, prepared: Prepared, other: Version, start: str) -> None:
    """To go on from the versions before a fresh start would undo it, as the next version follows this one."""
    is_before = rank_of(other.folder) < rank_of(build.version_dir)
    changes = schema_changes(other.layout, prepared.stored_layout)
    if is_before and any(change.breaks and change.after for change in changes):
        raise StagingError(f"Since this build was prepared, {start} has started afresh, with another schema.")


def _vocabulary_notes(build: Build, prepared: Prepared, other: Version) -> list[str]:
    if not build.fitted or not has_transform(other):
        return []
    own = StagedTransform.named(build.files, build.fitted).fitted
    notes = list(
        vocabulary_notes(published_in(other.folder)._vocabularies, own._vocabularies, other.folder.name)
    )
    if notes and prepared.stands_in_for_transform:
        raise StagingError(
            f"This build fitted a transform for want of an earlier one, and now {other.folder} has one."
        )
    return notes
