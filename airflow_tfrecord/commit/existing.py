"""Versions are immutable: what may be done about one that is already there."""

from contextlib import suppress

from airflow_tfrecord.catalog.lifecycle import Change, state_of
from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, Manifest, read_manifest
from airflow_tfrecord.errors import CorruptDatasetError, VersionExistsError
from airflow_tfrecord.storage.location import Location

_FIX = "Build a new version, or set overwrite to replace this one."


def check_replaceable(version_dir: Location, metadata: str | None, *, overwrite: bool) -> None:
    """Refuse early a build that publishing would refuse, whatever its shards turn out to hold."""
    if not overwrite and (withdrawal := state_of(version_dir.parent).withdrawn.get(version_dir.name)):
        raise _withdrawn(
            version_dir, withdrawal, "Build a new version, or set overwrite to publish other content"
        )
    manifest = None if overwrite else _published(version_dir)
    if manifest and metadata and manifest.metadata != metadata:
        raise VersionExistsError(
            f"{version_dir} is already published with other features or settings. {_FIX}"
        )


def is_due(version_dir: Location, content: str, *, overwrite: bool) -> bool:
    """Tell whether this content has yet to be published. Raise if other content is there to stay."""
    state = state_of(version_dir.parent)
    if withdrawal := state.withdrawn.get(version_dir.name):
        check_replaceable(version_dir, None, overwrite=overwrite)
        if withdrawal.content == content:
            raise _withdrawn(version_dir, withdrawal, "This build has the same content. Correct its input")
    if not _differs(version_dir, content, overwrite=overwrite):
        return False
    # To mend a damaged version with its own content changes nothing that its users rely on.
    if (use := state.use_of(version_dir.name)) and not _has_content(version_dir, content):
        raise VersionExistsError(f"{version_dir} cannot be overwritten, as it {use}. Build a new version.")
    return True


def _withdrawn(version_dir: Location, withdrawal: Change, mend: str) -> VersionExistsError:
    return VersionExistsError(
        f"{version_dir} was withdrawn by {withdrawal.by} on {withdrawal.at:%Y-%m-%d} ({withdrawal.reason}). "
        f"{mend}. To have it back as it was, use withdraw --undo."
    )


def _has_content(version_dir: Location, content: str) -> bool:
    with suppress(CorruptDatasetError):
        manifest = read_manifest(version_dir)
        return manifest is not None and manifest.content == content
    return False


def _differs(version_dir: Location, content: str, *, overwrite: bool) -> bool:
    try:
        manifest = _published(version_dir)
    except (VersionExistsError, CorruptDatasetError):
        if overwrite:
            return True
        raise
    if manifest is None:
        return True
    if overwrite:
        files = manifest.all_files
        return manifest.content != content or not all(
            version_dir.each(lambda f: f.is_intact_in(version_dir), files)
        )
    if manifest.content != content:
        raise VersionExistsError(f"{version_dir} is already published with other content. {_FIX}")
    sizes = {name: file.size for name, file in version_dir.files().items()}
    for file in manifest.all_files:
        if sizes.get(file.name) != file.size:
            raise CorruptDatasetError(
                f"{version_dir / file.name} is missing or damaged. Set overwrite to mend it."
            )
    return False


def _published(version_dir: Location) -> Manifest | None:
    files, folders = version_dir.store.children(version_dir.url)
    names = {version_dir.relative(file.url) for file in files}
    if (names or (folders and version_dir.has_files())) and MANIFEST not in names:
        raise VersionExistsError(
            f"{version_dir} already exists, and airflow-tfrecord did not write it. {_FIX}"
        )
    # In a bucket the manifest comes first, so without dataset_info.json this is unfinished work.
    return read_manifest(version_dir) if DATASET_INFO in names else None
