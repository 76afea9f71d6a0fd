"""Versions are immutable: what may be done about one that is already there."""

from contextlib import suppress

from airflow_tfrecord.catalog.integrity import damaged_files, noted_content
from airflow_tfrecord.catalog.lifecycle import Change, State, state_of
from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, Manifest, read_manifest
from airflow_tfrecord.catalog.versions import is_complete
from airflow_tfrecord.errors import CorruptDatasetError, VersionExistsError
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.storage.location import Location

_FIX = "Build a new version, or set overwrite to replace this one."


def check_replaceable(version_dir: Location, metadata: str | None, *, overwrite: bool) -> None:
    """Refuse early a build that publishing would refuse, whatever its shards turn out to hold."""
    state = State() if overwrite else state_of(version_dir.parent)
    _check_not_erased(version_dir, state)
    if withdrawal := state.withdrawn.get(version_dir.name):
        raise _withdrawn(
            version_dir, withdrawal, "Build a new version, or set overwrite to publish other content"
        )
    manifest = None if overwrite else _published(version_dir)
    if manifest and metadata and manifest.metadata != metadata:
        raise VersionExistsError(
            f"{version_dir} is already published with other features or settings.{_why(manifest)} {_FIX}"
        )


def is_due(version_dir: Location, content: str, *, overwrite: bool) -> bool:
    """Tell whether this content has yet to be published. Raise if other content is there to stay."""
    state = state_of(version_dir.parent)
    if not overwrite:
        _check_not_erased(version_dir, state)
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


def needs_only_mending(version_dir: Location, content: str) -> bool:
    """Tell whether it is published with this content, so that its files can be replaced one by one."""
    return is_complete(version_dir) and _has_content(version_dir, content)


def _withdrawn(version_dir: Location, withdrawal: Change, mend: str) -> VersionExistsError:
    return VersionExistsError(
        f"{version_dir} was withdrawn by {withdrawal.by} on {withdrawal.at:%Y-%m-%d} ({withdrawal.reason}). "
        f"{mend}. To have it back as it was, use withdraw --undo."
    )


def _check_not_erased(version_dir: Location, state: State) -> None:
    if erasure := state.erased.get(version_dir.name):
        raise VersionExistsError(
            f"Rows were erased from {version_dir} by {erasure.by} on {erasure.at:%Y-%m-%d} "
            f"({erasure.reason}), and building it again could bring them back. Take them out of the input, "
            f"and then set overwrite."
        )


def _has_content(version_dir: Location, content: str) -> bool:
    """If its manifest is the file that is damaged, the note beside it still says what was published."""
    with suppress(CorruptDatasetError):
        if manifest := read_manifest(version_dir):
            return manifest.content == content
    return noted_content(version_dir) == content


def _differs(version_dir: Location, content: str, *, overwrite: bool) -> bool:
    try:
        manifest = _published(version_dir)
    except (VersionExistsError, CorruptDatasetError):
        if overwrite:
            return True
        raise
    if manifest is None:
        return True
    if manifest.content != content:
        if overwrite:
            return True
        raise VersionExistsError(
            f"{version_dir} is already published with other content.{_why(manifest)} {_FIX}"
        )
    damage = next(damaged_files(version_dir, manifest), None)
    if damage and not overwrite:
        raise CorruptDatasetError(f"{damage} Set overwrite to mend it.")
    return damage is not None


def _why(manifest: Manifest) -> str:
    if manifest.release == __version__:
        return ""
    return (
        f" Release {manifest.release} of airflow-tfrecord built it, and the rules have changed since, so "
        "the same input may give another result. The changelog lists the changes."
    )


def _published(version_dir: Location) -> Manifest | None:
    files, folders = version_dir.store.children(version_dir.url)
    names = {version_dir.relative(file.url) for file in files}
    if (names or (folders and version_dir.has_files())) and MANIFEST not in names:
        raise VersionExistsError(
            f"{version_dir} already exists, and airflow-tfrecord did not write it. {_FIX}"
        )
    # In a bucket the manifest comes first, so without dataset_info.json this is unfinished work.
    return read_manifest(version_dir) if DATASET_INFO in names else None
