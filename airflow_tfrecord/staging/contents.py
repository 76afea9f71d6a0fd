"""Naming the content of each unit of input, by which the cache knows what was made of it."""

from collections.abc import Sequence
from functools import partial

import msgspec
import xxhash

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.spool import input_changed
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.staging.cache import CacheUse, DatasetCache
from airflow_tfrecord.staging.prepared import PinnedSource
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.staging.results import Build
from airflow_tfrecord.staging.splits import named
from airflow_tfrecord.storage.checked import fingerprint, read_sealed, seal
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import CHUNK_BYTES, NotFoundError

_Files = tuple[Location | None, tuple[InputFile, ...]]


def unit_contents(
    engine: Engine, build: Build, cache: DatasetCache, source: PinnedSource
) -> tuple[list[str], list[str]]:
    """Name the rows of each unit. Also return the entries that remember the hashes of its files."""
    # These are read again by each stage. The rest are in the spool, which names them by their content.
    in_place = list(dict.fromkeys((unit.root, unit.files) for unit in source.units if unit.spool is None))
    memos, known = list(map(fingerprint, in_place)), cache.keys() if in_place else set()
    sizes = [
        sum(file.size for file in files) * (memo not in known)
        for (_, files), memo in zip(in_place, memos, strict=True)
    ]
    receipts, work = Receipts(build.area.input, list[str], "prepare"), partial(_contents_of, cache)
    found = map_over(engine, f"Hashing the input of {named(source.splits)}", receipts, work, in_place, sizes)
    hashes = dict(zip(in_place, found, strict=True))

    # Another snapshot may well have the same rows.
    reader = source.reader or {
        name: value for name, value in source.description.items() if name != "snapshot"
    }

    def content_of(unit: Unit) -> str:
        content = unit.spool.name if unit.spool else (hashes[unit.root, unit.files], unit.start, unit.stop)
        return fingerprint(
            reader,
            content,
            unit.name,
            unit.first_row,
            *filter(None, [unit.detail, unit.part]),
        )

    return list(map(content_of, source.units)), memos


def note_use(cache: DatasetCache, build: Build, purpose: object, keys: list[str]) -> None:
    """Note that a build uses these entries, so that cleaning leaves them."""
    use = CacheUse(build.version_dir.url, build.staging.url, keys)
    cache.note_use(fingerprint(build.files.folder.url, purpose), use)


def _contents_of(cache: DatasetCache, groups: Sequence[_Files]) -> list[str]:
    return cache.folder.each(partial(_content_of, cache), groups)


def _content_of(cache: DatasetCache, pinned: _Files) -> str:
    """Hash the names and bytes of some files. It is kept under their identities, to read them once."""
    memo = cache.entry(fingerprint(pinned))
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
