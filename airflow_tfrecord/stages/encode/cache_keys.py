"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit. The classes of
labels are a second part of the name, so that an entry can be found again when more have been added.
"""

import functools
from collections import defaultdict
from dataclasses import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.pipeline.encoding.unit import EncodedUnit, UnitEncoder
from airflow_tfrecord.schema.earlier import without_classes
from airflow_tfrecord.schema.inference.labels import reads_the_same
from airflow_tfrecord.schema.layout import Leaf
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.contents import unit_contents
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import read_sealed
from airflow_tfrecord.storage.fingerprint import fingerprint


def cache_keys(
    engine: Engine, cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource
) -> list[list[str]]:
    """Name each unit's entry for each split, and note that this build uses those, so that they stay."""
    ordering, reader = encoder.ordering, encoder.reader
    settings = fingerprint(
        without_classes(reader.layout), reader.key, ordering, encoder.with_statistics, build.fitted
    )
    if assigner := reader.assigner:
        columns = {name: without_classes(leaf) for name, leaf in assigner.columns.items()}
        reader = replace(
            reader, assigner=replace(assigner, columns=columns, content=without_classes(assigner.content))
        )

    def keys_of(unit: Unit, content: str) -> list[str]:
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        is_placed = not ordering.shuffle and (not source.key or unit.row_per_file)
        rows = (content, unit.numbering.position if is_placed else None, reader.rule_for(unit))
        return [fingerprint(settings, rows, split) for split in reader.splits]

    keys = list(map(keys_of, source.units, unit_contents(engine, build, cache, source)))
    keys = _with_classes(cache, keys, encoder.labels) if encoder.labels else keys
    cache.note_use(build.version_dir, build.area, [key for each in keys for key in each])
    return keys


def _with_classes(cache: DatasetCache, keys: list[list[str]], labels: dict[str, Leaf]) -> list[list[str]]:
    """End each unit's keys with today's classes, or with earlier ones that sufficed for all its rows."""

    @functools.cache
    def name_of(counts: tuple[int, ...]) -> str | None:
        pairs = list(zip(labels.values(), counts, strict=True))
        if not all(count <= leaf.num_classes and reads_the_same(leaf, count) for leaf, count in pairs):
            return None
        return fingerprint([(count, leaf.names[:count]) for leaf, count in pairs])

    own, stored = (
        name_of(tuple(leaf.num_classes for leaf in labels.values())),
        defaultdict[str, set[str]](set),
    )
    for key in filter(None, cache.keys()):
        start, _, classes = key.partition("_")
        stored[start].add(classes)

    def is_whole(key: str, classes: str) -> bool:
        # A row may have been set aside for want of a class that there is now.
        done = read_sealed(cache.entry(f"{key}_{classes}"), EncodedUnit)
        return done is not None and not done.set_aside and name_of(done.classes) == classes

    def ended(of_splits: list[str]) -> list[str]:
        found = set.intersection(*(stored.get(key, set()) for key in of_splits))
        earlier = (c for c in sorted(found) if own not in found and all(is_whole(k, c) for k in of_splits))
        classes = next(earlier, own)
        return [f"{key}_{classes}" for key in of_splits]

    return cache.entries.each(ended, keys)
