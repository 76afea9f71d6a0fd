"""Hashing input: for the cache, and so that another machine can tell that its copy of a file is the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from airflow_tfrecord.engine.engine import Engine
from airflow_tfrecord.sources.units import InputFile, Unit
from airflow_tfrecord.staging.cache import DatasetCache
from airflow_tfrecord.staging.names import Area
from airflow_tfrecord.staging.receipts import Receipts, map_over
from airflow_tfrecord.storage.checked import read_sealed, seal
from airflow_tfrecord.storage.fingerprint import fingerprint
from airflow_tfrecord.storage.identities import digest_in, digest_of, shared_by_copies
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import NotFoundError

Group = tuple[Location, tuple[InputFile, ...]]

# Opening a file takes about as long as hashing this much of it.
_OPENING_BYTES = 8 << 10
# How many times faster a local file is hashed than encoded, at the least.
_FASTER_ON_DISK = 32


@dataclass(frozen=True)
class Hasher:
    """Hashes the input of a build. With a ``cache``, later builds on this machine need not do it again."""

    engine: Engine
    area: Area
    version_dir: Location
    cache: DatasetCache | None

    def digests(self, title: str, groups: list[Group]) -> list[list[str | None]]:
        """Return the digest of each file, or None for one that is gone or has changed."""
        memos, known = list(map(_memo_of, groups)), set[str | None]()
        if self.cache and groups:
            self.cache.note_use(self.version_dir, self.area, memos)
            known = self.cache.keys()
        sizes = [
            sum(file.size // (_FASTER_ON_DISK if root.is_local else 1) + _OPENING_BYTES for file in files)
            * (memo not in known)
            for (root, files), memo in zip(groups, memos, strict=True)
        ]
        receipts = Receipts(self.area.input, list[list[str | None]], "prepare", _are_all_there)
        work = partial(_digests_of_each, self.cache)
        found = map_over(self.engine, title, receipts, work, groups, sizes)
        # A worker with a copy of its own cannot say what the one that the task has listed holds.
        own = iter(work([group for group, digests in zip(groups, found, strict=True) if None in digests]))
        return [next(own) if None in digests else digests for digests in found]


def on_any_machine(unit: Unit) -> Unit:
    """Leave out of a unit what differs between copies of a file whose content is known."""
    if not (unit.root and unit.root.is_local and any(digest_in(file.identity) for file in unit.files)):
        return unit
    return replace(unit, files=tuple(replace(f, identity=shared_by_copies(f.identity)) for f in unit.files))


def _memo_of(group: Group) -> str:
    return fingerprint("digests", group)


def _are_all_there(found: list[list[str | None]]) -> bool:
    return all(None not in digests for digests in found)


def _digests_of_each(cache: DatasetCache | None, groups: Sequence[Group]) -> list[list[str | None]]:
    return cache.folder.each(partial(_remembered, cache), groups) if cache else list(map(_digests, groups))


def _remembered(cache: DatasetCache, group: Group) -> list[str | None]:
    memo = cache.entry(_memo_of(group))
    found = read_sealed(memo, list[str | None])
    if found is None:
        found = _digests(group)
        if None not in found:
            memo.write([seal(found)])
    return found


def _digests(group: Group) -> list[str | None]:
    def digest(file: InputFile) -> str | None:
        try:
            return digest_of(RangedReader(group[0] / file.name, file.size, file.identity).chunks())
        except NotFoundError:
            return None

    return list(map(digest, group[1]))
