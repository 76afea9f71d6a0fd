"""Keeping a version that has failed its checks where people can look at it, and no reader comes upon it."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NoReturn

import msgspec

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.catalog.origin import Origin
from airflow_tfrecord.errors import CheckFailedError
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

_FAILURES = "failures.json"
_MOST_SHOWN = 30


class Rejection(msgspec.Struct, frozen=True):
    """How a version failed its checks, a sentence for each, when, and in which task."""

    failures: list[str]
    at: datetime
    origin: Origin | None = None


def reject(
    version_dir: Location,
    failures: Sequence[str],
    files: Mapping[str, FileInfo] | None = None,
    before: Location | None = None,
) -> NoReturn:
    """Keep the failures and any files in place of those that were rejected earlier, and raise the error."""
    folder = Staging.of_version(version_dir).rejected
    (folder / DATASET_INFO).delete()
    folder.delete_folder()
    (folder / _FAILURES).write([seal(Rejection([f"{line}." for line in failures], datetime.now(UTC)))])
    more = [f"And {len(failures) - _MOST_SHOWN:,} more"] if failures[_MOST_SHOWN:] else []
    lines = "".join(f"\n  {line}." for line in [*failures[:_MOST_SHOWN], *more])
    advice = _keep(folder, files, before) if files else ""
    raise CheckFailedError(
        f"{version_dir} is not published, as it fails its checks:{lines}{advice}", len(failures)
    )


def rejection_in(folder: Location) -> Rejection | None:
    """Return why the version in this folder was rejected, if that is on record."""
    return read_sealed(folder / _FAILURES, Rejection)


def note_rejected_by(version_dir: Location, origin: Origin) -> None:
    """Note which task has just had a build of this version rejected."""
    folder = Staging.of_version(version_dir).rejected
    if rejection := rejection_in(folder):
        (folder / _FAILURES).write([seal(msgspec.structs.replace(rejection, origin=origin))])


def _keep(folder: Location, files: Mapping[str, FileInfo], before: Location | None) -> str:
    for names in (files.keys() - {DATASET_INFO}, [DATASET_INFO]):
        folder.each(lambda name: folder.store.copy(files[name], (folder / name).url), names)
    commands = [["inspect", folder.url], ["head", folder.url]]
    commands += [["diff", before.url, folder.url]] if before else []
    return "\nTo look at it:" + "".join(f"\n  airflow-tfrecord {shlex.join(words)}" for words in commands)
