"""
The cache: where runs are kept instead of in the staging area, so that later versions can use them.

A unit's runs are named by all that decides their bytes. Users' code has already run by then, so what it
yielded stands for it, and a change in the code that changes no row is still a hit.
"""

from functools import partial

import msgspec
import xxhash

from airflow_tfrecord import __version__
from airflow_tfrecord.schema.layout import leaves
from airflow_tfrecord.sources.base import InputFile, Unit
from airflow_tfrecord.sources.spool import input_changed
from airflow_tfrecord.stages.encode.unit import UnitEncoder
from airflow_tfrecord.staging.cache import CacheUse, DatasetCache
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import CHUNK_BYTES, NotFoundError

# Raise this when the same image is stored otherwise, or gets another note. Other entries then stay valid.
_IMAGE_RULES = 2

_Files = tuple[Location | None, tuple[InputFile, ...]]


def cache_keys(cache: DatasetCache, build: Build, encoder: UnitEncoder, source: PinnedSource) -> list[str]:
    """Name each unit's entry, and note that this build uses those, so that cleaning leaves them."""
    settings, reader = encoder.settings, encoder.reader
    contents, memos = unit_contents(cache, source)
    shared = fingerprint(
        __version__,
        encoder.split,
        reader.layout,
        reader.key,
        settings.shuffle,
        settings.ratios,
        settings.statistics,
        build.fitted,
        *[_IMAGE_RULES] * any(leaf.type == "image" for _, leaf, _ in leaves(reader.layout)),
    )

    def key_of(unit: Unit, content: str) -> str:
        # Only the order of an unshuffled split without keys depends on what came before the unit.
        position = (
            unit.position if not settings.shuffle and (source.key is None or unit.row_per_file) else None
        )
        return fingerprint(shared, content, position)

    keys = list(map(key_of, source.units, contents))
    note_use(cache, build, encoder.split, [*keys, *memos])
    return keys


def unit_contents(cache: DatasetCache, source: PinnedSource) -> tuple[list[str], list[str]]:
    """Name the rows of each unit. Also return the entries that remember the hashes of its files."""
    # These are read again by each stage. The rest are in the spool, which names them by their content.
    in_place = list(dict.fromkeys((unit.root, unit.files) for unit in source.units if unit.spool is None))
    hashes = dict(zip(in_place, cache.folder.each(partial(_content_of, cache), in_place), strict=True))

    def content_of(unit: Unit) -> str:
        content = unit.spool.name if unit.spool else (hashes[unit.root, unit.files], unit.start, unit.stop)
        return fingerprint(
            source.description, content, unit.name, unit.first_row, *filter(None, [unit.detail])
        )

    return list(map(content_of, source.units)), list(map(fingerprint, in_place))


def note_use(cache: DatasetCache, build: Build, purpose: object, keys: list[str]) -> None:
    """Note that a build uses these entries, so that cleaning leaves them."""
    use = CacheUse(build.version_dir.url, build.staging.url, keys)
    (cache.uses / f"{fingerprint(build.folder.url, purpose)}.json").write([seal(use)])


def _content_of(cache: DatasetCache, pinned: _Files) -> str:
    """Hash the names and bytes of some files. It is kept under their identities, to read them once."""
    memo = cache.entries / f"{fingerprint(pinned)}.json"
    if (known := read_sealed(memo, str)) is not None:
        return known
    root, files = pinned
    assert root is not None
    content = xxhash.xxh3_128(msgspec.json.encode([(file.name, file.size) for file in files]))
    for file in files:
        try:
            for start in range(0, file.size, CHUNK_BYTES):
                content.update((root / file.name).read(start, start + CHUNK_BYTES, file.identity))
        except NotFoundError as error:
            raise input_changed(error.args[0]) from None
    memo.write([seal(content.hexdigest())])
    return content.hexdigest()
