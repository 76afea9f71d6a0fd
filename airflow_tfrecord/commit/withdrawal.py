"""
Taking a version back.

It is noted as withdrawn before its files are moved aside, and as restored only once they are back. So if
either is interrupted, nothing can promote, hold or rebuild it, and the same call finishes the work.
"""

import os

from airflow_tfrecord.catalog.lifecycle import Change, State, aside_of, record, state_of, this_user
from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, read_manifest
from airflow_tfrecord.catalog.version import Version
from airflow_tfrecord.catalog.versions import is_complete, version_at
from airflow_tfrecord.commit.locking import Check, alone_at
from airflow_tfrecord.errors import CorruptDatasetError, InvalidSpecError, StorageUnavailableError
from airflow_tfrecord.storage.checked import content_hash
from airflow_tfrecord.storage.local import LocalStore
from airflow_tfrecord.storage.location import Location


def withdraw(path: str | os.PathLike[str], *, reason: str, undo: bool = False) -> str:
    """
    Move a version aside, so that the latest is the one before for every reader. Return where it then lies.

    :param path: The folder in which it was published.
    :param reason: Why, for the history and for whoever tries to build it again.
    :param undo: Put a withdrawn version back instead.
    """
    version_dir = version_at(path)
    if not isinstance(reason, str) or not reason.strip():
        raise InvalidSpecError(f"reason must be some text that says why, not {reason!r}.")
    with alone_at(version_dir) as check:
        _end_if_replaced(version_dir, check)
        (_restore if undo else _withdraw)(version_dir, reason, check)
    return (version_dir if undo else aside_of(version_dir)).url


def end_if_replaced(version_dir: Location) -> Change | None:
    """If a withdrawn version has been published anew, forget the old one. Return that withdrawal."""
    if version_dir.name not in state_of(version_dir.parent).withdrawn:
        return None
    with alone_at(version_dir) as check:
        return _end_if_replaced(version_dir, check)


def finish_withdrawal(version_dir: Location, check: Check) -> None:
    """For one who is alone at a version: if it is withdrawn, leave its files nowhere but aside."""
    _end_if_replaced(version_dir, check)
    if version_dir.name in state_of(version_dir.parent).withdrawn and version_dir.has_files():
        _move(version_dir, aside_of(version_dir), check)


def _withdraw(version_dir: Location, reason: str, check: Check) -> None:
    def decide(state: State) -> Change | None:
        if version_dir.name in state.withdrawn:
            return None
        if use := state.use_of(version_dir.name):
            raise InvalidSpecError(
                f"{version_dir} cannot be withdrawn, as it {use}. Promote another version first, "
                "or end a hold with airflow-tfrecord release."
            )
        if version_dir.name in state.removed:
            raise InvalidSpecError(f"{version_dir} cannot be withdrawn, as retention has removed it.")
        if not is_complete(version_dir):
            Version.open(version_dir)
        check()
        return Change(
            "withdraw", version_dir.name, this_user(), reason=reason, content=_content_of(version_dir)
        )

    record(version_dir.parent, decide)
    _move(version_dir, aside_of(version_dir), check)


def _restore(version_dir: Location, reason: str, check: Check) -> None:
    if version_dir.name not in state_of(version_dir.parent).withdrawn:
        Version.open(version_dir)
        return
    if not is_complete(aside_of(version_dir)) and not is_complete(version_dir):
        raise InvalidSpecError(
            f"{version_dir} was withdrawn, and retention has since removed its files. Build a new version."
        )
    _move(aside_of(version_dir), version_dir, check)
    record(version_dir.parent, lambda _: Change("restore", version_dir.name, this_user(), reason=reason))


def _end_if_replaced(version_dir: Location, check: Check) -> Change | None:
    withdrawal = state_of(version_dir.parent).withdrawn.get(version_dir.name)
    if withdrawal is None or not is_complete(version_dir) or _content_of(version_dir) == withdrawal.content:
        return None
    _delete(aside_of(version_dir), check)
    record(version_dir.parent, lambda _: Change("replace", version_dir.name, this_user()))
    return withdrawal


def _content_of(version_dir: Location) -> str:
    """Name what a version holds, also one that TFDS wrote or that is damaged."""
    try:
        manifest = read_manifest(version_dir)
    except CorruptDatasetError:
        manifest = None
    return manifest.content if manifest else content_hash((version_dir / DATASET_INFO).read())


def _move(source: Location, target: Location, check: Check) -> None:
    """At every moment, one of the two folders is whole."""
    if is_complete(source) and not is_complete(target):
        if not source.is_local:
            _copy(source, target, check)
        elif not LocalStore().rename_folder(source.url, target.url):
            raise StorageUnavailableError(f"{target} is in the way, and is not a version. Remove it.")
    _delete(source, check)


def _copy(source: Location, target: Location, check: Check) -> None:
    files = {source.relative(file.url): file for file in source.store.walk(source.url)}
    for step in _steps(list(files)):
        check()
        target.each(lambda name: target.store.copy(files[name], (target / name).url), step)


def _delete(folder: Location, check: Check) -> None:
    files = {folder.relative(file.url): file for file in folder.store.walk(folder.url)}
    for step in reversed(_steps(list(files))):
        check()
        folder.each(lambda name: folder.store.delete(files[name].url, files[name].identity), step)
    folder.delete_if_empty()


def _steps(names: list[str]) -> list[list[str]]:
    """Order files as a publisher writes them: the last makes the folder a version."""
    rest = [name for name in names if name not in (MANIFEST, DATASET_INFO)]
    return [[MANIFEST] * (MANIFEST in names), rest, [DATASET_INFO] * (DATASET_INFO in names)]
