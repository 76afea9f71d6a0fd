"""
Whether a version's files still hold what was published, without reading them all each time.

A note beside the version has the identity that each file had when it was last known to be right. Only a file
that has another one since is checked against its checksum.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from airflow_tfrecord.catalog.manifest import Manifest
from airflow_tfrecord.catalog.origin import identities_file
from airflow_tfrecord.errors import StorageError
from airflow_tfrecord.storage.checked import Stored, read_sealed, seal
from airflow_tfrecord.storage.location import Location

# The clock that stamps files is coarse, and so little is read about as fast as it is listed.
_ALWAYS_READ_BYTES = 64 << 10


class _Known(msgspec.Struct, frozen=True):
    """The ``content`` of a version, and the identity of each of its files."""

    content: str
    identities: dict[str, str]


def note_identities(version_dir: Location, content: str) -> None:
    """Note the files of a version that was published just now."""
    _note(version_dir, content, {name: file.identity for name, file in version_dir.files().items()})


def noted_content(version_dir: Location) -> str | None:
    """Name what a version held when its files were last known to be right."""
    note = read_sealed(identities_file(version_dir), _Known)
    return note.content if note else None


def damaged_files(version_dir: Location, manifest: Manifest, *, notes: bool = True) -> Iterator[str]:
    """Yield a sentence for each file that is gone or has changed. If none is, it ``notes`` that."""
    files, note = version_dir.files(), read_sealed(identities_file(version_dir), _Known)
    known = note.identities if note and note.content == manifest.content else {}

    def is_intact(stored: Stored) -> bool:
        if (file := files.get(stored.name)) is None:
            return False
        is_known = file.identity == known.get(stored.name) and file.size == stored.size
        is_small = version_dir.is_local and file.size <= _ALWAYS_READ_BYTES
        return (is_known and not is_small) or stored.is_intact_in(version_dir)

    intact = version_dir.each(is_intact, manifest.all_files)
    now = {name: file.identity for name, file in files.items()}
    if notes and all(intact) and now != known:
        _note(version_dir, manifest.content, now)
    for stored in (stored for stored, is_so in zip(manifest.all_files, intact, strict=True) if not is_so):
        yield f"{version_dir / stored.name} is missing or damaged."


def _note(version_dir: Location, content: str, identities: dict[str, str]) -> None:
    # Without the note, the next check only takes longer.
    with suppress(StorageError):
        identities_file(version_dir).write([seal(_Known(content, identities))])
