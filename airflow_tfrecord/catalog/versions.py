"""The versions of a dataset."""

import os

from airflow_tfrecord.catalog.lifecycle import check_alias, is_aside, state_of
from airflow_tfrecord.catalog.manifest import DATASET_INFO
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.spec.arguments import PATH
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
    versions = [dataset / name for name in dataset.folder_names() if VERSION.fullmatch(name)]
    return sorted(versions, key=rank_of, reverse=True)


def is_complete(version_dir: Location) -> bool:
    """Tell whether a version is published in full."""
    return (version_dir / DATASET_INFO).stat() is not None


def latest_in(dataset: Location) -> Location | None:
    """Return the highest complete version, whenever it was built."""
    return next(filter(is_complete, version_folders(dataset)), None)


def aliased_in(dataset: Location, alias: str) -> Location | None:
    """Return the version that an alias points at."""
    check_alias(alias)
    change = state_of(dataset).aliases.get(alias)
    return dataset / change.version if change else None


def latest_version(
    *,
    name: str,
    data_dir: str | os.PathLike[str],
    config: str | None = None,
    conn_id: str | None = None,
    alias: str | None = None,
) -> str | None:
    """Return the folder of a dataset's highest complete version or of the ``alias``'s, or else None."""
    dataset = dataset_folder(data_dir, name, config, conn_id)
    latest = latest_in(dataset) if alias is None else aliased_in(dataset, alias)
    return latest.url if latest else None


def version_at(path: object, conn_id: str | None = None) -> Location:
    """Read the path of a version's folder."""
    folder = Location.parse(str(path), conn_id)
    if not PATH.fits(path) or not VERSION.fullmatch(folder.name):
        raise InvalidSpecError(f'{path!r} is not the folder of a version, such as "data/trips/1.0.0".')
    if is_aside(folder):
        raise InvalidSpecError(f"{folder} is withdrawn. Give the folder in which it was published.")
    return folder


def previous_of(version_dir: Location) -> Location | None:
    """Return the highest complete version below one, so that a backfill is compared with its own past."""
    below = [
        folder for folder in version_folders(version_dir.parent) if rank_of(folder) < rank_of(version_dir)
    ]
    return next(filter(is_complete, below), None)


def neighbour_of(version_dir: Location) -> Location | None:
    """Return the highest complete version below one or, if there is none, the lowest above it."""
    folders, rank = version_folders(version_dir.parent), rank_of(version_dir)
    below, above = [f for f in folders if rank_of(f) < rank], [f for f in folders if rank_of(f) > rank]
    return next(filter(is_complete, [*below, *reversed(above)]), None)


def rank_of(version_dir: Location) -> list[int]:
    """Return what orders versions."""
    return [int(part) for part in version_dir.name.split(".")]
