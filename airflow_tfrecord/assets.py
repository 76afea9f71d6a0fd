"""The Airflow Asset that stands for a dataset."""

import os

from airflow_tfrecord.catalog.lifecycle import check_alias
from airflow_tfrecord.catalog.versions import dataset_folder
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import Asset
from airflow_tfrecord.provider.site_defaults import data_dir_and_connection
from airflow_tfrecord.spec.templates import is_template
from airflow_tfrecord.storage.location import Location

__all__ = ["dataset_asset"]


def dataset_asset(
    *,
    name: str,
    data_dir: str | os.PathLike[str] | None = None,
    config: str | None = None,
    alias: str | None = None,
) -> Asset:
    """Return the asset that gets an event for each new version, or else whenever an ``alias`` moves."""
    folder = dataset_folder(data_dir_and_connection(data_dir, None)[0], name, config, None)
    if is_template(folder.url):
        raise InvalidSpecError(
            f"An asset is named when the DAG is parsed, so {folder} cannot hold a template."
        )
    return asset_at(folder, alias)


def asset_at(dataset: Location, alias: str | None = None) -> Asset:
    """Name a dataset by the folder that holds its versions. No config lies as deep as an alias's name."""
    if alias is not None:
        check_alias(alias)
        dataset = dataset / f"aliases/{alias}"
    return Asset(f"file://{dataset.url}" if dataset.is_local else dataset.url)
