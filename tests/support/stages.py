"""Running the stages one by one, as the operators do."""

import dataclasses
from functools import reduce

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.finalize import finalize_split
from airflow_tfrecord.stages.plan import plan_shards
from airflow_tfrecord.stages.prepare import prepare_dataset
from airflow_tfrecord.stages.prepare.pinning import Pinner
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.stages.write import write_shards
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.storage.location import Location
from tests.support.engines import InProcessEngine


def stages_of(spec, run=""):
    """Return a function for each stage. It takes what the one before has returned, as a task does."""
    engine = InProcessEngine()
    return [
        lambda _: prepare_dataset(spec, engine, run=run),
        lambda build: [encode_split(build, split, engine) for split in spec.split_names],
        lambda splits: list(map(plan_shards, splits)),
        lambda splits: [write_shards(split, engine) for split in splits],
        lambda splits: list(map(finalize_split, splits)),
        publish_dataset,
    ]


def through(stages, given=None):
    return reduce(lambda result, stage: stage(result), stages, given)


def finalized(spec, run=""):
    """Run all but publish, and return what publish takes."""
    return through(stages_of(spec, run)[:-1])


def everything_in(folder):
    """Leave out the notes on what the versions were built from, which have tests of their own."""
    files = (
        file
        for file in folder.store.walk(folder.url)
        if not file.url.endswith((".request.json", ".files.json"))
    )
    return {folder.relative(file.url): file.identity for file in files}


def flip_a_byte(location):
    data = bytearray(location.read())
    data[len(data) // 2] ^= 1
    location.write([bytes(data)])


def use_budget(monkeypatch, **sizes):
    """Make a small input take the paths of a huge one."""
    budget = dataclasses.replace(Budget.of(None), **sizes)
    monkeypatch.setattr(Budget, "of", lambda memory: budget)


def units_of(source):
    """Return the units that the scan of a source gets."""
    with Engine() as engine:
        return Pinner(engine, Area(Location("/unused")), None).pinned("train", source, source.listing().units)
