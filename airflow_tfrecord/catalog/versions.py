"""The versions of a dataset."""

import os

from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.spec.dataset import VERSION
from airflow_tfrecord.storage.location import Location

STAGING = ".staging"


def dataset_folder(
    data_dir: str | os.PathLike[str], name: str, config: str | None, conn_id: str | None
) -> Location:
    """Return the folder that holds the versions of a dataset, or of one of its configs."""
    folder = Location.parse(data_dir, conn_id) / name
    return folder / config if config else folder


def version_folders(dataset: Location) -> list[Location]:
    """List the folders that are named like versions, the highest first."""
    folders = map(dataset.at, dataset.store.children(dataset.url)[1])
    versions = [folder for folder in folders if VERSION.fullmatch(folder.name)]
    return sorted(versions, key=_rank, reverse=True)


def is_complete(version_dir: Location) -> bool:
    """Tell whether a version is published in full."""
    return (version_dir / DATASET_INFO).stat() is not None


def latest_in(dataset: Location) -> Location | None:
    """Return the highest complete version, whenever it was built."""
    return next(filter(is_complete, version_folders(dataset)), None)


def latest_version(
    *, name: str, data_dir: str | os.PathLike[str], config: str | None = None, conn_id: str | None = None
) -> str | None:
    """Return the folder of a dataset's highest complete version, or None if it has none."""
    latest = latest_in(dataset_folder(data_dir, name, config, conn_id))
    return latest.url if latest else None


def previous_of(version_dir: Location) -> Location | None:
    """Return the highest complete version below one, so that a backfill is compared with its own past."""
    below = [folder for folder in version_folders(version_dir.parent) if _rank(folder) < _rank(version_dir)]
    return next(filter(is_complete, below), None)


def _rank(version_dir: Location) -> list[int]:
    return [int(part) for part in version_dir.name.split(".")]
