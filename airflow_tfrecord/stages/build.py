"""All stages in one call, without Airflow."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import (
    BadInputError,
    CheckFailedError,
    InputChangedError,
    InvalidSpecError,
    StagingError,
    StorageError,
    VersionExistsError,
)
from airflow_tfrecord.sources.beam import Collected
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.shared import Spec
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.results import PublishedDataset
from airflow_tfrecord.storage.store import NotFoundError

log = logging.getLogger(__name__)

T = TypeVar("T")

_RESTARTS = 2


def build(spec: DatasetSpec) -> PublishedDataset:
    """Build and publish a version. After an interruption, the same call goes on from the finished work."""
    with Engine.of(spec) as engine:
        # Users' code always runs in workers, which can load Beam while the stages are imported here.
        engine.expect([None] if spec._has_own_code else [])
        return build_on(engine, spec)


def build_on(engine: Engine, spec: DatasetSpec, area: Area | None = None) -> PublishedDataset:
    """Build on this engine, in the spec's own staging area unless one is given."""
    from airflow_tfrecord.stages.prepare.recipe import Recipe

    area = area or Recipe.of_dataset(spec).area("")
    return restarting(lambda: _run_stages(engine, area, spec), area, spec)


def restarting(stages: Callable[[], T], area: Area, spec: Spec) -> T:
    """Run the stages, and again if their staged work was damaged. Clear what no retry can use."""
    try:
        for _ in range(_RESTARTS):
            try:
                return stages()
            except InputChangedError:
                raise
            except (StagingError, NotFoundError) as error:
                # A staged file was damaged, or the same build in another process has finished and cleared it.
                log.warning("Going back to the first stage: %s", error)
        return stages()
    except (BadInputError, CheckFailedError, InvalidSpecError, VersionExistsError):
        # What a user's own pipeline has kept cannot be made again here.
        if not any(type(source) is Collected for source in spec._sources.values()):
            with suppress(StorageError, InvalidSpecError):
                area.clear()
        raise


def _run_stages(engine: Engine, area: Area, spec: DatasetSpec) -> PublishedDataset:
    from airflow_tfrecord.stages.analyze import analyze_dataset
    from airflow_tfrecord.stages.encode import encode_split
    from airflow_tfrecord.stages.finalize import finalize_split
    from airflow_tfrecord.stages.plan import plan_shards
    from airflow_tfrecord.stages.prepare import prepare_dataset
    from airflow_tfrecord.stages.publish import publish_dataset
    from airflow_tfrecord.stages.write import write_splits
    from airflow_tfrecord.staging.unchanged import UNCHANGED, unchanged

    with engine:
        prepared = prepare_dataset(spec, engine, area=area, may_recognize=True, stays_here=True)
        if built := unchanged(prepared):
            log.info("%s", UNCHANGED)
            return publish_dataset([built.finalized(prepared, split) for split in spec.split_names])
        prepared = analyze_dataset(prepared, engine, spec.transform) if spec.transform else prepared
        # Bad input shows in encoding, so no shard is written before all splits are through it.
        encoded = [encode_split(prepared, split, engine) for split in spec.split_names]
        written = write_splits(list(map(plan_shards, encoded)), engine)
    return publish_dataset([finalize_split(split) for split in written])
