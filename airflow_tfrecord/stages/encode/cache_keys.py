"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit.
"""

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.stages.encode.unit import UnitEncoder
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.contents import note_use, unit_contents
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.fingerprint import fingerprint


def cache_keys(
    engine: Engine, cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource
) -> list[list[str]]:
    """Name each unit's entry for each split, and note that this build uses those, so that they stay."""
    ordering, reader = encoder.ordering, encoder.reader
    settings = fingerprint(reader.layout, reader.key, ordering, encoder.with_statistics, build.fitted)

    def keys_of(unit: Unit, content: str) -> list[str]:
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        is_placed = not ordering.shuffle and (not source.key or unit.row_per_file)
        rows = (content, unit.numbering.position if is_placed else None, reader.rule_for(unit))
        return [fingerprint(settings, rows, split) for split in reader.splits]

    keys = list(map(keys_of, source.units, unit_contents(engine, build, cache, source)))
    note_use(
        cache, build, (source.splits, source.units[0].numbering.part), [key for each in keys for key in each]
    )
    return keys
