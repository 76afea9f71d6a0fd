"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit.
"""

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.stages.encode.unit import UnitEncoder
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.contents import note_use, unit_contents
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import fingerprint

# Raise this when the same image is stored otherwise, or gets another note. Other entries then stay valid.
_IMAGE_RULES = 2


def cache_keys(
    engine: Engine, cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource
) -> list[list[str]]:
    """Name each unit's entry for each split, and note that this build uses those, so that they stay."""
    shuffle, reader = encoder.ordering.shuffle, encoder.reader
    contents, memos = unit_contents(engine, build, cache, source)
    shared = [
        fingerprint(
            __version__,
            split,
            reader.layout,
            reader.key,
            shuffle,
            reader.assigner.ratios if reader.assigner else {},
            encoder.with_statistics,
            build.fitted,
            *[_IMAGE_RULES] * any(leaf.type == "image" for _, leaf, _ in leaves(reader.layout)),
        )
        for split in reader.splits
    ]

    def keys_of(unit: Unit, content: str) -> list[str]:
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        position = unit.position if not shuffle and (source.key is None or unit.row_per_file) else None
        return [fingerprint(each, content, position, *reader.rule_for(unit)) for each in shared]

    keys = list(map(keys_of, source.units, contents))
    used = [key for of_unit in keys for key in of_unit]
    note_use(cache, build, (source.splits, source.units[0].part), [*used, *memos])
    return keys
