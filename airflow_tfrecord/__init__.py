"""Build versioned, shuffled, sharded TFRecord datasets that stock TensorFlow Datasets reads."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_tfrecord.spec.release import __version__ as __version__

if TYPE_CHECKING:
    from airflow_tfrecord import errors, sources, splitting, steps, transform
    from airflow_tfrecord.catalog.versions import latest_version
    from airflow_tfrecord.commit.aliases import promote
    from airflow_tfrecord.commit.withdrawal import withdraw
    from airflow_tfrecord.erasing.erasure import erase
    from airflow_tfrecord.exporting.files import ExportInfo, export
    from airflow_tfrecord.exporting.single_file import write_tf_dataset
    from airflow_tfrecord.previewing.running import preview
    from airflow_tfrecord.querying.table import read_table
    from airflow_tfrecord.readers.indexed import RecordReader
    from airflow_tfrecord.readers.tf_data import load_tf_dataset
    from airflow_tfrecord.spec.checks import Checks
    from airflow_tfrecord.spec.dataset import DatasetSpec
    from airflow_tfrecord.stages.build import build
    from airflow_tfrecord.staging.results import PublishedDataset, SplitInfo
    from airflow_tfrecord.yaml_spec import load_spec

__all__ = [
    "Checks",
    "DatasetSpec",
    "ExportInfo",
    "PublishedDataset",
    "RecordReader",
    "SplitInfo",
    "build",
    "erase",
    "errors",
    "export",
    "latest_version",
    "load_spec",
    "load_tf_dataset",
    "preview",
    "promote",
    "read_table",
    "sources",
    "splitting",
    "steps",
    "transform",
    "withdraw",
    "write_tf_dataset",
]

# Airflow imports this package in every process, so each name loads only when it is asked for.
_HOMES = {
    "Checks": "spec.checks",
    "DatasetSpec": "spec.dataset",
    "ExportInfo": "exporting.files",
    "PublishedDataset": "staging.results",
    "RecordReader": "readers.indexed",
    "SplitInfo": "staging.results",
    "build": "stages.build",
    "erase": "erasing.erasure",
    "export": "exporting.files",
    "latest_version": "catalog.versions",
    "load_spec": "yaml_spec",
    "load_tf_dataset": "readers.tf_data",
    "preview": "previewing.running",
    "promote": "commit.aliases",
    "read_table": "querying.table",
    "withdraw": "commit.withdrawal",
    "write_tf_dataset": "exporting.single_file",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
