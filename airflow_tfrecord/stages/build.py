"""All stages in one call, without Airflow."""

import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.errors import (
    BadInputError,
    CheckFailedError,
    InputChangedError,
    InvalidSpecError,
    MissingInputError,
    StagingError,
    StorageError,
    VersionExistsError,
    WorkerError,
)
from airflow_tfrecord.spec.dataset import DatasetSpec
from airflow_tfrecord.spec.shared import Spec
from airflow_tfrecord.stages.order import Stages
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.results import Build, PublishedDataset
from airflow_tfrecord.storage.store import NotFoundError

if TYPE_CHECKING:
    from airflow_tfrecord.stages.prepare.recipe import Recipe

log = logging.getLogger(__name__)

T = TypeVar("T")

_RESTARTS = 2
_FILES_AT_A_GLANCE = 256


def build(spec: DatasetSpec) -> PublishedDataset:
    """Build and publish a version. After an interruption, the same call goes on from the finished work."""
    with Engine.of(spec) as engine:
        # The workers can load Beam while the stages are imported here. Users' code always runs in them.
        sizes = (size for source in spec._sources.values() for size in source._local_sizes())
        with suppress(OSError):
            engine.expect([None] if spec._has_own_code else list(islice(sizes, _FILES_AT_A_GLANCE)))
        return build_on(engine, spec)


def build_on(engine: Engine, spec: DatasetSpec, area: Area | None = None) -> PublishedDataset:
    """Build on this engine, in the spec's own staging area unless one is given."""
    from airflow_tfrecord.stages.prepare.recipe import Recipe
    from airflow_tfrecord.stages.publish import publish_dataset

    recipe = Recipe.of_dataset(spec)
    own = area or recipe.area("")

    def run() -> PublishedDataset:
        with engine:
            splits = Stages(engine, spec.split_names, spec.transform).run(prepare_here(recipe, engine, own))
        return publish_dataset(splits)

    return restarting(run, own, spec)


def prepare_here(recipe: "Recipe", engine: Engine, area: Area, attempt: str | None = None) -> Build:
    """Prepare a build whose later stages this process runs too, with the same engine."""
    from airflow_tfrecord.stages.prepare import prepare
    from airflow_tfrecord.stages.prepare.listing import hash_local_files, list_input, recognize

    listed = list_input(recipe, area)
    if earlier := recognize(listed):
        return earlier
    engine.expect([None] if recipe.spec._has_own_code else [unit.size for unit in listed.units])
    return prepare(listed if engine.is_local else hash_local_files(listed, engine), engine, attempt)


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
        if all(source._is_repeatable for source in spec._sources.values()):
            with suppress(StorageError, InvalidSpecError):
                area.clear()
        raise
    except (WorkerError, MissingInputError, InputChangedError, KeyboardInterrupt):
        # The next call prepares again, and so claims again.
        area.give_up_claim()
        raise
