"""Running the stages one by one, as the operators do."""

import dataclasses
from functools import reduce

from airflow_tfrecord.shuffle.budget import Budget
from airflow_tfrecord.stages.encode import encode_split
from airflow_tfrecord.stages.finalize import finalize_split
from airflow_tfrecord.stages.plan import plan_shards
from airflow_tfrecord.stages.prepare import prepare
from airflow_tfrecord.stages.prepare.listing import hash_local_files, list_input
from airflow_tfrecord.stages.prepare.recipe import Recipe
from airflow_tfrecord.stages.publish import publish_dataset
from airflow_tfrecord.stages.write import write_shards
from tests.support.engines import InProcessEngine


def stages_of(spec, run=""):
    """Return a function for each stage. It takes what the one before has returned, as a task does."""
    engine, recipe = InProcessEngine(), Recipe.of_dataset(spec)
    return [
        lambda _: prepare(hash_local_files(list_input(recipe, recipe.area(run)), engine), engine),
        lambda build: [encode_split(build, split, engine) for split in spec.split_names],
        lambda splits: list(map(plan_shards, splits)),
        lambda splits: [write_shards([split], engine)[0] for split in splits],
        lambda splits: list(map(finalize_split, splits)),
        publish_dataset,
    ]


def through(stages, given=None):
    return reduce(lambda result, stage: stage(result), stages, given)


def finalized(spec, run=""):
    """Run all but publish, and return what publish takes."""
    return through(stages_of(spec, run)[:-1])


def everything_in(folder):
    """Leave out the class ids and the notes on what the versions were built from, tested elsewhere."""
    files = (
        file
        for file in folder.store.walk(folder.url)
        if not file.url.endswith((".request.json", ".files.json")) and "/.lifecycle/classes/" not in file.url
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
    return [part for u in source.listing().units for part in (source._divided(u) if u.dividing_cost else [u])]
