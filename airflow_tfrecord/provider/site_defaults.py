"""The ``[tfrecord]`` section of Airflow's configuration, which fills in what a task leaves out."""

import dataclasses
import json
import os
from typing import Literal

from airflow_tfrecord.catalog.versions import dataset_folder
from airflow_tfrecord.errors import InvalidSpecError
from airflow_tfrecord.provider.sdk import conf
from airflow_tfrecord.spec.dataset import DatasetSpec, check_dataset
from airflow_tfrecord.spec.runner import Runner
from airflow_tfrecord.storage.location import Location

Folder = str | os.PathLike[str]


def setting(name: str) -> str | None:
    """Return an option of the section, or None if it is not set."""
    return conf.get("tfrecord", name, fallback=None) or None


def data_dir_and_connection(data_dir: Folder | None, conn_id: str | None) -> tuple[Folder, str | None]:
    """Fill in the site's data dir and Connection. Its Connection is not used for another kind of store."""
    default = setting("data_dir")
    if data_dir is None:
        if default is None:
            raise InvalidSpecError(
                "Give a data_dir, or set data_dir in the [tfrecord] section of Airflow's config."
            )
        data_dir = default
    is_same_kind = default is None or default.partition(":")[0] == str(data_dir).partition(":")[0]
    names_its_own = "@" in str(data_dir).partition("://")[2].partition("/")[0]
    return data_dir, conn_id or (setting("conn_id") if is_same_kind and not names_its_own else None)


def connection_for(path: Folder, conn_id: str | None) -> str | None:
    """Return the Connection for a version's folder, which the URL of the site's data dir may name."""
    conn_id, default = data_dir_and_connection(path, conn_id)[1], setting("data_dir")
    if conn_id is None and default and str(path).startswith(f"{(site := Location.parse(default)).url}/"):
        return site.conn_id
    return conn_id


def cache_dir_or_default(cache_dir: Folder | Literal[False] | None) -> Folder | None:
    """Fill in the site's cache, unless it is turned off."""
    return None if cache_dir is False else cache_dir or setting("cache_dir")


def locate_dataset(name: str, config: str | None, data_dir: Folder | None, conn_id: str | None) -> Location:
    """Return the folder of the dataset that a task's rendered arguments name."""
    # With native rendering, a config named "2026" comes back as a number.
    config = config and str(config)
    check_dataset(name, config)
    data_dir, conn_id = data_dir_and_connection(data_dir, conn_id)
    return dataset_folder(data_dir, name, config, conn_id)


def with_site_defaults(spec: DatasetSpec) -> DatasetSpec:
    """Fill in what a spec leaves out."""
    data_dir, conn_id = data_dir_and_connection(spec.data_dir, spec.conn_id)
    return dataclasses.replace(
        spec,
        data_dir=data_dir,
        conn_id=conn_id,
        cache_dir=cache_dir_or_default(spec.cache_dir),
        workers=spec.workers or site_number("workers"),
        worker_memory=spec.worker_memory or site_number("worker_memory"),
    )


def site_runner() -> Runner:
    """Return the site's runner. Each task reads this for itself, so its options are stored nowhere."""
    try:
        options = json.loads(setting("beam_options") or "{}")
    except ValueError as error:
        raise InvalidSpecError(f"[tfrecord] beam_options must be a JSON object: {error}.") from None
    return Runner.of(setting("runner"), options)


def site_number(name: str) -> int | None:
    """Return a whole number from the section, or None if it is not set."""
    value = setting(name)
    if value and not value.isdecimal():
        raise InvalidSpecError(f'[tfrecord] {name} must be a whole number, not "{value}".')
    return int(value) if value else None
