"""Whether a version's files are all there, at their full sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from airflow_tfrecord.catalog.integrity import damaged_files
from airflow_tfrecord.catalog.manifest import DATASET_INFO, MANIFEST, Manifest, read_manifest
from airflow_tfrecord.catalog.version import SplitEntry, Version, read_info
from airflow_tfrecord.errors import CorruptDatasetError, DatasetError
from airflow_tfrecord.statistics.model import STATISTICS
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

# A record's length and its two checksums.
_FRAME_BYTES = 16
# The footer of a file without any records.
_LEAST_BYTES = {"array_record": 1 << 16, "parquet": 12}

Health = Literal["published", "unfinished", "damaged", "unreadable", "missing"]


@dataclass(frozen=True)
class Condition:
    """What is found in a version's folder: a sentence for each problem, and as much as could be read."""

    health: Health
    problems: list[str] = field(default_factory=list)
    files: dict[str, FileInfo] = field(default_factory=dict)
    version: Version | None = None
    manifest: Manifest | None = None


def condition_of(folder: Location) -> Condition:
    """Look at a version's folder. Whatever is wrong with it is returned, and not raised."""
    files, version, manifest = {}, None, None
    try:
        files = folder.files()
        if DATASET_INFO not in files:
            return Condition("unfinished" if files else "missing", files=files)
        version = Version(folder, read_info(folder), files)
        manifest = read_manifest(folder) if MANIFEST in files else None
        problems = [*wrong_files(version, manifest), *([] if manifest else _missing_metadata(version))]
        return Condition("damaged" if problems else "published", problems, files, version, manifest)
    except DatasetError as error:
        health: Health = "damaged" if isinstance(error, CorruptDatasetError) else "unreadable"
        return Condition(health, [str(error)], files, version, manifest)


def damage_of(version: Version, *, notes: bool = True) -> str | None:
    """Say what is wrong with a file. This reads those that may have changed, and ``notes`` the sound ones."""
    manifest = version.manifest
    changed = damaged_files(version.folder, manifest, notes=notes) if manifest else ()
    return next(chain(wrong_files(version, manifest), changed), None)


def wrong_files(version: Version, manifest: Manifest | None) -> Iterator[str]:
    """Yield a sentence for each file that is gone or has the wrong size."""
    sizes: dict[str, int | None] = {
        name: None for split in version.info.splits for name in version.shard_names(split)
    }
    sizes |= {file.name: file.size for file in manifest.all_files} if manifest else {}
    for name, size in sizes.items():
        if name not in version.files:
            yield f"{version.folder / name} is missing."
        elif size not in (None, found := version.files[name].size):
            yield f"{version.folder / name} has {found:,} bytes, and should have {size:,}."
        elif size is None and found < _LEAST_BYTES.get(version.info.file_format, 0):
            yield f"{version.folder / name} has only {found:,} bytes."
    if manifest is None and version.info.file_format == "tfrecord":
        yield from filter(None, (_short_shard(version, split) for split in version.info.splits))


def _missing_metadata(version: Version) -> list[str]:
    """Name what a version without a manifest lacks. One that has statistics was not written by TFDS."""
    needed = ["features.json", *[MANIFEST] * (STATISTICS in version.files)]
    return [f"{version.folder / name} is missing." for name in needed if name not in version.files]


def _short_shard(version: Version, split: SplitEntry) -> str | None:
    """TFDS notes the size of a split alone, which some of its writers count with the frames."""
    names = version.shard_names(split)
    if not split.num_bytes or not version.files.keys() >= set(names):
        return None
    found = sum(version.files[name].size for name in names)
    expected = split.num_bytes + _FRAME_BYTES * sum(split.shard_lengths)
    if found >= expected or found == split.num_bytes:
        return None
    if len(names) == 1:
        return f"{version.folder / names[0]} has {found:,} bytes, and should have {expected:,}."
    return (
        f"One of {version.folder / names[0]} to {names[-1]} is cut short: together they have {found:,} "
        f"bytes, and should have {expected:,}. airflow-tfrecord verify tells which."
    )
