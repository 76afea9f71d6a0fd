"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit.
"""

from functools import partial

import msgspec
import xxhash

from airflow_tfrecord import __version__
from airflow_tfrecord.catalog.cache import CacheUse, DatasetCache
from airflow_tfrecord.sources.base import InputFile, Unit
from airflow_tfrecord.sources.spool import input_changed
from airflow_tfrecord.stages.encode_unit import UnitEncoder
from airflow_tfrecord.stages.results import Build
from airflow_tfrecord.stages.staging import PinnedSource
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import CHUNK_BYTES, NotFoundError

_Files = tuple[Location | None, tuple[InputFile, ...]]


def cache_keys(cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource) -> list[str]:
    """Name each unit's entry, and note that this build uses those, so that cleaning leaves them."""
    settings = encoder.settings
    # These are read again by encode. The rest are in the spool, which names them by their content.
    in_place = list(dict.fromkeys((unit.root, unit.files) for unit in source.units if unit.spool is None))
    contents = dict(zip(in_place, cache.folder.each(partial(_content_of, cache), in_place), strict=True))
    shared = fingerprint(
        __version__,
        encoder.split,
        encoder.layout,
        encoder.key,
        settings.shuffle,
        settings.ratios,
        source.description,
    )

    def key_of(unit: Unit) -> str:
        content = unit.spool.name if unit.spool else (contents[unit.root, unit.files], unit.start, unit.stop)
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        position = (
            unit.position if not settings.shuffle and (source.key is None or unit.row_per_file) else None
        )
        return fingerprint(shared, content, unit.name, unit.first_row, position)

    keys = list(map(key_of, source.units))
    use = CacheUse(build.version_dir.url, build.staging.url, [*keys, *map(fingerprint, in_place)])
    (cache.uses / f"{fingerprint(build.folder.url, encoder.split)}.json").write([seal(use)])
    return keys


def _content_of(cache: DatasetCache, pinned: _Files) -> str:
    """Hash the names and bytes of some files. The hash is kept under their stamps, to read them only once."""
    memo = cache.entries / f"{fingerprint(pinned)}.json"
    if (known := read_sealed(memo, str)) is not None:
        return known
    root, files = pinned
    assert root is not None
    content = xxhash.xxh3_128(msgspec.json.encode([(file.name, file.size) for file in files]))
    for file in files:
        try:
            for start in range(0, file.size, CHUNK_BYTES):
                content.update((root / file.name).read(start, start + CHUNK_BYTES, file.stamp))
        except NotFoundError as error:
            raise input_changed(error.args[0]) from None
    memo.write([seal(content.hexdigest())])
    return content.hexdigest()
