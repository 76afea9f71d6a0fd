"""``manifest.json``: what a version was made from, and every file in it."""

from typing import Any

import msgspec

from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.storage.checked import FORMAT, Stored, check_format
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

MANIFEST = "manifest.json"
DATASET_INFO = "dataset_info.json"
BAD_RECORDS = "bad_records.jsonl"


class Shard(msgspec.Struct, frozen=True):
    """A shard's name, its number of examples, and the size and checksum of its file."""

    name: str
    count: int
    size: int
    crc32c: int

    @property
    def file(self) -> Stored:
        return Stored(self.name, self.size, self.crc32c)


class Split(msgspec.Struct, frozen=True):
    """A split's shards, and how many rows were dropped for repeating a key."""

    shards: list[Shard]
    duplicates: int = 0


class Input(msgspec.Struct, frozen=True):
    """A source, the splits that it fed, and the size of each of its files by name."""

    splits: list[str]
    source: dict[str, Any]
    files: dict[str, int]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """``content`` names all that a reader sees, and ``metadata`` the part of it that is not in the shards."""

    format: int = FORMAT
    content: str
    metadata: str
    settings: dict[str, Any]
    inputs: list[Input]
    splits: dict[str, Split]
    files: list[Stored]
    bad_records: int = 0
    notes: list[str] = []

    @property
    def all_files(self) -> list[Stored]:
        return [*self.files, *(shard.file for split in self.splits.values() for shard in split.shards)]


def read_manifest(folder: Location) -> Manifest | None:
    """Read a version's manifest, or return None if it has none, as when TFDS wrote it."""
    try:
        document = msgspec.json.decode((folder / MANIFEST).read(), type=dict)
        check_format(document.get("format"), str(folder / MANIFEST))
        return msgspec.convert(document, Manifest)
    except NotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptDatasetError(f"{folder / MANIFEST} is damaged: {error}.") from None
