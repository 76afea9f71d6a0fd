"""``manifest.json``: what a version was made from, and every file in it. An export's is its marker."""

from typing import Any

import msgspec

from airflow_tfrecord.errors import CorruptDatasetError
from airflow_tfrecord.schema.layout import Node
from airflow_tfrecord.storage.checked import FORMAT, Stored, check_format
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import NotFoundError

MANIFEST = "manifest.json"
DATASET_INFO = "dataset_info.json"
MARKER = "_SUCCESS"
DROPPED = "dropped.jsonl"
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


class Exported(msgspec.Struct, frozen=True):
    """What a version says in other files. ``features`` has those of TFDS, if the records can be decoded."""

    compression: str
    num_bytes: int
    features: dict[str, str]


class SchemaRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    What a later version has to know beyond the features.

    :param start: The version that last started afresh, if any has, and a name for its classes.
    :param absent: The types of the columns and fields that only earlier versions have, without their classes.
    :param read_as: The types as which its steps saw the columns whose cells only spell their values.
    :param untyped: The features that have never had a value, and so may yet get any type.
    :param sound_bits: The depth of each feature of sounds, which its connector does not say.
    :param changes: How its schema differs from that of the version before.
    """

    start: str = ""
    absent: dict[str, Node] = {}
    read_as: dict[str, str] = {}
    untyped: list[str] = []
    sound_bits: dict[str, int] = {}
    changes: list[str] = []

    @property
    def start_version(self) -> str:
        return self.start.partition("-")[0]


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
    export: Exported | None = None
    schema: SchemaRecord | None = None
    release: str = "0.1.0"

    @property
    def private(self) -> list[str]:
        """The columns whose values are not to be shown."""
        return self.settings.get("private", [])

    @property
    def all_files(self) -> list[Stored]:
        return [*self.files, *(shard.file for split in self.splits.values() for shard in split.shards)]


def read_manifest(folder: Location, name: str = MANIFEST) -> Manifest | None:
    """Read a manifest, if there is one. A version that TFDS wrote has none, and Spark's marker is empty."""
    try:
        data = (folder / name).read()
        if not data and name == MARKER:
            return None
        document = msgspec.json.decode(data, type=dict)
        if "format" not in document:
            raise CorruptDatasetError(f"{folder / name} is damaged: it does not say which format it has.")
        check_format(document["format"], str(folder / name))
        return msgspec.convert(document, Manifest)
    except NotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CorruptDatasetError(f"{folder / name} is damaged: {error}.") from None
