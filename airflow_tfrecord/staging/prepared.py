"""
The staging area, where stages keep their work until the version is published.

It lies beside the versions, under a name that TFDS does not take for one::

    .staging/VERSION-xxxx/              one for each spec and DAG run
        scan/  spool/                 prepare's receipts, and the rows that it kept
        jobs/                           the ids and errors of jobs on a cluster
        BUILD_ID/prepared.json          the pinned input, the schema and the settings
        BUILD_ID/analysis/              accumulators, and the fitted transform
        BUILD_ID/splits/SPLIT/          runs/  merged-N/  buckets/  encoded.json
                                        plan.json  shards/  finalized.json
"""

import dataclasses
from typing import Any, TypeVar

import msgspec

from airflow_tfrecord.catalog.versions import STAGING, dataset_folder
from airflow_tfrecord.errors import InvalidSpecError, StagingError
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.staging.bad_records import SetAside
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.transform.graph import Graph

T = TypeVar("T")


class Exporting(msgspec.Struct, frozen=True):
    """How an export differs from a dataset. ``pattern`` describes the names of its files."""

    compression: str
    feature_lists: list[str]
    payload_column: str | None
    pattern: str


class Settings(msgspec.Struct, frozen=True):
    """The settings of the spec that later stages need."""

    name: str
    config: str | None
    version: str
    description: str
    ratios: dict[str, float]
    num_shards: int | None
    shard_size: int | None
    filepath_template: str
    shuffle: bool
    on_duplicate: str
    max_bad_records: int
    fill: dict[str, str]
    file_format: str = "tfrecord"
    index: bool = False
    export: Exporting | None = None
    statistics: bool = False


class PinnedSource(msgspec.Struct, frozen=True):
    """A source as prepare found it: its ``files``, unit by unit, and the ``units`` that encode reads."""

    splits: list[str]
    description: dict[str, Any]
    key: str | None
    files: list[Unit]
    units: list[Unit]


class Prepared(msgspec.Struct, frozen=True):
    """All that prepare settled. ``feature_files`` are ``features.json`` and those that go with it."""

    settings: Settings
    layout: Group
    feature_files: dict[str, bytes]
    sources: list[PinnedSource]
    set_aside: list[SetAside]
    notes: list[str]
    transform: Graph | None = None
    analyzed: list[str] = []
    checks: Checks = msgspec.field(default_factory=Checks)

    @property
    def stored_inputs(self) -> Group:
        """The columns of the ``layout`` that are stored, or that what is stored is made from."""
        if self.settings.export and (column := self.settings.export.payload_column):
            return Group({column: self.layout.fields[column]})
        return self.transform.columns_for(self.transform.outputs.values()) if self.transform else self.layout

    @property
    def stored_layout(self) -> Group:
        return self.transform.layout() if self.transform else self.layout

    @property
    def splits(self) -> list[str]:
        return sorted(split for source in self.sources for split in source.splits)


def version_folder(spec: DatasetSpec) -> Location:
    """Return where TFDS looks for the version."""
    if spec.data_dir is None:
        raise InvalidSpecError(
            "The spec has no data_dir. Only Airflow's tasks can take it from the site's config."
        )
    return dataset_folder(spec.data_dir, spec.name, spec.config, spec.conn_id) / spec.version


def staging_folder(spec: DatasetSpec, run: str) -> Location:
    """Return where a spec's work is kept. One DAG run never clears another's."""
    how: dict[str, Any] = dict.fromkeys(("data_dir", "workers", "runner", "worker_memory"))
    settings = repr(dataclasses.replace(spec, overwrite=False, **how))
    return staging_root(version_folder(spec)) / f"{spec.version}-{fingerprint(settings, run)[:16]}"


def staging_root(version_dir: Location) -> Location:
    """Return the folder that holds the staging areas of a version and of its siblings."""
    return version_dir.parent / STAGING


def clear(staging: Location) -> None:
    """Delete a staging area and, on disk, the folders around it that are then empty."""
    staging.delete_folder()
    staging.parent.delete_if_empty()
    # Around an export's area is the user's own folder.
    if not staging.name.startswith("export-"):
        staging.parent.parent.delete_if_empty()


def save(location: Location, document: object) -> None:
    """Store a document for a later stage."""
    location.write([seal(document)])


def load(build: Build, location: Location, kind: type[T], stage: str) -> T:
    """Load what an earlier ``stage`` stored."""
    document = read_sealed(location, kind)
    if document is not None:
        return document
    if stage != "prepare":
        load_prepared(build)
        raise StagingError(f"The staged file {location} is gone or damaged.", stage)
    raise StagingError(f"The staged work in {build.folder} is gone or damaged. Publishing deletes it.")


def load_prepared(build: Build) -> Prepared:
    """Load what prepare settled."""
    return load(build, build.folder / "prepared.json", Prepared, "prepare")
