"""Keeping a version that has failed its checks where people can look at it, and no reader comes upon it."""

import shlex
from collections.abc import Mapping

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.staging.names import Staging
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo


def keep_rejected(version_dir: Location, files: Mapping[str, FileInfo], before: Location | None) -> str:
    """Put the files together in place of any that were rejected earlier, and say how to look at them."""
    folder = Staging.of_version(version_dir).rejected
    (folder / DATASET_INFO).delete()
    folder.delete_folder()
    for names in (files.keys() - {DATASET_INFO}, [DATASET_INFO]):
        folder.each(lambda name: folder.store.copy(files[name], (folder / name).url), names)
    commands = [["inspect", folder.url], ["head", folder.url]]
    commands += [["diff", before.url, folder.url]] if before else []
    return "To look at it:" + "".join(f"\n  airflow-tfrecord {shlex.join(words)}" for words in commands)
