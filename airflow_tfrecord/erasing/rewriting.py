"""Making the files of a version without some of its examples. All others keep their bytes and their order."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from airflow_tfrecord.catalog.columns import as_encoded, decode_columns, in_batches
from airflow_tfrecord.catalog.manifest import BAD_RECORDS, DATASET_INFO, DROPPED, MANIFEST, Shard, Split
from airflow_tfrecord.catalog.version import SplitEntry, Version
from airflow_tfrecord.erasing.matching import Target
from airflow_tfrecord.records import binary
from airflow_tfrecord.records.chunks import Chunk
from airflow_tfrecord.records.files import file_bytes
from airflow_tfrecord.records.index import INDEX_SUFFIX, IndexWriter
from airflow_tfrecord.records.pieces import Payloads
from airflow_tfrecord.records.tfrecord import frame
from airflow_tfrecord.schema.layout import Group
from airflow_tfrecord.stages.publish.metadata import as_json
from airflow_tfrecord.statistics.model import STATISTICS, SplitStatistics, Statistics
from airflow_tfrecord.statistics.split_accumulator import SplitAccumulator
from airflow_tfrecord.storage.checked import Stored, content_hash, write_checked
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.reader import RangedReader
from airflow_tfrecord.storage.store import CHUNK_BYTES, FileInfo, in_parts


@dataclass(frozen=True)
class Found:
    """The number and size of the examples to erase from some ``shards``, and the ``lists`` to blank."""

    shards: Mapping[str, tuple[int, int]]
    lists: list[str]

    @property
    def examples(self) -> int:
        return sum(count for count, _ in self.shards.values())


def search(version: Version, target: Target) -> Found:
    """Read the column of every example, and the lists of rows that are not among those."""

    def in_shard(shard: str) -> tuple[int, int]:
        sizes = [
            len(p) for payloads, found in target.matches(version, shard) for p in compress(payloads, found)
        ]
        return len(sizes), sum(sizes)

    names = [name for name, _ in version.shards("all")] if target.leaf_in(version) else []
    shards = {name: found for name in names if (found := in_shard(name))[0]}
    lists = (name for name in (BAD_RECORDS, DROPPED) if name in version.files)
    return Found(shards, [n for n in lists if any(old != new for old, new in _lines(version, target, n))])


@dataclass(frozen=True)
class Rewriter:
    """Fills a ``draft`` with a version's new files."""

    version: Version
    target: Target
    found: Found
    draft: Location
    # Each file of the new version, with what the manifest is to say of it if that is new.
    _written: dict[str, Stored] = field(default_factory=dict)
    _copied: dict[str, str] = field(default_factory=dict)

    def run(self) -> dict[str, FileInfo]:
        """Return the files by name."""
        version = self.version
        splits = {split.name: self._split(split) for split in version.info.splits}
        kept = {name: split for name, split in splits.items() if split.shard_lengths}
        for name in self.found.lists:
            self._write(name, in_parts((new for _, new in _lines(version, self.target, name)), CHUNK_BYTES))
        self._write_info(kept)
        if STATISTICS in version.files:
            self._write_statistics(kept)
        old = {name + end for name, _ in version.shards("all") for end in ("", INDEX_SUFFIX)}
        old |= {MANIFEST, *(f"{name}.split_info.json" for name in splits), *self._written}
        everything = {
            version.folder.relative(f.url): f for f in version.folder.store.walk(version.folder.url)
        }
        self._copied.update({name: name for name in everything.keys() - old})
        self.draft.each(
            lambda n: self.draft.store.copy(everything[self._copied[n]], (self.draft / n).url), self._copied
        )
        if version.manifest:
            self._write_manifest(kept)
        return {self.draft.relative(file.url): file for file in self.draft.store.walk(self.draft.url)}

    def _split(self, old: SplitEntry) -> SplitEntry:
        """A shard that is left empty goes, as not every reader takes one."""
        shards = [
            (name, length - self.found.shards.get(name, (0, 0))[0])
            for name, length in self.version.shards(old.name)
        ]
        erased = sum(self.found.shards.get(name, (0, 0))[1] for name, _ in shards)
        shards = [(name, length) for name, length in shards if length]
        new = replace(
            old, shard_lengths=[length for _, length in shards], num_bytes=max(0, old.num_bytes - erased)
        )
        for (name, _), new_name in zip(shards, self.version.shard_names(new), strict=True):
            has_index = name + INDEX_SUFFIX in self.version.files
            if name in self.found.shards:
                self._write_shard(name, new_name, IndexWriter() if has_index else None)
            else:
                self._copied.update(
                    {new_name + end: name + end for end in ("", INDEX_SUFFIX)[: 1 + has_index]}
                )
        return new

    def _write_shard(self, name: str, new_name: str, index: IndexWriter | None) -> None:
        def chunks() -> Iterator[Chunk]:
            for payloads, found in self.target.matches(self.version, name):
                if not found.all():
                    records = frame(Payloads.of(pa.array(compress(payloads, ~found), binary.BINARY)))
                    sizes = binary.lengths_of(records).astype(np.uint32)
                    if index:
                        index.add(sizes)
                    yield Chunk(sizes, [binary.content_of(records).to_pybytes()])

        self._write(new_name, file_bytes(chunks(), self.version.info.file_format))
        if index:
            self._write(new_name + INDEX_SUFFIX, index.chunks())

    def _write_info(self, splits: Mapping[str, SplitEntry]) -> None:
        info = json.loads((self.version.folder / DATASET_INFO).read())
        info["splits"] = [each for each in info["splits"] if each["name"] in splits]
        for each in info["splits"]:
            new = splits[each["name"]]
            each |= {"shardLengths": list(map(str, new.shard_lengths)), "numBytes": str(new.num_bytes)}
            # Older releases of TFDS wrote these.
            for name in ("statistics", "numShards"):
                each.pop(name, None)
            if (name := f"{new.name}.split_info.json") in self.version.files:
                own = json.loads((self.version.folder / name).read())
                self._write(
                    name, [as_json(own | {"shard_lengths": new.shard_lengths, "num_bytes": new.num_bytes})]
                )
        self._write(DATASET_INFO, [json.dumps(info, indent=2, sort_keys=True).encode()])

    def _write_statistics(self, splits: Mapping[str, SplitEntry]) -> None:
        old = msgspec.json.decode((self.version.folder / STATISTICS).read(), type=Statistics).splits
        changed = {
            name
            for name in splits
            if any(shard in self.found.shards for shard, _ in self.version.shards(name))
        }
        new = {
            name: self._statistics_of(name) if name in changed else old[name]
            for name in old
            if name in splits
        }
        self._write(STATISTICS, [msgspec.json.encode(Statistics(splits=new)) + b"\n"])

    def _statistics_of(self, split: str) -> SplitStatistics:
        layout, version = self.version.layout, self.version
        assert isinstance(layout, Group)
        assert version.manifest is not None
        accumulator = SplitAccumulator(layout)
        for shard, _ in version.shards(split):
            kept = (
                p
                for payloads, found in self.target.matches(version, shard)
                for p in compress(payloads, ~found)
            )
            for payloads in in_batches(kept if shard in self.found.shards else version.records(shard)):
                accumulator.add(decode_columns(layout, payloads, as_encoded), len(payloads))
        return SplitAccumulator(layout).total([accumulator.saved()]).hiding(version.manifest.private)

    def _write_manifest(self, splits: Mapping[str, SplitEntry]) -> None:
        old = self.version.manifest
        assert old is not None
        before = {file.name: file for file in old.all_files}
        files = {new: replace(before[name], name=new) for new, name in self._copied.items() if name in before}
        files |= {name: replace(file, identity=None) for name, file in self._written.items()}
        shards = {
            name: [
                Shard(shard, count, (file := files.pop(shard)).size, file.crc32c)
                for shard, count in zip(self.version.shard_names(split), split.shard_lengths, strict=True)
            ]
            for name, split in splits.items()
        }
        count = self.found.examples
        manifest = replace(
            old,
            content=content_hash(old.content, shards, self.found.lists),
            splits={name: Split(own, old.splits[name].duplicates) for name, own in shards.items()},
            files=[files[name] for name in sorted(files)],
            notes=[
                *old.notes,
                *[f"Since it was built, {count:,} of its examples were erased."] * bool(count),
            ],
        )
        self._write(MANIFEST, [as_json(manifest)])

    def _write(self, name: str, chunks: Iterable[bytes]) -> None:
        self._written[name] = write_checked(self.draft, name, chunks, through=True)


def _lines(version: Version, target: Target, name: str) -> Iterator[tuple[bytes, bytes]]:
    """Yield each line of a list as it is, and as it is to be."""
    keys = [each.source.get("key") for each in version.manifest.inputs] if version.manifest else []
    is_key = all(key in (target.column, [target.column]) for key in keys if key) and any(keys)
    file = io.BufferedReader(RangedReader(version.folder / name, version.files[name].size), CHUNK_BYTES)
    return ((line, target.blanked(line, is_key=is_key)) for line in file)
