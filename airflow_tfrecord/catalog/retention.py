"""What removing a version takes."""

from collections.abc import Mapping

from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, read_manifest
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo


def removal_steps(
    folder: Location, present: Mapping[str, FileInfo], *, is_config: bool
) -> list[list[FileInfo]] | None:
    """
    Return the files to delete, step by step, or None for a version that this package did not write.

    In this order, an interrupted removal leaves nothing loadable, and the next one can finish it.
    """
    manifest = read_manifest(folder)
    if manifest is None:
        return None
    if is_config and manifest.settings["config"] is None:
        raise InvalidSpecError(f"{folder.parent.parent} holds several datasets. Give the folder of one.")
    names = [file.name for file in manifest.all_files if file.name != DATASET_INFO]
    return [
        [present[name] for name in step if name in present] for step in ([DATASET_INFO], names, [MANIFEST])
    ]
