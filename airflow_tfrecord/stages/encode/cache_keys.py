"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit.
"""

from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.sources.base import Unit
from airflow_tfrecord.spec.release import __version__
from airflow_tfrecord.stages.encode.unit import UnitEncoder
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.contents import note_use, unit_contents
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import fingerprint

# Raise this when the same image is stored otherwise, or gets another note. Other entries then stay valid.
_IMAGE_RULES = 2


def cache_keys(cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource) -> list[str]:
    """Name each unit's entry, and note that this build uses those, so that cleaning leaves them."""
    shuffle, reader = encoder.ordering.shuffle, encoder.reader
    contents, memos = unit_contents(cache, source)
    shared = fingerprint(
        __version__,
        encoder.split,
        reader.layout,
        reader.key,
        shuffle,
        reader.selection.ratios,
        encoder.with_statistics,
        build.fitted,
        *[_IMAGE_RULES] * any(leaf.type == "image" for _, leaf, _ in leaves(reader.layout)),
    )

    def key_of(unit: Unit, content: str) -> str:
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        position = unit.position if not shuffle and (source.key is None or unit.row_per_file) else None
        return fingerprint(shared, content, position)

    keys = list(map(key_of, source.units, contents))
    note_use(cache, build, encoder.split, [*keys, *memos])
    return keys
