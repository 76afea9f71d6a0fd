"""Publish: write the TFDS metadata, make the version visible, and clear the staging area."""

import json
import logging
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from airflow_tfrecord.catalog.integrity import note_identities
from airflow_tfrecord.catalog.outline import outline_of
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import previous_of
from airflow_tfrecord.commit import pending_event
from airflow_tfrecord.commit.cleaning import end_removal
from airflow_tfrecord.commit.disk import commit_on_disk
from airflow_tfrecord.commit.object_store import commit_in_object_store
from airflow_tfrecord.commit.withdrawal import end_if_replaced
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, StagingError
from airflow_tfrecord.evolution.claims import confirm, enter_published
from airflow_tfrecord.schema.privacy import hiding
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.publishing import Publishing
from airflow_tfrecord.splitting.balance import check_ratios
from airflow_tfrecord.stages.publish.changes import with_changes
from airflow_tfrecord.stages.publish.metadata import metadata_files
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.staging.prepared import load_prepared
from airflow_tfrecord.staging.rejection import reject
from airflow_tfrecord.staging.results import Build, FinalizedSplit, PublishedDataset
from airflow_tfrecord.staging.splits import WrittenShard, load_runs, load_shards
from airflow_tfrecord.staging.unchanged import note_built
from airflow_tfrecord.statistics.checks import check_names, compares, failures_of
from airflow_tfrecord.statistics.compare import Outline
from airflow_tfrecord.storage.checked import Stored, content_hash, write_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

log = logging.getLogger(__name__)


def publish_dataset(
    splits: Sequence[FinalizedSplit], settings: Publishing | None = None, *, sends_event: bool = False
) -> PublishedDataset:
    """
    Make the version visible, unless it already is with this very content.

    :param settings: What the DAG says now. It counts for those that the build has ``as_declared``.
    :param sends_event: Count it as ``changed`` until the caller has acknowledged the asset event.
    """
    splits = sorted(splits, key=lambda split: split.name)
    build = _one_build(splits)
    content = content_of(splits)
    overwrite, checks = settings.final() if settings else (build.overwrite, None)
    build = replace(build, overwrite=overwrite) if "overwrite" in build.as_declared else build
    checks = checks if "checks" in build.as_declared else None

    commit = commit_on_disk if build.version_dir.is_local else commit_in_object_store

    def files() -> dict[str, FileInfo]:
        staged = _version_files(build, splits, content, checks)
        if sends_event:
            pending_event.expect(build.version_dir, content)
        return staged

    with build.area.giving_up_on_failure(), hiding(build.private):
        is_new = commit(build, content, files)
    enter_published(build)
    end_removal(build.version_dir)
    changed = is_new or (sends_event and pending_event.is_pending(build.version_dir, content))

    withdrawal = end_if_replaced(build.version_dir)
    published = Version.open(build.version_dir)
    info, manifest = published.info, published.manifest
    assert manifest is not None
    if info.config_name:
        # This is how TFDS finds a dataset that is named without its config. The first one built stays.
        default = json.dumps({"default_config_name": info.config_name}).encode()
        (build.version_dir.parent.parent / ".config" / "metadata.json").create(default)
    note_built(splits, content)
    Staging.of_version(build.version_dir).rejected.delete_folder()
    build.area.clear()
    # Only now, as deleting a staged file changes the identity of the published link to it.
    if is_new:
        note_identities(build.version_dir, content)
    return PublishedDataset(
        path=build.version_dir.url,
        name=info.name,
        config=info.config_name,
        version=info.version,
        splits={split.name: split.info for split in splits},
        changed=changed,
        bad_records=manifest.bad_records,
        notes=manifest.notes
        + ([f"It replaces a withdrawn version ({withdrawal.reason})."] if withdrawal else []),
        changes=manifest.schema.changes if manifest.schema else [],
    )


def content_of(splits: Sequence[FinalizedSplit]) -> str:
    """Name a version's content. This needs no staged file, which an earlier try may have cleared."""
    build, shards = splits[0].build, sorted((split.name, split.content) for split in splits)
    return content_hash(build.metadata, shards, *filter(None, [build.fitted]))


def _one_build(splits: Sequence[FinalizedSplit]) -> Build:
    if not splits:
        raise InvalidSpecError("There is nothing to publish. Give the output of each split's finalize task.")
    for split in splits:
        if replace(split.build, declared_by=splits[0].build.declared_by) != splits[0].build:
            raise StagingError(
                f'The splits "{splits[0].name}" and "{split.name}" come from different specs or inputs. '
                "Splits that start from one PrepareDatasetOperator always agree."
            )
    return splits[0].build


def _version_files(
    build: Build, splits: Sequence[FinalizedSplit], content: str, checks: Checks | None
) -> dict[str, FileInfo]:
    prepared = load_prepared(build)
    if (given := [split.name for split in splits]) != prepared.splits:
        raise InvalidSpecError(
            f"The dataset has the splits {prepared.splits}, but publish was given {given}."
        )
    shards = {split.name: load_shards(split) for split in splits}
    staged = {name: load_runs(build, name) for name in shards}
    statistics = {name: runs.statistics for name, runs in staged.items() if runs.statistics}
    examples = {split.name: split.num_examples for split in splits}
    if prepared.may_miss_ratios:
        check_ratios(examples, prepared.settings.ratios, prepared.settings.accept)
    outline = Outline(prepared.settings.version, prepared.stored_layout, examples, statistics)
    checks = checks or prepared.checks
    if checks.disjoint_splits and checks.disjoint_splits != prepared.checks.disjoint_splits:
        raise StagingError("The check disjoint_splits has changed since the input was searched for leaks.")
    check_names(checks, prepared.stored_layout)
    before = _before(build.version_dir, is_needed=compares(checks))
    prepared = replace(prepared, schema=with_changes(build, prepared, content))
    files = staged_files(build, shards, metadata_files(prepared, splits, shards, staged, content))
    if prepared.dropped:
        files.update([_checked(build.area.dropped(prepared.dropped[0]), prepared.dropped[1], "prepare")])
    if failures := failures_of(checks, outline, before):
        reject(build.version_dir, failures, files, previous_of(build.version_dir) if before else None)
    confirm(build, prepared)
    return files


def _before(version_dir: Location, *, is_needed: bool) -> Outline | None:
    try:
        previous = previous_of(version_dir)
        return outline_of(Version.open(previous)) if previous else None
    except (CorruptDatasetError, InvalidSpecError) as error:
        if is_needed:
            raise
        log.warning("The schema is not compared with the version before: %s", error)
        return None


def staged_files(
    build: Build, shards: Mapping[str, list[WrittenShard]], metadata: Mapping[str, bytes]
) -> dict[str, FileInfo]:
    """Stage the metadata, and return every file by name, each checked once more."""
    folder = build.files.metadata
    files = folder.each(lambda name: (folder, write_checked(folder, name, [metadata[name]])), metadata)
    for name, written in shards.items():
        files += [(build.split(name).shards, file) for shard in written for file in shard.files]
    checked = dict(folder.each(lambda file: _checked(*file), files))
    if len(checked) < len(files):
        raise InvalidSpecError(
            "The filepath_template gives two files one name. Put a dot or dash between its fields."
        )
    return checked


def _checked(folder: Location, stored: Stored, stage: str = "write") -> tuple[str, FileInfo]:
    file = (folder / stored.name).stat()
    # Finalize has checked the shards, so a file that nothing has touched since it was written is sound.
    if file is None or (file.identity != stored.identity and not stored.is_intact_in(folder)):
        raise StagingError(f"The staged file {folder / stored.name} is gone or damaged.", stage)
    return stored.name, file
